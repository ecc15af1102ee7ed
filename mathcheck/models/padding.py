"""Padding tokens. Fast code may skip them, so what it leaves in their rows has no right answer."""

from collections.abc import Mapping

import torch

from mathcheck.models.network import is_inside
from mathcheck.models.runs import Key
from mathcheck.models.tensors import Tensor

_PADS_WITH_ZERO, _PADS_WITH_TRUE = "attention_mask", "padding_mask"
"""How the names of masks end, in Hugging Face's convention and in PyTorch's."""

_OF_ANOTHER_SEQUENCE = ("encoder_", "memory_")
"""How they start where a decoder gets its encoder's."""


def is_padding_mask(key: Key, tensor: Tensor) -> bool:
    is_named = key.path.endswith((_PADS_WITH_ZERO, _PADS_WITH_TRUE))
    return key.role == "argument" and is_named and tensor.ndim == 2


class Padding:
    """The padding tokens of each batch, by its shape."""

    def __init__(self, values: Mapping[Key, Tensor]) -> None:
        self._tokens: dict[tuple[int, ...], Tensor] = {}
        masks = {key: mask for key, mask in values.items() if is_padding_mask(key, mask)}
        for key, mask in masks.items():
            is_pad = mask == 0 if key.path.endswith(_PADS_WITH_ZERO) else mask != 0
            # Two masks of one shape may be for two sequences. A token counts if one has it.
            self._tokens[mask.shape] = is_pad & self._tokens.get(mask.shape, True)
        padded = {key.module for key in masks if not key.path.startswith(_OF_ANOTHER_SEQUENCE)}
        unpadded = {key.module for key in masks} - padded
        self._inside = (
            [name for name in padded if not any(is_inside(other, name) for other in unpadded)]
            if unpadded
            else [""]
        )
        """The modules whose tokens those are. A decoder that has no mask of its own has none."""

    def __bool__(self) -> bool:
        return any(each.any() for each in self._tokens.values())

    def rows_of(self, key: Key, tensor: Tensor) -> Tensor:
        """True in the rows of padding, if the tensor's axes are batch, token and feature."""
        is_padded = tensor.ndim == 3 and any(is_inside(key.module, name) for name in self._inside)
        tokens = self._tokens.get(tensor.shape[:2]) if is_padded else None
        return torch.tensor(False, device=tensor.device) if tokens is None else tokens[..., None]
