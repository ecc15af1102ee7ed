"""One array of a call: its name, its shape, and the domain that its values are drawn from."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.random import Generator

from mathcheck.judging.precision import Array, Precision
from mathcheck.properties.inputs.regimes import Regime
from mathcheck.properties.inputs.shapes import Dims, Sizes

Role = Literal["input", "parameter", "state", "out"]
Origin = Literal["regimes", "ordinary", "given"]
"""Where values come from: the regimes, a normal distribution, or the examples as they are."""
HELD = "self."
"""What the name of an argument starts with if the function, a module, holds it."""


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
    source: Origin
    shape: tuple[int, ...]
    n: int
    sizes: Sizes
    precision: Precision
    earlier: Sequence[Array]
    axis: int = -1
    """The one of `shape` that each row runs along."""

    @property
    def rows(self) -> int:
        return math.prod(self.shape) // self.n

    def by_regime(self, make: Callable[[Regime, int], Array]) -> Array:
        """A matrix whose rows take the regimes in turn, from `make(regime, rows)`."""
        if len(self.regimes) == 1:
            return make(self.regimes[0], self.rows)
        values, step = np.empty((self.rows, self.n)), len(self.regimes)
        for first, regime in enumerate(self.regimes[: self.rows]):
            values[first::step] = make(regime, len(values[first::step]))
        return values

    def values(self) -> Array:
        return self.by_regime(lambda regime, rows: regime.rows(self.rng, rows, self.n))


class Domain:
    """The values that an argument may take."""

    dtype: str | None = None
    """The dtype that they need, if it is not the one under test."""

    varies = True
    """Whether a search may choose its values."""
    layout = "contiguous"
    """That of the example that it was made from."""

    @property
    def usual_peak(self) -> float:
        """The largest magnitude in its example, or 1."""
        return 1.0

    @property
    def is_triangular(self) -> bool:
        return False

    @property
    def can_repeat(self) -> bool:
        """Whether one row, repeated, is still valid."""
        return self.varies

    def like_example(self, values: Array) -> Array:
        """The values without any sign, or 0, that its example never has. The same array if none."""
        return values

    def whole(self, shape: tuple[int, ...], source: Origin) -> Array | float | None:
        """The values, if they are not drawn."""
        return None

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

    def counted(self, values: Array) -> Array | bool:
        """Which samples count towards a loss."""
        return True


@dataclass(frozen=True)
class Argument:
    """One array of a call. Its samples run along `axis`, or along whichever suits a recipe."""

    name: str
    domain: Domain
    dims: Dims
    axis: int | None = None
    differentiable: bool = True
    dtype: str | None = None
    """By default its domain's, or else the one under test."""
    role: Role = "input"

    @property
    def is_held(self) -> bool:
        return self.name.startswith(HELD)

    @property
    def root(self) -> str:
        """The name of the argument that it is, or is nested in."""
        return self.name.partition("[")[0]


def fold(matrix: Array, shape: tuple[int, ...], axis: int) -> Array:
    """The rows of a matrix, laid along one axis of an array."""
    if axis in (-1, len(shape) - 1):
        return matrix.reshape(shape)
    others = [size for i, size in enumerate(shape) if i != axis % len(shape)]
    return np.moveaxis(matrix.reshape(*others, -1), -1, axis)


def unfold(values: Array, axis: int) -> Array:
    """The matrix that `fold` makes these values of."""
    rows = np.moveaxis(values, axis, -1) if values.ndim else values[None]
    return rows.reshape(-1, rows.shape[-1])
