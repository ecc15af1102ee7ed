"""Attention, differentiated by autograd."""

import math

import torch
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.checkpoint import checkpoint

from corpus import state
from corpus.common import INF, default_scale
from corpus.labels import faulty, sound
from corpus.torch_ops.shared import attend, causal_mask, scaled_scores, score_tiles


@faulty("attention", "bfloat16")
def attention_finite_initial_max(q, k, v):
    """Starts the running max at -3e4, so rows scoring below it come out zero."""
    top = torch.full((*q.shape[:-1], 1), -3e4, dtype=torch.float32)
    total = acc = 0.0
    for keys, scores in score_tiles(q, k, default_scale(q)):
        new_top = torch.maximum(top, scores.detach().amax(-1, keepdim=True))
        p, decay = torch.exp(scores - new_top), torch.exp(top - new_top)
        total = total * decay + p.sum(-1, keepdim=True)
        acc = acc * decay + p @ v[..., keys, :].float()
        top = new_top
    return (acc / total.clamp(min=1e-20)).to(q.dtype)


@faulty("attention", cause="first block of 64 is wholly masked")
def attention_unguarded_empty_tile(q, k, v, mask):
    """Computes -inf - (-inf) when a row's first key tile is wholly masked."""
    top = torch.full((*q.shape[:-1], 1), -INF, dtype=torch.float32)
    total = acc = 0.0
    for keys, scores in score_tiles(q, k, default_scale(q), mask):
        new_top = torch.maximum(top, scores.detach().amax(-1, keepdim=True))
        p, decay = torch.exp(scores - new_top), torch.exp(top - new_top)
        total = total * decay + p.sum(-1, keepdim=True)
        acc = acc * decay + p @ v[..., keys, :]
        top = new_top
    return acc / total


@faulty("attention", "float16", cause="scores in float16")
def attention_unscaled_scores_in_half(q, k, v):
    """Stores q.k in float16 before scaling, so large activations overflow."""
    raw = (q.float() @ k.float().mT).to(q.dtype)
    p = torch.softmax(raw.float() * default_scale(q), -1)
    return (p @ v.float()).to(q.dtype)


@faulty("attention", blind=True)
def attention_value_heads_by_batch(q, k, v):
    """Indexes v as head * batches + batch; right when there is one batch or one head."""
    batches, heads = v.shape[:2]
    return attend(q, k, v.reshape(heads, batches, *v.shape[2:]).transpose(0, 1))


@faulty("attention", blind=True, cause="first fails at keys = 65")
def attention_stops_at_first_empty_tile(q, k, v, mask):
    """Stops at a wholly masked tile of 32 keys that follows a kept one, as if it were padding."""
    used = F.pad(mask.any(0), (0, -mask.shape[1] % 32)).view(-1, 32).any(1)
    stopped = (~used & (used.cumsum(0) > 0)).cumsum(0) > 0
    return attend(q, k, v, mask & ~stopped.repeat_interleave(32)[: mask.shape[1]])


@faulty("attention", "float16", blind=True, cause="overflows")
def attention_unnormalised_output_in_half(q, k, v):
    """Stores P.V in float16 before dividing, so many keys with large values overflow."""
    scores = scaled_scores(q, k)
    p = torch.exp(scores - scores.detach().amax(-1, keepdim=True))
    return ((p @ v.float()).half().float() / p.sum(-1, keepdim=True)).half()


_KEEP_MASKS = state.memory()


@faulty("attention", blind=True, cause="depends on earlier calls")
def attention_caches_mask(q, k, v, mask):
    """Caches the mask by shape and so applies the first one that it saw."""
    return attend(q, k, v, _KEEP_MASKS.setdefault(mask.shape, mask.clone()))


@sound("attention", "float16")
def torch_attention(q, k, v):
    """PyTorch's own attention, on the math backend (the fused dv blows up on huge scores)."""
    with sdpa_kernel(SDPBackend.MATH):
        return F.scaled_dot_product_attention(q, k, v)


@sound("attention", "bfloat16", options={"causal": True}, blind=True)
def attention_checkpointed_query_chunks(q, k, v):
    """Gives each chunk of 40 queries only its visible keys, and recomputes it in backward."""
    keep, parts = causal_mask(q), []
    wide_k, wide_v = k.float(), v.float()
    for start in range(0, q.shape[-2], 40):
        end = start + 40
        args = q[..., start:end, :], wide_k[..., :end, :], wide_v[..., :end, :]
        parts.append(checkpoint(attend, *args, keep[start:end, :end], use_reentrant=False))
    return torch.cat(parts, -2)


@sound("attention", "float16", blind=True)
def attention_base_two_padded(q, k, v, mask):
    """Pads the keys to a multiple of 32 under the mask, and exponentiates in base 2."""
    extra = -k.shape[-2] % 32
    k, v = (F.pad(t.float(), (0, 0, 0, extra)) for t in (k, v))
    scores = scaled_scores(q, k).masked_fill(~F.pad(mask, (0, extra)), -INF)
    p = torch.exp2((scores - scores.detach().amax(-1, keepdim=True)) * math.log2(math.e))
    return (p @ v / p.sum(-1, keepdim=True)).to(q.dtype)
