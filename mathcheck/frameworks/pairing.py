"""Which weight of one module stands for which of another, and whether the two are the same.

`compare`, `locate` and `vet` all decide that here. The arrays may be of any framework.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from mathcheck.errors import listed
from mathcheck.frameworks import as_numpy
from mathcheck.judging.dtypes import coarsest
from mathcheck.judging.precision import FLOAT64, Array, Precision, is_identical, is_real, widen
from mathcheck.judging.remarks import Gap, Topic

_FINGERPRINT = 64
"""So many elements tell two random draws apart."""

_Weights = Mapping[str, Any]


def pair(ours: _Weights, theirs: _Weights, by_order: bool = False) -> dict[str, str]:
    """Their name for each of our weights that has a twin.

    Weights pair by name. The others pair if no third has their shape and values, or else those and
    the last two words of their names. With `by_order`, any that are left pair by shape, in turn.
    """
    twins = {name: name for name in ours if name in theirs}

    def unpaired() -> tuple[list[str], list[str]]:
        taken = set(twins.values())
        return [n for n in ours if n not in twins], [n for n in theirs if n not in taken]

    starts = [
        {name: as_numpy(weights[name].reshape(-1)[:_FINGERPRINT]) for name in names}
        for weights, names in zip((ours, theirs), unpaired(), strict=True)
    ]
    precision = coarsest(x.dtype.name for each in starts for x in each.values()) or FLOAT64

    def by_values(words: int) -> Callable[[int, str], Hashable]:
        return lambda side, name: (
            by_shape(side, name),
            _rounded(starts[side][name], precision).tobytes(),
            *re.split(r"[._]", name)[::-1][:words],
        )

    def by_shape(side: int, name: str) -> Hashable:
        return tuple((ours, theirs)[side][name].shape)

    for likeness in (by_values(0), by_values(2), *([by_shape] if by_order else [])):
        alike = defaultdict[Hashable, tuple[list[str], list[str]]](lambda: ([], []))
        for side, names in enumerate(unpaired()):
            for name in names:
                alike[likeness(side, name)][side].append(name)
        for mine, others in alike.values():
            if likeness is by_shape or len(mine) == len(others) == 1:
                twins.update(zip(mine, others, strict=False))
    return twins


def is_same_weight(first: Any, second: Any, through: Precision | None = None) -> bool:
    """Whether they are equal once both are rounded to the coarser one's dtype.

    A layer that is kept in float32 may have been `through` a narrower dtype on the way.
    """
    if first is second or tuple(first.shape) != tuple(second.shape):
        return first is second
    a, b = as_numpy(first), as_numpy(second)
    if (precision := coarsest([a.dtype.name, b.dtype.name])) is None:
        return _are_equal(a, b)
    return _are_equal(_rounded(a, precision), _rounded(b, precision)) or bool(
        through and _are_equal(a, _rounded(b, through))
    )


def frozen_gap(names: Sequence[str]) -> Gap:
    """For weights that the definition trains, and that get no gradient from the user's code."""
    return Gap(
        f"the gradients of {listed(names)}, which require grad in the definition alone (if that is "
        "meant, freeze them there too)",
        Topic.GRADIENTS,
    )


def _rounded(values: Array, precision: Precision) -> Array:
    with np.errstate(over="ignore"):
        return values.astype(precision.dtype, copy=False) if is_real(values) else values


def _are_equal(a: Array, b: Array) -> bool:
    is_copy = a.dtype == b.dtype and is_identical(a, b)
    return is_copy or np.array_equal(widen(a), widen(b), equal_nan=is_real(a) and is_real(b))
