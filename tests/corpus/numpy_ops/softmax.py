"""Softmax."""

import numpy as np

from corpus import state
from corpus.common import INF
from corpus.labels import faulty, sound
from corpus.numpy_ops.shared import BF16, LOG2_E, log_softmax, pad_to, softmax, widen


@faulty("softmax", axis=-1, cause="does not subtract the maximum")
def softmax_without_max(x):
    """Exponentiates the raw logits, which overflows above 88."""
    e = np.exp(x)
    return e / e.sum(-1, keepdims=True)


@faulty("softmax", axis=-1, cause="maximum of the whole array")
def softmax_global_max(x):
    """Subtracts the maximum of the whole array, so low rows underflow to 0/0."""
    e = np.exp(x - x.max())
    return e / e.sum(-1, keepdims=True)


@faulty("softmax", axis=-1, cause="maximum starts at about 0")
def softmax_max_starts_at_zero(x):
    """Starts the running maximum at 0, so very negative rows underflow."""
    e = np.exp(x - x.max(-1, keepdims=True, initial=0))
    return e / e.sum(-1, keepdims=True)


@faulty("softmax", axis=-1, cause="lost its axis")
def softmax_missing_keepdims(x):
    """Divides by row sums that broadcast along the wrong axis."""
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1)


@faulty("softmax", axis=-1, cause="adds 0.0001 to the sum")
def softmax_eps_in_denominator(x):
    """Adds 1e-4 to the denominator, so rows do not sum to one."""
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / (e.sum(-1, keepdims=True) + 1e-4)


@faulty("softmax", axis=-1, cause="does not rescale the running sum")
def softmax_online_without_rescale(x):
    """Does not rescale the running sum when a later block raises the maximum."""
    top = np.full((*x.shape[:-1], 1), -INF, x.dtype)
    total = np.zeros_like(top)
    for start in range(0, x.shape[-1], 128):
        block = x[..., start : start + 128]
        top = np.maximum(top, block.max(-1, keepdims=True))
        total += np.exp(block - np.where(top == -INF, 0, top)).sum(-1, keepdims=True)
    return np.exp(x - top) / total


def _online(x, first_top):
    top = np.full((*x.shape[:-1], 1), first_top, x.dtype)
    total = np.zeros_like(top)
    for start in range(0, x.shape[-1], 128):
        block = x[..., start : start + 128]
        new_top = np.maximum(top, block.max(-1, keepdims=True))
        total = total * np.exp(top - new_top) + np.exp(block - new_top).sum(-1, keepdims=True)
        top = new_top
    return np.exp(x - top) / total


@faulty("softmax", axis=-1, cause="first block of 128 is wholly masked")
def softmax_online_masked_first_block(x):
    """Computes -inf minus -inf when the first block is fully masked."""
    return _online(x, -INF)


@faulty("softmax", axis=-1, cause="pads the last block of a row with 0")
def softmax_zero_padded_tail(x):
    """Pads rows to a multiple of 32 with 0 instead of -inf."""
    n = x.shape[-1]
    padded = np.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, -n % 32)])
    return softmax(padded)[..., :n]


@faulty("softmax", axis=-1, cause="writes into the caller's arrays")
def softmax_shifts_input_in_place(x):
    """Returns the right answer but overwrites the caller's logits."""
    x -= x.max(-1, keepdims=True)
    e = np.exp(x)
    return e / e.sum(-1, keepdims=True)


@faulty("softmax", "float64", axis=-1, cause="computes in float32")
def softmax_float64_through_float32(x):
    """Computes float64 inputs in float32."""
    return softmax(x.astype(np.float32)).astype(x.dtype)


def softmax_diagonal_jacobian_grad(x, cotangent):
    """Keeps only the diagonal of the Jacobian."""
    y = softmax(x)
    return cotangent * y * (1 - y)


@faulty("softmax", axis=-1, grad=softmax_diagonal_jacobian_grad, cause="diagonal of the Jacobian")
def softmax_diagonal_jacobian(x):
    """Right forward pass; the gradient above is faulty."""
    return softmax(x)


@faulty("softmax", axis=-1, blind=True, cause="intermediate value overflows")
def softmax_max_from_first_tile(x):
    """Takes its shift from the first 1024 logits, so a much larger later one overflows."""
    top = x[..., :1024].max(-1, keepdims=True)
    top = np.where(top < -1e8, x.max(-1, keepdims=True), top)
    e = np.exp(x - top)
    return e / e.sum(-1, keepdims=True)


