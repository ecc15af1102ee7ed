"""Arrays as short, exact Python source."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from mathcheck.judging.precision import Array, is_real, widen

_MOST_NUMBERS = 48


class PythonSource(str):
    """Python source, which stays as it is inside the `repr` of a list or a dict."""

    def __repr__(self) -> str:
        return str.__str__(self)


def literal_source(value: Any) -> str | None:
    """Source for a constant, if it is a simple one."""
    if type(value) is float or isinstance(value, np.number):
        return number_source(np.asarray(value).item())
    is_torch = type(value).__module__ == "torch" and type(value).__name__ == "dtype"
    return repr(value) if value is None or isinstance(value, int | str) or is_torch else None


def array_source(values: Array) -> str | None:
    """A short expression for exactly this array, if there is one."""
    dtype = f"{'np' if hasattr(np, values.dtype.name) else 'ml_dtypes'}.{values.dtype.name}"
    if not values.size:
        return f"np.zeros({values.shape}, {dtype})"
    distinct, counts = runs(values)
    if values.size <= 8 or (values.size <= _MOST_NUMBERS and 3 * len(counts) > values.size):
        return f"np.array({nested(values)}, {dtype})"
    if len(counts) == 1:
        return f"np.full({values.shape}, {number_source(distinct[0])}, {dtype})"
    if 2 * len(counts) <= _MOST_NUMBERS:
        reshaped = f".reshape{values.shape}" if values.ndim > 1 else ""
        return f"np.array({nested(distinct)}, {dtype}).repeat({counts.tolist()}){reshaped}"
    if values.ndim > 1 and (values == values[:1]).all() and (row := array_source(values[0])):
        return f"np.broadcast_to({row}, {values.shape}).copy()"
    return None


def number_source(value: Any) -> str:
    """The fewest digits that give the same value in its dtype."""
    array = np.asarray(value)
    if not is_real(array):
        return repr(array.item())
    number = float(widen(array))
    if not math.isfinite(number):
        return str(number).replace("inf", "np.inf").replace("nan", "np.nan")
    rounded = (float(f"{number:.{digits}g}") for digits in range(1, 18))
    with np.errstate(over="ignore"):
        return repr(next(near for near in rounded if np.array(near).astype(array.dtype) == array))


def nested(values: Array, write: Callable[[Any], str] = number_source) -> str:
    if not np.ndim(values):
        return write(values)
    return f"[{', '.join(nested(each, write) for each in values)}]"


def runs(values: Array) -> tuple[Array, Array]:
    """The value and length of each run of equal elements, in row-major order."""
    flat = values.reshape(-1)
    bits = flat.view(f"u{flat.itemsize}")
    starts = np.flatnonzero(np.r_[True, bits[1:] != bits[:-1]])
    return flat[starts], np.diff(starts, append=flat.size)
