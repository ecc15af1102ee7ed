"""Lets code that was written for a GPU run on CPU tensors, by telling it that they are on one.

Without this, such code stops at `assert x.is_cuda`, or falls back to PyTorch in silence.
"""

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cache
from types import ModuleType, SimpleNamespace
from typing import Any, NoReturn

import torch
from torch.utils import cpp_extension

from mathcheck.errors import CannotCheck, describe
from mathcheck.frameworks.triton.patching import Patch, patched

DEVICE = torch.device("cuda", 0)
PROPERTIES = SimpleNamespace(
    name="NVIDIA H100",
    major=9,
    minor=0,
    multi_processor_count=132,
    max_threads_per_multi_processor=2048,
    regs_per_multiprocessor=65536,
    shared_memory_per_block=48 * 2**10,
    shared_memory_per_block_optin=227 * 2**10,
    shared_memory_per_multiprocessor=228 * 2**10,
    total_memory=80 * 2**30,
    L2_cache_size=50 * 2**20,
    warp_size=32,
)
"""A GPU that has every dtype, float8 included."""

_NEEDS_A_GPU = re.compile(
    "not compiled with CUDA|NVIDIA driver|No CUDA GPUs|CUDA_HOME|ATen_cuda|dummy base class"
    r"|from the '(CUDA|CPU)' backend|not implemented (for '\w+'|on the CPU)|support for cuda"
)
"""How PyTorch says that it lacks CUDA, or has an operation for CUDA alone."""


@contextmanager
def pretending_cuda(host: str = "cpu") -> Iterator[None]:
    """Inside, tensors on `host` pass for CUDA ones. What takes a real GPU raises `CannotCheck`."""
    real_type, torch.cuda.__class__ = type(torch.cuda), _PretendedModule
    try:
        with patched(_patches(host)), _StayOn(host):
            yield
    except (AssertionError, OSError, RuntimeError) as error:
        if _NEEDS_A_GPU.search(str(error)):
            raise CannotCheck(f"The code needs a real GPU: {describe(error)}") from error
        raise
    finally:
        torch.cuda.__class__ = real_type


def _is_asked_by_user() -> bool:
    """PyTorch and mathcheck must still learn the truth, or they would call into CUDA."""
    package = sys._getframe(2).f_globals.get("__name__", "").partition(".")[0]
    return package not in ("torch", "mathcheck")


def _returning(value: Any) -> Callable[..., Any]:
    return lambda *args, **kwargs: value


class _Queue(nullcontext[None]):
    """A stream or an event. On a CPU, all work is done by the time that it is waited for."""

    cuda_stream = 0
    synchronize = record = wait = wait_event = wait_stream = _returning(None)
    query, elapsed_time = _returning(True), _returning(1.0)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()


_CUDA_STAND_INS = {
    **dict.fromkeys(["is_available", "is_bf16_supported", "is_initialized"], _returning(True)),
    **dict.fromkeys(["synchronize", "set_device", "empty_cache", "init"], _returning(None)),
    **dict.fromkeys(["device", "device_of", "stream"], _returning(nullcontext())),
    **dict.fromkeys(["Stream", "Event", "current_stream", "default_stream"], _Queue),
    "current_device": _returning(DEVICE.index),
    "device_count": _returning(1),
    "get_device_capability": _returning((PROPERTIES.major, PROPERTIES.minor)),
    "get_device_name": _returning(PROPERTIES.name),
    "get_device_properties": _returning(PROPERTIES),
    "is_current_stream_capturing": _returning(False),
    "mem_get_info": _returning((PROPERTIES.total_memory, PROPERTIES.total_memory)),
}


class _PretendedModule(ModuleType):
    def __getattribute__(self, name: str) -> Any:
        if name in _CUDA_STAND_INS and _is_asked_by_user():
            return _CUDA_STAND_INS[name]
        return super().__getattribute__(name)


def _pretended_attribute(name: str, value: Any) -> Patch:
    real = getattr(torch.Tensor, name)

    def read(tensor: Any) -> Any:
        return value if _is_asked_by_user() else real.__get__(tensor)

    return torch.Tensor, name, property(read)


class _StayOn(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, host: str) -> None:
        super().__init__()
        self.host = host

    def _instead_of(self, device: Any) -> Any:
        """A bare number is the index of a GPU."""
        is_gpu = isinstance(device, str | torch.device) and str(device).startswith("cuda")
        return self.host if is_gpu or type(device) is int else device

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = dict(kwargs or {})
        if func in (torch.Tensor.cuda, torch.Tensor.pin_memory):
            return args[0]
        if func is torch.Tensor.to and len(args) > 1:
            args = (args[0], self._instead_of(args[1]), *args[2:])
        if "device" in kwargs:
            kwargs["device"] = self._instead_of(kwargs["device"])
        kwargs.pop("pin_memory", None)
        return func(*args, **kwargs)


def _refuse_extension(*args: Any, **kwargs: Any) -> NoReturn:
    raise CannotCheck("The code builds a C++ or CUDA extension, which needs a real GPU.")


def _leave_uncompiled(model: Any = None, **options: Any) -> Any:
    """`torch.compile` would generate code for the GPU that is not there."""
    return _leave_uncompiled if model is None else model


@cache
def _patches(host: str) -> list[Patch]:
    node = torch.autograd.function.BackwardCFunction
    return [
        _pretended_attribute("device", DEVICE),
        _pretended_attribute("is_cuda", True),
        _pretended_attribute("is_cpu", False),
        _pretended_attribute("get_device", _returning(DEVICE.index)),
        # PyTorch suspends a mode while it handles a call, and so during all of `backward()`.
        *[
            (node, name, _staying_on(host, method))
            for name, method in vars(node).items()
            if name.startswith("apply")
        ],
        (cpp_extension, "load", _refuse_extension),
        (cpp_extension, "load_inline", _refuse_extension),
        (torch, "set_default_device", _returning(None)),
        (torch, "compile", _leave_uncompiled),
    ]


def _staying_on(host: str, method: Callable[..., Any]) -> Callable[..., Any]:
    def call(*args: Any) -> Any:
        with _StayOn(host):
            return method(*args)

    return call
