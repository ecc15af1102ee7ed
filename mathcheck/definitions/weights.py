"""The tensors that two modules share, as arguments of their own."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from mathcheck.errors import CannotCheck, listed
from mathcheck.frameworks import pairing
from mathcheck.frameworks.base import Held, Prepared
from mathcheck.judging.precision import DTYPES, Array
from mathcheck.judging.remarks import Gap
from mathcheck.properties.inputs.arguments import HELD, Argument
from mathcheck.properties.inputs.domains import Parameter
from mathcheck.properties.inputs.given import Fixed


class Shared(NamedTuple):
    arguments: list[Argument]
    renamed: dict[str, str]
    """The kernel's name for each parameter that the definition calls otherwise."""
    gaps: list[Gap]
    """The parameters that could not be made arguments."""


def shared(kernel: Prepared, definition: Prepared, vary: bool) -> Shared:
    ours, theirs = definition.held(), kernel.held()
    twins = pairing.pair(_parameters(ours, theirs), _parameters(theirs, ours))
    arguments, unequal, frozen = [], [], []
    for name, own in ((name, own) for name, own in ours.items() if name in twins):
        other = theirs[twins[name]]
        if own.is_parameter and own.values.size != other.values.size:
            raise CannotCheck(
                f"The parameter {name} has shape {other.values.shape} in the function and "
                f"{own.values.shape} in the definition. Build both with the same sizes, or give it "
                "another name."
            )
        is_same = pairing.is_same_weight(own.values, other.values)
        if is_frozen := own.requires_grad and not other.requires_grad:
            frozen.append(name)
        if is_same and (own.is_parameter or _is_statistic(name, own.values)):
            arguments.append(
                _argument(name, other.values, own.is_parameter and not is_frozen, vary)
            )
        elif own.is_parameter:
            unequal.append(name)

    extra = [name for name in theirs if name not in twins.values() and theirs[name].is_parameter]
    lacking = [
        name
        for name, own in ours.items()
        if vary and own.is_parameter and name not in twins and is_constant(own.values)
    ]
    # A module that holds nothing else cannot have packed these, or folded them into other weights.
    if kernel.is_module and not (unequal or extra):
        arguments += [_argument(name, ours[name].values, False, vary) for name in lacking]
        lacking = []
    renamed = {name: twin for name, twin in twins.items() if name != twin}
    return Shared(arguments, renamed, [*_gaps(unequal, extra if ours else [], lacking, frozen)])


def is_constant(values: Array) -> bool:
    """As a weight of ones or a bias of zeros is, which hides a fault."""
    return bool(values.size and (values == values.flat[0]).all() and np.isfinite(values.flat[0]))


def _parameters(held: Mapping[str, Held], others: Mapping[str, Held]) -> dict[str, Array]:
    """Those that may have a twin. A buffer has one only by its name."""
    return {name: each.values for name, each in held.items() if each.is_parameter or name in others}


def _argument(name: str, values: Array, is_trained: bool, vary: bool) -> Argument:
    dtype = values.dtype.name
    is_varied = vary and is_constant(values) and dtype in DTYPES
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


def _gaps(
    unequal: list[str], extra: list[str], lacking: list[str], frozen: list[str]
) -> Iterator[Gap]:
    if unequal:
        yield Gap(
            f"other values and the gradients of {listed(unequal)}, which differ between the two "
            "modules (load_state_dict makes them equal)"
        )
    if extra:
        yield Gap(f"other values and the gradients of {listed(extra)}, which the definition lacks")
    if lacking:
        yield Gap(f"other values of {listed(lacking)}: the function has no parameter to match")
    if frozen:
        yield pairing.frozen_gap(frozen)
