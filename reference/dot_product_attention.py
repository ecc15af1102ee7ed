"""Scaled dot-product attention, in float64, a block of queries at a time."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from .arguments import Array, Mask, as_array, as_cotangent, as_mask, as_number, require_shape
from .pair import Pair, matmul
from .rows import Tile, tiles

# Scores held at once, unless so few queries would fit that matrix products turn slow.
_BLOCK_SCORES = 1 << 16
_LEAST_QUERIES = 64


@np.errstate(all="ignore")
def attention(
    q: object,
    k: object,
    v: object,
    mask: object = None,
    causal: bool = False,
    scale: float | None = None,
) -> Array:
    """softmax(scale · q kᵀ) v, with the softmax over the keys that a query may see.

    q is (..., queries, dim), k is (..., keys, dim) and v is (..., keys, value dim); the result is
    (..., queries, value dim). `mask` is boolean, (queries, keys), and True keeps a key. With
    `causal`, a query sees no later key. A query that sees no key gives 0. `scale` defaults to
    1 / √dim.

    >>> attention(np.zeros((2, 1)), np.zeros((2, 1)), [[1.0], [3.0]], causal=True)
    array([[1.],
           [2.]])
    """
    problem = _Attention.of(q, k, v, mask, causal, scale)
    result = np.empty(problem.result_shape)
    for queries, keys, weights in problem.blocks():
        result[queries] = matmul(weights, problem.v[keys])
    return result


@np.errstate(all="ignore")
def attention_vjp(
    q: object,
    k: object,
    v: object,
    mask: object = None,
    causal: bool = False,
    scale: float | None = None,
    *,
    cotangent: object,
) -> tuple[Array, Array, Array]:
    problem = _Attention.of(q, k, v, mask, causal, scale)
    g = as_cotangent(cotangent, problem.result_shape).astype(np.float64, copy=False)
    dq, dk, dv = np.empty(problem.q.shape), Pair.zeros(problem.k.shape), Pair.zeros(problem.v.shape)
    for queries, keys, weights in problem.blocks():
        d_scores = matmul(g[queries], problem.v[keys].mT)
        d_scores -= (weights * d_scores).sum(axis=-1, keepdims=True)
        d_scores *= weights
        dq[queries] = problem.scale * matmul(d_scores, problem.k[keys])
        dk.add_at(keys, problem.scale * matmul(d_scores.mT, problem.q[queries]))
        dv.add_at(keys, matmul(weights.mT, g[queries]))
    return dq, dk.rounded(), dv.rounded()


@dataclass(frozen=True)
class _Attention:
    """The checked arguments of one call."""

    q: Array
    k: Array
    v: Array
    mask: Mask | None
    causal: bool
    scale: float

    @staticmethod
    def of(
        q: object, k: object, v: object, mask: object, causal: bool, scale: float | None
    ) -> "_Attention":
        q, k, v = _matrices("q", q), _matrices("k", k), _matrices("v", v)
        *batch, queries, dim = q.shape
        keys = k.shape[-2]
        require_shape("k", k, (*batch, keys, dim), "that of q but for the length")
        require_shape("v", v, (*batch, keys, v.shape[-1]), "that of k but for the last axis")
        if not isinstance(causal, bool | np.bool_):
            raise TypeError(f"causal must be True or False, not {causal!r}")
        if causal and queries != keys:
            raise ValueError(f"causal needs equal lengths, but q has {queries} and k has {keys}")
        mask = None if mask is None else as_mask(mask, (queries, keys))
        scale = 1 / math.sqrt(dim or 1) if scale is None else as_number("scale", scale, -math.inf)
        return _Attention(q, k, v, mask, causal, scale)

    @property
    def result_shape(self) -> tuple[int, ...]:
        return (*self.q.shape[:-1], self.v.shape[-1])

    def blocks(self) -> Iterator[tuple[Tile, Tile, Array]]:
        """Each block's index into the queries, its index into the keys, and its weights."""
        length = self.k.shape[-2]
        for queries in tiles(
            self.q.shape[:-1], max(_BLOCK_SCORES // (length or 1), _LEAST_QUERIES)
        ):
            *batch, span = queries
            keys = (*batch, slice(0, span.stop if self.causal else length))
            scores = matmul(self.q[queries], self.k[keys].mT)
            scores *= self.scale
            yield queries, keys, _softmax(scores, self._visible(span, keys[-1]))

    def _visible(self, queries: slice, keys: slice) -> Mask | None:
        visible = None if self.mask is None else self.mask[queries, keys]
        if self.causal:
            earlier = np.tri(queries.stop - queries.start, keys.stop, queries.start, dtype=np.bool_)
            return earlier if visible is None else earlier & visible
        return visible


def _softmax(scores: Array, visible: Mask | None) -> Array:
    """Plain float64 is enough here: rounding the scores has already cost as much."""
    if visible is not None:
        scores = np.where(visible, scores, -np.inf)
    scores -= scores.max(axis=-1, keepdims=True, initial=-np.inf)
    weights = np.exp(scores, out=scores)
    weights /= weights.sum(axis=-1, keepdims=True)
    if visible is not None:
        weights[..., ~visible.any(axis=-1), :] = 0.0
    return weights


def _matrices(name: str, value: object) -> Array:
    array = as_array(name, value)
    if array.ndim < 2:
        raise ValueError(f"{name} has shape {array.shape}, but needs shape (..., length, dim)")
    return array
