"""The ops of JAX and optax. Each is under `jit`. Each axis would be compiled anew, so only the last is checked."""

import jax
import optax
from jax import Array
from jax import numpy as jnp

from mathcheck.libraries import audited


@audited()
@jax.jit
def sigmoid(x: Array) -> Array:
    return jax.nn.sigmoid(x)


@audited()
@jax.jit
def tanh(x: Array) -> Array:
    return jnp.tanh(x)


@audited()
@jax.jit
def softplus(x: Array) -> Array:
    return jax.nn.softplus(x)


@audited()
@jax.jit
def log_sigmoid(x: Array) -> Array:
    return jax.nn.log_sigmoid(x)


@audited()
@jax.jit
def silu(x: Array) -> Array:
    return jax.nn.silu(x)


@audited()
@jax.jit
def gelu(x: Array) -> Array:
    return jax.nn.gelu(x, approximate=False)


@audited("gelu", "tanh", approximate="tanh")
@jax.jit
def gelu_tanh(x: Array) -> Array:
    return jax.nn.gelu(x)


@audited(axis=-1)
@jax.jit
def softmax(x: Array) -> Array:
    return jax.nn.softmax(x)


@audited(axis=-1)
@jax.jit
def log_softmax(x: Array) -> Array:
    return jax.nn.log_softmax(x)


@audited(axis=-1)
@jax.jit
def logsumexp(x: Array) -> Array:
    return jax.nn.logsumexp(x, axis=-1)


@audited(axis=-1)
@jax.jit
def softmax_cross_entropy(logits: Array, targets: Array) -> Array:
    return optax.softmax_cross_entropy(logits, targets)


@audited(axis=-1)
@jax.jit
def sparse_softmax_cross_entropy(logits: Array, labels: Array) -> Array:
    return optax.softmax_cross_entropy_with_integer_labels(logits, labels)


@audited()
@jax.jit
def sigmoid_cross_entropy(logits: Array, targets: Array) -> Array:
    return optax.sigmoid_binary_cross_entropy(logits, targets)


@audited(axis=())
@jax.jit
def quadratic_cost(prediction: Array, target: Array) -> Array:
    return optax.l2_loss(prediction, target)


@audited(axis=-1)
@jax.jit
def sum(x: Array) -> Array:
    return jnp.sum(x, -1)


@audited(axis=-1)
@jax.jit
def mean(x: Array) -> Array:
    return jnp.mean(x, -1)


@audited(axis=-1)
@jax.jit
def variance(x: Array) -> Array:
    return jnp.var(x, -1)


@audited(axis=-1)
@jax.jit
def layer_norm(x: Array) -> Array:
    return jax.nn.standardize(x)


@audited()
@jax.jit
def attention(q: Array, k: Array, v: Array, mask: Array) -> Array:
    return jax.nn.dot_product_attention(
        *(each.swapaxes(1, 2) for each in (q, k, v)), mask=mask
    ).swapaxes(1, 2)
