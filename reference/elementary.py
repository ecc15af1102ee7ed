"""exp and log to about 64 bits.

Both rest on one table of the powers 2**(k / 8192). Every positive number is such a power times a
factor within 2**-14 of 1, and for that factor a short series in plain float64 is enough.
"""

import math
from collections.abc import Sequence
from decimal import Context
from fractions import Fraction
from functools import cache
from itertools import accumulate, repeat

import numpy as np

from .arguments import Array, Integers
from .pair import Pair
from .scaled import Scaled

# Below this, exp(x) times any two floats is 0.
LOWEST_EXPONENT = -2200.0
# Tables are built from integers that count units of 2**-FIXED_BITS.
FIXED_BITS = 128

_TABLE_BITS = 13
_TABLE_SIZE = 1 << _TABLE_BITS
_STEP = Fraction(Context(prec=40).ln(2)) / _TABLE_SIZE
_STEPS_PER_UNIT = float(1 / _STEP)
# A head of 28 bits times any count of steps, which has at most 25, is exact.
_STEP_HEAD = round(_STEP * 2**41) / 2**41
_STEP_TAIL = float(_STEP - Fraction(_STEP_HEAD))
# (e**r − 1) / r. The second coefficient also stands in for the fourth, as well as it can over the
# range of r: the error is 2**-65.
_GROWTH_SERIES = (1.0, 1 / 2 + 0.83 * float(_STEP / 2) ** 2 / 24, 1 / 6)


def exp(x: Pair | Array) -> Scaled:
    """e**x, for x up to 2200. A pair must be normalised."""
    head = x.head if isinstance(x, Pair) else x
    vanishing = head < LOWEST_EXPONENT
    if any_vanish := np.count_nonzero(vanishing):
        head = np.maximum(head, LOWEST_EXPONENT)
    steps = np.rint(head * _STEPS_PER_UNIT)
    rest = head - steps * _STEP_HEAD
    correction = steps * _STEP_TAIL
    if isinstance(x, Pair):
        correction -= np.where(vanishing, 0.0, x.tail) if any_vanish else x.tail
    rest -= correction

    power = _power(steps)
    growth = polynomial(rest, _GROWTH_SERIES)
    growth *= rest
    growth *= power.mantissa.head
    power.mantissa.tail += growth
    return power


def log(x: Pair | Array) -> Scaled:
    """ln x, for x ≥ 0."""
    x = x if isinstance(x, Pair) else Pair.of(x)
    steps = np.rint(np.log(x.head) * _STEPS_PER_UNIT)
    power = _power(steps)
    value = _log_beside(steps, power.mantissa, x.ldexp(-power.exponent) - power.mantissa)
    return Scaled.of(Pair(np.where(x.head == 0, -np.inf, value.head), value.tail))


def log1p(x: Scaled) -> Scaled:
    """ln(1 + x), for x from 0 to 2**52."""
    # For tiny x the result is x, so lifting x clear of underflow lifts the result alike.
    lift = np.maximum(-200 - x.exponent, 0)
    lifted = x.ldexp(lift).pair()
    steps = np.rint(np.log1p(lifted.head) * _STEPS_PER_UNIT)
    power = _power(steps).pair()
    excess = lifted + Pair(1 - power.head, -power.tail)
    return Scaled(_log_beside(steps, power, excess).normalised(), -lift)


def polynomial(x: Array, coefficients: Sequence[Array | float]) -> Array:
    """Σ coefficients[k] · x**k in plain float64, for a degree of at least 1."""
    value = x * coefficients[-1]
    for coefficient in coefficients[-2:0:-1]:
        value += coefficient
        value *= x
    value += coefficients[0]
    return value


def look_up(table: Array, index: Integers) -> Array:
    """table[index], laid out in memory as the index is: arithmetic on mixed layouts is slow."""
    if index.flags.c_contiguous:
        return table.take(index, mode="wrap")
    return table.take(index.T, mode="wrap").T


def from_fixed_point(values: Sequence[int]) -> Pair:
    heads = [float(value) for value in values]
    tails = [float(value - int(head)) for value, head in zip(values, heads, strict=True)]
    return Pair(np.ldexp(heads, -FIXED_BITS), np.ldexp(tails, -FIXED_BITS))


def _log_beside(steps: Array, power: Pair, excess: Pair) -> Pair:
    """ln(power + excess), where ln(power) is `steps` steps."""
    ratio = excess / power
    r = ratio.head + ratio.tail
    ratio.tail += r * r * polynomial(r, (-1 / 2, 1 / 3, -1 / 4, 1 / 5))
    return Pair(steps * _STEP_HEAD, steps * _STEP_TAIL) + ratio


def _power(steps: Array) -> Scaled:
    """2**(steps / 8192), for whole steps."""
    count = steps.astype(np.int32)
    index = (count & (_TABLE_SIZE - 1)).astype(np.intp)
    table = _powers_of_two()
    mantissa = Pair(look_up(table.head, index), look_up(table.tail, index))
    return Scaled(mantissa, count >> _TABLE_BITS)


@cache
def _powers_of_two() -> Pair:
    root = 2 << FIXED_BITS
    for _ in range(_TABLE_BITS):
        root = math.isqrt(root << FIXED_BITS)
    factors = repeat(root, _TABLE_SIZE - 1)
    powers = accumulate(factors, lambda a, b: a * b >> FIXED_BITS, initial=1 << FIXED_BITS)
    return from_fixed_point(list(powers))
