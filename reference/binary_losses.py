"""Cross-entropies of two classes, elementwise. Both arguments have one shape, of any rank."""

import numpy as np

from .activations import scaled_sigmoid, softplus_excess
from .arguments import Array, Real, as_bounded, as_real, require_shape
from .elementary import log
from .pair import two_sum
from .reduction import reduced, row_cotangents
from .rows import Block, Rows, elementwise
from .scaled import Scaled, weighted_ratio


def binary_cross_entropy(probabilities: object, targets: object, reduction: str = "none") -> Array:
    """−t · ln p − (1 − t) · ln(1 − p), where 0 · ln 0 is 0.

    >>> binary_cross_entropy([0.5, 1.0, 0.0], [1, 1, 1])
    array([0.69314718, 0.        ,        inf])
    """
    probabilities = as_bounded("probabilities", probabilities)
    targets, rows = _targets(targets, probabilities, "probabilities")

    def losses(block: Block) -> Scaled:
        p, t = block.per_row(probabilities), block.per_row(targets)
        return -(log(p).weighted(t) + log(two_sum(-p, 1.0)).weighted(Scaled.of(two_sum(-t, 1.0))))

    return reduced(rows, losses, reduction)


def sigmoid_cross_entropy(logits: object, targets: object, reduction: str = "none") -> Array:
    """`binary_cross_entropy` of sigmoid(x): t · softplus(−x) + (1 − t) · softplus(x).

    >>> sigmoid_cross_entropy([0.0, -1000.0], [1, 1]).tolist()
    [0.6931471805599453, 1000.0]
    """
    logits = as_real("logits", logits)
    targets, rows = _targets(targets, logits, "logits")

    def losses(block: Block) -> Scaled:
        x, t = block.per_row(logits), block.per_row(targets)
        # The target's weight on the class that x speaks against: 1 − t or t.
        against = abs(Scaled.of(two_sum(-t, (x > 0).astype(np.float64))))
        return Scaled.of(np.abs(x)).weighted(against) + softplus_excess(x)

    return reduced(rows, losses, reduction)


def binary_cross_entropy_vjp(
    probabilities: object, targets: object, reduction: str = "none", *, cotangent: object
) -> tuple[Array]:
    def gradient(p: Array, t: Array, g: Array) -> Array:
        return weighted_ratio(1 - t, 1 - p, g) - weighted_ratio(t, p, g)

    p = as_bounded("probabilities", probabilities)
    t, rows = _targets(targets, p, "probabilities")
    return (elementwise(gradient, p, t, row_cotangents(rows, cotangent, reduction)),)


def sigmoid_cross_entropy_vjp(
    logits: object, targets: object, reduction: str = "none", *, cotangent: object
) -> tuple[Array]:
    def gradient(x: Array, t: Array, g: Array) -> Array:
        # sigmoid(x) − t, from the smaller of sigmoid(x) and 1 − sigmoid(x), which keeps its digits.
        side = np.copysign(1.0, x)
        saturated: Array = ((1 + side) / 2 - t) * g
        return saturated - scaled_sigmoid(-np.abs(x)).times(side * g)

    x = as_real("logits", logits)
    t, rows = _targets(targets, x, "logits")
    return (elementwise(gradient, x, t, row_cotangents(rows, cotangent, reduction)),)


def _targets(targets: object, first: Real, name: str) -> tuple[Real, Rows]:
    t = as_bounded("targets", targets)
    require_shape("targets", t, first.shape, f"that of {name}")
    return t, Rows(t.shape, axis=())
