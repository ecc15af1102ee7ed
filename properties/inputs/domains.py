"""What each kind of argument holds: real numbers, logits, probabilities, targets, labels."""

import math
from dataclasses import dataclass, field

import numpy as np

from mathcheck.judging import masks
from mathcheck.judging.precision import Array, Precision, widen
from mathcheck.properties.inputs.arguments import Domain, Draw, Origin
from mathcheck.properties.inputs.regimes import FILLS, LARGEST, MASKS, Regime
from mathcheck.properties.inputs.shapes import factored, shape_of

SMALLEST_PROBABILITY = 1e-30
"""Smaller ones are made 0. Libraries clamp below this, each in its own way."""


@dataclass(frozen=True)
class Real(Domain):
    """Real numbers from `low` to `high`. An open end is tried up to 1e4."""

    low: float = -math.inf
    high: float = math.inf
    dust: float = 0.0
    """Smaller magnitudes are made 0."""

    @property
    def holds_anything(self) -> bool:
        return (self.low, self.high) == (-math.inf, math.inf)

    def make(self, draw: Draw) -> Array:
        return self.confined(draw.values(), draw)

    def confined(self, values: Array, draw: Draw) -> Array:
        if self.dust:
            values[np.abs(values) < self.dust] = 0
        if self.holds_anything:
            largest = min(LARGEST, draw.precision.max)
            return values.clip(-largest, largest, out=values)
        low, high = self._ends(draw.precision)
        if low >= 0 or high <= 0:
            # Ordinary input keeps clear of 0, where a few elements would outweigh all the others.
            values = np.copysign(np.abs(values) + (draw.source == "ordinary") / 4, low + high)
        # Clipping alone would put nearly every large regime on an end of a narrow range.
        inside = (low <= values) & (values <= high)
        kept = inside | (draw.rng.random(values.shape) < 0.25)
        return np.where(kept, values.clip(low, high), draw.rng.uniform(low, high, values.shape))

    def _ends(self, precision: Precision) -> tuple[float, float]:
        """The range, moved inwards to values that the dtype holds."""
        low = max(self.low, -precision.max, min(-LARGEST, 2 * self.high))
        high = min(self.high, precision.max, max(LARGEST, 2 * self.low))
        ends = precision.round([low, high])
        outside = np.array([float(ends[0]) < low, float(ends[1]) > high])
        ends = np.where(outside, np.nextafter(ends, precision.round([np.inf, -np.inf])), ends)
        return float(ends[0]), float(ends[1])

    def holds(self, values: Array) -> bool:
        return self.holds_anything or (
            self.low <= float(values.min()) and float(values.max()) <= self.high
        )


@dataclass(frozen=True)
class Integers(Domain):
    """Whole numbers from `low` to `high`: spread evenly, small, or piled up at the ends."""

    low: int
    high: int

    def make(self, draw: Draw) -> Array:
        kind = np.uint64 if self.high >= 2**63 else np.int64
        even = draw.rng.integers(self.low, self.high, (draw.rows, draw.n), kind, endpoint=True)
        values = np.rint(draw.values())
        shaped = np.where(
            values <= self.low,
            kind(self.low),
            np.where(values >= self.high, kind(self.high), values.astype(kind)),
        )
        is_even = [
            each.pattern in ("normal", "wide") and not each.offset and each.scale > 0
            for each in draw.regimes
        ]
        return np.where(np.resize(is_even, draw.rows)[:, None], even, shaped)

    def mend(self, values: Array, axis: int) -> Array:
        return values.clip(self.low, self.high)


@dataclass(frozen=True)
class Logits(Real):
    """Real numbers, some of them masked with one of `fills`."""

    fills: tuple[str, ...] = FILLS

    def make(self, draw: Draw) -> Array:
        values, step = super().make(draw), len(draw.regimes)
        for first, regime in enumerate(draw.regimes[: draw.rows]):
            fill = self._fill(regime, draw.precision)
            if regime.mask != "none" and self.holds(np.array(fill)):
                rows = values[first::step]
                rows[regime.mask == "all" or MASKS[regime.mask](draw.rng, *rows.shape)] = fill
        return values

    def _fill(self, regime: Regime, precision: Precision) -> float:
        if regime.fill == "large" or regime.fill not in self.fills or regime.mask == "all":
            return masks.usual(precision)
        return -np.inf if regime.fill == "-inf" else -precision.max


@dataclass(frozen=True)
class Parameter(Domain):
    """A weight or a bias: near `centre` as training leaves it, or of any sign and size."""

    centre: float
    given: Array | None = field(default=None, compare=False)
    """What a module holds for it."""
    keeps_sign: bool = False

    def whole(self, shape: tuple[int, ...], source: Origin) -> Array | None:
        return self.given if source == "given" else None

    def make(self, draw: Draw) -> Array:
        kinds = (Regime(scale=0.3, offset=self.centre), Regime(), Regime("sparse", 8))
        kind = 0 if draw.source == "ordinary" else draw.variant % (len(kinds) - draw.revealing)
        return self.mend(kinds[kind].rows(draw.rng, draw.rows, draw.n), -1)

    def mend(self, values: Array, axis: int) -> Array:
        return np.copysign(values, self.centre) if self.keeps_sign else values


