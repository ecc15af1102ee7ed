"""Runs a user's module on tensors of mathcheck's own, and leaves it as it was.

A copy would lose `compile()`, and any closure would still point at the original. So for each call
the module's attributes are swapped for a second set, and then swapped back.
"""

import copy
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch

_STORES = ("_parameters", "_buffers", "_modules")


@dataclass(frozen=True)
class _Slot:
    """Where a part of the module keeps a tensor: in one of its stores, or as an attribute."""

    part: Any
    store: str | None
    key: str
    name: str


class Borrowed:
    """`tensors` holds the module's own by name, in the dtype, and `like` overrides that by name."""

    def __init__(self, module: Any, device: Any, dtype: Any, like: Mapping[str, Any]) -> None:
        self._slots, originals = _slots(module)
        self.parameters = {slot.name for slot in self._slots if slot.store == "_parameters"}
        # A module that is in the dtype already may keep some tensors wider on purpose.
        is_ready = any(originals[name].dtype == dtype for name in self.parameters)

        def converted(name: str, tensor: Any) -> Any:
            is_cast = tensor.is_floating_point() and tensor.itemsize > 1 and not is_ready
            wanted = like.get(name, dtype) if is_cast else tensor.dtype
            return tensor.detach().to(device, wanted).requires_grad_(tensor.requires_grad)

        self.tensors = {name: converted(name, tensor) for name, tensor in originals.items()}
        self._parts = [part for part in module.modules() if not is_scripted(part)]
        self._scripted = {
            child: copy.deepcopy(child).to(device, dtype)
            for part in self._parts
            for child in part.children()
            if is_scripted(child)
        }
        self.forget()

    def forget(self) -> None:
        """Start again from the user's attributes, without what calls have cached since."""
        self._states = {part: _copied(vars(part)) for part in self._parts}
        for state in self._states.values():
            state["_modules"] = {
                key: self._scripted.get(child, child) for key, child in state["_modules"].items()
            }

    @property
    def names(self) -> set[str]:
        """Of all that may hold a tensor, also what its calls have cached."""
        cached = (
            key
            for state in self._states.values()
            for key, value in state.items()
            if isinstance(value, torch.Tensor) or getattr(value, "__closure__", None)
        )
        return {*self.tensors, *set(cached) - {slot.key for slot in self._slots}}

    @contextmanager
    def holding(self, given: Mapping[str, Any], own: Callable[[Any], Any]) -> Iterator[None]:
        """The module with the `given` tensors, and `own(tensor)` for each of the others."""
        tensors = {
            name: _laid_out_as(given[name], tensor) if name in given else own(tensor)
            for name, tensor in self.tensors.items()
        }
        for slot in self._slots:
            state = self._states[slot.part]
            (state[slot.store] if slot.store else state)[slot.key] = tensors[slot.name]
        users = [vars(part) for part in self._parts]
        try:
            for part in self._parts:
                object.__setattr__(part, "__dict__", self._states[part])
            yield
        finally:
            for part, state in zip(self._parts, users, strict=True):
                object.__setattr__(part, "__dict__", state)


def is_scripted(module: Any) -> bool:
    """Its tensors live in C++, so it can only be copied."""
    return isinstance(module, torch.jit.ScriptModule)


def _slots(module: Any) -> tuple[list[_Slot], dict[str, Any]]:
    """Each place that holds a tensor, and the tensors. A tied one has its first name."""
    slots, names, tensors = [], {}, {}  # type: ignore[var-annotated]
    for path, part in module.named_modules():
        for store in () if is_scripted(part) else ("_parameters", "_buffers", None):
            for key, value in (vars(part)[store] if store else vars(part)).items():
                if isinstance(value, torch.Tensor):
                    # `torch.compile` wraps a module in another.
                    full = f"{path}.{key}".replace("_orig_mod.", "").lstrip(".")
                    name = names.setdefault(id(value), full)
                    slots.append(_Slot(part, store, key, name))
                    tensors[name] = value
    return slots, tensors


def _copied(state: Mapping[str, Any]) -> dict[str, Any]:
    """The attributes, with containers of their own. Hooks stay shared."""
    return {
        key: copy.copy(value) if key in _STORES or type(value) in (dict, list, set) else value
        for key, value in state.items()
    }


def _laid_out_as(values: Any, model: Any) -> Any:
    """A kernel may rely on how its own weights lie in memory."""
    if model.is_contiguous():
        return values
    return torch.empty_like(model, dtype=values.dtype, device=values.device).copy_(values)
