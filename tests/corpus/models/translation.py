"""Encoder-decoder models on padded batches: BART, and PyTorch's own transformer."""

import math

import torch
import torch.nn.functional as F
from torch import nn
from transformers import BartConfig, BartForConditionalGeneration

from corpus.models.attention import sdpa
from corpus.models.feed_forward import unchanged
from corpus.models.labels import as_forward, faulty, sound
from corpus.models.language_models import left_padded_llama, randomise


def bart():
    sizes = {"layers": 2, "attention_heads": 4, "ffn_dim": 128}
    config = BartConfig(
        vocab_size=128,
        d_model=64,
        max_position_embeddings=64,
        attn_implementation="eager",
        **{
            f"{side}_{name}": size
            for side in ("encoder", "decoder")
            for name, size in sizes.items()
        },
    )
    source, target = torch.randint(3, 128, (2, 2, 40))
    mask = (torch.arange(40) < torch.tensor([[40], [23]])).long()
    kwargs = {"input_ids": source, "attention_mask": mask, "labels": target, "use_cache": False}
    return randomise(BartForConditionalGeneration(config)), kwargs


class Translator(nn.Module):
    def __init__(self, width=64):
        super().__init__()
        angles = torch.arange(48)[:, None] * torch.exp(torch.arange(width // 2) * -0.3)
        self.register_buffer("positions", torch.cat([angles.sin(), angles.cos()], -1))
        self.embed = nn.Embedding(128, width)
        self.core = nn.Transformer(width, 4, 2, 2, 128, batch_first=True)

    def forward(self, source, target):
        x, y = (self.embed(each) for each in (source, target))
        x, y = (each + self.positions[: each.shape[1]].to(each.dtype) for each in (x, y))
        causal = torch.ones(y.shape[1], y.shape[1], dtype=torch.bool).triu(1)
        return self.core(x, y, tgt_mask=causal, memory_key_padding_mask=source == 0)


def translator():
    source = torch.randint(1, 128, (2, 48)) * (torch.arange(48) < torch.tensor([[48], [30]]))
    return Translator(), {"source": source, "target": torch.randint(1, 128, (2, 32))}


class Encoder(Translator):
    def forward(self, source):
        return self.core.encoder(self.embed(source), src_key_padding_mask=source == 0)


def encoder():
    """On a padded batch PyTorch takes a fast path, which skips the padding."""
    return Encoder(), {"source": translator()[1]["source"]}


def ignores_padding(attention):
    """Attention never sees the padding mask."""

    def unmasked(module, args, kwargs):
        return args, {key: None if key.endswith("mask") else x for key, x in kwargs.items()}

    attention.register_forward_pre_hook(unmasked, with_kwargs=True)


def positions_off_by_one(embedding):
    """The learnt positions start one too early."""
    embedding.offset -= 1


def swapped_keys_and_values(attention):
    """The two projections were loaded into each other's place."""
    attention.k_proj, attention.v_proj = attention.v_proj, attention.k_proj


def pre_norm(layer):
    """The layer normalises before each branch, where it should do so after."""
    layer.norm_first = True


def rounded_positions(model):
    """The table of positions is cast along with the weights."""
    model.positions = model.positions.bfloat16()


def bias_gradient_halved(linear):
    """The bias gets half of its gradient."""

    def forward(self, x):
        return F.linear(x, self.weight, (self.bias + self.bias.detach()) / 2)

    as_forward(forward)(linear)


@as_forward
def float8_activations(self, x):
    """The layer rounds its input to float8."""
    return F.linear(x.to(torch.float8_e4m3fn).to(x.dtype), self.weight, self.bias)


@as_forward
def bfloat16_product(self, x):
    """The layer multiplies in bfloat16, whatever its dtype."""
    return F.linear(x.bfloat16(), self.weight.bfloat16()).to(x.dtype) + self.bias


@as_forward
def overflowing_norm(self, x):
    """LayerNorm scales its input up, and then squares it in the model's dtype."""
    centred = (x - x.mean(-1, keepdim=True)) * 256
    spread = (centred.square().mean(-1, keepdim=True) + self.eps * 256**2).sqrt()
    return centred / spread * self.weight + self.bias


@as_forward
def layer_norm_by_hand(self, x):
    """Every step of LayerNorm is in the model's dtype."""
    centred = x - x.mean(-1, keepdim=True)
    spread = (centred.square().mean(-1, keepdim=True) + self.eps).sqrt()
    return centred / spread * self.weight + self.bias


def compiled(module):
    """The module is compiled."""
    module.compile(backend="aot_eager")


def compiled_with_wrong_scale(layer):
    """A compiled layer's attention divides by the root of the whole width."""
    layer.self_attn.scaling = 1 / math.sqrt(layer.embed_dim)
    compiled(layer)


CASES = [
    faulty(bart, "bfloat16", ignores_padding, "model.decoder.layers.1.encoder_attn"),
    faulty(bart, "float16", positions_off_by_one, "model.decoder.embed_positions", slow=True),
    faulty(bart, "bfloat16", swapped_keys_and_values, "model.encoder.layers.1.self_attn"),
    faulty(bart, "bfloat16", compiled_with_wrong_scale, "model.encoder.layers.0", slow=True),
    faulty(bart, "bfloat16", float8_activations, "model.decoder.layers.0.fc2", slow=True),
    faulty(bart, "float16", bfloat16_product, "model.encoder.layers.1.fc1"),
    faulty(bart, "float32", bfloat16_product, "model.encoder.layers.1.fc1", alone=True),
    faulty(
        bart, "float16", overflowing_norm, "model.encoder.layers.0.final_layer_norm", alone=True
    ),
    faulty(bart, "bfloat16", bias_gradient_halved, "model.decoder.layers.1.fc1", gradients=True),
    faulty(translator, "bfloat16", pre_norm, "core.decoder.layers.1"),
    faulty(translator, "autocast", ignores_padding, "core.decoder.layers.0.multihead_attn"),
    sound(bart, "bfloat16", sdpa, gradients=True),
    sound(bart, "autocast", sdpa, slow=True),
    sound(bart, "bfloat16", layer_norm_by_hand, "layer_norm", gradients=True, slow=True),
    sound(bart, "bfloat16", compiled, "encoder.layers.0", slow=True),
    sound(translator, "bfloat16", rounded_positions),
    sound(encoder, "float32", unchanged),
    sound(translator, "float32", unchanged, slow=True),
    sound(translator, "float16", unchanged, gradients=True, slow=True),
    sound(left_padded_llama, "bfloat16", sdpa, gradients=True),
]
