"""The domains of arguments whose values are given, and not drawn."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from mathcheck.judging import masks
from mathcheck.judging.precision import Array, Precision, widen
from mathcheck.properties.inputs.arguments import Domain, Draw, Origin
from mathcheck.properties.inputs.domains import Real


@dataclass(frozen=True, eq=False)
class Example(Real):
    """A user's example: as it is first, and then with other values in place of its ordinary
    ones."""

    values: Array = field(default_factory=lambda: np.zeros(()))
    layout: str = "contiguous"

    @cached_property
    def kept(self) -> Array:
        """Its masks and its NaN stay where they are."""
        values, stored = widen(self.values), Precision.of(self.values.dtype.name)
        return np.asarray(~np.isfinite(values) | masks.masks_any_input(values, stored))

    def whole(self, shape: tuple[int, ...], source: Origin) -> Array | None:
        # Around a mask, the other values belong to it too.
        is_mask = (self.kept & (self.values < 0)).any() and not self.values[~self.kept].any()
        return self.values if source == "given" or is_mask else None

    def make(self, draw: Draw) -> Array:
        values = super().make(draw)
        return self.mend(values.reshape(draw.shape), -1).reshape(values.shape)

    def mend(self, values: Array, axis: int) -> Array:
        return np.where(self.kept, widen(self.values), values) if self.kept.any() else values

    def holds(self, values: Array) -> bool:
        return self.holds_anything or bool(self.kept.all()) or super().holds(values[~self.kept])


@dataclass(frozen=True, eq=False)
class Fixed(Domain):
    """Values that stay as they are, since they may have structure."""

    values: Array
    layout: str = "contiguous"
    varies = False

    def whole(self, shape: tuple[int, ...], source: Origin) -> Array:
        return self.values

    def mend(self, values: Array, axis: int) -> Array:
        return self.values


@dataclass(frozen=True)
class Constant(Domain):
    """One value throughout, in any shape."""

    value: float
    varies = False

    def whole(self, shape: tuple[int, ...], source: Origin) -> float:
        return self.value

    def mend(self, values: Array, axis: int) -> Array:
        return np.full(values.shape, self.value)


@dataclass(frozen=True, eq=False)
class Unwritten(Constant):
    """An output buffer. A kernel gets it full of poison, whatever it holds here."""

    value: float = 0.0
    layout: str = "contiguous"
    values: Array | None = None
    """The example that it was made from."""
