"""The adapter for PyTorch: functions, modules and `autograd.Function` classes, on any device."""

import copy
import functools
import inspect
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from types import MethodType
from typing import Any

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from mathcheck.errors import CannotCheck
from mathcheck.frameworks.base import Framework, Function, NoBackward
from mathcheck.frameworks.noise import Noise
from mathcheck.properties.inputs.forms import Form
from mathcheck.properties.precision import Array, Precision

# How PyTorch says that it cannot differentiate an op, a custom op, or code that works in place.
_NO_BACKWARD = re.compile("derivative for .* not implemented|no autograd formula|inplace operation")
_STATE = (torch.Tensor, torch.nn.Module, dict, list, tuple, set, MethodType, functools.partial)


class Torch(Framework):
    name = "torch"
    # Tensors have no negative strides.
    layouts = tuple(layout for layout in Framework.layouts if layout != "flipped")

    def __init__(self, device: str = "cpu") -> None:
        try:
            self.device = torch.empty(0, device=device).device
        except (RuntimeError, AssertionError) as error:
            raise CannotCheck(f"PyTorch cannot use the device {device!r}: {error}") from error

    def prepare(self, fn: Function, dtype: str) -> Function:
        owner = fn.__self__ if isinstance(fn, MethodType) else fn
        if isinstance(owner, torch.nn.Module):
            module: Function = _converted(owner, self.device, getattr(torch, dtype))
            return MethodType(fn.__func__, module) if isinstance(fn, MethodType) else module
        if function := _autograd_function(fn):
            return _taking_keywords(function.apply, self.described_by(function))
        return fn

    def described_by(self, fn: Any) -> Any:
        if function := _autograd_function(fn):
            takes_context = function.setup_context is torch.autograd.Function.setup_context
            return functools.partial(function.forward, None) if takes_context else function.forward
        return fn.forward if isinstance(fn, torch.nn.Module) else fn

    def session(self, form: Form) -> AbstractContextManager[object]:
        context: AbstractContextManager[object] = torch.no_grad()
        return context

    def from_numpy(self, values: Array) -> Any:
        buffer = values
        while (base := getattr(buffer, "base", None)) is not None:
            buffer = base
        # The whole buffer goes to the device, so that the gaps between the values go too.
        flat = buffer.ravel(order="K").view(values.dtype)
        bfloat16 = values.dtype.name == "bfloat16"
        tensor = (
            torch.from_numpy(flat.view(np.int16)).view(torch.bfloat16)
            if bfloat16
            else torch.from_numpy(flat)
        )
        strides = [stride // values.itemsize for stride in values.strides]
        offset = (values.ctypes.data - flat.ctypes.data) // values.itemsize
        return tensor.to(self.device).as_strided(values.shape, strides, offset)

    def finished(self, result: Any) -> Any:
        if self.device.type != "cpu":
            torch.get_device_module(self.device).synchronize()
        return result

    def to_numpy(self, values: Any) -> Array:
        if not isinstance(values, torch.Tensor):
            return np.asarray(values)
        if values.dtype == torch.bfloat16:
            return np.asarray(
                values.detach()
                .view(torch.int16)
                .numpy(force=True)
                .view(Precision.of("bfloat16").dtype)
            )
        return np.asarray(values.numpy(force=True))

    def vjp(
        self, fn: Function, args: Mapping[str, Any], wrt: Sequence[str], cotangents: Sequence[Any]
    ) -> dict[str, Any]:
        with torch.enable_grad():
            free = {name: args[name].detach().requires_grad_() for name in wrt}
            try:
                outputs = fn({**args, **free})
            except RuntimeError as error:
                # It ran without gradients, so it uses .numpy(), out= or the like.
                raise NoBackward(str(error)) from error
            pairs = [
                (output, cotangent.to(output.dtype))
                for output, cotangent in zip(outputs, cotangents, strict=True)
                if getattr(output, "requires_grad", False)
            ]
            if not pairs:
                raise NoBackward("its result does not require grad")
            try:
                outputs, cotangents = zip(*pairs, strict=True)
                leaves = list(free.values())
                gradients = torch.autograd.grad(outputs, leaves, cotangents, materialize_grads=True)
                return dict(zip(wrt, gradients, strict=True))
            except RuntimeError as error:
                if isinstance(error, NotImplementedError) or _NO_BACKWARD.search(str(error)):
                    raise NoBackward(str(error)) from error
                raise

    @contextmanager
    def computing_in(self, precision: Precision) -> Iterator[None]:
        before = torch.get_default_dtype()
        torch.set_default_dtype(getattr(torch, precision.name))
        try:
            yield
        finally:
            torch.set_default_dtype(before)

    @contextmanager
    def tracing(self, arrays: list[Any], noise: Noise | None) -> Iterator[list[Any]]:
        with _NoisyMode(noise) if noise else nullcontext():
            yield arrays

    def was_traced(self, result: Any) -> bool:
        return isinstance(result, torch.Tensor)


class _NoisyMode(TorchDispatchMode):  # type: ignore[misc]
    """Sees each operation below autograd, so those of the backward pass too."""

    def __init__(self, noise: Noise) -> None:
        super().__init__()
        self.noise = noise

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Or else the first operation imports the compiler, which takes seconds.

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result, name = func(*args, **(kwargs or {})), func.overloadpacket.__name__
        if not func.is_view and self.noise.rounds(name):
            operands = [
                each.detach().numpy() if _is_wide(each) else each
                for each in args
                if _is_wide(each) or isinstance(each, float)
            ]
            for output in filter(_is_wide, result if isinstance(result, tuple) else [result]):
                values = output.detach().numpy()
                values[...] = self.noise.disturbed(values, name, operands)
        return result


def _is_wide(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.dtype in (torch.float32, torch.float64)


def _converted(module: Any, device: Any, dtype: Any) -> Any:
    """A copy of the module on a device and in a dtype. `to` alone would change the user's."""
    # A compiled extension or kernel that the module holds cannot be copied, and need not be.
    attributes = (value for part in module.modules() for value in vars(part).values())
    shared = {id(value): value for value in attributes if not isinstance(value, _STATE)}
    copied = copy.deepcopy(module, shared).to(device, dtype)
    for part in copied.modules():  # `to` leaves out tensors that are not registered as buffers.
        for name, value in vars(part).items():
            if isinstance(value, torch.Tensor):
                vars(part)[name] = value.to(device, dtype if value.is_floating_point() else None)
    return copied


def _autograd_function(fn: Any) -> Any:
    """The `autograd.Function` class that `fn` is, or is the `apply` of."""
    owner = getattr(fn, "__self__", fn) if getattr(fn, "__name__", "") == "apply" else fn
    return owner if isinstance(owner, type) and issubclass(owner, torch.autograd.Function) else None


def _taking_keywords(apply: Function, forward: Function) -> Function:
    """Older versions of PyTorch take the arguments of `apply` only by position."""
    signature = inspect.signature(forward)

    def call(*args: Any, **keywords: Any) -> Any:
        bound = signature.bind(*args, **keywords)
        if keywords:
            bound.apply_defaults()
        return apply(*bound.args, **bound.kwargs)

    return call
