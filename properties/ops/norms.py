"""Bounds and records of layer_norm and rms_norm."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from mathcheck import reference
from mathcheck.judging.precision import Array
from mathcheck.properties.bounds import Derived, Given, Terms
from mathcheck.properties.causes import norms as causes
from mathcheck.properties.inputs.domains import Parameter, Real
from mathcheck.properties.inputs.signatures import Rows, Slot, axes_from
from mathcheck.properties.laws import norms as laws
from mathcheck.properties.laws.shared import samples_are_independent
from mathcheck.properties.laws.sums import ignores_offset
from mathcheck.properties.ops.op import Op

_SIGNATURE = Rows(
    (
        Slot("x", Real()),
        Slot("weight", Parameter(1), "position"),
        Slot("bias", Parameter(0), "position"),
    ),
    axes_from(-1),
    optional={
        "weight": ("weight", "weights", "w", "gamma", "g", "gain", "scale"),
        "bias": ("bias", "b", "beta", "shift", "offset"),
    },
)
_OTHER_EPS = (1e-3, 1e-4, 1e-7, 1e-8, 1e-9, 1e-12, 0.0, 2.0**-23, 2.0**-10, 2.0**-7, 2.0**-52)


@dataclass(frozen=True)
class _Row:
    """The sizes in a normalised row: |x̂|, the deviation, its conditioning, |weight| and |bias|."""

    normed: Array
    std: Array
    kappa: Array | float
    weight: Array | float
    bias: Array | float

    @classmethod
    def of(cls, centred: bool, given: Given, x: Array, parameters: tuple[Array, ...]) -> "_Row":
        assert isinstance(given.axis, int)
        deviation = x - x.mean(given.axis, keepdims=True) if centred else x
        std = np.sqrt(
            np.mean(deviation * deviation, given.axis, keepdims=True) + given.options["eps"]
        )
        # With no eps to stand on, squares that underflow leave nothing to divide by.
        lost = np.where(std < given.precision.accumulator.underflow * 1e4, np.inf, 0)
        kappa = np.abs(x).mean(given.axis, keepdims=True) / std if centred else 0
        shape = [-1 if axis == given.axis % x.ndim else 1 for axis in range(x.ndim)]
        sizes = [np.abs(values).reshape(shape) for values in parameters]
        weight, bias = sizes[0] if sizes else 1.0, sizes[1] if sizes[1:] else 0.0
        return cls(np.abs(deviation) / std + given.precision.tiny, std, kappa + lost, weight, bias)


def _norm(centred: bool, given: Given, y: Array, x: Array, *parameters: Array) -> Terms:
    row = _Row.of(centred, given, x, parameters)
    # A running variance, as Welford's, is off by κ roundings, and that scales the whole row.
    moved = (given.precision.accumulator_u * row.kappa) * row.normed * row.weight
    return Terms(moved, (row.kappa + given.precision.tiny) * row.weight + row.bias)


def _norm_gradient(
    centred: bool, given: Given, g: Array, x: Array, *parameters: Array
) -> tuple[Terms, ...]:
    assert isinstance(given.axis, int)
    row, precision = _Row.of(centred, given, x, parameters), given.precision
    scaled = g * row.weight + precision.tiny
    projection = np.mean(scaled * (1 + row.normed), given.axis, keepdims=True) * row.normed
    moved = (precision.eps + precision.accumulator_u * row.kappa) * projection / row.std
    for_x = Terms(moved, scaled.max(given.axis, keepdims=True) * (1 + row.kappa) / row.std)
    rows = tuple(axis for axis in range(x.ndim) if axis != given.axis % x.ndim)
    u = precision.over(precision.terms + x.size // precision.terms).u
    for_weight = g * (row.normed * (1 + row.kappa) + row.kappa) + precision.tiny
    return for_x, Terms(cancelled=for_weight.sum(rows), u=u), Terms(cancelled=g.sum(rows), u=u)


OPS = (
    Op(
        "layer_norm",
        "(x − mean) / √(variance + eps) · weight + bias",
        _SIGNATURE,
        Derived(reference.layer_norm, partial(_norm, True), partial(_norm_gradient, True)),
        (laws.has_zero_mean, laws.has_unit_variance, ignores_offset, samples_are_independent),
        causes.LAYER_NORM,
        {"eps": (1e-5, 1e-6, *_OTHER_EPS)},
    ),
    Op(
        "rms_norm",
        "x / √(mean(x²) + eps) · weight + bias",
        _SIGNATURE,
        Derived(reference.rms_norm, partial(_norm, False), partial(_norm_gradient, False)),
        (laws.has_unit_mean_square, samples_are_independent),
        causes.RMS_NORM,
        {"eps": (1e-6, 1e-5, *_OTHER_EPS)},
    ),
)
