"""Changes to the attention and rotary embeddings of language models."""

import functools

import torch
import torch.nn.functional as F
from transformers.models.llama.modeling_llama import apply_rotary_pos_emb, repeat_kv

from corpus.models.labels import as_forward, faulty, sound
from corpus.models.language_models import gemma2, gpt2, left_padded_llama, llama, t5


def as_attention(attend, fused=False):
    """Turn attend(q, k, v, scale) into a change to Llama's attention.

    The heads of k and v come unrepeated.
    """

    def forward(self, hidden_states, position_embeddings, **kwargs):
        projections = self.q_proj, self.k_proj, self.v_proj
        if fused:
            joined = F.linear(hidden_states, torch.cat([p.weight for p in projections]))
            parts = joined.split([p.out_features for p in projections], -1)
        else:
            parts = [p(hidden_states) for p in projections]
        q, k, v = (part.unflatten(-1, (-1, self.head_dim)).transpose(1, 2) for part in parts)
        q, k = apply_rotary_pos_emb(q, k, *position_embeddings)
        heads = attend(q, k, v, self.scaling).to(hidden_states.dtype)
        return self.o_proj(heads.transpose(1, 2).flatten(2)), None

    forward.__name__, forward.__doc__ = attend.__name__, attend.__doc__
    return as_forward(forward)


def per_query_head(t, q):
    return repeat_kv(t, q.shape[1] // t.shape[1])


def causal(q, ahead=0):
    return torch.ones(q.shape[2], q.shape[2], dtype=torch.bool).tril(ahead)


def scores(q, k, scale, visible):
    return (q @ per_query_head(k, q).mT * scale).masked_fill(~visible, -torch.inf)


@as_forward
def bfloat16_angles(self, x, position_ids):
    """Rotary angles are computed in bfloat16."""
    angles = (position_ids[..., None].bfloat16() * self.inv_freq.bfloat16()).float()
    angles = torch.cat((angles, angles), -1)
    return angles.cos().to(x.dtype), angles.sin().to(x.dtype)


def bfloat16_frequencies(rotary):
    """The rotary frequencies are cast to bfloat16 along with the weights."""
    rotary.inv_freq = rotary.inv_freq.bfloat16()


def attention_scale(attention):
    """Attention scores are 2% too large."""
    attention.scaling *= 1.02


@as_attention
def mask_off_by_one(q, k, v, scale):
    """Every token sees the next one."""
    return scores(q, k, scale, causal(q, ahead=1)).softmax(-1) @ per_query_head(v, q)


@as_attention
def mask_leaks_one_cell(q, k, v, scale):
    """Token 70 sees token 71."""
    visible = causal(q)
    visible[70, 71] = True
    return scores(q, k, scale, visible).softmax(-1) @ per_query_head(v, q)


@as_attention
def bfloat16_softmax_sum(q, k, v, scale):
    """The softmax denominator is accumulated in bfloat16."""
    s = scores(q, k, scale, causal(q))
    weights = (s - s.amax(-1, keepdim=True)).exp()
    total = sum(weights.bfloat16().unbind(-1))
    return (weights / total[..., None].to(q.dtype)) @ per_query_head(v, q)


@as_attention
def grouped_heads_tiled(q, k, v, scale):
    """Key and value heads are repeated as 0 1 0 1 instead of 0 0 1 1."""
    k, v = (t.repeat(1, q.shape[1] // t.shape[1], 1, 1) for t in (k, v))
    return scores(q, k, scale, causal(q)).softmax(-1) @ v


def no_softcap(attention):
    """Gemma2's soft cap on the attention scores is left out."""
    attention.attn_logit_softcapping = None


@as_forward
def t5_scaled_queries(self, x):
    """Queries are divided by the root of the head size, which T5 does not do."""
    return F.linear(x, self.weight) * 32**-0.5


def sdpa(model):
    """PyTorch's fused attention replaces eager attention."""
    model.set_attn_implementation("sdpa")


def sdpa_left_padded(model):
    """Fused attention on a left-padded batch, whose padded rows differ from eager attention's."""
    model.set_attn_implementation("sdpa")


@functools.partial(as_attention, fused=True)
def fused_qkv(q, k, v, scale):
    """One matrix product gives the queries, keys and values."""
    return scores(q, k, scale, causal(q)).softmax(-1) @ per_query_head(v, q)


@as_attention
def online_softmax(q, k, v, scale):
    """Softmax runs over blocks of 16 keys with a running maximum and float32 accumulators."""
    s = scores(q, k, scale, causal(q)).float()
    peak, total, out = torch.full_like(s[..., :1], -1e30), 0, 0
    for block, values in zip(s.split(16, -1), per_query_head(v, q).split(16, -2), strict=True):
        new_peak = torch.maximum(peak, block.amax(-1, keepdim=True))
        weights, shrink = (block - new_peak).exp(), (peak - new_peak).exp()
        total = total * shrink + weights.sum(-1, keepdim=True)
        out = out * shrink + weights.to(q.dtype).float() @ values.float()
        peak = new_peak
    return out / total


@as_attention
def prescaled_attention(q, k, v, scale):
    """Queries and keys each take the root of the scale, and softmax is not upcast."""
    return scores(q * scale**0.5, k * scale**0.5, 1.0, causal(q)).softmax(-1) @ per_query_head(v, q)


def folded_scale(attention):
    """The attention scale is folded into the query weights, so q_proj alone no longer matches."""
    attention.q_proj.weight.data *= attention.scaling
    attention.scaling = 1.0


CASES = [
    faulty(llama, "float32", bfloat16_angles, "rotary_emb"),
    faulty(llama, "bfloat16", bfloat16_frequencies, "rotary_emb"),
    faulty(llama, "bfloat16", attention_scale, "layers.1.self_attn"),
    faulty(llama, "float16", mask_off_by_one, "layers.0.self_attn"),
    faulty(llama, "bfloat16", mask_leaks_one_cell, "layers.1.self_attn"),
    faulty(llama, "float32", bfloat16_softmax_sum, "layers.2.self_attn"),
    faulty(llama, "float32", grouped_heads_tiled, "layers.1.self_attn"),
    faulty(gemma2, "bfloat16", no_softcap, "layers.1.self_attn"),
    faulty(t5, "bfloat16", t5_scaled_queries, "encoder.block.1.layer.0.SelfAttention.q"),
    sound(gpt2, "float16", sdpa),
    sound(left_padded_llama, "bfloat16", sdpa_left_padded),
    sound(llama, "float32", fused_qkv, "self_attn"),
    sound(llama, "bfloat16", online_softmax, "self_attn"),
    sound(llama, "float16", prescaled_attention, "self_attn"),
    sound(llama, "bfloat16", folded_scale, "self_attn"),
]
