"""Attention."""

import jax
import jax.numpy as jnp

from corpus.common import INF, default_scale
from corpus.labels import faulty, sound

KEY_TILE = 64


@faulty("attention")
@jax.jit
def attention_padding_joins_max(q, k, v):
    """Lets zero-padded keys set the max; needs a ragged length and low scores."""
    length = k.shape[-2]
    k = jnp.pad(k, ((0, 0), (0, 0), (0, -length % KEY_TILE), (0, 0)))
    scores = q @ k.mT * default_scale(q)
    top = jax.lax.stop_gradient(scores.max(-1, keepdims=True))
    p = jnp.exp(scores - top)[..., :length]
    return (p / p.sum(-1, keepdims=True)) @ v


def _jax_probabilities(q, k, mask):
    return jax.nn.softmax(jnp.where(mask, q @ k.mT * default_scale(q), -INF))


@jax.custom_vjp
def _leaky_value_grad(q, k, v, mask):
    return _jax_probabilities(q, k, mask) @ v


def _leaky_value_backward(saved, grad):
    q, k, v, mask = saved
    p, dp = _jax_probabilities(q, k, mask), grad @ v.mT
    ds = p * (dp - (p * dp).sum(-1, keepdims=True)) * default_scale(q)
    return ds @ k, ds.mT @ q, _jax_probabilities(q, k, True).mT @ grad, None


_leaky_value_grad.defvjp(lambda *args: (_leaky_value_grad(*args), args), _leaky_value_backward)


@faulty("attention", cause="v ignores the mask")
@jax.jit
def attention_value_grad_ignores_mask(q, k, v, mask):
    """Recomputes the probabilities for dv without the mask."""
    return _leaky_value_grad(q, k, v, mask)


@faulty("attention", options={"causal": True}, blind=True)
@jax.jit
def attention_causal_positions_in_bfloat16(q, k, v):
    """Compares positions in bfloat16, so queries past 256 can see the next key."""
    position = jax.lax.reduce_precision(jnp.arange(q.shape[-2], dtype=jnp.float32), 8, 7)
    scores = jnp.where(position[:, None] >= position, q @ k.mT * q.shape[-1] ** -0.5, -INF)
    return jax.nn.softmax(scores) @ v


@sound("attention", options={"scale": 0.3})
@jax.jit
def einsum_attention(q, k, v):
    """Textbook attention, with a custom scale folded into the queries."""
    scores = jnp.einsum("bhqd,bhkd->bhqk", q * 0.3, k)
    return jnp.einsum("bhqk,bhkd->bhqd", jax.nn.softmax(scores), v)


@sound("attention", options={"scale": 0.5}, blind=True)
@jax.jit
def attention_vmapped_ones_column(q, k, v):
    """Maps over heads, and gets the normaliser from a column of ones appended to v."""

    def head(q, k, v):
        scores = q @ k.T * 0.5
        p = jnp.exp(scores - jax.lax.stop_gradient(scores.max(-1, keepdims=True)))
        out = p @ jnp.pad(v, ((0, 0), (0, 1)), constant_values=1)
        return out[:, :-1] / out[:, -1:]

    return jax.vmap(jax.vmap(head))(q, k, v)
