"""Wrong formulas for the activations."""

import numpy as np

from mathcheck import reference
from mathcheck.judging.precision import Array
from mathcheck.properties.bounds import Given
from mathcheck.properties.causes.evidence import SMALL_CONSTANTS, inside, mistake

_STABLE_SOFTPLUS = (
    "Use max(x, 0) + log1p(exp(−|x|)) for softplus, and −softplus(−x) for log_sigmoid."
)


def sigmoid(x: Array) -> Array:
    """As kernels write it, so that it rounds as theirs does."""
    small = np.exp(-np.abs(x))
    return np.asarray(np.where(x >= 0, 1, small) / (1 + small))


@mistake("Use 1 / (1 + exp(−x)), or exponentiate −|x| only.", in_dtype=True)
def _exp_over_one_plus_exp(given: Given, x: Array) -> Array:
    """It computes exp(x) / (1 + exp(x)), which overflows to inf / inf."""
    return np.asarray(np.exp(x) / (1 + np.exp(x)))


@mistake("Use the true sigmoid, or declare Limits(atol=...).", slope=(1 / 6, 0.2, 0.25))
def _hard_sigmoid(given: Given, x: Array, slope: float) -> Array:
    """It uses a hard sigmoid, a clipped line of slope {slope:.3g}."""
    return np.asarray(np.clip(slope * x + 0.5, 0, 1))


@mistake(
    "Exponentiate −2|x| only, with expm1, and restore the sign.", rate=(1, 2, -2), in_dtype=True
)
def _ratio_of_exponentials(given: Given, x: Array, rate: int) -> Array:
    """It is a ratio of exponentials, which overflows to inf / inf and cancels near 0."""
    up, down = np.exp(rate * x), np.exp(-x) if rate == 1 else 1
    return np.asarray(np.sign(rate) * (up - down) / (up + down))


@mistake(_STABLE_SOFTPLUS, in_dtype=True)
def _unguarded_softplus(given: Given, x: Array) -> Array:
    """It computes log(1 + exp(·)) directly, and exp overflows although the result would fit."""
    return np.asarray(np.log1p(np.exp(x)))


@mistake(
    "Switch only where exp(−|x|) is below the dtype's rounding, or not at all.",
    threshold=(*range(2, 21), 25, 30),
)
def _early_threshold(given: Given, x: Array, threshold: int) -> Array:
    """It switches to a straight line past |x| = {threshold}, where the dropped term still shows."""
    return np.where(x > threshold, x, reference.softplus(x))


@mistake(_STABLE_SOFTPLUS, eps=(0, *SMALL_CONSTANTS), in_dtype=True)
def _log_of_sigmoid(given: Given, x: Array, eps: float) -> Array:
    """It takes the logarithm of a sigmoid, which underflows or is kept above a floor."""
    return np.asarray(np.log(sigmoid(x) + eps))


@mistake("Use x · Φ(x), or declare Limits(atol=0.021).")
def _quick_gelu(given: Given, x: Array) -> Array:
    """It is the sigmoid approximation, x · sigmoid(1.702 x)."""
    return x * sigmoid(1.702 * x)


@mistake("Use the product rule: gate + x · gate′.", of_gradient=True, op=("silu", "gelu"))
def _constant_gate(given: Given, x: Array, g: Array, op: str) -> Array:
    """The gradient treats the gate as a constant."""
    gated = (
        getattr(reference, op)(x, **given.options)
        if (op == "gelu") == bool(given.options)
        else np.nan
    )
    return np.asarray(g * np.where(x == 0, 0.5, gated / x))


@mistake(
    "Apply the formula to the output y, not to the input x.",
    of_gradient=True,
    formula=("x · (1 − x)", "1 − x²"),
)
def _input_for_output(given: Given, x: Array, g: Array, formula: str) -> Array:
    """The gradient is {formula}, with the input where the output belongs."""
    return np.asarray(g * (1 - x * x if formula == "1 − x²" else x * (1 - x)))


_GATES = (_exp_over_one_plus_exp, _hard_sigmoid)
_SOFTPLUSES = (_unguarded_softplus, _early_threshold)

SIGMOID = (*_GATES, _input_for_output)
TANH = (_ratio_of_exponentials, _input_for_output)
SOFTPLUS = _SOFTPLUSES
LOG_SIGMOID = (*inside(lambda given, softplus, x: -softplus(-x), _SOFTPLUSES), _log_of_sigmoid)
SILU = (*inside(lambda given, gate, x: x * gate(x), _GATES), _constant_gate)
GELU = (_quick_gelu, _constant_gate)
