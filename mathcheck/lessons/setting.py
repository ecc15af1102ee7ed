"""What a training experiment is made of. Plain records, so the command line can load them early."""

from dataclasses import dataclass

from .errors import LessonError, require_between

MAX_SCALE = 1_000_000  # gradients are bounded, so rates and weights up to here cannot overflow


@dataclass(frozen=True)
class Cost:
    """The reference op `loss`, applied to the logits or to their softmax, per image."""

    loss: str
    after_softmax: bool = False
    mean_over_classes: bool = False


COSTS = {
    "quadratic": Cost("l2_loss", after_softmax=True, mean_over_classes=True),
    "double_softmax": Cost("softmax_cross_entropy", after_softmax=True),
    "cross_entropy": Cost("softmax_cross_entropy"),
    "binary_cross_entropy": Cost("sigmoid_cross_entropy"),
}


@dataclass(frozen=True)
class Variant:
    """One way to train, tried with every seed. `init_scale` is the starting weights' σ."""

    cost: str
    learning_rate: float
    init_scale: float


@dataclass(frozen=True)
class Setting:
    """The defaults are those of the TensorFlow tutorial. Epochs are numbered from 0."""

    costs: tuple[str, ...] = ("quadratic", "double_softmax", "cross_entropy")
    learning_rate: float = 0.2
    init_scale: float = 0.0
    seeds: int = 5
    epochs: int = 21
    batch_size: int = 50
    threshold: float = 0.909

    def __post_init__(self) -> None:
        if not self.costs or not set(self.costs) <= set(COSTS):
            raise LessonError(f"costs must be some of {', '.join(COSTS)}, not {self.costs}")
        require_between("the learning rate", self.learning_rate, 1 / MAX_SCALE, MAX_SCALE)
        require_between("the init scale", self.init_scale, 0, MAX_SCALE)
        require_between("seeds", self.seeds, 1, 1_000)
        require_between("epochs", self.epochs, 1, 10_000)
        require_between("the batch size", self.batch_size, 1, 1_000_000_000)
        require_between("the threshold", self.threshold, 0, 1)

    @property
    def variants(self) -> tuple[Variant, ...]:
        costs = dict.fromkeys(self.costs)
        return tuple(Variant(cost, self.learning_rate, self.init_scale) for cost in costs)


def describe_start(init_scale: float) -> str:
    return f"weights of σ = {init_scale:g}" if init_scale else "zero weights"
