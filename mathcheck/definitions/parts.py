"""Cuts a very large input down to some of its rows, where the definition treats each row alone.

The definition, and the whole search, then work on that part. The kernel gets the real size: the
part, repeated. So its float64 copies, which take over 100 bytes an element, stay small.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from mathcheck.errors import CannotCheck
from mathcheck.properties.inputs.cases import Case
from mathcheck.properties.inputs.forms import Argument, Form, Repeats
from mathcheck.properties.inputs.recipes import Recipe
from mathcheck.properties.precision import Array

_LARGE, _PART, _MOST_WHOLE = 2**23, 2**20, 2**26
"""Past the first, an input is cut to about the second. If it cannot be, the third takes 9 GB."""

_FEWEST_ROWS = 5


def in_parts(form: Form, results: Callable[[Case], list[Array]], can_cut: bool) -> Form:
    """`results` runs the definition, and gives nothing if it raises."""
    inputs = [each for each in form.arguments if not each.is_held]
    largest = max(inputs, key=_size)
    if _size(largest) > _LARGE and can_cut:
        for axis, names in _cuts(largest, inputs):
            rows = _rows(largest, axis)
            part = replace(
                form,
                arguments=tuple(
                    _cut(each, axis, rows) if each.name in names else each
                    for each in form.arguments
                ),
            )
            if max(map(_size, part.arguments)) <= _MOST_WHOLE and _is_row_by_row(
                part, names, axis, results
            ):
                shared = (
                    replace(each, differentiable=each.differentiable and each.name in names)
                    for each in part.arguments
                )
                repeats = Repeats(names, axis, rows, int(largest.dims[axis]))
                return replace(part, arguments=tuple(shared), repeats=repeats)
    if _size(largest) > _MOST_WHOLE:
        raise CannotCheck(
            f"{largest.name} has {_size(largest):,} elements. Past {_MOST_WHOLE:,}, every size "
            "must "
            "be fixed, and the definition must treat the rows along some axis one by one. Shorten "
            "a dimension that the kernel is not built for."
        )
    return form


def _size(argument: Argument) -> int:
    return math.prod(dim for dim in argument.dims if isinstance(dim, int))


def _cuts(largest: Argument, inputs: list[Argument]) -> Iterator[tuple[int, frozenset[str]]]:
    """An axis, and the arguments to cut along it: all that fit, or with a square weight, fewer."""
    for axis, length in enumerate(largest.dims):
        fitting = [each for each in inputs if each.dims[axis : axis + 1] == (length,)]
        if int(length) > 2 * _rows(largest, axis):
            yield axis, frozenset(each.name for each in fitting)
            yield (
                axis,
                frozenset(each.name for each in fitting if each is largest or each.role == "out"),
            )


def _rows(argument: Argument, axis: int) -> int:
    """A prime, so that no block of a kernel, and no offset that wraps, lines up with the
    repeats."""
    most = max(_FEWEST_ROWS, _PART * int(argument.dims[axis]) // _size(argument))
    return next(n for n in range(most, 1, -1) if all(n % k for k in range(2, math.isqrt(n) + 1)))


def _cut(argument: Argument, axis: int, rows: int) -> Argument:
    domain = argument.domain
    if (values := getattr(domain, "values", None)) is not None:
        domain = replace(domain, values=values.take(np.arange(rows), axis))  # type: ignore[type-var]
    return replace(
        argument, domain=domain, dims=(*argument.dims[:axis], rows, *argument.dims[axis + 1 :])
    )


def _is_row_by_row(
    part: Form, names: frozenset[str], axis: int, results: Callable[[Case], list[Array]]
) -> bool:
    """Whether other rows, more of them and in another order, give the same results each."""
    case = Recipe(part, {}, source="given").build()
    rows = case.args[min(names)].shape[axis]
    order = np.random.default_rng(0).integers(rows, size=rows + 2)
    mixed = case.with_arrays({name: case.args[name].take(order, axis) for name in names})
    plain, again = results(case), results(mixed)
    return (
        bool(plain)
        and len(plain) == len(again)
        and all(
            y.shape[axis : axis + 1] == (rows,)
            and z.shape == y.take(order, axis).shape
            and np.allclose(z, y.take(order, axis), rtol=1e-9, atol=1e-12, equal_nan=True)
            for y, z in zip(plain, again, strict=True)
        )
    )