@dataclass(frozen=True)
class Probability(Domain):
    """Numbers in [0, 1], with both ends."""

    def make(self, draw: Draw) -> Array:
        return _without_dust(1 / (1 + np.exp(-draw.values())), draw.precision)

    def mend(self, values: Array, axis: int) -> Array:
        return widen(values).clip(0, 1)

    def room(self, values: Array) -> Array:
        return np.asarray(values * (1 - values))


@dataclass(frozen=True)
class BinaryTargets(Probability):
    """Hard and soft targets. Against a certain probability they agree, so the loss is finite."""

    of_probabilities: bool

    def make(self, draw: Draw) -> Array:
        soft = draw.rng.random((draw.rows, draw.n))
        targets = np.where(draw.rng.random(soft.shape) < 0.7, soft.round(), soft)
        first = draw.earlier[0]
        return (
            np.where(first == first.round(), first, targets) if self.of_probabilities else targets
        )


@dataclass(frozen=True)
class Distribution(Probability):
    """Probabilities that sum to 1 along the axis, with exact zeros."""

    def make(self, draw: Draw) -> Array:
        logits = Logits().make(draw)
        weights = np.exp(logits - logits.max(-1, keepdims=True))
        return _without_dust(weights / weights.sum(-1, keepdims=True), draw.precision)

    def mend(self, values: Array, axis: int) -> Array:
        values = widen(values).clip(0)
        values = np.where(values.sum(axis, keepdims=True) > 0, values, 1)
        return np.asarray(values / values.sum(axis, keepdims=True))


@dataclass(frozen=True)
class Targets(Distribution):
    """One-hot, soft and uniform targets, with none on a class that the first argument rules out."""

    of_probabilities: bool

    def make(self, draw: Draw) -> Array:
        scores = _scores(draw.earlier[0], self.of_probabilities)
        weights = draw.rng.random(scores.shape) ** 2
        kind = (np.arange(draw.rows)[:, None] + draw.variant) % 4
        weights = np.where(kind == 3, 1.0, weights * (kind == 1)) * np.isfinite(scores)
        weights[np.arange(draw.rows), _likely_labels(draw, scores)] += kind[:, 0] != 3
        return np.asarray(weights / weights.sum(-1, keepdims=True))


@dataclass(frozen=True)
class Labels(Domain):
    """Integers from 0 to just below `classes`, which is a dimension or a number."""

    classes: str | int
    dtype = "int64"
    most: int = field(default=2**62, kw_only=True)
    """How many its dtype can tell apart."""

    def make(self, draw: Draw) -> Array:
        count = min(shape_of((self.classes,), draw.sizes)[0], self.most)
        labels = draw.rng.integers(0, count, (draw.rows, draw.n))
        labels.flat[draw.variant % 2 :: 3] = count - 1
        return labels

    def follow(self, values: Array, dim: str, kept: Array) -> Array:
        factor, name = factored(self.classes)
        if dim != name:
            return values
        groups, within = np.divmod(values.astype(np.int64), factor)
        return np.asarray(
            np.searchsorted(kept, groups).clip(max=len(kept) - 1) * factor + within
        ).astype(values.dtype)


@dataclass(frozen=True)
class ClassLabels(Labels):
    """A label for each row of the first argument, never on a class that it rules out."""

    of_probabilities: bool
    ignored: int | None

    def make(self, draw: Draw) -> Array:
        labels = _likely_labels(draw, _scores(draw.earlier[0], self.of_probabilities))
        if self.ignored is not None and draw.variant % 3:
            labels[1 + draw.variant % 2 :: 3] = self.ignored
        return labels.reshape(draw.rows, draw.n)

    def follow(self, values: Array, dim: str, kept: Array) -> Array:
        return np.where(values == self.ignored, values, super().follow(values, dim, kept))

    def counted(self, values: Array) -> Array | bool:
        return self.ignored is None or np.asarray(values != self.ignored)


@dataclass(frozen=True)
class Flags(Domain):
    """Booleans."""

    dtype = "bool"

    def make(self, draw: Draw) -> Array:
        kinds = list(MASKS.values())
        flags = ~kinds[draw.variant % len(kinds)](draw.rng, draw.rows, draw.n)
        if draw.source == "regimes" and draw.variant % 5 == 4:  # As padding leaves a row.
            flags[-1] = False
        return flags


def _without_dust(probabilities: Array, precision: Precision) -> Array:
    return widen(precision.round(np.where(probabilities < SMALLEST_PROBABILITY, 0, probabilities)))


def _scores(first: Array, of_probabilities: bool) -> Array:
    """The first argument, with −inf for each class that is ruled out."""
    return np.where(first > (0 if of_probabilities else -2e9), first, -np.inf)


def _likely_labels(draw: Draw, scores: Array) -> Array:
    """The best class, the last class and a random one in turn: a large label meets a spike."""
    rows, classes = scores.shape
    best = scores.argmax(-1)
    labels = np.choose(
        np.arange(rows) % 3, (best, classes - 1, draw.rng.integers(0, classes, rows))
    )
    if draw.variant % 2:
        labels[0] = best[0] if best[0] == classes - 1 else draw.rng.integers(0, classes)
    return np.where(np.isfinite(scores[np.arange(rows), labels]), labels, best)
