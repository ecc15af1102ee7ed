"""The adapter for JAX: plain, `jit` and `custom_vjp` functions."""

import re
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import jax

from mathcheck.errors import CannotCheck
from mathcheck.frameworks.numpy import Function, NoBackward, NumPy
from mathcheck.properties.precision import Array, Precision


class Jax(NumPy):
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

    def session(self, precision: Precision) -> AbstractContextManager[object]:
        # Without this, JAX turns float64 into float32 and says nothing.
        return jax.enable_x64(True) if precision.name == "float64" else nullcontext()

    def from_numpy(self, values: Array) -> Any:
        return jax.device_put(values, self.device)

    def finished(self, result: Any) -> Any:
        return jax.block_until_ready(result)

    def vjp(
        self, fn: Function, args: Sequence[Any], wrt: Sequence[int], cotangents: Sequence[Any]
    ) -> Sequence[Any]:
        def of_leaves(*leaves: Any) -> list[Any]:
            free = dict(zip(wrt, leaves, strict=True))
            result = fn(*(free.get(i, arg) for i, arg in enumerate(args)))
            return list(result) if isinstance(result, tuple | list) else [result]

        try:
            outputs, pullback = jax.vjp(of_leaves, *(args[i] for i in wrt))
            pairs = zip(cotangents, outputs, strict=True)
            return list(pullback([g.astype(y.dtype) for g, y in pairs]))
        except Exception as error:
            if _has_no_rule(error):
                raise NoBackward(str(error)) from error
            raise


def _has_no_rule(error: Exception) -> bool:
    """Whether it cannot be traced or differentiated, as against having a rule that is broken."""
    if isinstance(error, ValueError):  # Callbacks, foreign calls, Pallas kernels and while loops.
        return bool(re.search("support JVP|differentiat|Linearization", str(error)))
    return isinstance(error, NotImplementedError | jax.errors.JAXTypeError)
