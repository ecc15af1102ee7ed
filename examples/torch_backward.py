"""A PyTorch RMS norm with a hand-written backward pass.

mathcheck takes the `autograd.Function` as it is, and checks the gradients of x and the weight.
"""

from typing import Any

import torch
from torch import Tensor

import mathcheck

EPS = 1e-5


class RMSNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor) -> Tensor:
        wide = x.float()  # The squares would overflow float16.
        scale = torch.rsqrt(wide.square().mean(-1, keepdim=True) + EPS)
        normed = wide * scale
        ctx.save_for_backward(normed, scale, weight)
        return (normed * weight).to(x.dtype)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor]:
        normed, scale, weight = ctx.saved_tensors
        weighted = grad.float() * weight
        grad_x = scale * (weighted - normed * (weighted * normed).mean(-1, keepdim=True))
        grad_weight = (grad * normed).reshape(-1, len(weight)).sum(0)
        return grad_x.to(grad.dtype), grad_weight.to(weight.dtype)


if __name__ == "__main__":
    dtypes = [torch.float32, torch.bfloat16]
    print(mathcheck.assert_correct(RMSNorm, "rms_norm", dtypes, options={"eps": EPS}))
