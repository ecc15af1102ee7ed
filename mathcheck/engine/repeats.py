"""For a case that is part of a large input: the whole, and its results folded back."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from mathcheck.judging.precision import Array, is_identical, widen
from mathcheck.judging.residuals import SLICE
from mathcheck.properties.inputs.cases import Case
from mathcheck.properties.inputs.repeats import Repeats
from mathcheck.properties.inputs.shapes import resized
from mathcheck.properties.laws.law import Broken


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


class Fold(NamedTuple):
    """Results in the size of the part, and the row of the whole that each element came from."""

    values: dict[str, Array]
    rows: dict[str, Array]


def folded(results: Mapping[str, Array], repeats: Repeats, are_gradients: bool) -> list[Fold]:
    """Each result on the first repeat; with each row from the repeat that is least like the first;
    and its least and its greatest over all of them."""
    folds = [Fold({}, {}) for _ in range(4)]
    for name, values in results.items():
        is_pooled = repeats.pools(name, are_gradients)
        four, rows = ([values.copy()] * 4, []) if is_pooled else _folded(name, values, repeats)
        for fold, each in zip(folds, four, strict=True):
            fold.values[name] = each
        for fold, each in zip(folds[2:], rows, strict=False):
            fold.rows[name] = each
    return folds


def _folded(name: str, values: Array, repeats: Repeats) -> tuple[list[Array], list[Array]]:
    if values.shape[repeats.axis : repeats.axis + 1] != (repeats.length,):
        raise Broken(
            f"{name} has shape {values.shape}, without the {repeats.length:,} rows of its input"
        )
    rows = np.moveaxis(values, repeats.axis, 0)
    numbers = np.arange(len(rows)).reshape(-1, *[1] * (rows.ndim - 1))
    first, oddest, low, high = four = np.empty((4, repeats.rows, *rows.shape[1:]), rows.dtype)
    origins = np.empty((2, *first.shape), np.int32)
    furthest, seen = np.zeros(repeats.rows), 0
    for stretch, own in repeats.stretches():
        part = rows[stretch]
        if own.stop > seen:
            four[:, own], origins[:, own], seen = part, numbers[stretch], own.stop
        if is_identical(part, first[own]):
            continue
        for most, origin, beats in zip((low, high), origins, (np.less, np.greater), strict=True):
            is_further = beats(part, most[own]) | np.isnan(part)
            np.copyto(most[own], part, where=is_further)
            np.copyto(origin[own], numbers[stretch], where=is_further)
        if first[0].size >= SLICE:  # Among short rows, the oddest would be so by chance.
            gaps = np.subtract(widen(part), widen(first[own]), dtype=float).reshape(len(part), -1)
            distance = np.vecdot(gaps, gaps)
            odder = np.flatnonzero(distance > furthest[own])
            oddest[own][odder], furthest[own][odder] = part[odder], distance[odder]
    return [*np.moveaxis(four, 1, repeats.axis + 1)], [*np.moveaxis(origins, 1, repeats.axis + 1)]
