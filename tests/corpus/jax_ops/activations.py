"""Activations."""

import math

import jax
import jax.numpy as jnp

from corpus.labels import faulty, sound


@faulty("softplus", cause="exp overflows")
@jax.jit
def softplus_unguarded(x):
    """Has no linear branch, so exp overflows above 88."""
    return jnp.log1p(jnp.exp(x))


@sound("softplus")
@jax.jit
def jax_softplus(x):
    """JAX's own softplus."""
    return jax.nn.softplus(x)


@faulty("silu", blind=True, cause="backward pass overflows")
@jax.jit
def silu_select_over_overflow(x):
    """Selects between two stable forms, but the unused one overflows into the gradient."""
    return x * jnp.where(x >= 0, 1 / (1 + jnp.exp(-x)), jnp.exp(x) / (1 + jnp.exp(x)))


@jax.custom_vjp
def _mixed_gelu(x):
    return jax.nn.gelu(x, approximate=True)


def _mixed_gelu_backward(x, grad):
    density = jnp.exp(-0.5 * x * x) / math.sqrt(2 * math.pi)
    return (grad * (jax.scipy.special.ndtr(x) + x * density),)


_mixed_gelu.defvjp(lambda x: (_mixed_gelu(x), x), _mixed_gelu_backward)


@faulty("gelu", options={"approximate": "tanh"}, cause="gradient is that of approximate='none'")
@jax.jit
def gelu_tanh_with_erf_backward(x):
    """Pairs the tanh approximation with the derivative of the exact form."""
    return _mixed_gelu(x)


@sound("gelu", "bfloat16", blind=True)
@jax.jit
def gelu_from_erfc(x):
    """Uses erfc in float32, which keeps the left tail."""
    wide = x.astype(jnp.float32)
    return (0.5 * wide * jax.scipy.special.erfc(-wide * math.sqrt(0.5))).astype(x.dtype)
