"""Attention with a backward pass of its own."""

import torch
import torch.nn.functional as F
from torch.autograd import Function

from corpus.common import INF, default_scale
from corpus.labels import faulty, sound
from corpus.torch_ops.shared import (
    KEY_TILE,
    attend,
    causal_mask,
    scaled_scores,
    score_tiles,
    with_backward,
)


def _flash_forward(q, k, v, scale, mask=None):
    """Online-softmax attention: the output and each row's log-sum-exp."""
    top = torch.full((*q.shape[:-1], 1), -INF, dtype=torch.float32)
    total = acc = 0.0
    for keys, scores in score_tiles(q, k, scale, mask):
        new_top = torch.maximum(top, scores.amax(-1, keepdim=True))
        shift = new_top.masked_fill(new_top == -INF, 0)
        p, decay = torch.exp(scores - shift), torch.exp(top - shift)
        total = total * decay + p.sum(-1, keepdim=True)
        acc = acc * decay + p.to(v.dtype).float() @ v[..., keys, :].float()
        top = new_top
    total = total.masked_fill(total == 0, 1)
    return (acc / total).to(q.dtype), shift + total.log()


class _DefaultScaleKeyGrad(Function):
    @staticmethod
    def forward(ctx, q, k, v, scale):
        out, lse = _flash_forward(q, k, v, scale)
        ctx.save_for_backward(q, k, v, out, lse)
        ctx.scale = scale
        return out

    @staticmethod
    def backward(ctx, grad):
        q, k, v, out, lse = ctx.saved_tensors
        p = torch.exp(q @ k.mT * ctx.scale - lse)
        ds = p * (grad @ v.mT - (grad * out).sum(-1, keepdim=True))
        return ds @ k * ctx.scale, ds.mT @ q * default_scale(q), p.mT @ grad, None


@faulty("attention", options={"scale": 0.125}, cause="k uses the default scale")
def attention_key_grad_uses_default_scale(q, k, v):
    """Forgets the custom scale in dk; the two happen to agree at dim 64."""
    return _DefaultScaleKeyGrad.apply(q, k, v, 0.125)


class _UnmaskedTailBackward(Function):
    @staticmethod
    def forward(ctx, q, k, v):
        out, lse = _flash_forward(q, k, v, default_scale(q))
        ctx.save_for_backward(q, k, v, out, lse)
        return out

    @staticmethod
    def backward(ctx, grad):
        q, k, v, out, lse = ctx.saved_tensors
        length, scale = k.shape[-2], default_scale(q)
        k, v = (F.pad(t, (0, 0, 0, -length % KEY_TILE)) for t in (k, v))
        p = torch.exp(q @ k.mT * scale - lse)
        ds = p * (grad @ v.mT - (grad * out).sum(-1, keepdim=True)) * scale
        return ds @ k, (ds.mT @ q)[..., :length, :], (p.mT @ grad)[..., :length, :]


@faulty("attention", cause="overflows or underflows")
def attention_backward_unmasked_tail(q, k, v):
    """Trusts padded keys to add 0 to dq; with very low scores they add inf * 0."""
    return _UnmaskedTailBackward.apply(q, k, v)


def _score_grad(q, p, v, grad):
    dp = grad.float() @ v.float().mT
    return p * (dp - (p * dp).sum(-1, keepdim=True)) * q.shape[-1] ** -0.5


@faulty("attention", options={"causal": True}, blind=True, cause="65, one past")
def attention_backward_causal_by_tile(q, k, v):
    """Masks only the first 64 rows per element in the backward pass of dq, the rest by tile."""

    def backward(q, k, v, grad):
        scores, index = scaled_scores(q, k), torch.arange(q.shape[-2])
        p = scores.masked_fill(~causal_mask(q), -INF).softmax(-1)
        coarse = causal_mask(q) | ((index[:, None] // 64 == index // 64) & (index[:, None] >= 64))
        leaky = scores.masked_fill(~coarse, -INF).softmax(-1)
        return _score_grad(q, leaky, v, grad) @ k, _score_grad(q, p, v, grad).mT @ q, p.mT @ grad

    return with_backward(lambda q, k, v: attend(q, k, v, causal_mask(q)), backward, q, k, v)


@faulty("attention", "bfloat16", blind=True, cause="17, one past")
def attention_backward_loops_to_query_length(q, k, v):
    """Bounds the key loop of dv by the query length, so extra keys get no gradient."""

    def backward(q, k, v, grad):
        p = scaled_scores(q, k).softmax(-1)
        ds, dv = _score_grad(q, p, v, grad), p.mT @ grad.float()
        dv[..., -(-q.shape[-2] // 16) * 16 :, :] = 0
        return tuple(t.to(q.dtype) for t in (ds @ k.float(), ds.mT @ q.float(), dv))

    return with_backward(attend, backward, q, k, v)


class _FlashAttention(Function):
    @staticmethod
    def forward(ctx, q, k, v, mask):
        out, lse = _flash_forward(q, k, v, default_scale(q), mask)
        ctx.save_for_backward(q, k, v, mask, out, lse)
        return out

    @staticmethod
    def backward(ctx, grad):
        q, k, v, mask, out, lse = ctx.saved_tensors
        grad, scale = grad.float(), default_scale(q)
        delta = (grad * out.float()).sum(-1, keepdim=True)
        dq, dk, dv = (torch.zeros(t.shape, dtype=torch.float32) for t in (q, k, v))
        for keys, scores in score_tiles(q, k, scale, mask):
            p = torch.exp(scores - lse)
            ds = (p * (grad @ v[..., keys, :].float().mT - delta)).to(q.dtype).float()
            dq += ds @ k[..., keys, :].float() * scale
            dk[..., keys, :] = ds.mT @ q.float() * scale
            dv[..., keys, :] = p.to(q.dtype).float().mT @ grad
        return dq.to(q.dtype), dk.to(k.dtype), dv.to(v.dtype), None


@sound("attention", options={"causal": True})
def flash_attention_causal(q, k, v):
    """Online softmax over key tiles, recomputing probabilities in backward."""
    mask = torch.ones(q.shape[-2], k.shape[-2], dtype=torch.bool).tril()
    return _FlashAttention.apply(q, k, v, mask)


@sound("attention", "bfloat16")
def flash_attention_half_probabilities(q, k, v, mask):
    """Rounds P and dS to bfloat16 before their products, as tensor cores need."""
    return _FlashAttention.apply(q, k, v, mask)
