"""Slow, exact arithmetic on fractions, for the rare result that is beyond pairs."""

import math
from fractions import Fraction

from .arguments import Array
from .rows import Pieces

# Every float is a whole number of units of 2**-1074.
_UNIT_BITS = 1074


def power_sum(x: Pieces[Array], row: int, power: int = 1) -> Fraction:
    """Σ x**power over one row of a block."""
    ratios = map(float.as_integer_ratio, x.elements(row))
    units = sum(a**power << power * (_UNIT_BITS + 1 - b.bit_length()) for a, b in ratios)
    return Fraction(units, 1 << power * _UNIT_BITS)


def nearest_float(value: Fraction) -> float:
    try:
        return float(value)
    except OverflowError:
        return math.inf if value > 0 else -math.inf


def over_root_plus(a: Fraction, square: Fraction, b: Fraction) -> float:
    """a / √square + b."""
    root = Fraction(
        math.isqrt(square.numerator * square.denominator << 256), square.denominator << 128
    )
    if a * b >= 0:
        return nearest_float(a / root + b)
    # Multiplying by the conjugate moves the cancellation to where the arithmetic is exact.
    return nearest_float((a * a / square - b * b) / (a / root - b))
