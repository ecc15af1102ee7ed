"""Ways to round, and to give a kernel its own backward pass."""

import math

import torch

LOG2E = math.log2(math.e)


class Fused(torch.autograd.Function):
    """Pair a forward pass, which returns its result and what to save, with a hand-written backward
    pass."""

    @staticmethod
    def forward(ctx, forward, backward, *args):
        result, saved = forward(*args)
        ctx.save_for_backward(*saved)
        ctx.rule = backward
        return result

    @staticmethod
    def backward(ctx, dy):
        return (None, None, *(grad.to(dy.dtype) for grad in ctx.rule(dy, *ctx.saved_tensors)))


def same(t):
    return t


def rounded(t, dtype):
    """Round float32 values to a dtype and widen them again."""
    return t.to(dtype).float()


def constant(value, like):
    """Round a constant to the dtype of a tensor."""
    return torch.tensor(value, dtype=like.dtype)


def keep_bits(t, bits):
    """Round float32 values to a shorter mantissa, keeping their exponent range."""
    unit = 1 << (23 - bits)
    return ((t.view(torch.int32) + unit // 2) & -unit).view(torch.float32)


def chop_bits(t, bits):
    """Truncate float32 values to a shorter mantissa."""
    return (t.view(torch.int32) & -(1 << (23 - bits))).view(torch.float32)


def chop(t, dtype):
    """Truncate float32 values to the mantissa of a half dtype."""
    return chop_bits(t, 7 if dtype == torch.bfloat16 else 10)


def float8(t):
    """Send float32 values through e4m3 with one scale per row."""
    scale = t.abs().amax(-1, keepdim=True).clamp_min(1e-30) / 448
    return (t / scale).to(torch.float8_e4m3fn).float() * scale


def fast_exp2(t):
    """A hardware exponential, good to about 1e-6."""
    return keep_bits(torch.exp2(t), 19)


def centre(t):
    """Subtract each row's mean, measured from its first element so that an offset costs no
    accuracy."""
    t = t - t[..., :1]
    return t - t.mean(-1, keepdim=True)
