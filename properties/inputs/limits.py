"""Limits that a user declares for a function, which the search then keeps to."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import TypeVar

from mathcheck.errors import CannotCheck, unknown
from mathcheck.judging.precision import DTYPES, FLOAT8, Precision
from mathcheck.properties.inputs.arguments import Argument
from mathcheck.properties.inputs.cases import Case
from mathcheck.properties.inputs.domains import Real
from mathcheck.properties.inputs.forms import Form
from mathcheck.properties.inputs.shapes import Sizes

_T = TypeVar("_T")

MOST_WHOLE = 2**26
"""The most elements of an input that is judged whole. They take 9 GB."""

_MOST_WORK = 5_000_000
"""Elements in one case. The oracle takes about a second on that many."""


@dataclass(frozen=True, kw_only=True, repr=False)
class Limits:
    """What a function does not promise.

    `max_length`, `multiple_of` and `lengths` apply to the op's own axis. As mappings they apply
    to dimensions by name: `lengths={"dim": [64, 128]}`.
    """

    contiguous: bool = False
    """It takes only contiguous arrays."""
    max_length: int | Mapping[str, int] | None = None
    multiple_of: int | Mapping[str, int] | None = None
    lengths: Sequence[int] | Mapping[str, Sequence[int]] | None = None
    """It takes only these lengths."""
    ranks: Sequence[int] | None = None
    """It takes only arrays of these ranks."""
    values: tuple[float, float] | Mapping[str, tuple[float, float]] | None = None
    """It takes only real arguments in this closed range. A mapping gives it for some, by name."""
    same_shapes: bool = False
    """It takes only the shapes of its examples."""
    in_place: bool = False
    """It may overwrite its arguments. If it returns None, the first one is the result."""
    returns: str | None = None
    """It returns this dtype, and is held to its accuracy."""
    operands: str | None = None
    """It rounds the operands of its products to `"tf32"`, or to this narrower dtype."""
    finite: bool = False
    """Its callers never leave NaN in the elements that it does not use."""
    rtol: float = 0.0
    atol: float = 0.0
    """It is approximate, and may be off by `atol + rtol · |exact|` more than a sound function."""

    def __post_init__(self) -> None:
        for name in ("max_length", "multiple_of", "lengths", "ranks"):
            limit = getattr(self, name)
            for value in limit.values() if isinstance(limit, Mapping) else [limit]:
                listed = name in ("lengths", "ranks")
                sizes = value if listed else [value]
                whole = isinstance(sizes, Sequence) and all(
                    isinstance(n, int) and n > 0 for n in sizes
                )
                if value is not None and not (whole and sizes):
                    wanted = "a list of whole numbers" if listed else "a whole number"
                    raise ValueError(f"{name} must be {wanted} above 0, not {value!r}")
        for ends in self.values.values() if isinstance(self.values, Mapping) else [self.values]:
            is_range = isinstance(ends, Sequence) and len(ends) == 2 and ends[0] < ends[1]
            if not is_range and self.values is not None:
                raise ValueError(f"values must be (low, high) with low < high, not {ends!r}")
        if not (0 <= self.rtol < math.inf and 0 <= self.atol < math.inf):
            raise ValueError("rtol and atol must be finite and not negative")

    def __repr__(self) -> str:
        stated = (field.name for field in fields(self) if getattr(self, field.name))
        return f"Limits({', '.join(f'{name}={getattr(self, name)!r}' for name in stated)})"

    @property
    def named_dims(self) -> set[str]:
        limits = (self.max_length, self.multiple_of, self.lengths)
        return {dim for limit in limits if isinstance(limit, Mapping) for dim in limit}

    def narrow(self, form: Form, dtype: str) -> Form:
        """The form in a dtype, with its real arguments held to the declared range."""
        form = replace(form, dtype=Precision.of(dtype))
        if self.returns in DTYPES:
            precision = Precision.of(self.returns)
        else:
            precision = max(form.precision, form.dtype, key=lambda each: each.eps)
        rounded = Precision.of("float16" if self.operands == "tf32" else self.operands or dtype)
        if self.operands and rounded.eps > precision.eps:
            precision = replace(precision, operands=rounded.eps)
            if self.operands != "tf32":  # It has the digits of float16 and the range of float32.
                underflow, span = (
                    max(precision.underflow, rounded.underflow),
                    (rounded.subnormal, rounded.max),
                )
                precision = replace(precision, operand_range=span, underflow=underflow)
        stored = form.stored | ({str(self.returns)} & FLOAT8.keys())
        form = replace(form, precision=precision, stored=stored)
        if self.values is None:
            return form
        return replace(form, arguments=tuple(map(self._within_range, form.arguments)))

    def _within_range(self, argument: Argument) -> Argument:
        domain = argument.domain
        if isinstance(self.values, Mapping):
            ends = self.values.get(argument.name, self.values.get(argument.root))
            if ends and not isinstance(domain, Real):
                raise CannotCheck(
                    f"Bad limits: {argument.name} holds no real numbers that vary freely."
                )
        else:
            ends = self.values if isinstance(domain, Real) and domain.holds_anything else None
        if not (ends and isinstance(domain, Real)):
            return argument
        low, high = max(domain.low, ends[0]), min(domain.high, ends[1])
        if not low < high:
            raise CannotCheck(f"Bad limits: {argument.name} cannot lie in {tuple(ends)}.")
        return replace(argument, domain=replace(domain, low=low, high=high))

    def fit(self, form: Form, sizes: Sizes) -> dict[str, int]:
        """The nearest sizes that the function takes."""
        if not (self.max_length or self.multiple_of or self.lengths):
            return dict(sizes)
        fitted = {dim: self._fit(form, dim, size) for dim, size in sizes.items()}
        if (
            form.space.flat
            and isinstance(self.max_length, int)
            and form.elements(fitted) > self.max_length
        ):
            return {dim: size if dim in form.space.lengths else 1 for dim, size in fitted.items()}
        return fitted

    def require_feasible(self, form: Form) -> None:
        """Raises `CannotCheck` if they name no argument, or ask for lengths that cannot be made."""
        names = [name for each in form.arguments for name in dict.fromkeys((each.root, each.name))]
        for name in self.values.keys() - set(names) if isinstance(self.values, Mapping) else ():
            raise unknown("argument in Limits(values=...):", name, names)
        try:
            usual = self.fit(form, form.space.usual)
        except ValueError as error:
            raise CannotCheck(f"Bad limits: {error}.") from error
        most = max(MOST_WHOLE, _work(form, form.space.usual))
        for dim in sorted(usual, key=usual.__getitem__, reverse=True):
            longest = max(_for(self.lengths, form, dim) or [usual[dim]])
            if (work := _work(form, usual | {dim: longest})) > most:
                raise CannotCheck(
                    f"Bad limits: with {dim} = {longest:,}, a batch takes the room of "
                    f"{int(work):,} elements, and the limit is {MOST_WHOLE:,}. Declare shorter "
                    "lengths."
                )

    def afford(self, form: Form, sizes: Sizes) -> dict[str, int]:
        """`fit`, shortening the longest dimension where rounding the others up made a case huge."""
        work = partial(_work, form)
        if (fitted := self.fit(form, sizes)) == sizes:
            return fitted
        most = max(work(sizes), _MOST_WORK)
        while work(fitted) > most:
            halved = [
                self.fit(form, {**fitted, dim: max(1, fitted[dim] // 2)})
                for dim in sorted(fitted, key=fitted.__getitem__, reverse=True)
            ]
            smaller = next((each for each in halved if work(each) < work(fitted)), None)
            if smaller is None:
                break
            fitted = smaller
        return fitted

    def admits(self, case: Case) -> bool:
        in_range = (
            argument.domain.holds(values)
            for argument, values in zip(case.form.arguments, case.wide, strict=False)
            if isinstance(argument.domain, Real)
        )
        return self.fit(case.form, case.sizes) == case.sizes and all(in_range)

    def _fit(self, form: Form, dim: str, size: int) -> int:
        step = _for(self.multiple_of, form, dim) or 1
        longest = _for(self.max_length, form, dim)
        if listed := _for(self.lengths, form, dim):
            return min(listed, key=lambda length: abs(math.log(length / size)))
        if longest and longest < step:
            raise ValueError(f"no length up to {longest} is a multiple of {step}")
        size = -(-size // step) * step
        return min(size, longest // step * step) if longest else size


def _work(form: Form, sizes: Sizes) -> float:
    """In elements. An op may pair each index of one dimension with each of every other."""
    return max(form.elements(sizes), math.prod(sizes.values()) / 16)


def _for(limit: _T | Mapping[str, _T] | None, form: Form, dim: str) -> _T | None:
    if isinstance(limit, Mapping):
        return limit.get(dim)
    return limit if dim in form.space.lengths else None
