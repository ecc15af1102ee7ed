"""Tensors, and the containers in which modules pass them around."""

import copy
import dataclasses
from collections.abc import Callable, Iterable, MutableMapping
from contextlib import suppress
from typing import Any

import torch

from mathcheck.properties import trees
from mathcheck.properties.precision import DTYPES

Tensor = Any

HALVES = (torch.float16, torch.bfloat16)

MASKED = -9e3
"""An attention score this low is a mask. The mildest one in use is BERT's, −10,000."""

_COMPUTED_IN = {getattr(torch, name) for name in DTYPES}


def tensors_in(tree: Any, path: str = "") -> dict[str, Tensor]:
    return {at: leaf for at, leaf in trees.leaves(tree, path).items() if _is_dense(leaf)}


def replaced(
    tree: Any, change: Callable[[str, Tensor], Tensor], path: str = "", in_place: bool = True
) -> Any:
    """The tree with `change(path, tensor)` for each tensor.

    Unlike `trees.mapped` it keeps each container's class, and `in_place` its identity: a list that
    a module is given may be a cache that it appends to.
    """
    if _is_dense(tree):
        return change(path, tree)
    if not tensors_in(tree):
        return tree

    def part(key: Any, value: Any) -> Any:
        return replaced(value, change, f"{path}[{key!r}]", in_place)

    if isinstance(tree, tuple):
        parts = [part(*each) for each in enumerate(tree)]
        return type(tree)(*parts) if hasattr(tree, "_fields") else type(tree)(parts)
    tree = tree if in_place else copy.copy(tree)
    if isinstance(tree, list | MutableMapping):
        for key, value in list(enumerate(tree) if isinstance(tree, list) else tree.items()):
            tree[key] = part(key, value)
    elif dataclasses.is_dataclass(tree):
        for name in (field.name for field in dataclasses.fields(tree)):
            object.__setattr__(tree, name, part(name, getattr(tree, name)))  # It may be frozen.
    return tree


def cast(tree: Any, dtype: Any) -> Any:
    return replaced(tree, lambda _, x: x.to(dtype) if is_real(x) else x, in_place=False)


def is_in_place(func: Any) -> bool:
    name = getattr(func, "__name__", "")
    return name == "__setitem__" or (name.endswith("_") and not name.endswith("__"))


def duplicate(tree: Any, copies: dict[int, Any] | None = None) -> Any:
    """A deep copy, which is cut off from any autograd graph. `copies` has those made so far."""
    with _CopyingDetached():
        return copy.deepcopy(tree, copies)


def is_real(tensor: Tensor) -> bool:
    """Float8 is not: it is for storing, and so is compared exactly, as integers are."""
    return tensor.dtype in _COMPUTED_IN


def is_inexact(tensor: Tensor) -> bool:
    return is_real(tensor) or bool(tensor.is_complex())


def is_same(a: Tensor, b: Tensor) -> bool:
    """NaN is the same as NaN here."""
    if a is b or a.dtype != b.dtype or a.shape != b.shape:
        return a is b
    with suppress(RuntimeError):  # Eight bytes at a time is several times as fast, where it works.
        return bool(torch.equal(a.detach().view(torch.int64), b.detach().view(torch.int64)))
    return bool(torch.equal(a, b) or ((a == b) | ((a != a) & (b != b))).all())


def is_comparable(a: Tensor, b: Tensor) -> bool:
    """Whether one can stand in for the other. Either may have batch and tokens on one axis."""
    kinds = [
        (is_real(x), x.is_complex(), x.is_floating_point(), x.dtype == torch.bool) for x in (a, b)
    ]
    is_flattened = a.ndim != b.ndim and a.numel() == b.numel() and a.shape[-1:] == b.shape[-1:]
    return kinds[0] == kinds[1] and (a.shape == b.shape or is_flattened)


def coarsest(dtypes: Iterable[Any], default: Any = None) -> Any:
    """The dtype with the fewest digits, among those that can be computed in."""
    real = (each for each in dtypes if each in _COMPUTED_IN)
    return max(real, key=lambda each: torch.finfo(each).eps, default=default)


def compact(tensor: Tensor, recorded: Tensor) -> Tensor:
    """Float32 holds enough of a true value to judge one that was recorded in half precision."""
    return tensor.float() if tensor.dtype == torch.float64 and recorded.dtype in HALVES else tensor


def dtype_name(dtype: Any) -> str:
    return str(dtype).removeprefix("torch.")


def unobserved() -> Any:
    """Around mathcheck's own work on tensors, which no mode is to change."""
    return torch._C.DisableTorchFunction()


def _is_dense(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.layout == torch.strided and not value.is_nested


class _CopyingDetached(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.Tensor.__deepcopy__:
            return args[0].detach().clone().requires_grad_(args[0].requires_grad)
        return func(*args, **(kwargs or {}))