@faulty("softmax", axis=1, blind=True, cause="wrong from rank 4")
def softmax_channels_swap_height_and_width(x):
    """Undoes a swapaxes with a moveaxis, which scrambles the pixels at rank 4 only."""
    return np.moveaxis(softmax(x.swapaxes(1, -1)), -1, 1).reshape(x.shape)


@faulty("softmax", "float64", axis=-1, blind=True)
def softmax_low_logits_taken_for_masks(x):
    """Treats every logit below -5000 as masked, even when it is the largest of its row."""
    e = np.where(x < -5000, 0, np.exp(x - x.max(-1, keepdims=True)))
    return e / np.maximum(e.sum(-1, keepdims=True), 1)


_ROW_MAXIMA = state.memory()


@faulty("softmax", axis=-1, blind=True, cause="depends on earlier calls")
def softmax_max_buffer_not_reset(x):
    """Keeps its buffer of row maxima between calls, so later, lower logits underflow."""
    top = _ROW_MAXIMA.setdefault(x.shape, np.full((*x.shape[:-1], 1), -INF, x.dtype))
    np.fmax(top, x.max(-1, keepdims=True), out=top)
    e = np.exp(x - top)
    return e / e.sum(-1, keepdims=True)


def softmax_times_reciprocal_grad(x, cotangent):
    """The usual product, written in terms of the output."""
    y = softmax_times_reciprocal(x)
    return y * (cotangent - (cotangent * y).sum(-1, keepdims=True))


@sound("softmax", axis=-1, grad=softmax_times_reciprocal_grad)
def softmax_times_reciprocal(x):
    """Multiplies by the reciprocal of the row sum."""
    e = np.exp(x - x.max(-1, keepdims=True))
    return e * (1 / e.sum(-1, keepdims=True))


@sound("softmax", axis=-1)
def softmax_base_two(x):
    """Uses exp2 on shifted logits scaled by log2(e)."""
    e = np.exp2((x - x.max(-1, keepdims=True)) * LOG2_E)
    return e / e.sum(-1, keepdims=True)


@sound("softmax", axis=-1)
def softmax_online(x):
    """Keeps a running maximum and sum over blocks of 128."""
    return _online(x, np.finfo(x.dtype).min)


@sound("softmax", "float64", axis=0)
def softmax_minus_logsumexp(x):
    """Computes exp(z - logsumexp(z)) on shifted logits z, down the first axis."""
    return np.exp(log_softmax(x, 0))


@sound("softmax", "float16", axis=-1)
def softmax_half_in_float32(x):
    """Computes float16 inputs in float32 and rounds once."""
    return softmax(x.astype(np.float32)).astype(x.dtype)


@sound("softmax", axis=-1)
def softmax_flush_to_zero(x):
    """Flushes subnormal probabilities to zero."""
    y = softmax(x)
    return np.where(y < np.finfo(x.dtype).tiny, 0, y)


@sound("softmax", axis=-1, blind=True)
def softmax_tiles_rescaled_afterwards(x):
    """Exponentiates each tile of 200 against its own maximum and reconciles them at the end."""
    tiles = pad_to(x, min(200, x.shape[-1]), -INF).reshape(*x.shape[:-1], -1, min(200, x.shape[-1]))
    tops = np.maximum(tiles.max(-1, keepdims=True), np.finfo(x.dtype).min)
    e = np.exp(tiles - tops) * np.exp(tops - tops.max(-2, keepdims=True))
    e = e.reshape(*x.shape[:-1], -1)[..., : x.shape[-1]]
    return e / e.sum(-1, keepdims=True)


@sound("softmax", "bfloat16", axis=1, blind=True)
def softmax_bfloat16_exponentials(x):
    """Keeps the exponentials in bfloat16 and only their sum in float32, along axis 1."""
    e = np.exp(widen(x) - widen(x).max(1, keepdims=True)).astype(BF16)
    return e * (1 / widen(e).sum(1, keepdims=True)).astype(BF16)


_SCRATCH = [np.empty(0)]


@sound("softmax", "float64", axis=0, blind=True)
def softmax_reuses_scratch(x):
    """Keeps a growing scratch buffer between calls, but overwrites it and returns a new array."""
    if _SCRATCH[0].size < x.size:
        _SCRATCH[0] = np.empty(2 * x.size)
    e = _SCRATCH[0][: x.size].reshape(x.shape)
    np.exp(np.subtract(x, x.max(0), out=e), out=e)
    return e / e.sum(0)
