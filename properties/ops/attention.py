"""The bound and record of attention."""

from dataclasses import dataclass

import numpy as np

from mathcheck import reference
from mathcheck.judging.precision import Array
from mathcheck.properties.bounds import Derived, Given, Terms
from mathcheck.properties.causes import attention as causes
from mathcheck.properties.inputs.attention import Attention
from mathcheck.properties.laws import attention as laws
from mathcheck.properties.ops.op import Op

_LARGEST_SCORE = 1e6
"""Past this, float32 cannot tell scores apart, and sound kernels give anything."""


@dataclass(frozen=True)
class _Weights:
    """The attention weights, and the relative error that each head's scores and sums may cost."""

    p: Array
    scale: float
    error: Array
    u: float

    @classmethod
    def of(cls, given: Given, q: Array, k: Array, mask: tuple[Array, ...]) -> "_Weights":
        scale = q.shape[-1] ** -0.5 if given.options["scale"] is None else given.options["scale"]
        seen = laws.visible(q, k, mask, given.options["causal"])
        p = np.where(seen, (scale * q) @ k.mT, -np.inf)
        p -= p.max(-1, keepdims=True)
        np.exp(np.maximum(p, -400, out=p), out=p)
        p /= p.sum(-1, keepdims=True)
        p += given.precision.tiny * seen
        largest = (abs(scale) * np.abs(q) @ np.abs(k).mT).max((-2, -1), keepdims=True)
        precision = given.precision.over(max(*q.shape[-2:], k.shape[-2]))
        error = (
            precision.u
            + precision.operands
            + max(precision.accumulator.eps, precision.operands) * largest
        )
        return cls(p, abs(scale), np.where(largest > _LARGEST_SCORE, np.inf, error), precision.u)

    def terms(self, absolute_sum: Array) -> Terms:
        return Terms((self.error - self.u) * absolute_sum, absolute_sum, self.u)


def _attention(given: Given, y: Array, q: Array, k: Array, v: Array, *mask: Array) -> Terms:
    weights = _Weights.of(given, q, k, mask)
    return weights.terms(weights.p @ np.abs(v))


def _attention_gradient(
    given: Given, g: Array, q: Array, k: Array, v: Array, *mask: Array
) -> tuple[Terms, ...]:
    weights = _Weights.of(given, q, k, mask)
    p, d = weights.p, g @ np.abs(v).mT
    e = weights.scale * p * (d + np.sum(p * d, -1, keepdims=True)) + given.precision.tiny
    return tuple(map(weights.terms, (e @ np.abs(k), e.mT @ np.abs(q), p.mT @ g)))


OPS = (
    Op(
        "attention",
        "softmax(scale · q kᵀ, masked) v",
        Attention(),
        Derived(
            reference.attention,
            _attention,
            _attention_gradient,
            along_axis=False,
            has_products=True,
        ),
        (
            laws.averages_values,
            laws.ignores_order_of_keys,
            laws.ignores_hidden_keys,
            laws.fully_masked_row,
            laws.nan_in_a_masked_key,
        ),
        causes.ATTENTION,
        {"causal": (False, True), "scale": (None, 1.0, 0.3)},
        aliases=("scaled_dot_product_attention", "sdpa"),
    ),
)
