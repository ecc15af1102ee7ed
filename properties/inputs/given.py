"""The domains of arguments whose values are given, and not drawn."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from mathcheck.properties.inputs.domains import Real
from mathcheck.properties.inputs.forms import Domain, Draw, Source
from mathcheck.properties.inputs.regimes import LARGEST
from mathcheck.properties.precision import Array, Precision, widen


@dataclass(frozen=True, eq=False)
class Example(Real):
    """A user's example: as it is first, and then with other values in place of its ordinary
    ones."""

    values: Array = field(default_factory=lambda: np.zeros(()))
    layout: str = "contiguous"

    @cached_property
    def kept(self) -> Array:
        """Its masks and its NaN stay where they are."""
        values, lowest = widen(self.values), -Precision.of(self.values.dtype.name).max
        return np.asarray(~np.isfinite(values) | (values <= max(-1e9, min(lowest, -LARGEST))))

    def whole(self, shape: tuple[int, ...], source: Source) -> Array | None:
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

    def whole(self, shape: tuple[int, ...], source: Source) -> Array:
        return self.values

    def mend(self, values: Array, axis: int) -> Array:
        return self.values


@dataclass(frozen=True)
class Constant(Domain):
    """One value throughout, in any shape."""

    value: float
    varies = False

    def whole(self, shape: tuple[int, ...], source: Source) -> float:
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
