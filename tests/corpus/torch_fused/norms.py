"""Residual RMS norm and group norm."""

import torch

from corpus.labels import faulty, sound, takes
from corpus.torch_fused.shared import widen


@takes("rows n", "rows n", "n")
def residual_rmsnorm(x, residual, weight):
    """Definition: RMSNorm of the sum of two streams."""
    h = x + residual
    return h / torch.sqrt((h * h).mean(-1, keepdim=True) + 1e-6) * weight


@faulty(residual_rmsnorm, "float16", cause="overflows")
def residual_rmsnorm_half_squares(x, residual, weight):
    """Square in float16, which overflows above 256."""
    h = x + residual
    mean_square = widen(h * h).mean(-1, keepdim=True)
    return (widen(h) * torch.rsqrt(mean_square + 1e-6)).to(x.dtype) * weight


@faulty(residual_rmsnorm)
def residual_rmsnorm_eps_outside(x, residual, weight):
    """Add epsilon after the square root instead of before it."""
    h = x + residual
    return h / (h.square().mean(-1, keepdim=True).sqrt() + 1e-6) * weight


@sound(residual_rmsnorm, "float16")
def residual_rmsnorm_rsqrt(x, residual, weight):
    """Store the sum in the input dtype, then normalise in float32 with rsqrt."""
    h = widen(x + residual)
    squares = sum(c.square().sum(-1, keepdim=True) for c in h.split(128, -1))
    return (h * torch.rsqrt(squares * (1 / h.shape[-1]) + 1e-6)).to(x.dtype) * weight


@takes("batch groups 4 pixels", "groups 4")
def group_norm(x, weight):
    """Definition: standardise each group of four channels, then scale each channel."""
    d = x - x.mean((2, 3), keepdim=True)
    return d / torch.sqrt((d * d).mean((2, 3), keepdim=True) + 1e-5) * weight[..., None]


def _group_norm_by_channel(x, weight, between):
    d = x - x.mean((2, 3), keepdim=True)
    variance = d.var(3, correction=0, keepdim=True).mean(2, keepdim=True)
    if between:
        variance = variance + d.mean(3, keepdim=True).square().mean(2, keepdim=True)
    return d * (torch.rsqrt(variance + 1e-5) * weight[..., None])


@faulty(group_norm, blind=True)
def group_norm_pooled_variance(x, weight):
    """On maps of 256 pixels or more, leave out the variance between channels."""
    return _group_norm_by_channel(x, weight, between=x.shape[3] < 256)


@sound(group_norm, blind=True)
def group_norm_channel_moments(x, weight):
    """Add the variance within channels to the variance between them."""
    return _group_norm_by_channel(x, weight, between=True)
