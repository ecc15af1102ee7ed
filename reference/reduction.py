"""The `reduction` option, which every loss shares."""

import operator
from collections.abc import Callable
from functools import reduce

import numpy as np

from .arguments import Array, Real, as_cotangent, require_choice
from .pair import Pair
from .rows import Block, Rows, block_arithmetic
from .scaled import Scaled

_REDUCTIONS = ("none", "mean", "sum")


@block_arithmetic()
def reduced(
    rows: Rows, losses: Callable[[Block], Scaled], reduction: str, count: int | None = None
) -> Array:
    """Each row's loss, their sum, or their mean over `count` rows (all of them by default).

    Losses are added before they are rounded. None is negative, so nothing cancels.
    """
    require_choice("reduction", reduction, _REDUCTIONS)
    if reduction == "none":
        return rows.reduce(lambda block: np.abs(losses(block).rounded()))  # 0, never −0
    total = reduce(operator.add, (losses(block).column().sum() for block in rows.blocks()))
    if reduction == "mean":
        total *= Pair.inverse(rows.count if count is None else count)
    result: Array = np.abs(total.rounded())[0]
    return result


@np.errstate(all="ignore")
def row_cotangents(rows: Rows, cotangent: object, reduction: str, count: int | None = None) -> Real:
    """The cotangent of each row's loss, from that of the result of `reduced`."""
    require_choice("reduction", reduction, _REDUCTIONS)
    if reduction == "none":
        return as_cotangent(cotangent, rows.reduced_shape)
    share = as_cotangent(cotangent, ())
    if reduction == "mean":
        share = share.astype(np.float64) / (rows.count if count is None else count)
    return np.broadcast_to(share, rows.reduced_shape)
