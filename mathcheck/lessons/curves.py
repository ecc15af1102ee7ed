"""The curves that every course draws, computed by the reference."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mathcheck import reference


@dataclass(frozen=True)
class Curves:
    """Named functions of the same `x`."""

    title: str
    x: NDArray[np.float64]
    y: dict[str, NDArray[np.float64]]


def activations() -> Curves:
    """Sigmoid and tanh for x in [−6, 6]."""
    x = np.arange(-60, 61) / 10
    return Curves(
        "Sigmoid and tanh", x, {"sigmoid": reference.sigmoid(x), "tanh": reference.tanh(x)}
    )


def softmax_curves() -> Curves:
    """The probability of each of the scores (x, 1, 0.2), for x in [−2, 6)."""
    x = np.arange(-20, 60) / 10
    scores = {"score x": x, "score 1": np.full_like(x, 1), "score 0.2": np.full_like(x, 0.2)}
    probabilities = reference.softmax(np.stack(list(scores.values())))
    return Curves(
        "Softmax of the scores (x, 1, 0.2)", x, dict(zip(scores, probabilities, strict=True))
    )
