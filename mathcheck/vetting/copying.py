"""Gives a solution the weights of its problem, as some harnesses do."""

from collections.abc import Mapping
from typing import Any

import torch

from mathcheck.frameworks import pairing


def weights_of(fn: Any) -> dict[str, Any]:
    is_module = isinstance(fn, torch.nn.Module)
    return {name: each.detach() for name, each in fn.named_parameters()} if is_module else {}


def copy_weights(source: Mapping[str, Any], fn: Any) -> list[str]:
    """Returns the names of those that changed."""
    own, changed = weights_of(fn), []
    for name, twin in pairing.pair(own, source, by_order=True).items():
        is_fitting = own[name].shape == source[twin].shape
        if is_fitting and not pairing.is_same_weight(own[name], source[twin]):
            own[name].copy_(source[twin])
            changed.append(name)
    return changed
