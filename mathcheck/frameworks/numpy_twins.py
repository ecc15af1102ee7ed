"""Float64 twins for NumPy's arrays. A twin holds float64, and answers that it has another dtype."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from mathcheck.frames import is_users
from mathcheck.frameworks.rounding import CannotWiden, Rounding
from mathcheck.judging.precision import FLOAT8, Array, Precision, is_real
from mathcheck.properties import trees

_NARROW = ("float16", "bfloat16", "float32")

_UNSEEN = ("array", "asarray", "ascontiguousarray", "arange", "empty", "full", "ones", "zeros")
"""The functions that make an array without asking their arguments."""


class Twin(np.ndarray[Any, Any]):
    posed: np.dtype[Any] = np.dtype(np.float64)
    rounding: Rounding

    def __array_finalize__(self, source: Any) -> None:
        vars(self).update(getattr(source, "__dict__", {}))

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.posed

    @property
    def wide(self) -> Array:
        return np.ndarray.view(self, np.ndarray)

    def __getitem__(self, index: Any) -> Any:
        return twin_of(np.asarray(self.wide[index]), self.posed, self.rounding)

    def __iter__(self) -> Iterator[Any]:
        return (self[position] for position in range(len(self)))

    def __setitem__(self, index: Any, values: Any) -> None:
        self.wide[index] = _step(self.rounding, _cast, (values, self.posed), {}).wide

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **keywords: Any) -> Any:
        if method == "at":
            return ufunc.at(*map(_wide, args))
        (out,), where = keywords.pop("out", [None]), keywords.get("where", True)
        result = _step(self.rounding, getattr(ufunc, method), args, keywords)
        if out is None:
            return result
        result = _step(self.rounding, _cast, (result, out.dtype), {})
        np.copyto(
            _wide(out), _wide(result), "unsafe", _wide(where) if method == "__call__" else True
        )
        return out

    def __array_function__(self, function: Any, types: Any, args: Any, keywords: Any) -> Any:
        if (
            function in (np.copyto, np.put, np.put_along_axis, np.fill_diagonal)
            or "out" in keywords
        ):
            return function(*map(_wide, args), **{key: _wide(x) for key, x in keywords.items()})
        return _step(self.rounding, function, args, keywords)

    def astype(self, dtype: Any, *args: Any, **keywords: Any) -> Any:
        return _step(self.rounding, _cast, (self, np.dtype(dtype)), {})

    def view(self, *args: Any, **keywords: Any) -> Any:
        if args or keywords:  # It reads the bits.
            raise CannotWiden
        return self[...]


def _by_function(name: str) -> Callable[..., Any]:
    """NumPy's own method would look at the dtype, or give its indices the class of a twin."""
    return lambda self, *args, **keywords: getattr(np, name)(self, *args, **keywords)


for _name in ("argmax", "argmin", "argpartition", "argsort", "cumsum", "dot", "mean", "std", "var"):
    setattr(Twin, _name, _by_function(_name))


def twin_of(values: Array, posed: np.dtype[Any], rounding: Rounding) -> Any:
    if posed.name not in (*_NARROW, "float64"):
        rounding.keeps_a_rounding |= posed.name in FLOAT8
        return values.astype(posed, copy=False)
    twin = values.astype(np.float64, copy=False).view(Twin)
    twin.posed, twin.rounding = posed, rounding
    return twin


@contextmanager
def making_twins(rounding: Rounding) -> Iterator[None]:
    """The arrays that the user's code makes for itself are twins too."""

    def make(original: Callable[..., Any], *args: Any, **keywords: Any) -> Any:
        if not is_users(sys._getframe(1)):
            return original(*args, **keywords)
        return _step(rounding, original, args, keywords)

    originals = {name: getattr(np, name) for name in _UNSEEN}
    vars(np).update({name: partial(make, each) for name, each in originals.items()})
    try:
        yield
    finally:
        vars(np).update(originals)


def _step(rounding: Rounding, function: Callable[..., Any], args: Any, keywords: Any) -> Any:
    """One call, on the values as the kernel would hold them, and on their twins."""
    line, given = rounding.line(), (args, keywords)
    rounds = rounding.rounds(line)
    rounding.step()
    real_args, real_keywords = trees.mapped(lambda _, each: _real(each), given)
    real = function(*real_args, **real_keywords)
    twins = [each for each in trees.leaves(given).values() if isinstance(each, Twin)]
    wide_args, wide_keywords = trees.mapped(lambda _, each: _widened(each), given)
    wide = trees.leaves(function(*wide_args, **wide_keywords))
    is_exact = rounds and all(np.array_equal(_real(x), x.wide, equal_nan=True) for x in twins)

    def settled(path: str, own: Any) -> Any:
        if not isinstance(own, np.ndarray | np.generic):
            return own
        values = np.asarray(wide[path])
        rounding.meter.made(values.size)
        if not is_real(np.asarray(own)):
            return wide[path]
        if rounds and not any(np.may_share_memory(values, x.wide) for x in twins):
            values = np.asarray(own if is_exact else values.astype(own.dtype))
        elif line and ((held := values.astype(own.dtype)) != values)[values == values].any():
            rounding.note_loss(
                line,
                Precision.of(own.dtype.name).eps,
                bool((np.isinf(held) & np.isfinite(values)).any()),
            )
        return twin_of(values, own.dtype, rounding)

    return trees.mapped(settled, real)


def _cast(values: Any, dtype: np.dtype[Any]) -> Array:
    return np.array(values, dtype)


def _real(value: Any) -> Any:
    return value.wide.astype(value.posed) if isinstance(value, Twin) else value


def _wide(value: Any) -> Any:
    return value.wide if isinstance(value, Twin) else value


def _widened(value: Any) -> Any:
    """Dtypes too, however they are spelt."""
    if isinstance(value, np.ndarray | np.generic) and not isinstance(value, Twin):
        return value.astype(np.float64) if value.dtype.name in _NARROW else value
    is_dtype = isinstance(value, np.dtype) or (
        isinstance(value, type) and issubclass(value, np.generic)
    )
    name = np.dtype(value).name if is_dtype else value if isinstance(value, str) else None
    return np.dtype(np.float64) if name in _NARROW else _wide(value)
