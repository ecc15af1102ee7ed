"""The tensors that two modules share, as arguments of their own."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from mathcheck.errors import CannotCheck, listed
from mathcheck.frameworks.base import Prepared
from mathcheck.properties.inputs.domains import Parameter
from mathcheck.properties.inputs.forms import HELD, Argument
from mathcheck.properties.inputs.given import Fixed
from mathcheck.properties.precision import DTYPES, Array, widen

_Held = Mapping[str, tuple[Array, bool]]


class Shared(NamedTuple):
    arguments: list[Argument]
    renamed: dict[str, str]
    """The kernel's name for each parameter that the definition calls otherwise."""
    left_out: list[str]
    """In words, the parameters that could not be made arguments."""


def shared(kernel: Prepared, definition: Prepared, vary: bool) -> Shared:
    ours, theirs = definition.held(), kernel.held()
    renamed = _renamed(ours, theirs)
    theirs |= {name: theirs.pop(other) for name, other in renamed.items()}
    arguments, unequal = [], []
    for name in (name for name in ours if name in theirs):
        (values, is_trained), (other, _) = ours[name], theirs[name]
        if values.size != other.size and is_trained:
            raise CannotCheck(
                f"The parameter {name} has shape {other.shape} in the function and {values.shape} "
                "in the definition. Build both with the same sizes, or give it another name."
            )
        if not np.array_equal(widen(values.astype(other.dtype)), widen(other), equal_nan=True):
            unequal += [name] * is_trained
        elif is_trained or _is_statistic(name, values):
            arguments.append(_argument(name, other, is_trained, vary))
    alone = [name for name, (_, is_trained) in theirs.items() if is_trained and name not in ours]
    hidden = [
        name
        for name, (values, is_trained) in ours.items()
        if vary and is_trained and name not in theirs and _is_constant(values)
    ]
    return Shared(arguments, renamed, list(_left_out(unequal, alone if ours else [], hidden)))


def _renamed(ours: _Held, theirs: _Held) -> dict[str, str]:
    """Parameters under different names are one if no other has their shape and values, or else
    those and the last two words of their names."""
    pairs: dict[str, str] = {}
    for words in (0, 2):
        mine = _alike(ours, {*theirs, *pairs}, words)
        others = _alike(theirs, {*ours, *pairs.values()}, words)
        pairs |= {
            names[0]: others[key][0]
            for key, names in mine.items()
            if len(names) == len(others[key]) == 1
        }
    return pairs


def _alike(held: _Held, paired: set[str], words: int) -> dict[object, list[str]]:
    groups = defaultdict[object, list[str]](list)
    for name, (values, is_trained) in held.items():
        if is_trained and name not in paired:
            ending = re.split(r"[._]", name)[::-1][:words]
            groups[values.shape, values.flat[:64].tobytes(), *ending].append(name)
    return groups


def _is_constant(values: Array) -> bool:
    return bool(values.size and (values == values.flat[0]).all() and np.isfinite(values.flat[0]))


def _argument(name: str, values: Array, is_trained: bool, vary: bool) -> Argument:
    # A trained value shows a fault by itself, but a 1 or a 0 hides one.
    dtype = values.dtype.name
    is_varied = vary and _is_constant(values) and dtype in DTYPES
    domain = (
        Parameter(float(values.flat[0]), given=values)
        if is_varied
        else Fixed(np.array(values, order="C"))
    )
    has_gradient = is_trained and dtype in DTYPES
    return Argument(HELD + name, domain, values.shape, -1, has_gradient, dtype, "parameter")


def _is_statistic(name: str, values: Array) -> bool:
    """A running mean or variance, as against a mask or a table."""
    return (
        "mask" not in name and values.ndim == 1 and bool((values == 0).all() or (values == 1).all())
    )


def _left_out(unequal: list[str], alone: list[str], hidden: list[str]) -> Iterator[str]:
    if unequal:
        yield (
            f"other values and the gradients of {listed(unequal)}, which differ between the two "
            "modules (load_state_dict makes them equal)"
        )
    if alone:
        yield f"other values and the gradients of {listed(alone)}, which the definition lacks"
    if hidden:
        yield f"other values of {listed(hidden)}: the function has no parameter to match"
