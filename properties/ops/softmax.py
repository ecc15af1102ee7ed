"""Bounds and records of softmax, log_softmax and logsumexp."""

import math
from dataclasses import replace

import numpy as np

from mathcheck import reference
from mathcheck.judging.precision import Array
from mathcheck.properties.bounds import Derived, Given, Terms
from mathcheck.properties.causes import softmax as causes
from mathcheck.properties.inputs.domains import Logits
from mathcheck.properties.inputs.signatures import Rows, Slot, axes_from
from mathcheck.properties.laws import softmax as laws
from mathcheck.properties.laws.shared import samples_are_independent
from mathcheck.properties.laws.universal import keeps_relative_accuracy
from mathcheck.properties.ops.op import Op

_LOGITS = (Slot("x", Logits()),)


def rough_softmax(given: Given, x: Array) -> Array:
    """Good enough to size a bound, and quicker than the reference."""
    weights = np.exp(x - x.max(given.axis, keepdims=True))
    return np.asarray(weights / weights.sum(given.axis, keepdims=True))


def log_moves(given: Given, x: Array) -> Array:
    """How far each log-probability moves when the logits move by a rounding."""
    size = np.minimum(np.abs(x), given.precision.max)
    # The logits that carry the probability are within a few units of the largest.
    return np.asarray(given.precision.eps * size + normaliser_moves(given, x))


def normaliser_moves(given: Given, x: Array) -> Array:
    """How far logsumexp moves. A sample that is all −inf has no right answer: this is infinite."""
    return np.asarray(given.precision.eps * np.abs(x.max(given.axis, keepdims=True)))


def log_size(given: Given) -> float:
    """The size of a log-probability on ordinary input. A backward pass may start from a rounded
    one."""
    return 1 + math.log(given.precision.terms)


def _softmax(given: Given, y: Array, x: Array) -> Terms:
    return Terms(y * log_moves(given, x))


def _log_softmax(given: Given, y: Array, x: Array) -> Terms:
    return Terms(log_moves(given, x), 1)


def _logsumexp(given: Given, y: Array, x: Array) -> Terms:
    return Terms(normaliser_moves(given, x).reshape(y.shape), 1)


def _through_softmax(given: Given, x: Array, y: Array, factor: Array, own: Array | float) -> Terms:
    """The terms of a gradient that is `own` plus or minus softmax times `factor`."""
    # Autodiff through the subtracted maximum leaves the rounding of a whole row's sum on it.
    share = y + given.precision.tiny + (x == x.max(given.axis, keepdims=True))
    return Terms(y * log_moves(given, x) * factor, own + share * factor)


def _softmax_gradient(given: Given, g: Array, x: Array) -> Terms:
    # Any element of the cotangent may be subtracted from all the others, and the largest bounds
    # that.
    largest = g.max(given.axis, keepdims=True)
    return _through_softmax(given, x, rough_softmax(given, x), 2 * largest, 0)


def _log_softmax_gradient(given: Given, g: Array, x: Array) -> Terms:
    y, total = rough_softmax(given, x), g.sum(given.axis, keepdims=True)
    # The cotangents have both signs, so their sum is about the root of their number.
    rounded = y * log_size(given) * total / math.sqrt(given.precision.terms)
    return replace(_through_softmax(given, x, y, total, g), rounded=rounded)


def _logsumexp_gradient(given: Given, g: Array, x: Array) -> Terms:
    y, g = rough_softmax(given, x), given.unreduced(g)
    return replace(_through_softmax(given, x, y, g, 0), rounded=y * log_size(given) * g)


OPS = (
    Op(
        "softmax",
        "exp(x) / Σ exp(x)",
        Rows(_LOGITS, axes_from(0)),
        Derived(reference.softmax, _softmax, _softmax_gradient),
        (
            laws.sums_to_one,
            laws.lies_in_unit_interval,
            samples_are_independent,
            laws.shift_invariant,
            laws.keeps_order,
            laws.follows_permutation,
            laws.ignores_masked_entry,
            laws.is_sigmoid_of_two_classes,
            laws.row_of_minus_infinity,
        ),
        causes.SOFTMAX,
    ),
    Op(
        "log_softmax",
        "x − log Σ exp(x)",
        Rows(_LOGITS, axes_from(0)),
        Derived(reference.log_softmax, _log_softmax, _log_softmax_gradient),
        (
            laws.exp_sums_to_one,
            laws.never_positive,
            laws.is_log_of_softmax,
            samples_are_independent,
            laws.shift_invariant,
            laws.follows_permutation,
            laws.row_of_minus_infinity,
            keeps_relative_accuracy,
        ),
        causes.LOG_SOFTMAX,
    ),
    Op(
        "logsumexp",
        "log Σ exp(x)",
        Rows(_LOGITS, axes_from(0), reduces=True),
        Derived(reference.logsumexp, _logsumexp, _logsumexp_gradient),
        (
            laws.is_near_maximum,
            laws.follows_shift,
            laws.normalises_softmax,
            samples_are_independent,
            laws.gradient_sums_to_cotangent,
            laws.row_of_minus_infinity,
            keeps_relative_accuracy,
        ),
        causes.LOGSUMEXP,
    ),
)
