"""Sound building blocks that several families use."""

import math

import ml_dtypes
import numpy as np

LOG2_E = math.log2(math.e)
BF16 = ml_dtypes.bfloat16
F32 = np.float32
F64 = np.float64
F16 = np.float16


def softmax(x, axis=-1):
    e = np.exp(x - x.max(axis, keepdims=True))
    return e / e.sum(axis, keepdims=True)


def log_softmax(x, axis=-1):
    z = x - x.max(axis, keepdims=True)
    return z - np.log(np.exp(z).sum(axis, keepdims=True))


def pad_to(x, multiple, value=0):
    widths = [(0, 0)] * (x.ndim - 1) + [(0, -x.shape[-1] % multiple)]
    return np.pad(x, widths, constant_values=value)


def widen(x):
    return x if x.dtype == F64 else x.astype(F32)


def fold(x, combine=np.add):
    """Reduce the last axis as a tree, carrying the odd element along."""
    while x.shape[-1] > 1:
        half = x.shape[-1] // 2
        pairs = combine(x[..., :half], x[..., half : 2 * half])
        x = np.concatenate([pairs, x[..., 2 * half :]], -1)
    return x[..., 0]


def sigmoid(x):
    e = np.exp(-np.abs(x))
    return np.where(x >= 0, 1, e) / (1 + e)


def softplus(x):
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


def split_tiles(x, size):
    return [x[..., start : start + size] for start in range(0, x.shape[-1], size)]


def widen_if_huge(x):
    """Move to float64 only where float32 sums of squares could overflow."""
    return x.astype(np.float64) if np.abs(x).max() > 1e15 else x


def pick(values, labels, axis=-1):
    return np.take_along_axis(values, np.expand_dims(labels, axis), axis).squeeze(axis)
