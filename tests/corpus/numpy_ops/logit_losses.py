"""Cross-entropies of logits."""

import math

import numpy as np

from corpus.common import IGNORE, SPARSE, as_rows
from corpus.labels import faulty, sound
from corpus.numpy_ops.shared import log_softmax, pick, sigmoid, softmax, widen


@faulty("softmax_cross_entropy", axis=-1, cause="soft targets as one-hot")
def softmax_cross_entropy_argmax_target(logits, targets):
    """Treats every target as one-hot."""
    return -pick(log_softmax(logits), targets.argmax(-1))


def softmax_loss_smoothed_forward_only_grad(logits, targets, cotangent):
    """Scales the targets for smoothing but forgets the uniform share."""
    return (softmax(logits, 0) - 0.99 * targets) * cotangent


@faulty(
    "softmax_cross_entropy",
    axis=0,
    options={"label_smoothing": 0.01},
    grad=softmax_loss_smoothed_forward_only_grad,
    blind=True,
    cause="label_smoothing",
)
def softmax_loss_smoothed_forward_only(logits, targets):
    """Right forward pass; the gradient above is faulty."""
    return -((0.99 * targets + 0.01 / len(logits)) * log_softmax(logits, 0)).sum(0)


def softmax_cross_entropy_from_log_softmax_grad(logits, targets, cotangent):
    """Uses softmax minus targets."""
    return (softmax(logits) - targets) * cotangent[..., None]


@sound("softmax_cross_entropy", axis=-1, grad=softmax_cross_entropy_from_log_softmax_grad)
def softmax_cross_entropy_from_log_softmax(logits, targets):
    """Weights the log-probabilities, skipping classes with zero target."""
    return -(targets * np.where(targets > 0, log_softmax(logits), 0)).sum(-1)


@sound("softmax_cross_entropy", "float16", axis=0, blind=True)
def softmax_loss_from_gaps(logits, targets):
    """Adds the log normaliser to the expected gap below the maximum, both non-negative."""
    wide, t = widen(logits), widen(targets)
    gaps = wide.max(0) - wide
    expected = (t * np.where(t > 0, gaps, 0)).sum(0)
    return (expected + t.sum(0) * np.log(np.exp(-gaps).sum(0))).astype(logits.dtype)


@faulty(SPARSE, axis=-1, cause="labels in uint8")
def sparse_cross_entropy_uint8_labels(logits, labels):
    """Stores labels in uint8, so classes above 255 wrap."""
    return -pick(log_softmax(logits), labels.astype(np.uint8))


@faulty(SPARSE, axis=-1, cause="softmax twice")
def sparse_cross_entropy_softmax_twice(logits, labels):
    """Feeds probabilities to a loss that applies softmax itself."""
    return -pick(log_softmax(softmax(logits)), labels)


def sparse_cross_entropy_unit_cotangent_grad(logits, labels, cotangent):
    """Assumes that the cotangent is all ones."""
    return softmax(logits) - (np.arange(logits.shape[-1]) == labels[..., None])


@faulty(
    SPARSE, axis=-1, grad=sparse_cross_entropy_unit_cotangent_grad, cause="ignores the cotangent"
)
def sparse_cross_entropy_unit_cotangent(logits, labels):
    """Right forward pass; the gradient above is faulty."""
    return -pick(log_softmax(logits), labels)


def _one_hot(labels, logits):
    return (np.arange(logits.shape[-1]) == labels[..., None]).astype(logits.dtype)


@faulty(SPARSE, axis=-1, options={"label_smoothing": 0.1}, blind=True, cause="n − 1 other classes")
def sparse_loss_smooths_other_classes(logits, labels):
    """Spreads the smoothing over the n - 1 wrong classes instead of all n."""
    logp = log_softmax(logits)
    hit = _one_hot(labels, logits)
    others = np.where(hit > 0, 0, logp).sum(-1) / max(logits.shape[-1] - 1, 1)
    return -0.9 * pick(logp, labels) - 0.1 * others


@faulty(SPARSE, axis=-1, options={"reduction": "mean", "ignore_index": IGNORE}, blind=True)
def sparse_loss_count_skips_class_zero(logits, labels):
    """Counts kept rows with labels > 0, so class 0 is missing from the mean's divisor."""
    losses = -pick(log_softmax(logits), np.maximum(labels, 0))
    return np.where(labels == IGNORE, 0, losses).sum() / max(int((labels > 0).sum()), 1)


