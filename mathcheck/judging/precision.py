"""The floating-point formats, and the units in which errors are counted."""

import importlib
import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]

MARGIN = 16
"""How many roundings a sound function may lose. Sound ones need under 5, and faults over 40."""

DTYPES = {"float16": (10, 15), "bfloat16": (7, 127), "float32": (23, 127), "float64": (52, 1023)}
"""Each dtype's bits after the point, and its largest exponent."""

FLOAT8 = {
    "float8_e4m3fn": (3, -6, 448.0),
    "float8_e5m2": (2, -14, 57344.0),
    "float8_e4m3fnuz": (3, -7, 240.0),
    "float8_e5m2fnuz": (2, -15, 57344.0),
}
"""Dtypes to store in and not to compute in: their bits, lowest exponent and largest number."""

REALS = frozenset({*DTYPES, *FLOAT8})

MOST_TERMS = 2**17
"""Past this many, adding one by one in float32 is itself the fault, so the allowance stops
growing."""

ROUNDING = 0.36
"""Noise that is uniform up to this many eps has the RMS of rounding to nearest, 0.21 eps."""

FIRST_ORDER = 2.0**-32
"""A relative error that is too small to cross a kink, and large enough for float64 to show."""

_FEW_DOZEN = 48

_WORTH_NO_COPY = 2**15
"""Below this many bytes, comparing copies is quicker than a call of NumPy."""

_EXPONENT_BITS = np.uint64(0x7FF << 52)


@dataclass(frozen=True)
class Precision:
    """What a dtype can hold, and what a sum of `terms` numbers in it can lose."""

    name: str
    eps: float
    tiny: float
    subnormal: float
    max: float
    underflow: float
    terms: int = 0
    operands: float = 0.0
    """The eps to which the operands of products are rounded, if that was declared."""
    operand_range: tuple[float, float] = (0.0, math.inf)
    """The spacing near 0 and the largest number of the dtype that they are rounded to."""

    @staticmethod
    @cache
    def of(name: str) -> "Precision":
        if name in FLOAT8:
            bits, lowest, largest = FLOAT8[name]
            step = 2.0 ** (lowest - bits)
            return Precision(name, 2.0**-bits, 2.0**lowest, step, largest, step)
        bits, exponent = DTYPES[name]
        eps, tiny = 2.0**-bits, 2.0 ** (1 - exponent)
        # Hardware flushes small inputs and intermediates, and later steps amplify the loss. It does
        # not flush float16, where that root would hide errors of 1%; a few roundings fit in two
        # steps.
        underflow = 2 * eps * tiny if name == "float16" else math.sqrt(tiny)
        return Precision(name, eps, tiny, eps * tiny, math.ldexp(2 - eps, exponent), underflow)

    @property
    def dtype(self) -> np.dtype[Any]:
        if self.name == "bfloat16" or self.name in FLOAT8:
            # Importing this teaches NumPy the name. It takes longer than a verdict does.
            importlib.import_module("ml_dtypes")
        return np.dtype(self.name)

    @property
    def is_half(self) -> bool:
        """Whether it has fewer digits than float32."""
        return self.eps > FLOAT32.eps

    @property
    def accumulator(self) -> "Precision":
        """The precision that a sound function adds up in, which is at least float32."""
        return Precision.of("float64" if self.name == "float64" else "float32")

    @property
    def u(self) -> float:
        """One rounding to the dtype, plus a share of what the accumulator loses."""
        return self.eps + min(self.terms, MOST_TERMS) * self.accumulator.eps / MARGIN

    @property
    def accumulator_u(self) -> float:
        """`u` for a value that stays in the accumulator."""
        return self.u - self.eps + self.accumulator.eps

    def over(self, terms: int) -> Self:
        return replace(self, terms=terms)

    def like(self, other: "Precision") -> Self:
        """With what was declared for the other."""
        return replace(self, operands=other.operands, operand_range=other.operand_range)

    @property
    def has_infinity(self) -> bool:
        return "fn" not in self.name

    def nearest_constant(self, value: float) -> float:
        """A number rounded to the dtype's digits, whatever its size."""
        if not math.isfinite(value):
            return value
        fraction, exponent = math.frexp(value)
        return math.ldexp(round(2 * fraction / self.eps) * self.eps / 2, min(exponent, 1023))

    def round(self, values: ArrayLike) -> Array:
        """The nearest values of the dtype, as a new contiguous array."""
        return np.asarray(values).astype(self.dtype, order="C")

    def spacing(self, values: Array) -> Array:
        """One ULP of the dtype at each float64 value."""
        binade = (np.asarray(values, np.float64).view(np.uint64) & _EXPONENT_BITS).view(np.float64)
        return np.maximum(binade * self.eps, self.subnormal)

    def nearest(self, values: Array) -> Array:
        """Float64 values rounded to the dtype's digits, whatever their size."""
        spacing = self.spacing(values)
        return np.where(np.isfinite(values), np.rint(values / spacing) * spacing, values)


FLOAT32, FLOAT64 = Precision.of("float32"), Precision.of("float64")


def in_eps(count: float, eps: float) -> str:
    """A relative error in words: in eps while it is a few dozen, and past that as a share."""
    share = count * eps
    if count <= _FEW_DOZEN:
        return f"{count:.3g} eps ({100 * share:.2g}%)"
    return f"{float(f'{100 * share:.2g}'):g}%" if share < 10 else f"{share:.2g} times its size"


def dtype_of(name: str) -> np.dtype[Any]:
    return Precision.of(name).dtype if name in REALS else np.dtype(name)


def first_dtype(arrays: Iterable[Array]) -> str | None:
    """That of the first array whose dtype can be computed in."""
    return next((each.dtype.name for each in arrays if each.dtype.name in DTYPES), None)


def is_real(values: Array) -> bool:
    """Whether the array is of a floating-point dtype. NumPy counts neither bfloat16 nor float8."""
    return values.dtype.kind == "f" or values.dtype.type.__name__ in REALS


def widen(values: Array) -> Array:
    """Real numbers in float64; labels and masks as they are."""
    return values.astype(np.float64, copy=False) if is_real(values) else values


def is_identical(first: Array, second: Array) -> bool:
    """Whether two arrays are the same bit for bit, NaN and the sign of 0 included."""
    if (first.shape, first.itemsize) != (second.shape, second.itemsize):
        return False
    if first.nbytes < _WORTH_NO_COPY or first.itemsize > 8:
        return first.tobytes() == second.tobytes()
    return np.array_equal(first.view(f"u{first.itemsize}"), second.view(f"u{first.itemsize}"))
