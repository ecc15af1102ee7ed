"""exp and log to 64 bits: a tabulated power of 2, and a short series for the factor beside it."""

from collections.abc import Sequence

import numpy as np

from .arguments import Array
from .pair import Pair
from .powers import STEP, STEPS_PER_UNIT, power, step_parts
from .scaled import Scaled

# Below this, exp(x) times any two floats is 0.
LOWEST_EXPONENT = -2200.0

_STEP_HEAD, _STEP_TAIL = step_parts(2)
# (e**r − 1) / r. The second coefficient also stands in for the fourth, as well as it can over the
# range of r, which leaves an error of 2**-65 in e**r.
_GROWTH_SERIES = (1.0, 1 / 2 + 0.83 * float(STEP / 2) ** 2 / 24, 1 / 6)


def exp(x: Pair | Array) -> Scaled:
    """e**x, for x up to 2200. A pair must be normalised; the result is not."""
    head, tail = (x.head, x.tail) if isinstance(x, Pair) else (x, None)
    in_range = head >= LOWEST_EXPONENT
    if np.count_nonzero(in_range) == head.size:
        return _exp_in_range(head, tail)
    head = np.maximum(head, LOWEST_EXPONENT)
    result = _exp_in_range(head, None if tail is None else np.where(in_range, tail, 0.0))
    result.mantissa.head += 0.0 * head  # NaN belongs in the head, which came from the table
    return result


def _exp_in_range(head: Array, tail: Array | None) -> Scaled:
    steps = np.rint(head * STEPS_PER_UNIT)
    rest = head - steps * _STEP_HEAD
    correction = steps * _STEP_TAIL
    if tail is not None:
        correction -= tail
    rest -= correction

    result = power(steps)
    growth = polynomial(rest, _GROWTH_SERIES)
    growth *= rest
    growth *= result.mantissa.head
    result.mantissa.tail += growth
    return result


def log(x: Pair | Array) -> Scaled:
    """ln x, for x ≥ 0."""
    x = x if isinstance(x, Pair) else Pair.of(x)
    steps = np.rint(np.log(x.head) * STEPS_PER_UNIT)
    nearest = power(steps)
    value = _log_beside(steps, nearest.mantissa, x.ldexp(-nearest.exponent) - nearest.mantissa)
    return Scaled.of(Pair(np.where(x.head == 0, -np.inf, value.head), value.tail))


def log1p(x: Scaled) -> Scaled:
    """ln(1 + x), for x from −½ to 2**52."""
    # For tiny x the result is x, so lifting x clear of underflow lifts the result alike.
    exponent = np.maximum(x.exponent, -200)
    lifted = x.mantissa.ldexp(exponent)
    steps = np.rint(np.log1p(lifted.head + lifted.tail) * STEPS_PER_UNIT)
    nearest = power(steps).pair()
    excess = lifted + Pair(1 - nearest.head, -nearest.tail)
    return Scaled(_log_beside(steps, nearest, excess).normalised(), x.exponent - exponent)


def polynomial(x: Array, coefficients: Sequence[Array | float]) -> Array:
    """Σ coefficients[k] · x**k in plain float64, for a degree of at least 1."""
    value = x * coefficients[-1]
    for coefficient in coefficients[-2:0:-1]:
        value += coefficient
        value *= x
    value += coefficients[0]
    return value


def _log_beside(steps: Array, nearest: Pair, excess: Pair) -> Pair:
    """ln(nearest + excess), where ln(nearest) is `steps` steps."""
    ratio = excess / nearest
    r = ratio.head + ratio.tail
    ratio.tail += r * r * polynomial(r, (-1 / 2, 1 / 3, -1 / 4, 1 / 5))
    return Pair(steps * _STEP_HEAD, steps * _STEP_TAIL) + ratio
