"""Log-softmax and logsumexp."""

import numpy as np
from scipy import special

from corpus.common import as_rows
from corpus.labels import faulty, sound
from corpus.numpy_ops.shared import fold, log_softmax, softmax, widen


@faulty("log_softmax", axis=-1, cause="logarithm of probabilities")
def log_softmax_as_log_of_softmax(x):
    """Takes the log of probabilities that have underflowed to zero."""
    return np.log(softmax(x))


@faulty("log_softmax", axis=-1, cause="above 1e-12")
def log_softmax_eps_in_log(x):
    """Adds 1e-12 inside the log, so no output is below -27.6."""
    return np.log(softmax(x) + 1e-12)


@faulty("log_softmax", axis=0, cause="matches axis=-1")
def log_softmax_wrong_axis(x):
    """Normalises the last axis when it should normalise the first."""
    return log_softmax(x, -1)


@faulty(
    "log_softmax", "bfloat16", axis=-1, blind=True, cause=("leaves part of its output", "65,536")
)
def log_softmax_grid_limit(x):
    """Launches at most 65,535 rows and leaves the others zero."""
    out = np.zeros(as_rows(x).shape, x.dtype)
    out[:65535] = log_softmax(as_rows(widen(x))[:65535])
    return out.reshape(x.shape)


@faulty("log_softmax", axis=0, blind=True)
def log_softmax_prunes_small_terms(x):
    """Skips terms 14 below the maximum, though a long row of them adds up."""
    z = x - x.max(0, keepdims=True)
    return z - np.log(np.where(z > -14, np.exp(z), 0).sum(0, keepdims=True))


def log_softmax_shifted_grad(x, cotangent):
    """The usual product, written in terms of the output."""
    return cotangent - np.exp(log_softmax(x)) * cotangent.sum(-1, keepdims=True)


@sound("log_softmax", axis=-1, grad=log_softmax_shifted_grad)
def log_softmax_shifted(x):
    """Subtracts the maximum and then the log of the sum."""
    return log_softmax(x)


def log_softmax_log1p_of_rest_grad(x, cotangent):
    """Recomputes the softmax and sums the cotangent as a tree."""
    return cotangent - softmax(x) * fold(cotangent)[..., None]


@sound("log_softmax", axis=-1, grad=log_softmax_log1p_of_rest_grad, blind=True)
def log_softmax_log1p_of_rest(x):
    """Leaves the largest term out of the sum and restores it with log1p."""
    z = x - x.max(-1, keepdims=True)
    rest = np.exp(z)
    np.put_along_axis(rest, z.argmax(-1)[..., None], 0, -1)
    return z - np.log1p(rest.sum(-1, keepdims=True))


@faulty("logsumexp", axis=-1, cause="only the first 4,096")
def logsumexp_first_4096_only(x):
    """Reads at most 4096 elements of a row."""
    return special.logsumexp(x[..., :4096], axis=-1)


@faulty("logsumexp", axis=-1, cause="keeps the reduced axis")
def logsumexp_keeps_reduced_axis(x):
    """Returns shape (rows, 1) instead of (rows,)."""
    return special.logsumexp(x, axis=-1, keepdims=True)


@faulty("logsumexp", axis=-1, blind=True, cause="first fails at length 257")
def logsumexp_overlapping_last_vector(x):
    """Past 256 elements, loads the ragged tail as the last 8 and counts the overlap twice."""
    n = x.shape[-1]
    if n > 256 and n % 8:
        x = np.concatenate([x[..., : n // 8 * 8], x[..., -8:]], -1)
    return special.logsumexp(x, axis=-1)


def logsumexp_gradient_from_output_grad(x, cotangent):
    """Recomputes the weights from the float16 output, whose rounding grows with the offset."""
    saved = widen(logsumexp_gradient_from_output(x))[..., None]
    return (np.exp(widen(x) - saved) * cotangent[..., None]).astype(x.dtype)


@faulty(
    "logsumexp",
    "float16",
    axis=-1,
    grad=logsumexp_gradient_from_output_grad,
    blind=True,
    cause="rounding the logsumexp",
)
def logsumexp_gradient_from_output(x):
    """Right forward pass; the gradient above is faulty."""
    return special.logsumexp(widen(x), axis=-1).astype(x.dtype)


@sound("logsumexp", axis=0)
def logsumexp_first_axis(x):
    """Shifts by the maximum, taking care of fully masked columns."""
    top = x.max(0)
    top = np.where(np.isfinite(top), top, 0)
    return top + np.log(np.exp(x - top).sum(0))


@sound("logsumexp", axis=-1, blind=True)
def logsumexp_tree_of_logaddexp(x):
    """Combines shifted logits in pairs with logaddexp."""
    top = np.maximum(x.max(-1), np.finfo(x.dtype).min)
    return top + fold(x - top[..., None], np.logaddexp)
