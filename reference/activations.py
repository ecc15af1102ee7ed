"""Elementwise activations. Each takes an array of any shape and returns one of that shape."""

import math
from collections.abc import Callable

import numpy as np

from .arguments import Array, as_cotangent, as_real, require_choice
from .elementary import LOWEST_EXPONENT, exp, log1p, polynomial
from .normal import NORMAL_LIMIT, bell, tail_over_bell
from .pair import Pair, two_product
from .rows import elementwise
from .scaled import Scaled

# Past this, exp(−x) is lost beside 1.
_SATURATED = 50.0
# The tanh form of gelu is x · sigmoid(√(8/π) · (x + 0.044715 x³)).
_LINEAR = Pair.constant(1595769121605730711759784239737527, 10**33)  # √(8/π)
_CUBIC = (_LINEAR * Pair.constant(44715, 10**6)).normalised()
_TANH_FORM_LIMIT = 30.0


def sigmoid(x: object) -> Array:
    """1 / (1 + exp(−x)), elementwise.

    >>> sigmoid([-710.0, 0.0, 2.0]).tolist()
    [4.47628622567513e-309, 0.5, 0.8807970779778824]
    """
    return elementwise(lambda x: scaled_sigmoid(x).rounded(), as_real("x", x))


def tanh(x: object) -> Array:
    """(exp(2x) − 1) / (exp(2x) + 1), elementwise.

    >>> tanh([-1.0, 0.0, 30.0])
    array([-0.76159416,  0.        ,  1.        ])
    """

    def values(x: Array) -> Array:
        a = np.minimum(np.abs(x), _SATURATED / 2)
        growth = exp(2 * a).pair()
        quotient = ((growth - 1.0) / (growth + 1.0)).rounded()
        # Near 0 the numerator cancels, and the Taylor series is short.
        square = a * a
        series = a + a * square * polynomial(square, (-1 / 3, 2 / 15, -17 / 315))
        return np.copysign(np.where(a < 2.0**-7, series, quotient), x)

    return elementwise(values, as_real("x", x))


def softplus(x: object) -> Array:
    """ln(1 + exp(x)), elementwise.

    >>> softplus([0.0, 1000.0]).tolist()
    [0.6931471805599453, 1000.0]
    """
    return elementwise(_softplus, as_real("x", x))


def log_sigmoid(x: object) -> Array:
    """ln sigmoid(x) = −softplus(−x), elementwise.

    >>> log_sigmoid([-1000.0, 0.0]).tolist()
    [-1000.0, -0.6931471805599453]
    """
    return elementwise(lambda x: -_softplus(-x), as_real("x", x))


def silu(x: object) -> Array:
    """x · sigmoid(x), elementwise.

    >>> silu([-1.0, 0.0, 1.0])
    array([-0.26894142,  0.        ,  0.73105858])
    """
    return _gated(x, lambda a: scaled_sigmoid(-a), -LOWEST_EXPONENT)


def gelu(x: object, approximate: str = "none") -> Array:
    """x · Φ(x), elementwise, where Φ is the standard normal distribution function.

    With `approximate="tanh"`, Φ(x) is ½ (1 + tanh(√(2/π) · (x + 0.044715 x³))).

    >>> gelu([-1.0, 1.0])
    array([-0.15865525,  0.84134475])
    >>> gelu([-1.0, 1.0], approximate="tanh")
    array([-0.15880801,  0.84119199])
    """
    if _is_tanh_form(approximate):
        return _gated(x, _tanh_form_tail, _TANH_FORM_LIMIT)
    return _gated(x, lambda a: bell(a) * tail_over_bell(a), NORMAL_LIMIT)


def sigmoid_vjp(x: object, *, cotangent: object) -> tuple[Array]:
    return _chain(x, cotangent, lambda x, g: _sigmoid_slope(x).times(g))


def tanh_vjp(x: object, *, cotangent: object) -> tuple[Array]:
    return _chain(x, cotangent, lambda x, g: _sigmoid_slope(2 * x).ldexp(2).times(g))


def softplus_vjp(x: object, *, cotangent: object) -> tuple[Array]:
    return _chain(x, cotangent, lambda x, g: scaled_sigmoid(x).times(g))


def log_sigmoid_vjp(x: object, *, cotangent: object) -> tuple[Array]:
    return _chain(x, cotangent, lambda x, g: scaled_sigmoid(-x).times(g))


def silu_vjp(x: object, *, cotangent: object) -> tuple[Array]:
    def slope(a: Array) -> Scaled:
        tail = scaled_sigmoid(-a)
        return tail * (1 - a * (1 - tail.rounded()))

    return _gated_vjp(x, cotangent, slope, -LOWEST_EXPONENT)


def gelu_vjp(x: object, approximate: str = "none", *, cotangent: object) -> tuple[Array]:
    def slope(a: Array) -> Scaled:
        return bell(a) * (tail_over_bell(a).rounded() - a / math.sqrt(2 * math.pi))

    def tanh_form_slope(a: Array) -> Scaled:
        tail = _tanh_form_tail(a)
        return tail * (1 - a * (_LINEAR.head + 3 * _CUBIC.head * a * a) * (1 - tail.rounded()))

    if _is_tanh_form(approximate):
        return _gated_vjp(x, cotangent, tanh_form_slope, _TANH_FORM_LIMIT)
    return _gated_vjp(x, cotangent, slope, NORMAL_LIMIT)


def scaled_sigmoid(x: Pair | Array) -> Scaled:
    """sigmoid(x) before rounding. A pair must not be positive."""
    odds = exp(x if isinstance(x, Pair) else np.minimum(x, _SATURATED))
    return odds / (odds.pair() + 1.0)


def softplus_excess(x: Array) -> Scaled:
    """softplus(x) − max(x, 0), before rounding."""
    return log1p(exp(-np.abs(x)))


def _softplus(x: Array) -> Array:
    return (softplus_excess(x).pair() + np.maximum(x, 0.0)).rounded()


def _sigmoid_slope(x: Array) -> Scaled:
    odds = exp(-np.abs(x))
    small = odds.rounded()
    return odds * (1 / (1 + small * (2 + small)))


def _is_tanh_form(approximate: str) -> bool:
    require_choice("approximate", approximate, ("none", "tanh"))
    return approximate == "tanh"


def _tanh_form_tail(a: Array) -> Scaled:
    return scaled_sigmoid(((two_product(a, a) * _CUBIC + _LINEAR) * -a).normalised())


def _gated(x: object, tail: Callable[[Array], Scaled], limit: float) -> Array:
    """x · F(x) for a symmetric distribution F, given its tail F(−a), which is 0 past `limit`."""

    def values(x: Array) -> Array:
        a = np.minimum(np.abs(x), limit)
        below_zero = (tail(a) * -a).normalised()
        return (below_zero.pair() + np.maximum(x, 0.0)).rounded()

    return elementwise(values, as_real("x", x))


def _gated_vjp(
    x: object, cotangent: object, slope: Callable[[Array], Scaled], limit: float
) -> tuple[Array]:
    """The gradient of `_gated`, given its slope at −a. The slopes at −a and a sum to 1."""

    def gradient(x: Array, g: Array) -> Array:
        below_zero = slope(np.minimum(np.abs(x), limit)).times(g)
        return np.where(x < 0, below_zero, g - below_zero)

    return _chain(x, cotangent, gradient)


def _chain(x: object, cotangent: object, gradient: Callable[[Array, Array], Array]) -> tuple[Array]:
    x = as_real("x", x)
    return (elementwise(gradient, x, as_cotangent(cotangent, x.shape)),)
