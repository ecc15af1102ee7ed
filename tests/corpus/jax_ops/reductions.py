"""Ops along an axis: the softmax family, moments, norms and losses."""

import math

import jax
import jax.numpy as jnp

from corpus.common import SPARSE
from corpus.labels import faulty, sound


@faulty("softmax", axis=1, cause="wrong from rank 3")
@jax.jit
def softmax_over_trailing_axes(x):
    """Normalises over axis 1 and everything after it; right only for matrices."""
    return jax.nn.softmax(x.reshape(x.shape[0], -1), axis=1).reshape(x.shape)


@faulty("log_softmax", axis=-1, cause="logarithm of probabilities")
@jax.jit
def log_of_softmax(x):
    """Takes the log of probabilities that may have underflowed to zero."""
    return jnp.log(jax.nn.softmax(x, axis=-1))


@sound("logsumexp", axis=-1)
@jax.jit
def jax_logsumexp(x):
    """JAX's own logsumexp."""
    return jax.nn.logsumexp(x, axis=-1)


@faulty("mean", "float16", axis=0, blind=True)
@jax.jit
def mean_count_in_half(x):
    """Casts the count to float16, where it is inf from 65,520, so the mean is 0."""
    count = jax.lax.reduce_precision(jnp.float32(x.shape[0]), 5, 10)
    return (x.astype(jnp.float32).sum(0) / count).astype(x.dtype)


@sound("variance", axis=1)
@jax.jit
def two_pass_variance(x):
    """Centres first, then averages the squares."""
    return jnp.square(x - x.mean(1, keepdims=True)).mean(1)


@sound("rms_norm", axis=-1, options={"eps": 1e-5}, blind=True)
@jax.jit
def rms_norm_weight_first(x, weight):
    """Applies the weight before dividing, and keeps eps inside the sum of squares."""
    n = x.shape[-1]
    return x * weight * (math.sqrt(n) * jax.lax.rsqrt((x * x).sum(-1, keepdims=True) + n * 1e-5))


@jax.custom_vjp
def _scalar_cotangent_loss(logits, labels):
    return -jnp.take_along_axis(jax.nn.log_softmax(logits), labels[:, None], 1)[:, 0]


def _scalar_cotangent_backward(saved, grad):
    logits, labels = saved
    one_hot = jax.nn.one_hot(labels, logits.shape[1], dtype=logits.dtype)
    return (jax.nn.softmax(logits) - one_hot) * grad[0], None


_scalar_cotangent_loss.defvjp(
    lambda *args: (_scalar_cotangent_loss(*args), args), _scalar_cotangent_backward
)


@faulty(SPARSE, axis=-1, cause="first element of the cotangent")
@jax.jit
def cross_entropy_uses_first_cotangent(logits, labels):
    """Scales every row's gradient by the first row's upstream weight."""
    return _scalar_cotangent_loss(logits, labels)
