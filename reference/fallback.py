"""Slow arithmetic of unlimited precision, for the rare result that cancels too far for pairs."""

import math
import threading
from collections.abc import Iterator
from fractions import Fraction
from functools import cache
from typing import Any

from .arguments import Array
from .rows import Pieces

# Every float is a whole number of units of 2**-1074.
_UNIT_BITS = 1074
_MPMATH_LOCK = threading.Lock()


def power_sum(x: Pieces[Array], row: int, power: int = 1) -> Fraction:
    """Σ x**power over one row of a block."""
    ratios = map(float.as_integer_ratio, _elements(x, row))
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


def logsumexp_near_zero(x: Pieces[Array], row: int) -> float:
    """ln Σ exp(x) over one row, with more and more bits until enough of them survive."""
    with _MPMATH_LOCK:
        mp = _private_mpmath()
        for mp.prec in (160, 320, 1280):
            excess = mp.mpf(-1)
            for element in _elements(x, row):
                if element > -mp.prec:
                    excess += mp.exp(element)
            if mp.mag(excess) > 96 - mp.prec:
                break
        return float(mp.log(1 + excess))


@cache
def _private_mpmath() -> Any:
    """A context of our own, which leaves the precision of `mpmath.mp` alone."""
    import mpmath

    return mpmath.MPContext()


def _elements(x: Pieces[Array], row: int) -> Iterator[float]:
    for piece in x:
        yield from piece[:, row].tolist()
