"""Tiny language models. Each function returns one, and the keyword arguments of a call."""

import torch
from torch import nn
from transformers import (
    Gemma2Config,
    Gemma2Model,
    GPT2Config,
    GPT2Model,
    LlamaConfig,
    LlamaModel,
    MixtralConfig,
    MixtralModel,
    T5Config,
    T5EncoderModel,
)
from transformers.pytorch_utils import Conv1D

VOCABULARY, TOKENS = 256, 96
DECODER = {
    "vocab_size": VOCABULARY,
    "hidden_size": 128,
    "intermediate_size": 256,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 32,
    "attn_implementation": "eager",
}


@torch.no_grad()
def randomise(model, query_gain=2.0, norm_offset=0.0):
    """Give a model small embeddings, uneven norm scales, non-zero biases and peaked attention."""
    for path, module in model.named_modules():
        for name, parameter in module.named_parameters(recurse=False):
            if name == "bias":
                parameter.normal_(0, 0.1)
            elif parameter.ndim == 1:
                parameter.normal_(0, 0.25).exp_().sub_(norm_offset)
            elif isinstance(module, nn.Embedding):
                parameter.normal_(0, 1.0 if "relative_attention" in path else 0.05)
            else:
                fan_in = parameter.shape[0 if isinstance(module, Conv1D) else -1]
                parameter.normal_(0, fan_in**-0.5)
                if path.endswith(("q_proj", ".q")):
                    parameter.mul_(query_gain)
                elif path.endswith("c_attn"):
                    parameter[:, :fan_in].mul_(query_gain)
    return model


def text(batch=1, tokens=TOKENS):
    return {"input_ids": torch.randint(1, VOCABULARY, (batch, tokens)), "use_cache": False}


def llama():
    return randomise(LlamaModel(LlamaConfig(**DECODER, rms_norm_eps=1e-5))), text()


def left_padded_llama():
    model, kwargs = llama()[0], text(batch=3, tokens=32)
    mask = (torch.arange(32) >= torch.tensor([[0], [5], [17]])).long()
    return model, dict(kwargs, input_ids=kwargs["input_ids"] * mask, attention_mask=mask)


def gpt2():
    config = GPT2Config(
        vocab_size=VOCABULARY,
        n_positions=TOKENS,
        n_embd=128,
        n_layer=3,
        n_head=4,
        bos_token_id=0,
        eos_token_id=0,
        attn_implementation="eager",
    )
    return randomise(GPT2Model(config)), text()


def gemma2():
    config = Gemma2Config(**DECODER, query_pre_attn_scalar=32)
    return randomise(Gemma2Model(config), query_gain=3.0, norm_offset=1.0), text()


def mixtral():
    config = MixtralConfig(**DECODER, num_local_experts=4, experts_implementation="eager")
    return randomise(MixtralModel(config)), text()


def t5():
    config = T5Config(
        vocab_size=VOCABULARY,
        d_model=128,
        d_kv=32,
        d_ff=256,
        num_layers=3,
        num_heads=4,
        feed_forward_proj="gated-gelu",
        attn_implementation="eager",
    )
    return randomise(T5EncoderModel(config), query_gain=2 * 32**-0.5), {
        "input_ids": text()["input_ids"]
    }
