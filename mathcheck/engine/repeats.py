"""For a case that is part of a large input: the whole, and its results folded back."""

from collections.abc import Mapping

import numpy as np

from mathcheck.properties.inputs.cases import Case
from mathcheck.properties.inputs.forms import Repeats, resized
from mathcheck.properties.laws.law import Broken
from mathcheck.properties.precision import Array, is_identical, widen
from mathcheck.properties.residuals import SLICE


def whole(case: Case) -> Case:
    if not (repeats := case.form.repeats):
        return case
    names = case.form.repeated & case.arrays.keys()
    return case.with_arrays({name: _whole(case.arrays[name], repeats) for name in names})


def _whole(part: Array, repeats: Repeats) -> Array:
    values = np.empty(resized(part.shape, repeats.axis, repeats.length), part.dtype)
    rows, given = values.swapaxes(0, repeats.axis), part.swapaxes(0, repeats.axis)
    for stretch, own in repeats.stretches():
        rows[stretch] = given[own]
    return values


def folded(
    results: Mapping[str, Array], repeats: Repeats, are_gradients: bool
) -> list[dict[str, Array]]:
    """Each result on the first repeat; with each row from the repeat that is least like the first;
    and its least and its greatest over all of them."""
    each = {
        name: [values.copy()] * 4
        if repeats.pools(name, are_gradients)
        else _folded(name, values, repeats)
        for name, values in results.items()
    }
    return [{name: four[i] for name, four in each.items()} for i in range(4)]


def _folded(name: str, values: Array, repeats: Repeats) -> list[Array]:
    if values.shape[repeats.axis : repeats.axis + 1] != (repeats.length,):
        raise Broken(
            f"{name} has shape {values.shape}, without the {repeats.length:,} rows of its input"
        )
    rows = np.moveaxis(values, repeats.axis, 0)
    first, oddest, low, high = four = np.empty((4, repeats.rows, *rows.shape[1:]), rows.dtype)
    furthest, seen = np.zeros(repeats.rows), 0
    for stretch, own in repeats.stretches():
        part = rows[stretch]
        if own.stop > seen:
            four[:, own], seen = part, own.stop
        if is_identical(part, first[own]):
            continue
        np.minimum(low[own], part, out=low[own])
        np.maximum(high[own], part, out=high[own])
        if first[0].size >= SLICE:  # Among short rows, the oddest would be so by chance.
            gaps = np.subtract(widen(part), widen(first[own]), dtype=float).reshape(len(part), -1)
            distance = np.vecdot(gaps, gaps)
            odder = np.flatnonzero(distance > furthest[own])
            oddest[own][odder], furthest[own][odder] = part[odder], distance[odder]
    return [np.moveaxis(each, 0, repeats.axis) for each in four]
