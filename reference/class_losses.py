"""Cross-entropies over several classes.

The classes lie along `axis`, so each column is a sample unless it says otherwise. Targets have the
shape of the first argument. Labels, and a result with `reduction="none"`, have that shape without
`axis`. A target of 0 contributes 0, whatever probability its class has.
"""

import math

import numpy as np

from .arguments import (
    Array,
    Integers,
    Real,
    as_axis,
    as_bounded,
    as_integer,
    as_labels,
    as_number,
    as_real,
    require_class_axis,
    require_shape,
)
from .elementary import log
from .logits import peak_and_excess, scaled_softmax
from .pair import Pair, two_sum
from .reduction import reduced, row_cotangents
from .rows import Block, Pieces, Rows
from .scaled import Scaled, weighted_ratio


def one_hot(labels: object, classes: int, axis: int = 0) -> Array:
    """1 at each label and 0 elsewhere, along a new `axis` of length `classes`.

    >>> one_hot([2, 0], 3)
    array([[0., 1.],
           [0., 0.],
           [1., 0.]])
    """
    classes = as_integer("classes", classes)
    labels = as_labels(labels, classes)
    axis = as_axis(axis, labels.ndim + 1)
    shape = (*labels.shape[:axis], classes, *labels.shape[axis:])
    return Rows(shape, axis).map(lambda block: block.one_hot(labels))


def cross_entropy(
    probabilities: object, targets: object, axis: int = 0, reduction: str = "none"
) -> Array:
    """−Σ targets · ln(probabilities) along `axis`.

    >>> float(cross_entropy([0.7, 0.2, 0.1], [1, 0, 0]))
    0.35667494393873245
    """
    p, rows = _probabilities(probabilities, axis)
    t = _targets(targets, rows, "probabilities")

    def losses(block: Block) -> Scaled:
        return -block.read(p).map(log).map(Scaled.weighted, block.read(t)).sum()

    return reduced(rows, losses, reduction)


def log_likelihood_cost(
    probabilities: object, labels: object, axis: int = 0, reduction: str = "none"
) -> Array:
    """−ln(probabilities[label]), where the label indexes `axis`.

    >>> log_likelihood_cost([[0.5, 0.1], [0.5, 0.9]], [0, 1])
    array([0.69314718, 0.10536052])
    """
    p, rows = _probabilities(probabilities, axis)
    chosen = _at_labels(p, _labels(labels, rows, "probabilities"), rows)
    return reduced(Rows(rows.reduced_shape, ()), lambda b: -log(b.per_row(chosen)), reduction)


def softmax_cross_entropy(
    logits: object,
    targets: object,
    axis: int = 0,
    label_smoothing: float = 0.0,
    reduction: str = "none",
) -> Array:
    """−Σ targets · log_softmax(logits) along `axis`.

    Smoothing by α replaces the targets with (1 − α) · targets + α / classes.

    >>> float(softmax_cross_entropy([1.0, 2.0, -np.inf], [0.5, 0.5, 0.0]))
    0.8132616875182228
    """
    x, rows, smoothing = _logits(logits, axis, label_smoothing)
    t = _targets(targets, rows, "logits")

    def losses(block: Block) -> Scaled:
        logits = block.read(x)
        peak, excess = peak_and_excess(logits)
        surprises = logits.map(lambda x: Scaled.difference(peak, x) + excess)
        loss = surprises.map(Scaled.weighted, block.read(t)).sum()
        return _smoothed(loss, surprises.sum(), smoothing, rows) if smoothing else loss

    return reduced(rows, losses, reduction)


def sparse_softmax_cross_entropy(
    logits: object,
    labels: object,
    axis: int = 0,
    label_smoothing: float = 0.0,
    ignore_index: int | None = None,
    reduction: str = "none",
) -> Array:
    """−log_softmax(logits)[label], where the label indexes `axis`.

    Smoothing is that of `softmax_cross_entropy` on one-hot targets. A sample whose label is
    `ignore_index` has a loss of 0, and the mean leaves it out.

    >>> sparse_softmax_cross_entropy([[0, 0], [5, 1]], [1, -100], axis=-1, ignore_index=-100)
    array([0.69314718, 0.        ])
    """
    x, rows, smoothing = _logits(logits, axis, label_smoothing)
    labels = _labels(labels, rows, "logits", ignore_index)
    chosen = _at_labels(x, labels, rows)

    def losses(block: Block) -> Scaled:
        logits = block.read(x)
        peak, excess = peak_and_excess(logits)
        gap = Scaled.difference(peak, block.per_row(chosen))
        if smoothing:
            gaps = logits.map(lambda x: Scaled.difference(peak, x))
            gap = _smoothed(gap, gaps.sum(), smoothing, rows)
        return (gap + excess).zeroed(block.per_row(labels) < 0)

    return reduced(rows, losses, reduction, _count_kept(labels))


