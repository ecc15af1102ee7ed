"""Quick GELU and SwiGLU."""

import torch
import torch.nn.functional as F

from corpus.labels import faulty, sound, takes
from corpus.low_precision.shared import (
    LOG2E,
    Fused,
    constant,
    fast_exp2,
    float8,
    same,
)


@takes("m n", m=64, n=1024)
def quick_gelu(x):
    """Definition: the sigmoid form of GELU."""
    return x * torch.sigmoid(1.702 * x)


def _quick_gelu(x, slope=1.702, offset=0.0):
    return (x.float() * torch.sigmoid(slope * x.float() + offset)).to(x.dtype)


@sound(quick_gelu, "bfloat16")
def quick_gelu_wide(x):
    """Work in float32 and round once."""
    return _quick_gelu(x)


@sound(quick_gelu, "bfloat16", gradients=True)
def quick_gelu_eager(x):
    """Round the constant and every step of both passes."""

    def forward(x):
        s = torch.sigmoid(x * constant(1.702, x))
        return x * s, (x, s)

    def backward(dy, x, s):
        return (dy * (s + x * constant(1.702, x) * s * (1 - s)),)

    return Fused.apply(forward, backward, x)


@faulty(quick_gelu, "bfloat16", twin=quick_gelu_wide)
def quick_gelu_wrong_slope(x):
    """Use 1.65 for 1.702."""
    return _quick_gelu(x, slope=1.65)


@faulty(quick_gelu, "bfloat16", twin=quick_gelu_wide)
def quick_gelu_offset(x):
    """Leave a small bias in the argument of the sigmoid."""
    return _quick_gelu(x, offset=0.1)


@takes("m n", "m n", m=64, n=1024)
def swiglu(gate, up):
    """Definition: SiLU of the gate times the other branch."""
    return gate * torch.sigmoid(gate) * up


def _swiglu_exp2(gate, up, log2e=LOG2E):
    g = gate.float()
    return (g * torch.reciprocal(1 + fast_exp2(-log2e * g)) * up.float()).to(gate.dtype)


def _swiglu_staged(gate, up, store=same):
    return store(F.silu(gate.float())).to(gate.dtype) * up


def _swiglu_trained(gate, up, save=same, gain=1.0):
    def forward(gate, up):
        return _swiglu_staged(gate, up), (save(gate.float()), up)

    def backward(dy, g, up):
        s = torch.sigmoid(g)
        return (dy * up).float() * s * (1 + g * (1 - s)) * gain, dy * (g * s).to(dy.dtype)

    return Fused.apply(forward, backward, gate, up)


@sound(swiglu, "float16")
def swiglu_exp2(gate, up):
    """Use a fast base-2 exponential and a reciprocal."""
    return _swiglu_exp2(gate, up)


@sound(swiglu, "bfloat16")
def swiglu_staged(gate, up):
    """Round the activation before the product."""
    return _swiglu_staged(gate, up)


@sound(swiglu, "bfloat16", gradients=True)
def swiglu_trained(gate, up):
    """Recompute the sigmoid in the backward pass."""
    return _swiglu_trained(gate, up)


@faulty(swiglu, "float16", twin=swiglu_exp2)
def swiglu_wrong_log2e(gate, up):
    """Use 1.42 for the base-2 logarithm of e."""
    return _swiglu_exp2(gate, up, log2e=1.42)


@faulty(swiglu, "bfloat16", twin=swiglu_staged)
def swiglu_float8_activation(gate, up):
    """Pass the activation through float8."""
    return _swiglu_staged(gate, up, store=float8)


@faulty(swiglu, "bfloat16", gradients=True, twin=swiglu_trained, cause="times the true one")
def swiglu_gate_gradient_high(gate, up):
    """Return a gate gradient that is 2% too large."""
    return _swiglu_trained(gate, up, gain=1.02)


@faulty(swiglu, "bfloat16", gradients=True, twin=swiglu_trained)
def swiglu_saves_float8_gate(gate, up):
    """Save the gate in float8."""
    return _swiglu_trained(gate, up, save=float8)
