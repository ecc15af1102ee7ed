"""Attention."""

import numpy as np

from corpus.common import INF
from corpus.labels import faulty, sound
from corpus.numpy_ops.shared import F32, softmax, split_tiles, widen


def _t(x):
    return x.swapaxes(-1, -2)


def _scores(q, k):
    return q @ _t(k) * q.shape[-1] ** -0.5


@faulty("attention", options={"causal": True}, blind=True, cause="first fails at length 129")
def attention_causal_skips_diagonal_tile(q, k, v):
    """Rounds the count of visible key tiles down, hiding keys in a ragged tail past 128."""
    n = q.shape[-2]
    seen = n if n <= 128 else n // 32 * 32
    keep = np.tri(n, dtype=bool) & (np.arange(n) < seen)
    return softmax(np.where(keep, _scores(q, k), -INF)) @ v


@faulty("attention", blind=True, cause="masks scores with about -10000")
def attention_additive_mask_too_small(q, k, v, mask):
    """Masks by subtracting 1e4, which a masked key with a high score overcomes."""
    return softmax(_scores(q, k) - np.where(mask, 0, 1e4).astype(q.dtype)) @ v


@faulty("attention", "float16", blind=True, cause="first fails at dim = 65")
def attention_head_dim_rounded_down(q, k, v):
    """Past 64 channels, scores whole groups of 64 only; wrong for head sizes 80 and 96."""
    dim = q.shape[-1]
    used = dim // 64 * 64 or dim
    scores = widen(q[..., :used]) @ _t(widen(k[..., :used])) * dim**-0.5
    return (softmax(scores) @ widen(v)).astype(q.dtype)


def attention_key_grad_last_query_tile_grad(q, k, v, cotangent):
    """Stores dk per tile of 128 queries instead of adding, so only the last tile counts."""
    p, dp = softmax(_scores(q, k)), cotangent @ _t(v)
    ds = p * (dp - (p * dp).sum(-1, keepdims=True)) * q.shape[-1] ** -0.5
    last = (q.shape[-2] - 1) // 128 * 128
    return ds @ k, _t(ds[..., last:, :]) @ q[..., last:, :], _t(p) @ cotangent


@faulty(
    "attention",
    grad=attention_key_grad_last_query_tile_grad,
    blind=True,
    cause="first fails at queries = 129",
)
def attention_key_grad_last_query_tile(q, k, v):
    """Right forward pass; the gradient above is faulty."""
    return softmax(_scores(q, k)) @ v


@sound("attention", "float16", blind=True)
def attention_split_keys(q, k, v, mask):
    """Attends to splits of 48 keys separately and merges them, as flash decoding does."""
    scores = np.where(mask, _scores(widen(q), widen(k)), -INF)
    tops, totals, parts = [], [], []
    for tile, values in zip(split_tiles(scores, 48), split_tiles(_t(widen(v)), 48), strict=True):
        tops.append(np.maximum(tile.max(-1, keepdims=True), np.finfo(F32).min))
        p = np.exp(tile - tops[-1])
        totals.append(p.sum(-1, keepdims=True))
        parts.append(p @ _t(values))
    shares = np.exp(np.stack(tops) - np.max(tops, 0))
    return ((shares * np.stack(parts)).sum(0) / (shares * np.stack(totals)).sum(0)).astype(q.dtype)


def _causal_key_major(q, k):
    return softmax(np.where(np.tri(q.shape[-2], dtype=bool).T, (0.2 * k) @ _t(q), -INF), -2)


def attention_key_major_grad(q, k, v, cotangent):
    """Works on the transposed scores throughout."""
    p, dp = _causal_key_major(q, k), v @ _t(cotangent)
    ds = 0.2 * p * (dp - (p * dp).sum(-2, keepdims=True))
    return _t(ds) @ k, ds @ q, p @ cotangent


@sound(
    "attention", options={"causal": True, "scale": 0.2}, grad=attention_key_major_grad, blind=True
)
def attention_key_major(q, k, v):
    """Holds the causal scores transposed, with a scale of 0.2 folded into the keys."""
    return _t(_t(v) @ _causal_key_major(q, k))
