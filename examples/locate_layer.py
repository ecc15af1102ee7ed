"""Plant a 1% error in one layer of a pretrained bfloat16 model, and find it.

    python examples/locate_layer.py
    mathcheck locate examples/locate_layer.py:build --html report.html

It needs PyTorch and transformers, and downloads distilgpt2 (350 MB) from Hugging Face.
"""

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import mathcheck

NAME = "distilbert/distilgpt2"
TEXT = "Two programs that round differently disagree a little, and so do a right and a wrong one."


def build():
    definition = AutoModelForCausalLM.from_pretrained(NAME, dtype=torch.float32)
    model = AutoModelForCausalLM.from_pretrained(NAME, dtype=torch.bfloat16)
    model.transformer.h[3].mlp.register_forward_hook(lambda module, args, result: result * 1.01)
    return model, definition, (), AutoTokenizer.from_pretrained(NAME)(TEXT, return_tensors="pt")


if __name__ == "__main__":
    report = mathcheck.locate(*build())
    print(report)
    assert [failure.module for failure in report.failures] == ["transformer.h.3.mlp"]
