"""The ops of JAX and optax, under `jit`. Each axis compiles anew, so only the last is checked."""

from collections.abc import Callable
from typing import Any

import jax
import optax
from jax import Array
from jax import numpy as jnp

from mathcheck.libraries import audited

_jit: Callable[[Any], Any] = jax.jit  # For mypy, which does not look into JAX.


@audited()
@_jit
def sigmoid(x: Array) -> Array:
    return jax.nn.sigmoid(x)


@audited()
@_jit
def tanh(x: Array) -> Array:
    return jnp.tanh(x)


@audited()
@_jit
def softplus(x: Array) -> Array:
    return jax.nn.softplus(x)


@audited()
@_jit
def log_sigmoid(x: Array) -> Array:
    return jax.nn.log_sigmoid(x)


@audited()
@_jit
def silu(x: Array) -> Array:
    return jax.nn.silu(x)


@audited()
@_jit
def gelu(x: Array) -> Array:
    return jax.nn.gelu(x, approximate=False)


@audited("gelu", "tanh", approximate="tanh")
@_jit
def gelu_tanh(x: Array) -> Array:
    return jax.nn.gelu(x)


@audited(axis=-1)
@_jit
def softmax(x: Array) -> Array:
    return jax.nn.softmax(x)


@audited(axis=-1)
@_jit
def log_softmax(x: Array) -> Array:
    return jax.nn.log_softmax(x)


@audited(axis=-1)
@_jit
def logsumexp(x: Array) -> Array:
    return jax.nn.logsumexp(x, axis=-1)


@audited(axis=-1)
@_jit
def softmax_cross_entropy(logits: Array, targets: Array) -> Array:
    return optax.softmax_cross_entropy(logits, targets)


@audited(axis=-1)
@_jit
def sparse_softmax_cross_entropy(logits: Array, labels: Array) -> Array:
    return optax.softmax_cross_entropy_with_integer_labels(logits, labels)


@audited()
@_jit
def sigmoid_cross_entropy(logits: Array, targets: Array) -> Array:
    return optax.sigmoid_binary_cross_entropy(logits, targets)


@audited(axis=())
@_jit
def quadratic_cost(prediction: Array, target: Array) -> Array:
    return optax.l2_loss(prediction, target)


@audited(axis=-1)
@_jit
def sum(x: Array) -> Array:
    return jnp.sum(x, -1)


@audited(axis=-1)
@_jit
def mean(x: Array) -> Array:
    return jnp.mean(x, -1)


@audited(axis=-1)
@_jit
def variance(x: Array) -> Array:
    return jnp.var(x, -1)


@audited(axis=-1)
@_jit
def layer_norm(x: Array) -> Array:
    return jax.nn.standardize(x)


@audited()
@_jit
def attention(q: Array, k: Array, v: Array, mask: Array) -> Array:
    return jax.nn.dot_product_attention(
        *(each.swapaxes(1, 2) for each in (q, k, v)), mask=mask
    ).swapaxes(1, 2)
