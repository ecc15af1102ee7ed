"""What a whole model returns besides plain tensors: numbers, arrays, text, and caches."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum
from types import ModuleType
from typing import Any

import numpy as np
import torch

from mathcheck.models.tensors import Tensor, is_dense
from mathcheck.properties import trees


@dataclass(frozen=True)
class Extras:
    """By path."""

    tensors: dict[str, Tensor]
    """Each number or array as a tensor, and the tensors that objects hold."""
    holders: dict[str, type]
    """The class of each object that holds some."""
    texts: dict[str, str]
    unreadable: list[str]

    @classmethod
    def of(cls, result: Any) -> "Extras":
        extras = cls({}, {}, {}, [])
        for path, leaf in trees.leaves(result).items():
            if isinstance(leaf, str):
                extras.texts[path] = leaf
            elif leaf is None or is_dense(leaf):
                continue
            elif (tensor := _as_tensor(leaf)) is not None:
                extras.tensors[path] = tensor
            elif _is_object(leaf):
                extras.holders[path] = type(leaf)
                extras.tensors.update(_held_by(leaf, path))
            else:
                extras.unreadable.append(path)
        return extras

    def holder_of(self, path: str) -> str | None:
        return next((each for each in self.holders if path.startswith(f"{each}.")), None)


def held_in(tree: Any) -> Iterator[Tensor]:
    """The tensors that the objects in a tree hold."""
    for leaf in filter(_is_object, trees.leaves(tree).values()):
        yield from _held_by(leaf, "").values()


def _held_by(holder: Any, path: str) -> dict[str, Tensor]:
    found = trees.leaves(holder, path, lambda each: trees.records(each) or _is_object(each))
    return {at: leaf for at, leaf in found.items() if is_dense(leaf)}


def _is_object(value: Any) -> bool:
    """A cache or a distribution, say. A module or a function is code, and no result."""
    is_data = not (callable(value) or isinstance(value, torch.Tensor | ModuleType | Enum))
    return is_data and hasattr(value, "__dict__")


def _as_tensor(value: Any) -> Tensor | None:
    if isinstance(value, torch.Tensor):
        return None if value.is_nested else value.to_dense()
    is_numeric = isinstance(value, int | float | complex | np.generic | np.ndarray)
    if is_numeric and (array := np.array(value, order="C")).dtype.kind in "biufc":
        return torch.from_numpy(array)
    return None
