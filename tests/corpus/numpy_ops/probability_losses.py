"""Cross-entropies of probabilities."""

import math

import numpy as np
from scipy import special

from corpus.labels import faulty, sound
from corpus.numpy_ops.shared import F16, F64, fold, pick, widen


@faulty("cross_entropy", axis=-1, cause="logarithm of probability 0")
def cross_entropy_zero_times_log_zero(probabilities, targets):
    """Returns NaN when a class has zero probability and zero target."""
    return -(targets * np.log(probabilities)).sum(-1)


@faulty("cross_entropy", axis=0, blind=True)
def cross_entropy_skips_small_targets(probabilities, targets):
    """Guards 0 log 0 with targets > 1e-4, which drops the thin mass of wide soft targets."""
    return -(targets * np.log(np.where(targets > 1e-4, probabilities, 1))).sum(0)


@sound("cross_entropy", "float64", axis=-1)
def cross_entropy_xlogy(probabilities, targets):
    """Uses xlogy, which defines 0 log 0 as 0."""
    return -special.xlogy(targets, probabilities).sum(-1)


@sound("cross_entropy", axis=0, options={"reduction": "sum"}, blind=True)
def cross_entropy_in_bits(probabilities, targets):
    """Totals the whole batch in bits and converts to nats once."""
    bits = targets * np.log2(np.where(targets > 0, probabilities, 1))
    return -math.log(2) * fold(bits.reshape(-1))


@faulty("log_likelihood_cost", "float16", axis=0, blind=True, cause=("float16", "length 2,050"))
def log_likelihood_labels_in_half(probabilities, labels):
    """Passes labels through float16, which rounds classes above 2048."""
    index = np.minimum(labels.astype(F16), F64(len(probabilities) - 1)).astype(np.int64)
    return -np.log(pick(probabilities, index, 0))


@sound("log_likelihood_cost", "float16", axis=-1, blind=True)
def log_likelihood_by_selection(probabilities, labels):
    """Finds the label's probability with a masked maximum, staying in float16."""
    hit = np.arange(probabilities.shape[-1]) == labels[..., None]
    return -np.log(np.where(hit, probabilities, 0).max(-1))


def binary_loss_floored_denominator_grad(probabilities, targets, cotangent):
    """Floors each denominator at 1e-4, capping the gradient of confident mistakes."""
    p, t = probabilities, targets
    return cotangent * ((1 - t) / np.maximum(1 - p, 1e-4) - t / np.maximum(p, 1e-4))


@faulty(
    "binary_cross_entropy",
    grad=binary_loss_floored_denominator_grad,
    blind=True,
    cause="keeps its gradient",
)
def binary_loss_floored_denominator(probabilities, targets):
    """Right forward pass; the gradient above is faulty."""
    return -special.xlogy(targets, probabilities) - special.xlog1py(1 - targets, -probabilities)


@sound("binary_cross_entropy", "bfloat16", blind=True)
def binary_loss_guarded_operands(probabilities, targets):
    """Replaces the operand of each unused logarithm instead of clipping."""
    p, t = widen(probabilities), widen(targets)
    losses = t * np.log(np.where(t > 0, p, 1)) + (1 - t) * np.log1p(-np.where(t < 1, p, 0))
    return (-losses).astype(probabilities.dtype)
