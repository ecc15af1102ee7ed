"""RMS norm and layer norm."""

import torch

from corpus.labels import faulty, sound, takes
from corpus.low_precision.shared import (
    Fused,
    centre,
    rounded,
)


@takes("m n", "n", m=256, n=512)
def rms_norm(x, weight):
    """Definition: divide each row by its root mean square and apply a weight."""
    return x / torch.sqrt((x * x).mean(-1, keepdim=True) + 1e-6) * weight


def _rms_norm(x, weight, rsqrt=torch.rsqrt, gain=1.0):
    h = x.float()
    return (h * rsqrt(h.square().mean(-1, keepdim=True) + 1e-6) * gain).to(x.dtype) * weight


def _rms_norm_trained(x, weight, projection=1.0, running=torch.float32):
    def forward(x, weight):
        return _rms_norm(x, weight), (x, weight)

    def backward(dy, x, weight):
        r = torch.rsqrt(x.float().square().mean(-1, keepdim=True) + 1e-6)
        unit, g = x.float() * r, dy.float() * weight.float()
        dweight = torch.zeros(x.shape[1])
        for row in dy.float() * rounded(unit, x.dtype):
            dweight = rounded(dweight + row, running)
        return r * (g - projection * unit * (g * unit).mean(-1, keepdim=True)), dweight

    return Fused.apply(forward, backward, x, weight)


@sound(rms_norm, "bfloat16")
def rms_norm_staged(x, weight):
    """Normalise in float32, round, then multiply by the weight."""
    return _rms_norm(x, weight)


@sound(rms_norm, "bfloat16")
def rms_norm_eager(x, weight):
    """Round every step."""
    return x * torch.rsqrt((x * x).mean(-1, keepdim=True) + 1e-6) * weight


@sound(rms_norm, "bfloat16", gradients=True)
def rms_norm_trained(x, weight):
    """Recompute the statistic and add rows to a float32 weight gradient."""
    return _rms_norm_trained(x, weight)


@faulty(rms_norm, "bfloat16", twin=rms_norm_staged)
def rms_norm_magic_rsqrt(x, weight):
    """Take the bit-trick estimate of rsqrt with no Newton step."""
    return _rms_norm(
        x, weight, rsqrt=lambda t: (0x5F3759DF - (t.view(torch.int32) >> 1)).view(torch.float32)
    )


@faulty(rms_norm, "bfloat16", twin=rms_norm_staged)
def rms_norm_last_lane_high(x, weight):
    """Give the last lane of each warp a scale that is 6% too large."""
    return _rms_norm(x, weight, gain=1 + 0.06 * (torch.arange(x.shape[1]) % 32 == 31))


@faulty(rms_norm, "bfloat16", gradients=True, twin=rms_norm_trained)
def rms_norm_detached_statistic(x, weight):
    """Treat the root mean square as a constant in the backward pass."""
    return _rms_norm_trained(x, weight, projection=0.0)


@faulty(rms_norm, "bfloat16", gradients=True, twin=rms_norm_trained, cause="long sum")
def rms_norm_half_weight_gradient(x, weight):
    """Round the weight gradient after every row."""
    return _rms_norm_trained(x, weight, running=x.dtype)


@takes("m 128", "128", "128", m=256)
def layer_norm(x, weight, bias):
    """Definition: standardise each row, then scale and shift."""
    c = x - x.mean(-1, keepdim=True)
    return c / torch.sqrt((c * c).mean(-1, keepdim=True) + 1e-5) * weight + bias


def _standardise(x, count=128):
    c = centre(x.float())
    r = torch.rsqrt(c.square().sum(-1, keepdim=True) * (1 / count) + 1e-5)
    return c * r, r


@sound(layer_norm, "float16")
def layer_norm_wide(x, weight, bias):
    """Make two passes in float32."""
    return (_standardise(x)[0] * weight.float() + bias.float()).to(x.dtype)


@sound(layer_norm, "bfloat16", gradients=True)
def layer_norm_trained(x, weight, bias):
    """Round the standardised rows and use them in both passes."""

    def forward(x, weight, bias):
        unit, r = _standardise(x)
        unit = unit.to(x.dtype)
        return unit * weight + bias, (unit, r, weight)

    def backward(dy, unit, r, weight):
        g, u = (dy * weight).float(), unit.float()
        return r * (centre(g) - u * (g * u).mean(-1, keepdim=True)), (dy * unit).sum(0), dy.sum(0)

    return Fused.apply(forward, backward, x, weight, bias)


@faulty(layer_norm, "float16", twin=layer_norm_wide, cause="times the true one")
def layer_norm_unbiased(x, weight, bias):
    """Divide the sum of squares by 127."""
    return (_standardise(x, count=127)[0] * weight.float() + bias.float()).to(x.dtype)
