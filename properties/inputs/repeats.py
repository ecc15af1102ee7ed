"""A large input that is made of a few rows, repeated."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from mathcheck.judging.precision import Array
from mathcheck.properties.inputs.arguments import Argument


@dataclass(frozen=True)
class Repeats:
    """These arguments hold only `rows` along an axis. A kernel gets them repeated to `length`."""

    uncut: Mapping[str, Argument]
    """Each as it was, by name."""
    axis: int
    rows: int
    length: int
    totals: Mapping[str, float] = field(default_factory=dict)
    """The results that pool the rows, and how much larger each is for the whole than the part."""

    def pools(self, name: str, is_gradient: bool) -> bool:
        """Whether a result, or the gradient of an argument, sums over the rows."""
        return name not in self.uncut if is_gradient else name in self.totals

    def stretches(self) -> Iterator[tuple[slice, slice]]:
        """Each stretch of the whole, with the rows that it holds."""
        # Each half of a total has rows of its own, or any stretch of it would have the same mean.
        start = 0
        for low, high in pairwise(
            (0, self.rows // 2, self.rows) if self.totals else (0, self.rows)
        ):
            end = self.length * high // self.rows
            for at in range(start, end, high - low):
                count = min(high - low, end - at)
                yield slice(at, at + count), slice(low, low + count)
            start = end

    def counts(self, rank: int) -> Array:
        """How often each row occurs, shaped to broadcast against an array of this rank."""
        counts = -((np.arange(self.rows) - self.length) // self.rows)
        return counts.reshape(-1, *[1] * (rank - self.axis - 1))
