"""Wrong formulas for layer_norm and rms_norm."""

from functools import partial

import numpy as np

from mathcheck.judging.precision import Array
from mathcheck.properties.bounds import Given
from mathcheck.properties.causes.evidence import BLOCKS, Causes, inside, mistake
from mathcheck.properties.causes.sums import (
    MEAN,
    POPULATION_VARIANCE,
    Step,
    deviations,
    one_pass_variance,
)


def _power(x: Array) -> Array:
    return np.asarray(np.square(x).mean(-1, keepdims=True))


def _normed(given: Given, x: Array) -> Array:
    return np.asarray(x / np.sqrt(_power(x) + given.options["eps"]))


def _affine(y: Array, weight: Array | float = 1, bias: Array | float = 0) -> Array:
    return np.asarray(y * weight + bias)


@mistake("Add eps to the variance, inside the square root.")
def _eps_outside(given: Given, x: Array) -> Array:
    """It adds eps after the square root."""
    return np.asarray(x / (np.sqrt(_power(x)) + given.options["eps"]))


@mistake("Add eps to the variance, inside the square root.", squared=(False, True))
def _eps_as_floor(given: Given, x: Array, squared: bool) -> Array:
    """It uses eps as a floor under the denominator, and does not add it."""
    return np.asarray(x / np.sqrt(np.maximum(_power(x), given.options["eps"] ** (1 + squared))))


@mistake("Leave the mean in, or check it as layer_norm.")
def _centred(given: Given, x: Array) -> Array:
    """It subtracts the mean, as layer_norm does."""
    return _normed(given, deviations(x))


@mistake("Subtract the mean, or check it as rms_norm.")
def _not_centred(given: Given, x: Array, *parameters: Array) -> Array:
    """It does not subtract the mean, like rms_norm."""
    return _affine(_normed(given, x), *parameters)


@mistake(
    "Multiply by the weight, and then add the bias.",
    how=(
        "ignores the weight",
        "ignores the bias",
        "multiplies by 1 + weight",
        "adds the bias before the weight",
    ),
)
def _wrong_affine(
    given: Given, y: Array, weight: Array | float = 1, bias: Array | float = 0, *, how: str
) -> Array:
    """It {how}."""
    return {
        "ignores the weight": _affine(y, 1, bias),
        "ignores the bias": _affine(y, weight),
        "multiplies by 1 + weight": _affine(y, 1 + weight, bias),
    }.get(how, _affine(y + bias, weight))


@mistake(
    "Use (h − mean(h) − x̂ · mean(h · x̂)) / std, with h = g · weight. rms_norm has no mean(h).",
    of_gradient=True,
    through=("mean", "variance", "mean and the variance", "weight"),
    centred=(True, False),
)
def _missing_term(given: Given, x: Array, *rest: Array, through: str, centred: bool) -> Array:
    """The gradient leaves out the term that comes from the {through}."""
    x, (*parameters, g) = deviations(x) if centred else x, rest
    y, h = _normed(given, x), g if through == "weight" else _affine(g, *parameters[:1])
    from_mean = h.mean(-1, keepdims=True) * (centred and "mean" not in through)
    from_variance = y * (h * y).mean(-1, keepdims=True) * ("variance" not in through)
    return np.asarray((h - from_mean - from_variance) / np.sqrt(_power(x) + given.options["eps"]))


@mistake(
    "Loop over ceil(rows / block) blocks, and mask the last.",
    of_gradient=True,
    of=("weight", "bias", "weight and bias"),
    block=BLOCKS[:9],
    least=(1, 0),
    centred=(True, False),
)
def _rows_dropped(
    given: Given, x: Array, *rest: Array, of: str, block: int, least: int, centred: bool
) -> tuple[Array | None, ...]:
    """The gradient of the {of} drops the rows after the last whole block of {block}."""
    g = rest[-1].reshape(-1, x.shape[-1])
    terms = {
        "weight": g * _normed(given, deviations(x) if centred else x).reshape(g.shape),
        "bias": g,
    }
    rows = block * max(least, len(g) // block)
    return None, *(each[:rows].sum(0) if name in of else None for name, each in terms.items())


def _scaled_by(centred: bool, given: Given, power: Step, x: Array, *parameters: Array) -> Array:
    y = (deviations(x) if centred else x) / np.sqrt(power(x)[..., None] + given.options["eps"])
    return _affine(y, *parameters)


def _normed_by(centred: bool, given: Given, norm: Step, x: Array, *parameters: Array) -> Array:
    return _affine(norm(deviations(x) if centred else x), *parameters)


def _finished_by(centred: bool, given: Given, affine: Step, x: Array, *parameters: Array) -> Array:
    return affine(_normed(given, deviations(x) if centred else x), *parameters)


_EPS = (_eps_outside, _eps_as_floor)

LAYER_NORM: Causes = (
    *inside(partial(_normed_by, True), _EPS),
    *inside(partial(_scaled_by, True), POPULATION_VARIANCE),
    _wrong_affine.inside(partial(_finished_by, True)),
    _not_centred,
    _missing_term,
    _rows_dropped,
    one_pass_variance,
)
RMS_NORM = (
    *inside(partial(_normed_by, False), (*_EPS, _centred)),
    *inside(partial(_scaled_by, False), inside(lambda given, mean, x: mean(np.square(x)), MEAN)),
    _wrong_affine.inside(partial(_finished_by, False)),
    _missing_term,
    _rows_dropped,
)
