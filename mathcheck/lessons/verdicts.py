"""Which cost learns faster, judged so that the spread over seeds cannot explain the answer."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from .trainer import Runs


@dataclass(frozen=True)
class Spread:
    """The median and the extremes over seeds. Of two middle values, the higher is the median."""

    median: float
    low: float
    high: float

    @classmethod
    def of(cls, values: NDArray[np.float64]) -> Self:
        ordered = np.sort(values).tolist()
        return cls(ordered[len(ordered) // 2], ordered[0], ordered[-1])


@dataclass(frozen=True)
class Standing:
    """The epoch at which a cost reaches the threshold (infinity for never), and where it ends."""

    cost: str
    epoch: Spread
    final_accuracy: Spread

    @classmethod
    def of(cls, runs: Runs, threshold: float) -> Self:
        epoch, final_accuracy = runs.epoch_reaching(threshold), runs.accuracy[:, -1]
        return cls(runs.variant.cost, Spread.of(epoch), Spread.of(final_accuracy))


@dataclass(frozen=True)
class Verdict:
    """The quickest cost against a rival. A lead counts only if every seed beats every seed."""

    leader: Standing
    rival: Standing

    @property
    def learns_faster(self) -> bool:
        return self.leader.epoch.high < self.rival.epoch.low

    @property
    def ends_higher(self) -> bool:
        return self.leader.final_accuracy.low > self.rival.final_accuracy.high


def verdicts(all_runs: Sequence[Runs], threshold: float) -> tuple[Verdict, ...]:
    """The cost whose slowest seed reaches `threshold` first, against each of the others."""
    leader, *rivals = sorted(
        (Standing.of(runs, threshold) for runs in all_runs),
        key=lambda standing: (standing.epoch.high, -standing.final_accuracy.median),
    )
    return tuple(Verdict(leader, rival) for rival in rivals)
