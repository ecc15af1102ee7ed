"""What an adapter does. The defaults serve NumPy."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from mathcheck.errors import CannotCheck
from mathcheck.frameworks.noise import Noise, NoisyArray
from mathcheck.properties.inputs.forms import Form
from mathcheck.properties.inputs.layouts import LAYOUTS
from mathcheck.properties.precision import Array, Precision

Function = Callable[..., Any]


class NoBackward(Exception):
    """The framework cannot differentiate this function."""


class Framework:
    name = "numpy"
    layouts: Sequence[str] = tuple(LAYOUTS)
    """The memory layouts that its arrays can have."""
    compiles_each_shape = False
    can_mutate = True

    def __init__(self, device: str = "cpu") -> None:
        if device != "cpu":
            raise CannotCheck(f"NumPy has no device {device!r}.")

    def prepare(self, fn: Function, dtype: str) -> Function:
        """The callable to use for inputs of one dtype."""
        return fn

    def described_by(self, fn: Function) -> Function:
        """The function whose signature lists the parameters."""
        return fn

    def session(self, form: Form) -> AbstractContextManager[object]:
        """What must hold around every call."""
        return nullcontext()

    def from_numpy(self, values: Array) -> Any:
        """An array with the same values and, as far as the library can, the same strides."""
        return values

    def finished(self, result: Any) -> Any:
        """The result, once the work behind it is done and any error is out."""
        return result

    def to_numpy(self, values: Any) -> Array:
        return np.asarray(values)

    def vjp(
        self, fn: Function, args: Mapping[str, Any], wrt: Sequence[str], cotangents: Sequence[Any]
    ) -> dict[str, Any]:
        """The gradients for the arguments `wrt`. `fn(args)` returns a list of arrays."""
        raise NoBackward("give one as `grad`")

    def computing_in(self, precision: Precision) -> AbstractContextManager[object]:
        """While a definition runs, the arrays that it creates have this precision."""
        return nullcontext()

    def tracing(self, arrays: list[Any], noise: Noise | None) -> AbstractContextManager[list[Any]]:
        """Yields arrays on which the arithmetic of a definition goes through `noise`."""
        return nullcontext(NoisyArray.of(arrays, noise) if noise else arrays)

    def was_traced(self, result: Any) -> bool:
        return isinstance(result, NoisyArray)
