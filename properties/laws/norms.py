"""The laws of layer_norm and rms_norm."""

import numpy as np

from mathcheck.judging.claims import Claim, close
from mathcheck.judging.precision import Array
from mathcheck.properties.laws.law import occasional
from mathcheck.properties.laws.trial import Trial


@occasional
def has_zero_mean(f: Trial, x: Array, *parameters: Array) -> Claim:
    """With weight 1 and bias 0, each sample of the result has mean 0."""
    y, allowed = _bare(f, x, parameters)
    return close(y.mean(f.axis), 0, allowed.mean(f.axis), of="mean of the bare result")


@occasional
def has_unit_variance(f: Trial, x: Array, *parameters: Array) -> Claim:
    """With weight 1 and bias 0, the mean square is v / (v + eps), for the input's variance v."""
    return _has_unit_scale(f, x, parameters, np.asarray(x.var(f.axis)))


@occasional
def has_unit_mean_square(f: Trial, x: Array, *parameters: Array) -> Claim:
    """With weight 1 and bias 0, the mean square is m / (m + eps), for the input's mean square m."""
    return _has_unit_scale(f, x, parameters, np.mean(x * x, f.axis))


def _has_unit_scale(f: Trial, x: Array, parameters: tuple[Array, ...], power: Array) -> Claim:
    y, allowed = _bare(f, x, parameters)
    within = np.mean(allowed * (2 * np.abs(y) + allowed), f.axis) + f.eps
    expected = power / (power + f.options["eps"])
    return close(np.mean(y * y, f.axis), expected, within, of="mean square of the bare result")


def _bare(f: Trial, x: Array, parameters: tuple[Array, ...]) -> tuple[Array, Array]:
    neutral = (np.ones(f.n), np.zeros(f.n))[: len(parameters)]
    return f(x, *neutral), f.on(x, *neutral).allowed
