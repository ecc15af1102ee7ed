"""Traces a NumPy definition, through an array that sees each operation on it."""

from collections.abc import Callable, Collection, Iterable
from typing import Any, Self

import numpy as np

from mathcheck.judging.precision import is_real
from mathcheck.properties import trees
from mathcheck.tolerance import operations
from mathcheck.tolerance.noise import Noise, Width


class TracedArray(np.ndarray[Any, Any]):
    """Its arithmetic goes through `noise`, and its casts to `dtypes_to_upcast` are undone."""

    noise: Noise | None = None
    dtypes_to_upcast: Collection[str] = ()
    working: Any = np.float64
    width = Width.FREE

    def __array_finalize__(self, source: Any) -> None:
        vars(self).update(getattr(source, "__dict__", {}))

    def __setitem__(self, index: Any, values: Any) -> None:
        if self.noise:  # It may be the only sign of a loop, whose cost must be counted.
            self.noise.trace.operations += 1
        super().__setitem__(index, values)

    def astype(self, dtype: Any, *args: Any, **keywords: Any) -> Any:
        dtype = self._undone(dtype)
        if self.noise and is_real(self) and dtype != self.dtype:
            self.noise.rounds("quantise")
        return super().astype(dtype, *args, **keywords)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **keywords: Any) -> Any:
        name = ufunc.__name__
        if method in ("reduce", "accumulate") and name in operations.POINTWISE - {"logaddexp"}:
            name, keywords = "reduce", {"axis": 0, **keywords}
        return self._traced_call(name, getattr(ufunc, method), args, keywords)

    def __array_function__(self, function: Any, types: Any, args: Any, keywords: Any) -> Any:
        name = operations.with_options(function.__name__, keywords.get("decimals", args[1:]))
        return self._traced_call(name, function, args, keywords)

    def round(self, *args: Any, **keywords: Any) -> Any:
        return np.round(self, *args, **keywords)

    def argmax(self, *args: Any, **keywords: Any) -> Any:
        return np.argmax(self, *args, **keywords)

    def argmin(self, *args: Any, **keywords: Any) -> Any:
        return np.argmin(self, *args, **keywords)

    def argsort(self, *args: Any, **keywords: Any) -> Any:
        return np.argsort(self, *args, **keywords)

    def _undone(self, dtype: Any) -> Any:
        if dtype is None or np.dtype(dtype).name not in self.dtypes_to_upcast:
            return dtype
        if self.noise:
            self.noise.trace.casts |= np.dtype(dtype) != self.working
        return self.working

    def _traced_call(
        self, name: str, function: Callable[..., Any], args: Any, keywords: Any
    ) -> Any:
        width = Width.FREE

        def plain(value: Any) -> Any:
            nonlocal width
            if type(value) in (tuple, list):
                return type(value)(map(plain, value))
            width = max(width, getattr(value, "width", width))
            return value.view(np.ndarray) if isinstance(value, TracedArray) else value

        written = keywords.get("out")
        args, keywords = plain(args), {key: plain(value) for key, value in keywords.items()}
        if "dtype" in keywords:
            keywords["dtype"] = self._undone(keywords["dtype"])
        if self.noise:
            width = self.noise.width_of(name, width)
            result = _disturbed(self.noise, name, function, args, keywords, width is Width.NARROW)
            self.noise.trace.made(getattr(result, "size", 0))
        else:
            result = function(*args, **keywords)

        def traced(path: str, values: Any) -> Any:
            if not isinstance(values, np.ndarray | np.floating):
                return values
            array = np.asarray(values).view(type(self))
            vars(array).update(vars(self), width=width)
            return array

        if isinstance(written, tuple) and isinstance(written[0], TracedArray) and not written[1:]:
            written[0].width = width
            return written[0]  # `x += y` must leave x the same object.
        return trees.mapped(traced, result)


class FollowedArray(TracedArray):
    """It is `NARROW` once a matrix product, or a step in half precision, has fed it."""

    @staticmethod
    def is_coarse(result: Any) -> bool:
        """A number, or anything else that cannot be followed, may be."""
        return not isinstance(result, FollowedArray) or result.width is Width.NARROW

    def __setitem__(self, index: Any, values: Any) -> None:
        super().__setitem__(index, values)
        self._fed("copy", [values])

    def astype(self, dtype: Any, *args: Any, **keywords: Any) -> Any:
        return super().astype(dtype, *args, **keywords)._fed("copy", [self], is_new=True)

    def dot(self, *args: Any, **keywords: Any) -> Any:
        return np.dot(self, *args, **keywords)

    def _traced_call(
        self, name: str, function: Callable[..., Any], args: Any, keywords: Any
    ) -> Any:
        result, operands = super()._traced_call(name, function, args, keywords), trees.leaves(args)
        for each in trees.leaves(args[0] if name == "copyto" else result).values():
            if isinstance(each, FollowedArray):
                each._fed(name, operands.values())
        return result

    def _fed(self, name: str, operands: Iterable[Any], is_new: bool = False) -> Self:
        arrays = [each for each in operands if isinstance(each, np.ndarray)]
        is_fed = any(getattr(each, "width", None) is Width.NARROW for each in arrays)
        dtypes, sizes = [x.dtype.name for x in arrays], [x.size for x in arrays]
        is_product = operations.is_product(name, sizes, self.size)
        if is_fed or is_product or operations.rounds_to_half(name, dtypes, self.dtype.name):
            self.width = Width.NARROW
            if not is_new and isinstance(
                self.base, FollowedArray
            ):  # It was written through a view.
                self.base._fed(name, [self])
        return self


def _disturbed(
    noise: Noise, name: str, function: Callable[..., Any], args: Any, keywords: Any, is_narrow: bool
) -> Any:
    is_on_reals = any(isinstance(each, np.ndarray) and is_real(each) for each in args)
    rounds, in_place = noise.rounds(name, args, is_on_reals), keywords.get("out") is not None
    if isinstance(args[0] if args else None, np.ndarray) and name.startswith("arg"):
        is_stable = keywords.get("kind") == "stable" and not is_real(args[0])
        if name in operations.RANKING and noise.tie and not is_stable:
            args = noise.untied(args[0]), *args[1:]
    if is_narrow and (name in operations.POINTWISE or name in operations.JUMPING):
        args = [noise.constant(each) if type(each) is float else each for each in args]
    if not rounds:
        return function(*args, **keywords)
    reals = [each for each in args if isinstance(each, np.ndarray) and each.dtype.kind == "f"]
    axis = keywords.get("axis", args[1] if len(args) > 1 and len(reals) == 1 else None)
    is_axis = axis is None or isinstance(axis, int | tuple)
    terms = operations.terms_summed(name, [x.shape for x in reals], axis if is_axis else None)
    operands: list[Any] = [each.copy() for each in reals] if in_place else reals
    if error := noise.on_operands(name, terms):
        args = [
            noise.shake_operand(np.array(x), name, error) if any(x is each for each in reals) else x
            for x in args
        ]
    result = function(*args, **keywords)
    if not (isinstance(result, np.ndarray | np.floating) and result.dtype.kind == "f"):
        return result
    operands += [each for each in args if type(each) is float]
    # It may be a view of an operand, which must stay as it is.
    values = np.asarray(result) if in_place else np.array(result)
    noise.disturb(values, name, operands, is_narrow, terms)
    return result if in_place else values
