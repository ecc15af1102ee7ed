"""The tensors that two modules share by name, as arguments of their own."""

from collections.abc import Iterator

import numpy as np

from mathcheck.errors import CannotCheck, listed
from mathcheck.frameworks.base import Prepared
from mathcheck.properties.inputs.domains import Parameter
from mathcheck.properties.inputs.forms import HELD, Argument
from mathcheck.properties.inputs.given import Fixed
from mathcheck.properties.precision import DTYPES, Array, widen


def shared(kernel: Prepared, definition: Prepared, vary: bool) -> tuple[list[Argument], list[str]]:
    """The arguments, and in words the parameters that could not be made such."""
    ours, theirs = definition.held(), kernel.held()
    arguments, unequal = [], []
    for name in (name for name in ours if name in theirs):
        (values, is_trained), (other, _) = ours[name], theirs[name]
        if values.shape != other.shape and is_trained:
            raise CannotCheck(
                f"The parameter {name} has shape {other.shape} in the function and {values.shape} "
                "in the definition. Build both with the same sizes, or give it another name."
            )
        if not np.array_equal(widen(values.astype(other.dtype)), widen(other), equal_nan=True):
            unequal += [name] * is_trained
        elif is_trained or _is_statistic(name, values):
            arguments.append(_argument(name, other, is_trained, vary))
    alone = [name for name, (_, is_trained) in theirs.items() if is_trained and name not in ours]
    return arguments, list(_left_out(unequal, alone if ours else []))


def _argument(name: str, values: Array, is_trained: bool, vary: bool) -> Argument:
    # A trained value shows a fault by itself, but a 1 or a 0 hides one.
    is_constant = values.size and (values == values.flat[0]).all() and np.isfinite(values.flat[0])
    dtype = values.dtype.name
    is_varied = vary and is_constant and dtype in DTYPES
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


def _left_out(unequal: list[str], alone: list[str]) -> Iterator[str]:
    if unequal:
        yield (
            f"other values and the gradients of {listed(unequal)}, which differ between the two "
            "modules (load_state_dict makes them equal)"
        )
    if alone:
        yield f"other values and the gradients of {listed(alone)}, which the definition lacks"
