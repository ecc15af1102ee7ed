"""Softmax and attention."""

import math

import torch
import torch.nn.functional as F

from corpus.labels import faulty, sound, takes
from corpus.low_precision.shared import (
    LOG2E,
    Fused,
    fast_exp2,
    float8,
    keep_bits,
    rounded,
    same,
)


@takes("m n", m=32, n=2048)
def softmax(x):
    """Definition: the softmax of each row."""
    return torch.softmax(x, -1)


def _softmax_eager(x, exp=torch.exp):
    e = exp((x - x.amax(-1, keepdim=True)).float()).to(x.dtype)
    return e / e.sum(-1, keepdim=True)


def _softmax_tiled(x, exp2=fast_exp2, running=torch.float32):
    e = exp2((x.float() - x.float().amax(-1, keepdim=True)) * LOG2E)
    parts = F.pad(e, (0, -x.shape[1] % 8)).unflatten(1, (-1, 8)).sum(-1)
    total = torch.zeros(x.shape[0])
    for part in parts.unbind(1):
        total = rounded(total + part, running)
    return (e * torch.reciprocal(total)[:, None]).to(x.dtype)


def _softmax_trained(x, save=same):
    def forward(x):
        p = torch.softmax(x.float(), -1).to(x.dtype)
        return p, (save(p.float()),)

    def backward(dy, p):
        return (p * (dy.float() - (p * dy.float()).sum(-1, keepdim=True)),)

    return Fused.apply(forward, backward, x)


@sound(softmax, "bfloat16")
def softmax_eager(x):
    """Round the shifted logits, the exponentials, their sum and the quotient."""
    return _softmax_eager(x)


@sound(softmax, "float16")
def softmax_tiled(x):
    """Add tiles of 8 to a float32 total and multiply by its reciprocal."""
    return _softmax_tiled(x)


@sound(softmax, "float32")
def softmax_fast_math(x):
    """Use a hardware exponential in float32."""
    return _softmax_eager(x, exp=lambda z: fast_exp2(z * LOG2E))


@sound(softmax, "bfloat16", gradients=True)
def softmax_trained(x):
    """Differentiate through the rounded probabilities."""
    return _softmax_trained(x)


@faulty(softmax, "bfloat16", twin=softmax_eager)
def softmax_linear_exp(x):
    """Interpolate the exponential linearly between powers of two."""

    def exp(z):
        t = z * LOG2E
        return torch.exp2(t.floor()) * (1 + (t - t.floor()))

    return _softmax_eager(x, exp=exp)


@faulty(softmax, "float16", twin=softmax_tiled, cause="long sum")
def softmax_half_total(x):
    """Round the running total after every tile."""
    return _softmax_tiled(x, running=x.dtype)


@faulty(softmax, "float32", twin=softmax_fast_math)
def softmax_short_exp(x):
    """Use an exponential that is good to only 14 bits."""
    return _softmax_eager(x, exp=lambda z: keep_bits(torch.exp2(z * LOG2E), 14))


@faulty(softmax, "bfloat16", gradients=True, twin=softmax_trained)
def softmax_saves_four_bits(x):
    """Save the probabilities with a 4-bit mantissa."""
    return _softmax_trained(x, save=lambda p: keep_bits(p, 4))


@takes("b n 60", "b s 60", "b s 60", b=2, n=128, s=256)
def attention(q, k, v):
    """Definition: scaled dot-product attention."""
    return torch.softmax(q @ k.mT / math.sqrt(60), -1) @ v


def _flash(q, k, v, head=60, store=same, skip_above=1.0):
    top = torch.full((*q.shape[:2], 1), -math.inf)
    total = acc = 0.0
    for keys, values in zip(k.float().split(32, 1), v.float().split(32, 1), strict=False):
        scores = q.float() @ keys.mT * (LOG2E / math.sqrt(head))
        new_top = torch.maximum(top, scores.amax(-1, keepdim=True))
        alpha, p = torch.exp2(top - new_top), fast_exp2(scores - new_top)
        total = total * alpha + p.sum(-1, keepdim=True)
        acc = (
            acc * torch.where(alpha > skip_above, 1.0, alpha) + rounded(store(p), q.dtype) @ values
        )
        top = new_top
    return (acc * torch.reciprocal(total)).to(q.dtype)


@sound(attention, "bfloat16")
def attention_flash(q, k, v):
    """Stream tiles of 32 keys and round P before its product with V."""
    return _flash(q, k, v)


@sound(attention, "float16")
def attention_flash_half(q, k, v):
    """Stream tiles of 32 keys in float16, with float32 scores."""
    return _flash(q, k, v)


@sound(attention, "bfloat16")
def attention_eager(q, k, v):
    """Fold the scale into q, and round the scores and the probabilities."""
    scores = ((q * 60**-0.5).float() @ k.float().mT).to(q.dtype)
    return (rounded(torch.softmax(scores.float(), -1), q.dtype) @ v.float()).to(q.dtype)


@faulty(attention, "bfloat16", twin=attention_flash)
def attention_padded_head(q, k, v):
    """Take the scale from the padded head size, 64."""
    return _flash(q, k, v, head=64)


@faulty(attention, "bfloat16", twin=attention_flash)
def attention_float8_probabilities(q, k, v):
    """Pass P through float8."""
    return _flash(q, k, v, store=float8)


@faulty(attention, "float16", twin=attention_flash_half, cause="33, one past")
def attention_lazy_rescale(q, k, v):
    """Leave the accumulator unscaled when the maximum rises only slightly."""
    return _flash(q, k, v, skip_above=0.96)
