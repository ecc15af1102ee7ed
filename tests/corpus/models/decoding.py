"""Models that run a prefill and then a decoding step: Qwen2, and one with a module per expert."""

import torch
import torch.nn.functional as F
from torch import nn
from transformers import DynamicCache, Qwen2Config, Qwen2ForCausalLM

from corpus.models.attention import sdpa
from corpus.models.feed_forward import unchanged
from corpus.models.labels import as_forward, faulty, sound
from corpus.models.language_models import DECODER, randomise


class TwoSteps(nn.Module):
    def __init__(self, lm):
        super().__init__()
        self.lm = lm

    def forward(self, ids):
        cache = DynamicCache(config=self.lm.config)
        self.lm(ids[:, :-1], cache=cache)
        return self.lm(ids[:, -1:], cache=cache).logits


def qwen2():
    lm = Qwen2ForCausalLM(
        Qwen2Config(**DECODER | {"num_hidden_layers": 2}, tie_word_embeddings=True)
    )
    return TwoSteps(randomise(lm)), {"ids": torch.randint(1, 256, (2, 33))}


class Attention(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.register_buffer("cache", torch.zeros(2, 2, 4, 64, width // 4), persistent=False)

    def store(self, k, v, start):
        self.cache[:, :, :, start : start + k.shape[2]] = torch.stack([k, v]).detach()

    def forward(self, x, start):
        q, k, v = self.qkv(x).unflatten(-1, (3, 4, -1)).permute(2, 0, 3, 1, 4)
        self.store(k, v, start)
        if start:
            k, v = self.cache[:, :, :, : start + 1].to(q.dtype)
        heads = F.scaled_dot_product_attention(2 * q, k, v, is_causal=not start)
        return self.out(heads.transpose(1, 2).flatten(2))


class Mixture(nn.Module):
    def __init__(self, width, experts=6):
        super().__init__()
        self.gate = nn.Linear(width, experts, bias=False)
        self.experts = nn.ModuleList(
            nn.Sequential(nn.Linear(width, width), nn.SiLU(), nn.Linear(width, width))
            for _ in range(experts)
        )

    def route(self, x):
        return self.gate(x).softmax(-1).topk(2)

    def forward(self, x):
        tokens = x.flatten(0, 1)
        (weights, chosen), total = self.route(tokens), torch.zeros_like(tokens)
        for number, expert in enumerate(self.experts):
            rows, rank = torch.where(chosen == number)
            if len(rows):
                total.index_add_(
                    0, rows, (expert(tokens[rows]) * weights[rows, rank, None]).to(x.dtype)
                )
        return total.view_as(x)


class Layer(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.norm, self.attention, self.mixture = (
            nn.RMSNorm(width, 1e-5),
            Attention(width),
            Mixture(width),
        )

    def forward(self, x, start):
        x = x + self.attention(self.norm(x), start)
        return x + self.mixture(self.norm(x))


class Decoder(nn.Module):
    def __init__(self, width=64):
        super().__init__()
        self.embed, self.layers = (
            nn.Embedding(256, width),
            nn.ModuleList([Layer(width), Layer(width)]),
        )

    def step(self, ids, start):
        x = self.embed(ids)
        for layer in self.layers:
            x = layer(x, start)
        return x

    def forward(self, ids):
        return self.step(ids[:, :-1], 0), self.step(ids[:, -1:], ids.shape[1] - 1)


def decoder():
    return Decoder(), {"ids": torch.randint(256, (2, 64))}


def cache_shifted(attention):
    """The prefill writes its keys one place late."""
    attention.store = lambda k, v, start: Attention.store(attention, k.roll(1, 2), v, start)


@as_forward
def position_off_by_one(self, x, start):
    """The layer tells its attention that a decoding step is one place earlier."""
    return Layer.forward(self, x, max(start - 1, 0))


def float8_cache(attention):
    """The cache is rounded to float8."""

    def store(k, v, start):
        Attention.store(attention, *(x.to(torch.float8_e5m2).to(x.dtype) for x in (k, v)), start)

    attention.store = store


def decodes_at_position_zero(rotary):
    """A decoding step gets the angles of the first token."""

    def restarted(module, args, kwargs):
        x, positions = *args, *kwargs.values()
        return (x, positions - positions[:, :1]), {}

    rotary.register_forward_pre_hook(restarted, with_kwargs=True)


def cache_scaled(attention):
    """The values in the cache grow by 2% after each call."""

    def scale(module, args, kwargs, result):
        (cache,) = (each for each in kwargs.values() if hasattr(each, "layers"))
        layer = cache.layers[module.layer_idx]
        layer.values = layer.values * 1.02

    attention.register_forward_hook(scale, with_kwargs=True)


def second_and_third_experts(mixture):
    """The router passes over the best expert."""
    mixture.route = lambda x: [each[:, 1:] for each in mixture.gate(x).softmax(-1).topk(3)]


def softmax_after_choosing(mixture):
    """The softmax is over the chosen experts alone."""

    def route(x):
        logits, chosen = mixture.gate(x).topk(2)
        return logits.softmax(-1), chosen

    mixture.route = route


def float32_router(mixture):
    """The router works in float32, and does not call its gate."""
    mixture.route = lambda x: F.linear(x.float(), mixture.gate.weight.float()).softmax(-1).topk(2)


def compiled_whole(module):
    """The module is compiled, routing and all."""
    module.compile(backend="eager")


def one_percent_more(module):
    """The result is 1% too large."""
    module.register_forward_hook(lambda module, args, result: result * 1.01)


def weights_one_percent_more(linear):
    """The weights are 1% too large."""
    linear.weight.data *= 1.01


def norm_folded_into_projections(layer):
    """The second norm's scale is folded into the projections after it."""
    scale = layer.post_attention_layernorm.weight.data
    for projection in (layer.mlp.gate_proj, layer.mlp.up_proj):
        projection.weight.data *= scale
    scale.fill_(1)


def fused_projections(mlp, swapped=False):
    """One layer stands for the gate's and the up projection."""
    parts = [mlp.gate_proj.weight, mlp.up_proj.weight]
    mlp.both = nn.Linear(mlp.hidden_size, 2 * mlp.intermediate_size, bias=False)
    mlp.both.weight.data = torch.cat(parts[::-1] if swapped else parts).detach()
    del mlp.gate_proj, mlp.up_proj

    def forward(self, x):
        gate, up = self.both(x).chunk(2, -1)
        return self.down_proj(F.silu(gate) * up)

    as_forward(forward)(mlp)


def fused_in_the_wrong_order(mlp):
    """The fused projection has its halves swapped."""
    fused_projections(mlp, swapped=True)


def opaque_silu(activation, lanes=None):
    """A NumPy kernel computes SiLU."""

    def forward(self, x):
        values = x.float().numpy()
        result = torch.from_numpy(values / (1 + 2.718281828459045**-values))
        result[..., -1, -1] *= lanes is None
        return result.to(x.dtype)

    as_forward(forward)(activation)


def opaque_silu_drops_one(activation):
    """A NumPy kernel leaves the last element of each sequence at 0."""
    opaque_silu(activation, lanes="all but one")


CASES = [
    faulty(qwen2, "bfloat16", decodes_at_position_zero, "lm.model.rotary_emb"),
    faulty(qwen2, "bfloat16", cache_scaled, "lm.model.layers.0.self_attn"),
    faulty(qwen2, "bfloat16", weights_one_percent_more, "lm.model.layers.1.self_attn.q_proj"),
    faulty(qwen2, "bfloat16", fused_in_the_wrong_order, "lm.model.layers.1.mlp"),
    faulty(qwen2, "bfloat16", opaque_silu_drops_one, "lm.model.layers.0.mlp.act_fn"),
    faulty(decoder, "bfloat16", cache_shifted, "layers.0.attention"),
    faulty(decoder, "bfloat16", position_off_by_one, "layers.1"),
    faulty(decoder, "bfloat16", float8_cache, "layers.1.attention", slow=True),
    faulty(decoder, "bfloat16", second_and_third_experts, "layers.0.mixture"),
    faulty(decoder, "float16", softmax_after_choosing, "layers.1.mixture", slow=True),
    faulty(decoder, "bfloat16", one_percent_more, "layers.1.mixture.experts.3.2"),
    faulty(decoder, "autocast", one_percent_more, "layers.0.norm", slow=True),
    sound(qwen2, "bfloat16", sdpa, "lm"),
    sound(qwen2, "bfloat16", norm_folded_into_projections, ("layers.0", "layers.1")),
    sound(qwen2, "float16", fused_projections, "mlp", gradients=True),
    sound(qwen2, "bfloat16", opaque_silu, "act_fn"),
    sound(decoder, "bfloat16", unchanged, gradients=True, slow=True),
    sound(decoder, "bfloat16", unchanged, alone=True, slow=True),
    sound(decoder, "autocast", unchanged, slow=True),
    sound(decoder, "bfloat16", float32_router, "mixture"),
    sound(decoder, "bfloat16", compiled_whole, "1.mixture", slow=True),
]
