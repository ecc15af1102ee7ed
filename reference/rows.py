"""Walk through an array in blocks that fit the cache, whatever its rank and layout.

A *row* is the set of elements that an op takes together: those along its axis. Ops see a block of
rows as a matrix with one row in each column, so they always reduce along axis 0, and a value for
each row broadcasts against it. Long rows come in several `Pieces`. Memory use stays bounded.
"""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import reduce
from typing import Any, Generic, Literal, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from .arguments import Array, Axis, Integers, Real, as_axes
from .pair import Pair
from .scaled import Scaled

# Elements worked on at once: enough to hide NumPy's cost per call, few enough to stay in cache.
PIECE_SIZE = 32_000
# Up to this many elements, a block keeps its intermediates; past it, it computes them again.
KEPT_SIZE = 5 * PIECE_SIZE
_CACHE_LINE = 8

# glibc gives freed memory back to the system after every block, and faults it in again for the
# next, at three times the cost of the arithmetic. It stops once it has seen a large array freed.
np.empty(2**21)

Tile: TypeAlias = tuple[slice, ...]
Item = TypeVar("Item", covariant=True)
Result = TypeVar("Result")
Number = TypeVar("Number", Pair, Scaled)


@contextmanager
def block_arithmetic() -> Iterator[None]:
    """NumPy's settings while blocks are worked on. They are local to the thread."""
    with np.errstate(all="ignore"):
        np.setbufsize(1024)  # or NumPy copies whatever broadcasts against a shorter line than 8192
        yield


class Pieces(Generic[Item]):
    """The consecutive stretches of a block's rows. They can be iterated many times."""

    def __init__(self, make: Callable[[], Iterator[Item]], keep: bool) -> None:
        self._make = list(make()).__iter__ if keep else make
        self._keep = keep

    def __iter__(self) -> Iterator[Item]:
        return self._make()

    def map(self, function: Callable[..., Result], *others: Pieces[Any]) -> Pieces[Result]:
        return Pieces(lambda: map(function, self, *others), self._keep)

    def reduce(self: Pieces[NDArray[Any]], ufunc: np.ufunc, initial: float) -> NDArray[Any]:
        """A plain NumPy reduction of each row."""
        result: NDArray[Any] = reduce(ufunc, (ufunc.reduce(x, initial=initial) for x in self))
        return result

    def sum(self: Pieces[Number]) -> Number:
        """The sum of each row."""
        total: Number = reduce(operator.add, (piece.sum() for piece in self))
        return total

    def elements(self: Pieces[Array], row: int) -> Iterator[float]:
        """One row, as Python floats."""
        for piece in self:
            yield from piece[:, row].tolist()

    def float_sum(self: Pieces[Array]) -> Array:
        """The sum of each row of floats, with an error that does not grow with its length."""
        return self.map(Pair.of).sum().rounded()


class Rows:
    """The rows along `axis` of arrays of one shape.

    >>> x = np.array([[1.0, 2.0], [3.0, 4.0]])
    >>> Rows(x.shape, axis=1).reduce(lambda block: block.read(x).float_sum())
    array([3., 7.])
    """

    def __init__(self, shape: tuple[int, ...], axis: Axis) -> None:
        self.shape = shape
        self.axes = as_axes(axis, len(shape))
        self.other_axes = tuple([a for a in range(len(shape)) if a not in self.axes])
        self.row_shape = tuple([shape[a] for a in self.axes])
        self.reduced_shape = tuple([shape[a] for a in self.other_axes])
        self.length = math.prod(self.row_shape)
        self.count = math.prod(self.reduced_shape)

    def blocks(self) -> Iterator[Block]:
        length = max(self.length, 1)
        # Rows that lie side by side in memory share cache lines, so take several at once.
        neighbours = math.prod(self.shape[self.axes[-1] + 1 :]) if self.axes else 1
        width = max(PIECE_SIZE // length, min(neighbours, _CACHE_LINE, KEPT_SIZE // length), 1)
        spans = tiles(self.row_shape, PIECE_SIZE // width)
        return (Block(self, tile, spans) for tile in tiles(self.reduced_shape, width))

    @block_arithmetic()
    def map(self, function: Callable[[Block], Pieces[Array]]) -> Array:
        """Gather a value for every element."""
        result = np.empty(self.shape)
        for block in self.blocks():
            for span, piece in zip(block.spans, function(block), strict=True):
                target = block.view(result, span)
                target[...] = piece.reshape(target.shape)
        return result[()]

    @block_arithmetic()
    def reduce(self, function: Callable[[Block], Array]) -> Array:
        """Gather a value for every row."""
        result = np.empty(self.reduced_shape)
        for block in self.blocks():
            target = _cut(result, block.tile)
            target[...] = function(block).reshape(target.shape)
        return result[()]


class Block:
    """Some of the rows: `tile` says which, and `spans` how they are cut into pieces."""

    def __init__(self, rows: Rows, tile: Tile, spans: list[Tile]) -> None:
        self.rows = rows
        self.tile = tile
        self.spans = spans
        self._width = _size(tile)

    def read(self, array: Real) -> Pieces[Array]:
        """These rows of an array of the full shape, in float64."""

        def piece(span: Tile) -> Array:
            length = _size(span)
            # NumPy is fast when the longer side is the contiguous one.
            order: Literal["C", "F"] = "F" if length > self._width else "C"
            return np.asarray(
                self.view(array, span).reshape(length, self._width), np.float64, order
            )

        return self._pieces(piece)

    def per_row(self, array: Real) -> Array:
        """These rows' entries in an array that has one for each row."""
        return _cut(array, self.tile).ravel().astype(np.float64, copy=False)

    def per_position(self, array: Array) -> Pieces[Array]:
        """An array as long as a row, shaped to broadcast against every row."""
        return self._pieces(lambda span: array[span].reshape(-1, 1))

    def one_hot(self, labels: Integers) -> Pieces[Array]:
        """1 at each row's label and 0 elsewhere, for rows along a single axis."""
        own = self.per_row(labels)
        return self._pieces(lambda span: (_positions(span) == own).astype(np.float64))

    def view(self, array: Real, span: Tile) -> Real:
        return _cut(array.transpose(self.rows.axes + self.rows.other_axes), span + self.tile)

    def _pieces(self, piece: Callable[[Tile], Array]) -> Pieces[Array]:
        keep = self.rows.length * self._width <= KEPT_SIZE
        return Pieces(lambda: map(piece, self.spans), keep)


def elementwise(function: Callable[..., Array], *arrays: Real) -> Array:
    """Apply a function of vectors to arrays of one shape, a block at a time."""
    rows = Rows(arrays[0].shape, axis=())
    return rows.reduce(lambda block: function(*map(block.per_row, arrays)))


def tiles(shape: tuple[int, ...], limit: int) -> list[Tile]:
    """Slices that cover a shape in order, with at most `limit` elements each."""
    if math.prod(shape) <= limit:
        return [tuple([slice(0, length) for length in shape])]
    cuts = []
    for length in reversed(shape):
        count = -(-length // limit)
        cuts.append([slice(length * i // count, length * (i + 1) // count) for i in range(count)])
        limit = max(limit // length, 1)
    return list(itertools.product(*reversed(cuts)))


def _cut(array: Real, tile: Tile) -> Real:
    """A view, also of a 0-d array, which an empty index would turn into a scalar."""
    return array[tile] if tile else array


def _positions(span: Tile) -> Integers:
    (cut,) = span
    return np.arange(cut.start, cut.stop)[:, None]


def _size(tile: Tile) -> int:
    return math.prod([cut.stop - cut.start for cut in tile])
