"""Activations."""

import torch
import torch.nn.functional as F
from torch.autograd import Function

from corpus.common import GELU_C
from corpus.labels import faulty, sound
from corpus.torch_ops.shared import with_backward


@faulty("sigmoid", cause="backward pass overflows")
def sigmoid_reciprocal_form(x):
    """Right in value, but autograd multiplies 0 by inf below x = -88."""
    return torch.reciprocal(1 + torch.exp(-x))


@sound("softplus", "float64", blind=True)
def softplus_backward_from_output(x):
    """Gets the slope from the output y, as -expm1(-y)."""

    def forward(x):
        return torch.logaddexp(x, torch.zeros_like(x))

    return with_backward(forward, lambda x, grad: -torch.expm1(-forward(x)) * grad, x)


class _FusedSiLU(Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return (x.float() / (1 + torch.exp(-x.float()))).to(x.dtype)

    @staticmethod
    def backward(ctx, grad):
        x = ctx.saved_tensors[0].float()
        gate = torch.sigmoid(x)
        return (grad.float() * gate * (1 + x * (1 - gate))).to(grad.dtype)


@sound("silu", "float16")
def fused_silu(x):
    """Saves only its input and recomputes the gate in backward."""
    return _FusedSiLU.apply(x)


@faulty("gelu", options={"approximate": "tanh"}, cause="intermediate value overflows")
def gelu_tanh_from_exp(x):
    """Builds tanh as (e - 1) / (e + 1), which is inf / inf from about x = 10."""
    e = torch.exp(2 * GELU_C * (x + 0.044715 * x**3))
    return 0.5 * x * (1 + (e - 1) / (e + 1))


@sound("gelu")
def torch_gelu(x):
    """PyTorch's own exact GELU."""
    return F.gelu(x)
