"""Sum, mean and variance along `axis`, which the result lacks. None stands for every axis."""

from collections.abc import Callable

import numpy as np

from . import rational
from .arguments import Array, Axis, as_cotangent, as_integer, as_real
from .exact_sum import ExactSum
from .pair import Pair
from .rows import Block, Pieces, Rows
from .scaled import Scaled


def sum(x: object, axis: Axis = None) -> Array:
    """Σ x, correctly rounded.

    >>> float(sum([1e100, 1.0, -1e100]))
    1.0
    """
    x = as_real("x", x)
    return Rows(x.shape, axis).reduce(lambda block: _sum_over(block.read(x), 1))


def mean(x: object, axis: Axis = None) -> Array:
    """Σ x / n.

    >>> mean([[1e308, 1.0], [1e308, 2.0]], axis=0).tolist()
    [1e+308, 1.5]
    """
    x = as_real("x", x)
    rows = Rows(x.shape, axis)
    return rows.reduce(lambda block: _sum_over(block.read(x), rows.length))


def variance(x: object, axis: Axis = None, ddof: int = 0) -> Array:
    """Σ (x − mean)² / (n − ddof), or NaN unless n > ddof.

    >>> float(variance([1e15 + 1, 1e15 + 2, 1e15 + 3], ddof=1))
    1.0
    """
    x = as_real("x", x)
    rows = Rows(x.shape, axis)
    n, freedom = rows.length, _freedom(rows, ddof)

    def values(block: Block) -> Array:
        squares = ExactSum.of(block.read(x)).deviations_times(n).map(lambda d: d * d)
        total: Scaled = squares.sum()
        return (total * Pair.inverse(n * n * freedom)).rounded()

    return rows.reduce(values)


def sum_vjp(x: object, axis: Axis = None, *, cotangent: object) -> tuple[Array]:
    return _spread(x, axis, cotangent, lambda g, n: g)


def mean_vjp(x: object, axis: Axis = None, *, cotangent: object) -> tuple[Array]:
    return _spread(x, axis, cotangent, lambda g, n: g / n)


def variance_vjp(x: object, axis: Axis = None, ddof: int = 0, *, cotangent: object) -> tuple[Array]:
    x = as_real("x", x)
    rows = Rows(x.shape, axis)
    n, freedom = rows.length, _freedom(rows, ddof)
    cotangent = as_cotangent(cotangent, rows.reduced_shape)

    def gradient(block: Block) -> Pieces[Array]:
        g = block.per_row(cotangent)
        deviations = ExactSum.of(block.read(x)).deviations_times(n)
        return deviations.map(lambda d: (d * Pair.inverse(n * freedom)).ldexp(1).times(g))

    return (rows.map(gradient),)


def _sum_over(x: Pieces[Array], n: int) -> Array:
    total = ExactSum.of(x)
    result = total.rounded() if n == 1 else total.over(n).rounded()
    if np.count_nonzero(total.exponent):
        # Scaling a huge row down may have rounded its tiniest elements.
        changed = total.terms.map(lambda term, x: np.ldexp(term, total.exponent) != x, x)
        inexact = changed.reduce(np.logical_or, False) & np.isfinite(total.parts[0])
        for row in np.flatnonzero(inexact).tolist():
            result[row] = rational.nearest_float(rational.power_sum(x, row) / n)
    return result


def _freedom(rows: Rows, ddof: int) -> int:
    return max(rows.length - as_integer("ddof", ddof), 0)


@np.errstate(all="ignore")
def _spread(
    x: object, axis: Axis, cotangent: object, share: Callable[[Array, int], Array]
) -> tuple[Array]:
    """Give every element of a row the same share of the row's cotangent."""
    rows = Rows(as_real("x", x).shape, axis)
    g = share(as_cotangent(cotangent, rows.reduced_shape).astype(np.float64), rows.length)
    return (np.full(rows.shape, np.expand_dims(g, rows.axes))[()],)
