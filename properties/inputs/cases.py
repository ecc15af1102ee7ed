"""Forms, which name the dimensions of an op's arguments, and cases, which fill them."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.random import Generator

from mathcheck.properties.bounds import Axis
from mathcheck.properties.inputs.regimes import KEY_REGIMES, Regime
from mathcheck.properties.precision import Array, Precision

Dims = tuple[str | int, ...]
"""A shape, as names of dimensions and fixed sizes."""

Sizes = Mapping[str, int]

EVERY_REGIME = len(KEY_REGIMES)


def shape_of(dims: Dims, sizes: Sizes) -> tuple[int, ...]:
    """The shape. A dimension with no name, `?`, gets some size: `Trial` fits a cotangent to it."""
    return tuple(sizes.get(dim, 5) if isinstance(dim, str) else dim for dim in dims)


@dataclass(frozen=True)
class Draw:
    """What a domain has to hand as it makes one argument.

    A domain makes a matrix with one row for each sample, which is then folded into `shape`.
    `earlier` holds the matrices of the arguments before it.
    """

    rng: Generator
    regimes: Sequence[Regime]
    variant: int
    revealing: bool
    shape: tuple[int, ...]
    n: int
    sizes: Sizes
    precision: Precision
    earlier: Sequence[Array]

    @property
    def rows(self) -> int:
        return math.prod(self.shape) // self.n

    def by_regime(self, make: Callable[[Regime, int], Array]) -> Array:
        """A matrix whose rows take the regimes in turn, from `make(regime, rows)`."""
        values, step = np.empty((self.rows, self.n)), len(self.regimes)
        for first, regime in enumerate(self.regimes[: self.rows]):
            values[first::step] = make(regime, len(values[first::step]))
        return values

    def values(self) -> Array:
        return self.by_regime(lambda regime, rows: regime.rows(self.rng, rows, self.n))


class Domain:
    """The values that an argument may take."""

    def make(self, draw: Draw) -> Array:
        raise NotImplementedError

    def mend(self, values: Array, axis: int) -> Array:
        """The nearest valid values, after a change."""
        return values

    def follow(self, values: Array, dim: str, kept: Array) -> Array:
        """The values after a dimension was cut down to the indices `kept`."""
        return values

    def room(self, values: Array) -> Array | float:
        """How far each value can move and stay valid."""
        return 1.0


@dataclass(frozen=True)
class Argument:
    """One argument of an op. Its samples run along `axis`, or along whichever suits a recipe."""

    name: str
    domain: Domain
    dims: Dims
    axis: int | None = None
    differentiable: bool = True


@dataclass(frozen=True)
class Stress:
    """Dimensions to set to each of `lengths` in turn, and how many regimes to cross each with."""

    dims: tuple[str, ...]
    lengths: tuple[int, ...]
    regimes: int
    variants: int = 1
    """With how many of the lesser choices, such as the kind of mask, to repeat each."""


@dataclass(frozen=True)
class Form:
    """One way to call an op: for most ops, a rank and an axis.

    `usual` gives each dimension a small size, and `round` a power of two. `lengths` are the
    dimensions that a declared limit means. Samples along `batch` are independent, so each can hold
    another regime. A `flat` op has no axis, so a limit on its length is one on the whole array.
    """

    arguments: tuple[Argument, ...]
    outputs: tuple[Dims, ...]
    axis: Axis
    usual: Sizes = field(hash=False)
    round: Sizes = field(hash=False)
    lengths: tuple[str, ...]
    batch: str | None
    stresses: tuple[Stress, ...]
    flat: bool = False

    @property
    def rank(self) -> int:
        return len(self.arguments[0].dims)

    @property
    def dims(self) -> list[Dims]:
        """The dimensions of each argument, and then of each output."""
        return [argument.dims for argument in self.arguments] + list(self.outputs)

    @property
    def differentiable(self) -> list[int]:
        """The positions of the arguments that have a gradient."""
        return [i for i, argument in enumerate(self.arguments) if argument.differentiable]

    def elements(self, sizes: Sizes) -> int:
        """The size of the largest argument."""
        return max(math.prod(shape_of(argument.dims, sizes)) for argument in self.arguments)


@dataclass(frozen=True)
class Case:
    """One input. `arrays` holds the arguments and then any cotangents, each with its layout."""

    form: Form
    arrays: tuple[Array, ...]
    layouts: tuple[str, ...]
    unusual: bool = False
    """It may lie outside what users bring, so that even a crash on it is only a note."""

    @classmethod
    def plain(cls, form: Form, arrays: Sequence[Array]) -> Self:
        return cls(form, tuple(arrays), ("contiguous",) * len(arrays))

    @property
    def args(self) -> tuple[Array, ...]:
        return self.arrays[: len(self.form.arguments)]

    @property
    def cotangents(self) -> tuple[Array, ...]:
        return self.arrays[len(self.form.arguments) :]

    @property
    def names(self) -> list[str]:
        cotangents = [
            f"cotangent{i + 1}" if i else "cotangent" for i in range(len(self.cotangents))
        ]
        return [argument.name for argument in self.form.arguments] + cotangents

    @property
    def dims(self) -> list[Dims]:
        return self.form.dims[: len(self.arrays)]

    @cached_property
    def sizes(self) -> dict[str, int]:
        return {
            dim: size
            for argument, values in zip(self.form.arguments, self.args, strict=True)
            for dim, size in zip(argument.dims, values.shape, strict=True)
            if isinstance(dim, str)
        }

    @cached_property
    def size(self) -> int:
        return max(values.size for values in self.arrays)

    @property
    def is_consistent(self) -> bool:
        """Whether the arguments have the shapes that the form gives them."""
        pairs = list(zip(self.args, self.dims, strict=False))
        ranks_fit = all(values.ndim == len(dims) for values, dims in pairs)
        return ranks_fit and all(
            values.shape == shape_of(dims, self.sizes) for values, dims in pairs
        )

    def without_cotangents(self) -> Self:
        return replace(self, arrays=self.args, layouts=self.layouts[: len(self.args)])

    def with_array(self, position: int, values: Array) -> Self:
        """The case with one array replaced by the nearest valid one."""
        arrays = list(self.arrays)
        arrays[position] = self._mended(position, values)
        return replace(self, arrays=tuple(arrays))

    def take(self, dim: str, kept: Array) -> Self:
        """The case with a dimension cut down to the indices `kept`."""
        arrays = []
        for position, (values, dims) in enumerate(zip(self.arrays, self.dims, strict=True)):
            if position < len(self.args):
                values = self.form.arguments[position].domain.follow(values, dim, kept)
            for axis in (axis for axis, name in enumerate(dims) if name == dim):
                values = self._mended(position, values.take(kept, axis))
            arrays.append(values)
        return replace(self, arrays=tuple(arrays))

    def merged_into(self, form: Form) -> "Case | None":
        """The same values in a form of lower rank, merging the axes on each side of the op's."""
        (length, *_), dims, shape = form.lengths, form.arguments[0].dims, self.args[0].shape
        at, to = self.dims[0].index(length), dims.index(length)
        sizes = dict.fromkeys(form.usual, 1) | {length: shape[at]}
        for side, names in ((shape[:at], dims[:to]), (shape[at + 1 :], dims[to + 1 :])):
            if names or form.flat:
                sizes[str(names[0]) if names else length] *= math.prod(side)
        if form.flat != self.form.flat or form.elements(sizes) != self.args[0].size:
            return None
        arrays = (
            values.reshape(shape_of(each, sizes))
            for values, each in zip(self.arrays, form.dims, strict=False)
        )
        return Case(form, tuple(arrays), self.layouts)

    def _mended(self, position: int, values: Array) -> Array:
        if position < len(self.args):
            argument = self.form.arguments[position]
            values = argument.domain.mend(values, -1 if argument.axis is None else argument.axis)
        return np.asarray(values, dtype=self.arrays[position].dtype, order="C")
