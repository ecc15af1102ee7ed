"""The adapter for JAX: plain, `jit` and `custom_vjp` functions."""

import re
from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import jax
import numpy as np

from mathcheck.errors import CannotCheck
from mathcheck.frameworks.base import Arrays, Framework, Function, NoBackward
from mathcheck.judging.precision import Array
from mathcheck.properties.inputs.forms import Form


class Jax(Framework):
    name = "jax"
    layouts = ("contiguous",)
    can_mutate = can_widen = False

    def __init__(self, device: str = "cpu") -> None:
        platform, _, index = device.partition(":")
        try:
            self.device = jax.devices(platform)[int(index or 0)]
        except (RuntimeError, IndexError, ValueError) as error:
            raise CannotCheck(f"JAX cannot use the device {device!r}: {error}") from error

    def compiles(self, fn: Function) -> bool:
        return True

    def session(self, form: Form) -> AbstractContextManager[object]:
        # Without this, JAX turns float64 into float32 and says nothing.
        is_wide = "float64" in (form.dtype.name, *map(form.dtype_of, form.arguments))
        return jax.enable_x64(True) if is_wide else nullcontext()

    def from_numpy(self, values: Array) -> Any:
        return jax.device_put(values, self.device)

    def finished(self, result: Any) -> Any:
        return jax.block_until_ready(result)

    def vjp(
        self,
        fn: Callable[[Arrays], Arrays],
        args: Arrays,
        wrt: Sequence[str],
        cotangents: Sequence[Any],
        written: Collection[str] = (),
    ) -> tuple[Arrays, Arrays]:
        names: list[str] = []

        def outputs(free: Arrays) -> list[Any]:
            results = fn({**args, **free})
            names[:] = results
            return list(results.values())

        def cotangent_for(g: Any, y: Any) -> Any:
            is_real = jax.numpy.issubdtype(y.dtype, jax.numpy.floating)
            return g.astype(y.dtype) if is_real else np.zeros(y.shape, jax.dtypes.float0)

        try:
            values, pullback = jax.vjp(outputs, {name: args[name] for name in wrt})
            results = dict(zip(names, values, strict=True))
            if not cotangents:
                return results, {}
            unused = map(jax.numpy.zeros_like, values[len(cotangents) :])  # For its state.
            (gradients,) = pullback(list(map(cotangent_for, [*cotangents, *unused], values)))
            return results, {name: gradients[name] for name in wrt}
        except Exception as error:
            if _has_no_rule(error):
                raise NoBackward(str(error)) from error
            raise


def _has_no_rule(error: Exception) -> bool:
    """Whether it cannot be traced or differentiated, as against having a rule that is broken."""
    if isinstance(error, ValueError):  # Callbacks, foreign calls, Pallas kernels and while loops.
        return bool(re.search("support JVP|differentiat|Linearization", str(error)))
    return isinstance(error, NotImplementedError | jax.errors.JAXTypeError)
