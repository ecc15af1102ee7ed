"""The fair comparisons: each cost at its own best learning rate, and from a saturated start."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from .datasets import Dataset
from .setting import Setting
from .trainer import Runs, train

RATE_FACTORS = [4.0**power for power in range(-2, 6)]  # on MNIST, no best rate is at an edge
SATURATED_SCALE = 3.0


@dataclass(frozen=True)
class Study:
    """Every cost at every rate of a grid, from each start."""

    runs: tuple[Runs, ...]

    @property
    def init_scales(self) -> list[float]:
        return list(dict.fromkeys(runs.variant.init_scale for runs in self.runs))

    def by_cost(self, init_scale: float) -> dict[str, list[Runs]]:
        """For one start, each cost's runs from the lowest rate to the highest."""
        grouped: dict[str, list[Runs]] = {}
        for runs in self.runs:
            if runs.variant.init_scale == init_scale:
                grouped.setdefault(runs.variant.cost, []).append(runs)
        return grouped

    def best(self, init_scale: float) -> list[Runs]:
        """Each cost at the rate with the best held-out score. The test images have no say."""
        return [max(rates, key=held_out_score) for rates in self.by_cost(init_scale).values()]


def held_out_score(runs: Runs) -> float:
    """The mean over seeds and over epochs, so that learning early counts as well as ending high."""
    return float(runs.held_out_accuracy.mean())


def study(
    data: Dataset, setting: Setting, advance: Callable[[float], None] = lambda share: None
) -> Study:
    """Train on a grid of rates around that of `setting`, from its start and a saturated one."""
    variants = [
        replace(variant, learning_rate=factor * variant.learning_rate, init_scale=scale)
        for scale in dict.fromkeys((setting.init_scale, SATURATED_SCALE))
        for variant in setting.variants
        for factor in RATE_FACTORS
    ]
    return Study(train(data, setting, advance, variants))
