"""Bounds and records of sums, means, variances and distances."""

import numpy as np

from mathcheck import reference
from mathcheck.judging.precision import MARGIN, Array
from mathcheck.properties.bounds import Derived, Given, Terms
from mathcheck.properties.causes import sums as causes
from mathcheck.properties.inputs.domains import Real
from mathcheck.properties.inputs.signatures import Rows, Slot, axes_from
from mathcheck.properties.laws import sums as laws
from mathcheck.properties.laws.shared import never_negative, samples_are_independent
from mathcheck.properties.ops.op import REDUCTION, Op

_TERMS = Rows((Slot("x", Real()),), axes_from(None), reduces=True)
_PAIR = (Slot("prediction", Real()), Slot("target", Real()))
_DISTANCE_LAWS = (never_negative, laws.zero_at_equality, laws.symmetric)


def _sum(given: Given, y: Array, x: Array) -> Terms:
    return Terms(cancelled=np.abs(x).sum(given.axis) - np.abs(y))


def _mean(given: Given, y: Array, x: Array) -> Terms:
    return Terms(cancelled=np.abs(x).mean(given.axis) - np.abs(y) + given.precision.tiny)


def _mean_gradient(given: Given, g: Array, x: Array) -> Terms:
    return Terms(cancelled=given.unreduced(g) * given.precision.tiny)


def _variance(given: Given, y: Array, x: Array) -> Terms:
    size, precision = np.abs(x).mean(given.axis), given.precision
    return Terms(cancelled=size * (np.sqrt(y) + precision.u * size) + precision.tiny)


def _variance_gradient(given: Given, g: Array, x: Array) -> Terms:
    size, precision = np.abs(x), given.precision
    each = given.unreduced(g) / np.float64(precision.terms - given.options["ddof"]) + precision.tiny
    return Terms(
        precision.eps * each * size, each * (size.mean(given.axis, keepdims=True) + precision.tiny)
    )


def _l1(given: Given, y: Array, prediction: Array, target: Array) -> Terms:
    return Terms(given.precision.eps * np.sum(np.abs(prediction) + np.abs(target), given.axis))


def _l1_gradient(given: Given, g: Array, prediction: Array, target: Array) -> Terms:
    # At equality any slope in [−1, 1] is right, and so it is where subnormals may be flushed.
    gap, precision = np.abs(prediction - target), given.precision
    slopes = np.where(gap < precision.tiny, 1 + (gap > 0), 0)
    return Terms(given.unreduced(g) * slopes / MARGIN)


def _squares(given: Given, y: Array, prediction: Array, target: Array) -> Terms:
    moves = np.abs(prediction - target) * (np.abs(prediction) + np.abs(target))
    precision = given.precision
    return Terms(precision.eps * np.sum(moves, given.axis), precision.terms * precision.tiny)


def _squares_gradient(given: Given, g: Array, prediction: Array, target: Array) -> Terms:
    size = np.abs(prediction) + np.abs(target) + given.precision.tiny
    return Terms(given.precision.eps * given.unreduced(g) * size)


OPS = (
    Op(
        "quadratic_cost",
        "½ Σ (prediction − target)²",
        Rows(_PAIR, axes_from(0, None, ()), reduces=True),
        Derived(reference.quadratic_cost, _squares, _squares_gradient),
        (*_DISTANCE_LAWS, laws.scales(2)),
        causes.QUADRATIC,
        REDUCTION,
    ),
    Op(
        "l1_loss",
        "Σ |prediction − target|",
        Rows(_PAIR, axes_from(None, ()), reduces=True),
        Derived(reference.l1_loss, _l1, _l1_gradient),
        (*_DISTANCE_LAWS, laws.scales(1), laws.gradient_at_equality),
        causes.L1,
        REDUCTION,
        aliases=("l1",),
    ),
    Op(
        "l2_loss",
        "Σ (prediction − target)²",
        Rows(_PAIR, axes_from(None, ()), reduces=True),
        Derived(reference.l2_loss, _squares, _squares_gradient),
        (*_DISTANCE_LAWS, laws.scales(2)),
        causes.L2,
        REDUCTION,
        aliases=("l2",),
    ),
    Op(
        "sum",
        "Σ x",
        _TERMS,
        Derived(reference.sum, _sum),
        (laws.order_changes_nothing, samples_are_independent, laws.does_not_drift),
        causes.SUM,
    ),
    Op(
        "mean",
        "Σ x / n",
        _TERMS,
        Derived(reference.mean, _mean, _mean_gradient),
        (laws.order_changes_nothing, laws.lies_between_extremes, samples_are_independent),
        causes.MEAN,
    ),
    Op(
        "variance",
        "Σ (x − mean)² / (n − ddof)",
        _TERMS,
        Derived(reference.variance, _variance, _variance_gradient),
        (never_negative, laws.ignores_offset, laws.scales(2), samples_are_independent),
        causes.VARIANCE,
        {"ddof": (0, 1)},
        aliases=("var",),
    ),
)
