"""The domains of arguments whose values are given, and not drawn."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from mathcheck.judging import masks
from mathcheck.judging.precision import Array, Precision, widen
from mathcheck.properties.inputs.arguments import Domain, Draw, Origin, fold, unfold
from mathcheck.properties.inputs.domains import Real
from mathcheck.properties.inputs.structure import FEWEST, Structure, is_triangle, structures_of

_GROWTH = 1000
"""An example grows to this many times its RMS, or to this if that is under 1."""

_JITTER = 0.1


@dataclass(frozen=True, eq=False)
class Example(Real):
    """A user's example: as it is first, and then with other values of the same structure."""

    values: Array = field(default_factory=lambda: np.zeros(()))
    layout: str = "contiguous"
    is_drawn: bool = False
    """A builder has made it of random draws, which vary in its place."""
    plain: Array | None = None
    """What the builder makes of plain draws, if these are hard ones."""
    varies: bool = True

    @cached_property
    def kept(self) -> Array:
        """Its masks and its NaN stay where they are."""
        values, stored = widen(self.values), Precision.of(self.values.dtype.name)
        return np.asarray(~np.isfinite(values) | masks.masks_any_input(values, stored))

    def whole(self, shape: tuple[int, ...], source: Origin) -> Array | None:
        # Around a mask, the other values belong to it too.
        is_mask = (self.kept & (self.values < 0)).any() and not self.values[~self.kept].any()
        return self.values if source == "given" or is_mask or self.is_drawn else None

    @cached_property
    def own(self) -> Array:
        """Its ordinary values, in float64."""
        return np.asarray(widen(self.values)[~self.kept])

    @cached_property
    def structures(self) -> tuple[Structure, ...]:
        stored = Precision.of(self.values.dtype.name)
        return () if self.is_drawn else structures_of(widen(self.values), stored.eps)

    @cached_property
    def is_telling(self) -> bool:
        """A constant, or a handful of numbers, says nothing of the values that callers send."""
        return self.own.size >= FEWEST and bool(np.ptp(self.own))

    @cached_property
    def usual_peak(self) -> float:
        peak = float(np.abs(self._usual).max(initial=0))
        return peak if self.is_telling or self.is_drawn else max(peak, 1)

    @property
    def _usual(self) -> Array:
        return self.own if self.plain is None else self.plain

    @cached_property
    def largest(self) -> float:
        rms = math.sqrt(np.mean(np.square(self.own))) if self.own.size else 0
        return _GROWTH * max(1, rms)

    @property
    def is_triangular(self) -> bool:
        return is_triangle(widen(self.values))

    @property
    def can_repeat(self) -> bool:
        return not (self.is_drawn or self.structures)

    def like_example(self, values: Array) -> Array:
        low, high = self._usual.min(initial=np.inf), self._usual.max(initial=-np.inf)
        is_odd = ((values < 0) & (low >= 0)) | ((values > 0) & (high <= 0))
        is_odd |= (values == 0) & bool(self._usual.all())
        if not (self._usual.any() and is_odd.any()):
            return values
        stand_ins = np.random.default_rng(0).uniform(low, high, values.shape)
        return self.mend(np.where(is_odd, np.where(values == 0, stand_ins, -values), values), -1)

    def make(self, draw: Draw) -> Array:
        if draw.source == "ordinary" and self.is_telling:
            values = self._like_its_own(draw)
        else:
            values = super().make(draw)
        # As large as it may be, and in the same proportions.
        peak = np.abs(values).max(initial=0)
        values *= min(1, self.largest / (peak or 1))
        whole = fold(values, draw.shape, draw.axis)
        return unfold(self.mend(whole, -1), draw.axis)

    def _like_its_own(self, draw: Draw) -> Array:
        """Drawn from among its values, and moved a little so that they round otherwise."""
        picked = draw.rng.choice(self.own, (draw.rows, draw.n))
        moved = picked + _JITTER * np.minimum(np.abs(picked), self.own.std()) * draw.rng.uniform(
            -1, 1, picked.shape
        )
        # Smaller values would pile up at the end of a range that lacks 0, and all round alike.
        scale = draw.regimes[0].scale if self.low <= 0 <= self.high else 1
        scaled = moved.clip(self.own.min(), self.own.max()) * scale
        return np.asarray(scaled.clip(self.low, self.high))

    def mend(self, values: Array, axis: int) -> Array:
        for structure in self.structures:
            values = structure.impose(widen(values))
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
