"""Runs a whole model in a wider dtype than it was written for."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from mathcheck.frameworks.torch_tracing import Widening, default_dtype
from mathcheck.models.network import Network
from mathcheck.models.tensors import (
    HALVES,
    Tensor,
    cast,
    is_in_place,
    is_real,
)
from mathcheck.models.weights import Tensors

_EXITS = (
    torch.Tensor.data_ptr,
    torch.Tensor.numpy,
    torch.Tensor.__array__,
    torch.Tensor.__dlpack__,
)
"""How a tensor gets to a kernel that is written in something else."""

_DTYPE = torch.Tensor.dtype.__get__


class Opaque(Exception):
    """The code leaves PyTorch, so nothing says what it would do with float64."""


class Wide(Widening):
    """Runs a whole model in `working`, with every cast undone and no copy of its weights kept."""

    def __init__(
        self, working: Any, stored: Any, network: Network, tensors: Tensors, is_trusted: bool
    ) -> None:
        super().__init__(working, (*HALVES, torch.float32), stored)
        self.working, self._is_trusted = working, is_trusted
        self._weights = {_memory(tensors[name]) for name in network.weights}

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        # Given float64, a kernel that was compiled for another dtype could crash the process.
        if not self._is_trusted and (func in _EXITS or _is_custom_op(func)):
            raise Opaque("it calls a kernel outside PyTorch")
        if func == _DTYPE and is_real(args[0]):  # An RNN compares its input's with its weights'.
            return self.working
        if func is torch.nn.functional.embedding and not kwargs.get("max_norm"):
            return func(*args, **kwargs).to(
                self.working
            )  # Only the rows that it picks are widened.
        try:
            return super().__torch_function__(func, types, args, kwargs)
        except RuntimeError:
            if is_in_place(func):
                raise
        # Some ops, such as a grouped matrix product, have no float64. Float32 is near enough.
        args, kwargs = cast((args, kwargs or {}), torch.float32)
        return cast(func(*args, **kwargs), self.working)

    def drop_weights(self) -> None:
        """Free the wide copies that have been made of weights."""
        self._copies = {
            key: pair for key, pair in self._copies.items() if _memory(pair[0]) not in self._weights
        }

    @contextmanager
    def everywhere(self) -> Iterator[None]:
        with default_dtype(self.working), self:
            yield


def _is_custom_op(func: Any) -> bool:
    is_op = isinstance(func, torch._ops.OpOverload | torch._ops.OpOverloadPacket)
    return is_op and not str(func).startswith(("aten.", "prims.", "profiler."))


def _memory(tensor: Tensor) -> int:
    return int(tensor.untyped_storage()._cdata)
