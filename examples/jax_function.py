"""A jitted JAX loss. mathcheck finds the class axis, and checks the gradient that JAX derives."""

import jax
from jax import numpy as jnp

import mathcheck


@jax.jit
def cross_entropy(logits: jax.Array, labels: jax.Array) -> jax.Array:
    log_probabilities = jax.nn.log_softmax(logits)
    # Picked out by index: a one-hot 0 times a logit masked with -inf would be NaN.
    return -jnp.take_along_axis(log_probabilities, labels[..., None], -1)[..., 0]


if __name__ == "__main__":
    print(mathcheck.assert_correct(cross_entropy, "sparse_softmax_cross_entropy"))
