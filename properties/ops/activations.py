"""Bounds and records of the activations."""

from collections.abc import Callable

import numpy as np

from mathcheck import reference
from mathcheck.judging.precision import Array
from mathcheck.properties.bounds import Derived, Given, Terms, no_terms
from mathcheck.properties.causes import activations as causes
from mathcheck.properties.inputs.domains import Real
from mathcheck.properties.inputs.signatures import Rows, Slot
from mathcheck.properties.laws import activations as laws
from mathcheck.properties.laws.shared import never_negative
from mathcheck.properties.laws.softmax import lies_in_unit_interval, never_positive
from mathcheck.properties.laws.universal import (
    gradient_keeps_relative_accuracy,
    keeps_relative_accuracy,
)
from mathcheck.properties.ops.op import Op

_ONE_ARGUMENT = Rows((Slot("x", Real()),))
_TAILS = (keeps_relative_accuracy, gradient_keeps_relative_accuracy)


# How far these ops move with x is below the term that they cancel, so `moved` is left out.
def _saturating(given: Given, y: Array, x: Array) -> Terms:
    return Terms(cancelled=np.minimum(1, np.abs(x)))


def _gated(given: Given, y: Array, x: Array) -> Terms:
    return Terms(cancelled=np.abs(x))


def _slope(given: Given, g: Array, x: Array) -> Terms:
    return Terms(cancelled=g)


def _gated_slope(given: Given, g: Array, x: Array) -> Terms:
    # Until the gate saturates, the product rule multiplies the rounding of 1 − gate by x and by
    # the slope of the gate's argument, which in the tanh form grows with x as well.
    return Terms(given.precision.accumulator.eps * np.minimum(x * x / 2, 32) * g, g)


def _elementwise(
    function: Callable[..., object],
    bound: Callable[..., Terms],
    slope: Callable[..., Terms] = _slope,
) -> Derived:
    return Derived(function, bound, slope, along_axis=False)


OPS = (
    Op(
        "sigmoid",
        "1 / (1 + exp(−x))",
        _ONE_ARGUMENT,
        _elementwise(reference.sigmoid, _saturating),
        (
            lies_in_unit_interval,
            laws.monotonic,
            laws.symmetric_about_half,
            laws.is_rescaled_tanh,
            *_TAILS,
        ),
        causes.SIGMOID,
        aliases=("expit",),
    ),
    Op(
        "tanh",
        "(exp(x) − exp(−x)) / (exp(x) + exp(−x))",
        _ONE_ARGUMENT,
        _elementwise(reference.tanh, no_terms),
        (
            laws.lies_within_one,
            laws.monotonic,
            laws.odd,
            laws.is_rescaled_sigmoid,
            gradient_keeps_relative_accuracy,
        ),
        causes.TANH,
    ),
    Op(
        "softplus",
        "log(1 + exp(x))",
        _ONE_ARGUMENT,
        _elementwise(reference.softplus, _saturating),
        (never_negative, laws.monotonic, laws.differs_from_mirror_by_x, *_TAILS),
        causes.SOFTPLUS,
    ),
    Op(
        "log_sigmoid",
        "−log(1 + exp(−x))",
        _ONE_ARGUMENT,
        _elementwise(reference.log_sigmoid, _saturating),
        (never_positive, laws.monotonic, laws.differs_from_mirror_by_x, *_TAILS),
        causes.LOG_SIGMOID,
        aliases=("log_expit",),
    ),
    Op(
        "silu",
        "x · sigmoid(x)",
        _ONE_ARGUMENT,
        _elementwise(reference.silu, _gated, _gated_slope),
        (laws.lies_between_zero_and_x, laws.differs_from_mirror_by_x, keeps_relative_accuracy),
        causes.SILU,
        aliases=("swish",),
    ),
    Op(
        "gelu",
        "x · Φ(x), or its tanh approximation",
        _ONE_ARGUMENT,
        _elementwise(reference.gelu, _gated, _gated_slope),
        (
            laws.lies_between_zero_and_x,
            laws.differs_from_mirror_by_x,
            laws.is_not_the_other_gelu,
            keeps_relative_accuracy,
        ),
        causes.GELU,
        options={"approximate": ("none", "tanh")},
    ),
)
