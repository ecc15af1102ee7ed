"""Runs a definition as plain code in the model's dtype, whose error is the baseline."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode

from mathcheck.models.choices import SOFTMAXES, argument
from mathcheck.models.tensors import Tensor, cast, coarsest, is_in_place, is_real, tensors_in


@contextmanager
def step_by_step(dtype: Any) -> Iterator[None]:
    """Attention rounds each step, also where the definition calls a more accurate fused kernel."""
    cuda = torch.backends.cuda  # This setting is for every device.
    before = cuda.fp16_bf16_reduction_math_sdp_allowed()
    cuda.allow_fp16_bf16_reduction_math_sdp(True)
    try:
        with sdpa_kernel(SDPBackend.MATH), _Plain(dtype):
            yield
    finally:
        cuda.allow_fp16_bf16_reduction_math_sdp(before)


class _Plain(TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        super().__init__()
        self._dtype = dtype

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if torch.is_grad_enabled() and func is F.scaled_dot_product_attention:
            func = self._attention
        result = _in_one_dtype(func, args, kwargs)
        if func in SOFTMAXES and args and result.requires_grad:
            dim = argument(args, kwargs, 1, "dim", None)
            return (
                result
                if dim is None
                else _Softmax.apply(args[0], result.detach(), dim, self._dtype)
            )
        return result

    def _attention(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        attn_mask: Tensor | None = None,
        dropout_p: float = 0.0,
        is_causal: bool = False,
        scale: float | None = None,
        enable_gqa: bool = False,
    ) -> Tensor:
        """Spelt out, so that its softmax gets the backward pass below."""
        if enable_gqa:
            key, value = (
                x.repeat_interleave(query.shape[-3] // x.shape[-3], -3) for x in (key, value)
            )
        scores = query @ key.mT * (query.shape[-1] ** -0.5 if scale is None else scale)
        if is_causal:
            attn_mask = scores.new_ones(scores.shape[-2:], dtype=torch.bool).tril()
        if attn_mask is not None:
            scores = (
                scores + attn_mask if is_real(attn_mask) else scores.where(attn_mask, -torch.inf)
            )
        weights = scores.detach().softmax(-1).nan_to_num()
        return F.dropout(_Softmax.apply(scores, weights, -1, self._dtype), dropout_p) @ value


class _Softmax(torch.autograd.Function):  # type: ignore[misc]
    """Its backward pass rounds each row's sum, as fused attention's does in effect.

    PyTorch's own keeps that sum in float32. The whole row shares its error, which keys with a
    common offset then amplify.
    """

    @staticmethod
    def forward(ctx: Any, scores: Tensor, weights: Tensor, dim: int, dtype: Any) -> Tensor:
        ctx.save_for_backward(weights)
        ctx.dim, ctx.dtype = dim, dtype
        return weights.clone()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Any, ...]:
        (weights,) = ctx.saved_tensors
        total = (gradient * weights).sum(ctx.dim, keepdim=True).to(ctx.dtype)
        return weights * (gradient - total), None, None, None


def _in_one_dtype(func: Any, args: Any, kwargs: Any) -> Any:
    """An op that refuses a float32 table beside a rounded weight gets the table rounded too."""
    try:
        return func(*args, **kwargs)
    except (RuntimeError, ValueError):
        dtypes = {each.dtype for each in tensors_in((args, kwargs)).values() if is_real(each)}
        if len(dtypes) < 2:
            raise
    args, kwargs = cast((args, kwargs), args[0].dtype if is_in_place(func) else coarsest(dtypes))
    return func(*args, **kwargs)
