"""A linear layer."""

import torch

from corpus.labels import faulty, sound, takes
from corpus.low_precision.shared import (
    Fused,
    float8,
    keep_bits,
    rounded,
    same,
)


@takes("m k", "k n", "n", m=64, k=1024, n=64)
def linear(x, w, b):
    """Definition: an affine map."""
    return x @ w + b


def _linear_tiled(x, w, b, tile, running=torch.float32, load=same):
    acc = torch.zeros(x.shape[0], w.shape[1])
    for left, right in zip(x.float().split(tile, 1), load(w.float()).split(tile), strict=False):
        acc = rounded(acc + left @ right, running)
    return (acc + b.float()).to(x.dtype)


def _linear_staged(x, w, b, load=same):
    return (load(x.float()) @ w.float()).to(x.dtype) + b


def _linear_trained(x, w, b, load=same):
    def forward(x, w, b):
        return _linear_staged(x, w, b), (x, w)

    def backward(dy, x, w):
        return dy.float() @ w.float().T, x.float().T @ load(dy.float()), dy.float().sum(0)

    return Fused.apply(forward, backward, x, w, b)


@sound(linear, "bfloat16")
def linear_small_tiles(x, w, b):
    """Add tiles of 8 to a float32 accumulator."""
    return _linear_tiled(x, w, b, 8)


@sound(linear, "float16")
def linear_split_k(x, w, b):
    """Add four float32 partial products."""
    return _linear_tiled(x, w, b, -(-x.shape[1] // 4))


@sound(linear, "bfloat16")
def linear_staged(x, w, b):
    """Round the product before adding the bias."""
    return _linear_staged(x, w, b)


@sound(linear, "bfloat16", gradients=True)
def linear_trained(x, w, b):
    """Accumulate all three gradients in float32."""
    return _linear_trained(x, w, b)


@faulty(linear, "bfloat16", twin=linear_small_tiles, cause="long sum")
def linear_half_accumulator(x, w, b):
    """Round the accumulator after every tile."""
    return _linear_tiled(x, w, b, 8, running=x.dtype)


@faulty(linear, "float16", twin=linear_split_k)
def linear_int8_weight(x, w, b):
    """Quantise each column of the weight to int8."""

    def load(t):
        step = t.abs().amax(0).clamp_min(1e-30) / 127
        return (t / step).round() * step

    return _linear_tiled(x, w, b, -(-x.shape[1] // 4), load=load)


@faulty(linear, "bfloat16", twin=linear_staged)
def linear_one_row_float8(x, w, b):
    """Load one row out of every 32 through float8."""
    row = torch.arange(x.shape[0])[:, None] % 32 == 17
    return _linear_staged(x, w, b, load=lambda t: torch.where(row, float8(t), t))


@faulty(linear, "bfloat16", gradients=True, twin=linear_trained)
def linear_e5m2_weight_gradient(x, w, b):
    """Form the weight gradient from an incoming gradient with the 2-bit mantissa of e5m2."""
    return _linear_trained(x, w, b, load=lambda t: keep_bits(t, 2))
