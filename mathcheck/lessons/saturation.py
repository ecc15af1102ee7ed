"""One sigmoid neuron that starts out sure of itself, and the two laws of how it learns."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mathcheck import reference
from mathcheck.judging.claims import Claim, close
from mathcheck.judging.precision import Array

Gradient = Callable[[Array, Array], Array]

STARTS = (0.82, 0.98)
TARGETS = (0.0, 1.0)
LEARNING_RATE = 0.15
STEPS = 300
# Each side of a law is a few rounded operations on an output and a target of size at most 1.
ROUNDING = 8 * np.finfo(np.float64).eps


def quadratic_gradient(z: Array, target: Array) -> Array:
    """The derivative of ½ (σ(z) − target)² by z, for vectors of neurons."""
    output = reference.sigmoid(z)
    by_output = reference.vjp("quadratic_cost", output, target, cotangent=1.0)[0]
    return reference.vjp("sigmoid", z, cotangent=by_output)[0]


def cross_entropy_gradient(z: Array, target: Array) -> Array:
    """The derivative of −target · log σ(z) − (1 − target) · log(1 − σ(z)) by z."""
    return reference.vjp("sigmoid_cross_entropy", z, target, cotangent=np.ones_like(z))[0]


def carries_the_slope(gradient: Gradient, z: Array, target: Array) -> Claim:
    """The quadratic gradient is the error times σ′(z), so it fades as the neuron saturates."""
    output = reference.sigmoid(z)
    slope = output * reference.sigmoid(-z)
    return close(gradient(z, target), (output - target) * slope, ROUNDING * slope)


def is_the_error(gradient: Gradient, z: Array, target: Array) -> Claim:
    """The cross-entropy gradient is the error itself, so it grows with the mistake."""
    return close(gradient(z, target), reference.sigmoid(z) - target, ROUNDING)


GRADIENTS = {"quadratic": quadratic_gradient, "cross_entropy": cross_entropy_gradient}
LAWS = {"quadratic": carries_the_slope, "cross_entropy": is_the_error}


@dataclass(frozen=True)
class Descent:
    """A neuron's output before each step of gradient descent, and the gradient at the start."""

    cost: str
    start: float
    target: float
    gradient: float
    outputs: Array

    @property
    def error(self) -> float:
        return self.start - self.target

    @property
    def steps_to_halve_error(self) -> int | None:
        halved = np.abs(self.outputs - self.target) <= abs(self.error) / 2
        return int(halved.argmax()) if halved.any() else None


@dataclass(frozen=True)
class Saturation:
    """Every descent, and whether each law, named by its statement, held all along them."""

    descents: tuple[Descent, ...]
    laws: dict[str, bool]

    def growth(self, cost: str) -> tuple[float, float]:
        """By what factors the error from target 0 and its gradient grow with the surer start."""
        unsure, sure = (each for each in self.descents if (each.cost, each.target) == (cost, 0))
        return sure.error / unsure.error, sure.gradient / unsure.gradient


def saturation() -> Saturation:
    """Train σ(weight · 1 + bias) from each start towards each target, under each cost."""
    targets, starts = (grid.ravel() for grid in np.meshgrid(TARGETS, STARTS, indexing="ij"))
    descents = []
    laws = {}
    for cost, gradient in GRADIENTS.items():
        z = np.empty((STEPS + 1, len(starts)))
        z[0] = np.log(starts / (1 - starts))
        for step in range(STEPS):
            # The weight and the bias each take the same step, so z takes it twice.
            z[step + 1] = z[step] - 2 * LEARNING_RATE * gradient(z[step], targets)
        firsts = np.column_stack([starts, targets, gradient(z[0], targets)]).tolist()
        for (start, target, first), outputs in zip(firsts, reference.sigmoid(z.T), strict=True):
            descents.append(Descent(cost, start, target, first, outputs))
        law = LAWS[cost]
        laws[str(law.__doc__)] = law(gradient, z.ravel(), np.tile(targets, len(z))).holds
    return Saturation(tuple(descents), laws)
