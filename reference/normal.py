"""The tail of the standard normal distribution, to about 60 bits.

The tail is Q(a) = exp(−a²/2) · R(a). The factor R varies slowly, so a table of its Taylor series
at every multiple of 1/128 gives it anywhere.
"""

from functools import cache

import numpy as np

from .arguments import Array
from .elementary import exp, polynomial
from .pair import Pair, two_product
from .powers import FIXED_BITS, from_fixed_point, look_up, look_up_pair
from .scaled import Scaled

# Past this, the tail and the density are 0 even times the largest float.
NORMAL_LIMIT = 55
_NODES_PER_UNIT = 128
_DEGREE = 6


def bell(a: Array) -> Scaled:
    """exp(−a²/2)."""
    square = two_product(a, a)
    return exp(Pair(-0.5 * square.head, -0.5 * square.tail))


def tail_over_bell(a: Array) -> Pair:
    """R(a), for a from 0 to NORMAL_LIMIT."""
    values, coefficients = _taylor_table()
    position = a * _NODES_PER_UNIT
    node = np.rint(position)
    offset = position - node
    index = np.fmax(node, 0).astype(np.intp)  # fmax turns NaN into a valid index
    value = look_up_pair(values, index)
    value.tail += offset * polynomial(offset, [look_up(column, index) for column in coefficients])
    return value


@cache
def _taylor_table() -> tuple[Pair, Array]:
    """R at each node, and its Taylor coefficients from the first on, in powers of the spacing.

    R is a multiple of the solution of M′ = a·M − 1 that vanishes at infinity. Stepping down from
    beyond the limit finds M, because the error of the starting value shrinks like exp(a²/2).
    R(0) = ½ then gives the multiple.
    """
    one, value = 1 << FIXED_BITS, 0
    rows = []
    for node in range((NORMAL_LIMIT + 1) * _NODES_PER_UNIT, -1, -1):
        series = [value, (node * value - one * _NODES_PER_UNIT) // _NODES_PER_UNIT**2]
        for order in range(2, 10):
            series.append((node * series[-1] + series[-2]) // (order * _NODES_PER_UNIT**2))
        rows.append(series[: _DEGREE + 1])
        value = sum(series[0::2]) - sum(series[1::2])
    values, *coefficients = zip(*reversed(rows), strict=True)
    scale = 2 * values[0]
    return (
        from_fixed_point([value * one // scale for value in values]),
        np.array([[term / scale for term in column] for column in coefficients]),
    )
