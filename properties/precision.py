"""The four floating-point formats, and the units in which errors are counted."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Self

import ml_dtypes
import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]

MARGIN = 16
"""How many roundings a sound function may lose. Sound ones need under 5, and faults over 40."""

DTYPES = {
    "float16": ("fp16", "f16", "half"),
    "bfloat16": ("bf16",),
    "float32": ("fp32", "f32", "single"),
    "float64": ("fp64", "f64", "double"),
}
"""Each dtype, with its other names."""

_EXPONENT_BITS = np.uint64(0x7FF << 52)


@dataclass(frozen=True)
class Precision:
    """What a dtype can hold, and what a sum of `terms` numbers in it can lose."""

    name: str
    dtype: np.dtype[Any]
    eps: float
    tiny: float
    subnormal: float
    max: float
    accumulator_eps: float
    underflow: float
    terms: int = 0

    @staticmethod
    @cache
    def of(name: str) -> "Precision":
        dtype = np.dtype(ml_dtypes.bfloat16 if name == "bfloat16" else name)
        info = ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call, unused-ignore]
        eps, tiny, subnormal = float(info.eps), float(info.tiny), float(info.smallest_subnormal)
        # Hardware flushes small inputs and intermediates, and later steps amplify the loss. It does
        # not flush float16, whose square root of `tiny` would hide errors of 1%.
        underflow = subnormal if name == "float16" else tiny**0.5
        accumulator_eps = min(eps, float(np.finfo(np.float32).eps))
        return Precision(
            name, dtype, eps, tiny, subnormal, float(info.max), accumulator_eps, underflow
        )

    @property
    def u(self) -> float:
        """One rounding to the dtype, plus a share of what the accumulator loses."""
        return self.eps + self.terms * self.accumulator_eps / MARGIN

    @property
    def accumulator_u(self) -> float:
        """`u` for a value that stays in the accumulator, which is at least float32."""
        return self.u - self.eps + self.accumulator_eps

    def over(self, terms: int) -> Self:
        return replace(self, terms=terms)

    def round(self, values: ArrayLike) -> Array:
        """The nearest values of the dtype, as a new contiguous array."""
        return np.asarray(values).astype(self.dtype, order="C")

    def spacing(self, values: Array) -> Array:
        """One ULP of the dtype at each float64 value."""
        binade = (np.asarray(values).view(np.uint64) & _EXPONENT_BITS).view(np.float64)
        return np.maximum(binade * self.eps, self.subnormal)


def is_real(values: Array) -> bool:
    """Whether the array is of a floating-point dtype. NumPy does not count bfloat16 as one."""
    return values.dtype.kind == "f" or values.dtype == ml_dtypes.bfloat16


def widen(values: Array) -> Array:
    """Real numbers in float64; labels and masks as they are."""
    return values.astype(np.float64, copy=False) if is_real(values) else values