@faulty(SPARSE, "bfloat16", axis=-1, blind=True, cause="logarithm of probability 0")
def sparse_loss_gathers_by_product(logits, labels):
    """Selects the label by multiplying with a one-hot row, which is NaN beside a -inf mask."""
    return -(_one_hot(labels, logits) * log_softmax(widen(logits))).sum(-1).astype(logits.dtype)


def sparse_loss_ignored_rows_learn_grad(logits, labels, cotangent):
    """Leaves the softmax term in the gradient of ignored rows."""
    return (softmax(logits) - _one_hot(labels, logits)) * cotangent


@faulty(
    SPARSE,
    axis=-1,
    options={"reduction": "sum", "ignore_index": IGNORE},
    grad=sparse_loss_ignored_rows_learn_grad,
    blind=True,
    cause="when a label is ignored",
)
def sparse_loss_ignored_rows_learn(logits, labels):
    """Right forward pass; the gradient above is faulty."""
    losses = -pick(log_softmax(logits), np.maximum(labels, 0))
    return np.where(labels == IGNORE, 0, losses).sum()


@sound(SPARSE, axis=0)
def sparse_cross_entropy_first_axis(logits, labels):
    """Gathers the log-probability of the label, with classes on the first axis."""
    return -pick(log_softmax(logits, 0), labels, 0)


def sparse_loss_compacts_rows_grad(logits, labels, cotangent):
    """Zeroes the ignored rows of softmax minus the smoothed targets."""
    kept = labels != IGNORE
    d = softmax(logits) - 0.8 * _one_hot(labels, logits) - 0.2 / logits.shape[-1]
    return np.where(kept[..., None], d * (cotangent / max(int(kept.sum()), 1)), 0)


@sound(
    SPARSE,
    axis=-1,
    options={"reduction": "mean", "ignore_index": IGNORE, "label_smoothing": 0.2},
    grad=sparse_loss_compacts_rows_grad,
    blind=True,
)
def sparse_loss_compacts_rows(logits, labels):
    """Drops ignored rows first, then takes the smoothed mean over those that are left."""
    kept = labels.reshape(-1) != IGNORE
    logp = log_softmax(as_rows(logits)[kept])
    return -(0.8 * pick(logp, labels.reshape(-1)[kept]) + 0.2 * logp.mean(-1)).mean()


@faulty("sigmoid_cross_entropy", cause="clips probabilities to [1e-07")
def sigmoid_cross_entropy_clipped(logits, targets):
    """Clips probabilities to [1e-7, 1 - 1e-7], which caps the loss near 16."""
    p = np.clip(sigmoid(logits), 1e-7, 1 - 1e-7)
    return -(targets * np.log(p) + (1 - targets) * np.log1p(-p))


@faulty(
    "sigmoid_cross_entropy",
    options={"reduction": "mean"},
    blind=True,
    cause="wrong from rank 3",
)
def sigmoid_loss_mean_over_two_axes(logits, targets):
    """Divides by rows times columns, which is not the element count past rank 2."""
    losses = targets * np.logaddexp(0, -logits) + (1 - targets) * np.logaddexp(0, logits)
    return losses.sum() / math.prod(logits.shape[:2])


def sigmoid_cross_entropy_stable_grad(logits, targets, cotangent):
    """Uses sigmoid minus targets."""
    return (sigmoid(logits) - targets) * cotangent


@sound("sigmoid_cross_entropy", grad=sigmoid_cross_entropy_stable_grad)
def sigmoid_cross_entropy_stable(logits, targets):
    """Uses max(x, 0) - x t + log1p(exp(-|x|))."""
    return np.maximum(logits, 0) - logits * targets + np.log1p(np.exp(-np.abs(logits)))


@sound("sigmoid_cross_entropy", "float16", blind=True)
def sigmoid_loss_pure_half(logits, targets):
    """Stays in float16 by choosing the weight of |x| by sign, so nothing cancels."""
    weight = np.where(logits >= 0, 1 - targets, targets)
    return weight * np.abs(logits) + np.log1p(np.exp(-np.abs(logits)))
