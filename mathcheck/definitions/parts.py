"""Cuts a large input down to some of its rows, where the definition takes them one by one.

The definition, and the whole search, then work on that part. The kernel gets the real size: the
part, repeated. So its float64 copies, which take over 100 bytes an element, stay small.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

import numpy as np

from mathcheck.errors import CannotCheck
from mathcheck.judging.precision import Array, is_identical, is_real
from mathcheck.properties.inputs.arguments import Argument
from mathcheck.properties.inputs.cases import Case
from mathcheck.properties.inputs.forms import Form
from mathcheck.properties.inputs.limits import MOST_WHOLE
from mathcheck.properties.inputs.recipes import Recipe
from mathcheck.properties.inputs.repeats import Repeats
from mathcheck.properties.inputs.shapes import resized

_LARGE, _PART = 2**18, 2**16
"""From the first on, an input is cut to about the second."""

_MOST_TESTED = 2**22
"""The definition runs on up to this many elements, to show that it can be cut. Up to here a total
is not cut at all, since it cannot show which of two equal rows was read."""

_FEWEST_ROWS = 4

_GROWTH = (0, 0.5, 1)
"""The power of the number of rows by which a mean, a norm and a sum grow."""

Results = Callable[[Case], Mapping[str, Array]]
"""Runs the definition, and gives nothing if it raises."""


def in_parts(form: Form, results: Results, can_cut: bool) -> Form:
    inputs = [each for each in form.arguments if not each.is_held]
    largest = max(inputs, key=_size)
    for cut in _cuts(largest, inputs) if _size(largest) >= _LARGE and can_cut else ():
        arguments = tuple(
            _cut(each, cut) if each.name in cut.uncut else each for each in form.arguments
        )
        part = replace(form, arguments=arguments)
        if max(map(_size, arguments)) <= MOST_WHOLE and (repeats := _proved(part, cut, results)):
            return replace(part, repeats=repeats)
    if _size(largest) > MOST_WHOLE:
        raise CannotCheck(
            f"{largest.name} has {_size(largest):,} elements. Past {MOST_WHOLE:,}, every size "
            "must be fixed, and the definition must take the rows along some axis one by one, or "
            "add them up. Shorten a dimension that the kernel is not built for."
        )
    return form


def _size(argument: Argument) -> int:
    return math.prod(dim for dim in argument.dims if isinstance(dim, int))


def _cuts(largest: Argument, inputs: list[Argument]) -> Iterator[Repeats]:
    """Along each axis: every argument that fits, or beside a square weight or the keys of an
    attention, the largest alone. The last axis is rarely the one, unless it is the longest."""
    *leading, last = axes = list(enumerate(map(int, largest.dims)))
    leading.sort(key=lambda each: -each[1])
    for axis, length in leading + [last] * (last[1] == max(n for _, n in axes)):
        fitting = [each for each in inputs if each.dims[axis : axis + 1] == (length,)]
        alone = [each for each in fitting if each is largest or each.role == "out"]
        counts = range(max(_FEWEST_ROWS, _PART * length // _size(largest)), 1, -1)
        # With a prime, no block of a kernel, and no offset that wraps, lines up with the repeats.
        # A total needs every row equally often.
        prime = next(n for n in counts if all(n % k for k in range(2, math.isqrt(n) + 1)))
        divisors = (n for n in counts if length % n == 0 and _size(largest) > _MOST_TESTED)
        for rows in dict.fromkeys((prime, next(divisors, prime))):
            for cut in (fitting, alone)[: 1 + (len(alone) < len(fitting))]:
                if length > 2 * rows:
                    yield Repeats({each.name: each for each in cut}, axis, rows, length)


def _cut(argument: Argument, repeats: Repeats) -> Argument:
    domain, axis, rows = argument.domain, repeats.axis, repeats.rows
    if (values := getattr(domain, "values", None)) is not None:
        spread = np.linspace(0, repeats.length - 1, rows, dtype=int)  # Padding lies at one end.
        domain = replace(domain, values=values.take(spread, axis))  # type: ignore[type-var]
    return replace(argument, domain=domain, dims=resized(argument.dims, axis, rows))


def _proved(part: Form, cut: Repeats, results: Results) -> Repeats | None:
    """The cut with its totals, if more of the same rows, in another order, give the same
    results."""
    case, axis, rows = Recipe(part, {}, source="given").build(), cut.axis, cut.rows
    size, plain = max(map(_size, cut.uncut.values())), results(case)

    def on(order: Array) -> Mapping[str, Array]:
        return results(
            case.with_arrays({name: case.args[name].take(order, axis) for name in cut.uncut})
        )

    def holds(order: Array, powers: Mapping[str, float]) -> bool:
        again, times = on(order), len(order) / rows
        return again.keys() == plain.keys() and all(
            _agree(
                again[name], y * times ** powers[name] if name in powers else y.take(order, axis)
            )
            for name, y in plain.items()
        )

    def shuffled(length: int) -> Array:
        return np.random.default_rng(0).permutation(length) % rows

    uneven = on(np.arange(rows).repeat(np.arange(rows) % 3 + 1))
    pooled = [name for name, y in plain.items() if name in uneven and uneven[name].shape == y.shape]
    apart = (y.shape[axis : axis + 1] == (rows,) for name, y in plain.items() if name not in pooled)
    if not (plain and all(apart)) or (pooled and (cut.length % rows or size <= _MOST_TESTED)):
        return None
    twice = on(shuffled(2 * rows)) if pooled else {}
    powers = {
        name: power
        for name in twice.keys() & pooled
        for power in _GROWTH
        if _agree(twice[name], plain[name] * 2**power)
    }
    # A maximum is the same whichever of its repeats a kernel skips, and state cannot be scaled.
    if not all(
        name in powers.keys() - case.args.keys()
        and is_real(plain[name])
        and not _agree(uneven[name], plain[name])
        for name in pooled
    ):
        return None
    # Rows may depend on each other only when there are many, as under an expert's capacity.
    many = rows * max(3, min(cut.length, cut.length * _MOST_TESTED // size) // rows)
    lengths = (many,) if pooled else (rows + 1, max(many, cut.length * (size <= _MOST_TESTED)))
    if not all(holds(shuffled(length), powers) for length in lengths):
        return None
    return replace(cut, totals={name: (cut.length / rows) ** n for name, n in powers.items()})


def _agree(first: Array, second: Array) -> bool:
    return is_identical(first, second) or (
        first.shape == second.shape
        and np.allclose(first, second, rtol=1e-9, atol=1e-12, equal_nan=True)
    )
