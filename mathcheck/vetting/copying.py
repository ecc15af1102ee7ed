"""Gives a solution the weights of its problem, as some harnesses do."""

from collections.abc import Mapping
from typing import Any

import torch


def weights_of(fn: Any) -> dict[str, Any]:
    is_module = isinstance(fn, torch.nn.Module)
    return {name: each.detach() for name, each in fn.named_parameters()} if is_module else {}


def copy_weights(source: Mapping[str, Any], fn: Any) -> list[str]:
    """Pair them by name, and the rest by shape in their order. Returns those that changed."""
    own, changed = weights_of(fn), []
    unpaired = [name for name in source if name not in own]
    for name, weight in own.items():
        candidates = [name] if name in source else unpaired
        if other := next((each for each in candidates if source[each].shape == weight.shape), None):
            unpaired = [each for each in unpaired if each != other]
            changed += [name] * (not torch.equal(weight, source[other].to(weight)))
            weight.copy_(source[other])
    return changed
