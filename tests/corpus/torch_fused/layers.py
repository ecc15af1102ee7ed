"""A linear layer, SwiGLU, rotary embedding and a causal convolution."""

import math

import torch
import torch.nn.functional as F

from corpus.labels import faulty, sound, takes
from corpus.torch_fused.shared import widen


@takes("m k", "k n", "n")
def linear_gelu(x, w, b):
    """Definition: GELU of an affine map."""
    z = x @ w + b
    return 0.5 * z * (1 + torch.erf(z / math.sqrt(2)))


@faulty(linear_gelu, cause="33, one past")
def linear_gelu_drops_k_remainder(x, w, b):
    """Loop over whole tiles of 32 only, once there is at least one."""
    k = x.shape[1] // 32 * 32 or x.shape[1]
    return F.gelu(x[:, :k] @ w[:k] + b)


@faulty(linear_gelu, cause="TF32")
def linear_gelu_tf32_inputs(x, w, b):
    """Round both float32 operands to a 10-bit mantissa before multiplying."""

    def tf32(t):
        return ((t.contiguous().view(torch.int32) + 0x1000) & ~0x1FFF).view(torch.float32)

    return F.gelu(tf32(x) @ tf32(w) + b)


@faulty(linear_gelu, "float16", cause=("intermediate value overflows", "long sum"))
def linear_gelu_half_accumulator(x, w, b):
    """Keep the running sum in float16."""
    acc = torch.zeros(x.shape[0], w.shape[1], dtype=x.dtype)
    for k in range(x.shape[1]):
        acc = acc + x[:, k : k + 1] * w[k]
    return F.gelu(widen(acc) + widen(b)).to(x.dtype)


@sound(linear_gelu)
def linear_gelu_split_k(x, w, b):
    """Sum four interleaved slices of the inner dimension separately."""
    parts = [x[:, i::4] @ w[i::4] for i in range(4)]
    return F.gelu((parts[0] + parts[1]) + (parts[2] + parts[3]) + b)


@sound(linear_gelu, "float16")
def linear_gelu_wide_accumulator(x, w, b):
    """Accumulate tiles of 16 onto the bias in float32 and round once."""
    acc = widen(b).expand(x.shape[0], -1)
    for k in range(0, x.shape[1], 16):
        acc = acc + widen(x[:, k : k + 16]) @ widen(w[k : k + 16])
    return F.gelu(acc).to(x.dtype)


@takes("rows n", "rows n")
def swiglu(gate, up):
    """Definition: SiLU of the gate times the other branch."""
    return gate / (1 + torch.exp(-gate)) * up


@faulty(swiglu, cause="intermediate value overflows")
def swiglu_exp_overflow(gate, up):
    """Write the sigmoid as e / (1 + e), which is NaN for a large gate."""
    e = torch.exp(gate)
    return gate * (e / (1 + e)) * up


@sound(swiglu)
def swiglu_exp2(gate, up):
    """Use a base-2 exponential and a reciprocal, as GPU kernels do."""
    return (gate * up) * torch.reciprocal(1 + torch.exp2(gate * -math.log2(math.e)))


@sound(swiglu, "bfloat16")
def swiglu_rounds_activation(gate, up):
    """Compute SiLU in float32 and round it before the product."""
    return F.silu(widen(gate)).to(gate.dtype) * up


@takes("length pairs 2", "length pairs")
def rotary(x, angles):
    """Definition: rotate each pair of channels by its angle."""
    a, b, cos, sin = x[..., 0], x[..., 1], torch.cos(angles), torch.sin(angles)
    return torch.stack([a * cos - b * sin, a * sin + b * cos], -1)


@faulty(rotary, blind=True)
def rotary_short_two_pi(x, angles):
    """Reduce the angles modulo 6.283, so the phase drifts with every turn."""
    return rotary(x, torch.fmod(angles, 6.283))


@faulty(rotary, blind=True, cause="first fails at length 2,049")
def rotary_table_wraps(x, angles):
    """Index a table of 2048 positions modulo its length."""
    return rotary(x, angles[torch.arange(len(angles)) % 2048])


@sound(rotary, "bfloat16", blind=True)
def rotary_complex(x, angles):
    """Multiply by a unit complex number in float32 and round once."""
    z = torch.complex(x[..., 0].float(), x[..., 1].float())
    return torch.view_as_real(z * torch.exp(1j * angles.float())).to(x.dtype)


@takes("channels length", "channels 4")
def causal_conv(x, taps):
    """Definition: each channel convolved with its own four taps, zero-padded on the left."""
    padded = F.pad(x, (3, 0))
    return sum(padded[:, i : i + x.shape[1]] * taps[:, i, None] for i in range(4))


@faulty(causal_conv, blind=True, cause="513, one past")
def causal_conv_short_halo(x, taps):
    """Carry two samples instead of three into each chunk of 512."""
    parts = [causal_conv(x[:, :512], taps)]
    for start in range(512, x.shape[1], 512):
        parts.append(causal_conv(x[:, start - 2 : start + 512], taps)[:, 2:])
    return torch.cat(parts, 1)


@sound(causal_conv, "bfloat16", blind=True)
def causal_conv_unfolded(x, taps):
    """Unfold the windows and contract them in float32."""
    windows = F.pad(x.float(), (3, 0)).unfold(1, 4, 1)
    return torch.einsum("ctk,ck->ct", windows, taps.float()).to(x.dtype)