def cross_entropy_vjp(
    probabilities: object,
    targets: object,
    axis: int = 0,
    reduction: str = "none",
    *,
    cotangent: object,
) -> tuple[Array]:
    p, rows = _probabilities(probabilities, axis)
    t = _targets(targets, rows, "probabilities")
    g = row_cotangents(rows, cotangent, reduction)
    return (rows.map(lambda b: _probability_gradient(b.read(p), b.read(t), b.per_row(g))),)


def log_likelihood_cost_vjp(
    probabilities: object,
    labels: object,
    axis: int = 0,
    reduction: str = "none",
    *,
    cotangent: object,
) -> tuple[Array]:
    p, rows = _probabilities(probabilities, axis)
    labels = _labels(labels, rows, "probabilities")
    g = row_cotangents(rows, cotangent, reduction)
    return (rows.map(lambda b: _probability_gradient(b.read(p), b.one_hot(labels), b.per_row(g))),)


def softmax_cross_entropy_vjp(
    logits: object,
    targets: object,
    axis: int = 0,
    label_smoothing: float = 0.0,
    reduction: str = "none",
    *,
    cotangent: object,
) -> tuple[Array]:
    x, rows, smoothing = _logits(logits, axis, label_smoothing)
    t = _targets(targets, rows, "logits")
    g = row_cotangents(rows, cotangent, reduction)

    def gradient(block: Block) -> Pieces[Array]:
        targets = block.read(t)
        return _logit_gradient(block, x, targets, targets.float_sum(), smoothing, g)

    return (rows.map(gradient),)


def sparse_softmax_cross_entropy_vjp(
    logits: object,
    labels: object,
    axis: int = 0,
    label_smoothing: float = 0.0,
    ignore_index: int | None = None,
    reduction: str = "none",
    *,
    cotangent: object,
) -> tuple[Array]:
    x, rows, smoothing = _logits(logits, axis, label_smoothing)
    labels = _labels(labels, rows, "logits", ignore_index)
    g = row_cotangents(rows, cotangent, reduction, _count_kept(labels))

    def gradient(block: Block) -> Pieces[Array]:
        ignored = block.per_row(labels) < 0
        pieces = _logit_gradient(block, x, block.one_hot(labels), 1.0, smoothing, g)
        return pieces.map(lambda piece: np.where(ignored, 0.0, piece)) if ignored.any() else pieces

    return (rows.map(gradient),)


def _probability_gradient(p: Pieces[Array], t: Pieces[Array], g: Array) -> Pieces[Array]:
    return p.map(lambda p, t: weighted_ratio(t, p, -g), t)


def _logit_gradient(
    block: Block,
    x: Real,
    targets: Pieces[Array],
    mass: Array | float,
    smoothing: float,
    cotangents: Real,
) -> Pieces[Array]:
    """g · (softmax(x) · Σ t − t) for the smoothed targets t, where `mass` is Σ targets."""
    g = block.per_row(cotangents)
    if smoothing:
        floor = smoothing / max(block.rows.length, 1)
        targets = targets.map(lambda t: (1 - smoothing) * t + floor)
        mass = (1 - smoothing) * mass + smoothing
    return scaled_softmax(block.read(x)).map(lambda y, t: y.times(mass * g) - t * g, targets)


def _smoothed(loss: Scaled, total: Scaled, smoothing: float, rows: Rows) -> Scaled:
    """(1 − α) · loss + α · total / classes."""
    alpha = np.array([smoothing])
    return (
        loss.weighted(Scaled.of(two_sum(-alpha, 1.0))) + total * Pair.inverse(rows.length) * alpha
    )


def _probabilities(probabilities: object, axis: int) -> tuple[Real, Rows]:
    p = as_bounded("probabilities", probabilities)
    rows = Rows(p.shape, as_axis(axis, p.ndim))
    require_class_axis("probabilities", p, rows.axes[0])
    return p, rows


def _logits(logits: object, axis: int, label_smoothing: float) -> tuple[Real, Rows, float]:
    x = as_real("logits", logits)
    rows = Rows(x.shape, as_axis(axis, x.ndim))
    return x, rows, as_number("label_smoothing", label_smoothing, highest=1)


def _targets(targets: object, rows: Rows, beside: str) -> Real:
    t = as_bounded("targets", targets, highest=math.inf)
    require_shape("targets", t, rows.shape, f"that of {beside}")
    require_class_axis("targets", t, rows.axes[0])
    return t


def _labels(labels: object, rows: Rows, beside: str, ignore_index: int | None = None) -> Integers:
    labels = as_real("labels", labels)
    require_shape("labels", labels, rows.reduced_shape, f"that of {beside} without `axis`")
    return as_labels(labels, rows.length, ignore_index)


def _at_labels(array: Real, labels: Integers, rows: Rows) -> Real:
    if not rows.length:  # every label is ignored
        return np.zeros(labels.shape)
    (axis,) = rows.axes
    return np.take_along_axis(array, np.expand_dims(labels, axis), axis).squeeze(axis)


def _count_kept(labels: Integers) -> int:
    return int(np.count_nonzero(labels >= 0))
