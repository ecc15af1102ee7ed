"""The adapter for JAX: plain, `jit` and `custom_vjp` functions."""

import re
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import jax

from mathcheck.errors import CannotCheck
from mathcheck.frameworks.base import Framework, Function, NoBackward
from mathcheck.properties.inputs.forms import Form
from mathcheck.properties.precision import Array


class Jax(Framework):
    name = "jax"
    layouts = ("contiguous",)
    compiles_each_shape = True
    can_mutate = False

    def __init__(self, device: str = "cpu") -> None:
        platform, _, index = device.partition(":")
        try:
            self.device = jax.devices(platform)[int(index or 0)]
        except (RuntimeError, IndexError, ValueError) as error:
            raise CannotCheck(f"JAX cannot use the device {device!r}: {error}") from error

    def session(self, form: Form) -> AbstractContextManager[object]:
        # Without this, JAX turns float64 into float32 and says nothing.
        return jax.enable_x64(True) if form.dtype.name == "float64" else nullcontext()

    def from_numpy(self, values: Array) -> Any:
        return jax.device_put(values, self.device)

    def finished(self, result: Any) -> Any:
        return jax.block_until_ready(result)

    def vjp(
        self, fn: Function, args: Mapping[str, Any], wrt: Sequence[str], cotangents: Sequence[Any]
    ) -> dict[str, Any]:
        try:
            free = {name: args[name] for name in wrt}
            outputs, pullback = jax.vjp(lambda free: fn({**args, **free}), free)
            pairs = zip(cotangents, outputs, strict=True)
            (gradients,) = pullback([g.astype(y.dtype) for g, y in pairs])
            return {name: gradients[name] for name in wrt}
        except Exception as error:
            if _has_no_rule(error):
                raise NoBackward(str(error)) from error
            raise


def _has_no_rule(error: Exception) -> bool:
    """Whether it cannot be traced or differentiated, as against having a rule that is broken."""
    if isinstance(error, ValueError):  # Callbacks, foreign calls, Pallas kernels and while loops.
        return bool(re.search("support JVP|differentiat|Linearization", str(error)))
    return isinstance(error, NotImplementedError | jax.errors.JAXTypeError)
