"""For a case that is part of a very large input: the whole, and its results folded back."""

from collections.abc import Mapping

import numpy as np

from mathcheck.properties.inputs.cases import Case
from mathcheck.properties.inputs.forms import Repeats
from mathcheck.properties.laws.law import Broken
from mathcheck.properties.precision import Array


def whole(case: Case) -> Case:
    if not (repeats := case.form.repeats):
        return case
    rows = np.arange(repeats.length) % repeats.rows
    names = [*repeats.names, *case.cotangents]
    return case.with_arrays({name: case.arrays[name].take(rows, repeats.axis) for name in names})


def folded(results: Mapping[str, Array], repeats: Repeats) -> list[dict[str, Array]]:
    """Each result on the first repeat, and then its least and its greatest over all of them."""
    each = {name: _folded(name, values, repeats) for name, values in results.items()}
    return [{name: three[i] for name, three in each.items()} for i in range(3)]


def _folded(name: str, values: Array, repeats: Repeats) -> list[Array]:
    if values.shape[repeats.axis : repeats.axis + 1] != (repeats.length,):
        raise Broken(
            f"{name} has shape {values.shape}, without the {repeats.length:,} rows of its input"
        )
    rows = np.moveaxis(values, repeats.axis, 0)
    first, low, high = (rows[: repeats.rows].copy() for _ in range(3))
    for start in range(repeats.rows, repeats.length, repeats.rows):
        part = rows[start : start + repeats.rows]
        if part.tobytes() != first[: len(part)].tobytes():
            np.minimum(low[: len(part)], part, out=low[: len(part)])
            np.maximum(high[: len(part)], part, out=high[: len(part)])
    return [np.moveaxis(each, 0, repeats.axis) for each in (first, low, high)]
