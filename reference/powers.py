"""The table behind exp and log: the powers 2**(k / 8192), whose logarithms are one step apart.

Every positive number is such a power times a factor within 2**-14 of 1. Tables are built on first
use, from integers that count units of 2**-FIXED_BITS.
"""

import math
from collections.abc import Sequence
from decimal import Context
from fractions import Fraction
from functools import cache

import numpy as np

from .arguments import Array, Integers
from .pair import Pair
from .scaled import Scaled

FIXED_BITS = 160
_TABLE_BITS = 13

STEP = Fraction(Context(prec=60).ln(2)) / 2**_TABLE_BITS
STEPS_PER_UNIT = float(1 / STEP)


def step_parts(count: int) -> list[float]:
    """STEP as a sum of floats. All but the last have 28 bits, so they multiply steps exactly."""
    parts, rest = [], STEP
    for _ in range(count - 1):
        mantissa, exponent = math.frexp(rest)
        parts.append(math.ldexp(round(mantissa * 2**28), exponent - 28))
        rest -= Fraction(parts[-1])
    return [*parts, float(rest)]


def power(steps: Array) -> Scaled:
    """2**(steps / 8192), for fewer than 2**25 whole steps."""
    index, exponent = locate(steps)
    return Scaled(look_up_pair(_table(), index), exponent)


def locate(steps: Array) -> tuple[Integers, Integers]:
    """The entry of the table, and the power of 2 that multiplies it."""
    count = steps.astype(np.int32)
    return (count & (2**_TABLE_BITS - 1)).astype(np.intp), count >> _TABLE_BITS


def fixed_point_powers() -> list[int]:
    root = 2 << FIXED_BITS
    for _ in range(_TABLE_BITS):
        root = math.isqrt(root << FIXED_BITS)
    powers = [1 << FIXED_BITS]
    while len(powers) < 2**_TABLE_BITS:
        powers.append(powers[-1] * root >> FIXED_BITS)
    return powers


def from_fixed_point(values: Sequence[int]) -> Pair:
    heads = [float(value) for value in values]
    tails = [float(value - int(head)) for value, head in zip(values, heads, strict=True)]
    return Pair(np.ldexp(heads, -FIXED_BITS), np.ldexp(tails, -FIXED_BITS))


def look_up(table: Array, index: Integers) -> Array:
    """table[index], laid out in memory as the index is: arithmetic on mixed layouts is slow."""
    if index.flags.c_contiguous:
        return table.take(index, mode="wrap")
    return table.take(index.T, mode="wrap").T


def look_up_pair(table: Pair, index: Integers) -> Pair:
    return Pair(look_up(table.head, index), look_up(table.tail, index))


@cache
def _table() -> Pair:
    return from_fixed_point(fixed_point_powers())
