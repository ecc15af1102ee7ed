"""Hypothesis strategies for an op's arguments, for use in your own tests."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from hypothesis import strategies as st

from mathcheck.arguments import valid_axis, valid_options
from mathcheck.errors import CannotCheck
from mathcheck.judging.precision import Array
from mathcheck.names import dtype_named, op_named
from mathcheck.properties.inputs.draws import recipes
from mathcheck.properties.inputs.forms import Axis
from mathcheck.properties.inputs.layouts import LAYOUTS
from mathcheck.properties.inputs.limits import Limits
from mathcheck.properties.inputs.recipes import Recipe

__all__ = ["arguments"]


def arguments(
    op: str,
    dtype: Any = "float32",
    axis: Axis = -1,
    *,
    rank: int | None = None,
    count: int | None = None,
    options: Mapping[str, Any] | None = None,
    limits: Limits | None = None,
) -> st.SearchStrategy[tuple[Array, ...]]:
    """Valid arguments of an op, as a tuple of NumPy arrays, in the regimes that `check` crosses.

    Args:
        op: The op's name.
        dtype: The dtype of the real arguments.
        axis: The axis that the op will work along, if it has one.
        rank: The rank of the first argument: by default 2, and 4 for attention.
        count: How many arguments: by default, all that are not optional.
        options: The op's options, where they affect what is valid.
        limits: Lengths, values and layouts to keep to.
    """
    record, kept_to = op_named(op), limits or Limits()
    signature = record.signature
    rank, fewest = rank or signature.ranks[0], len(signature.names) - len(signature.optional)
    axis = valid_axis(record, axis) if signature.axes else None
    if rank not in signature.ranks or (isinstance(axis, int) and not -rank <= axis < rank):
        raise CannotCheck(f"{record.name} has no inputs of rank {rank} with axis={axis}.")
    if count is not None and not fewest <= count <= len(signature.names):
        raise CannotCheck(
            f"{record.name} takes {', '.join(signature.names)}, so count cannot be {count}."
        )
    every_option = record.defaults | valid_options(record, options or {})
    form = kept_to.narrow(
        signature.form(rank, axis, count or fewest, every_option), dtype_named(dtype)
    )
    kept_to.require_feasible(form)

    def expand(recipe: Recipe, seed: int) -> tuple[Array, ...]:
        with np.errstate(all="ignore"):
            case = replace(recipe, sizes=kept_to.afford(form, recipe.sizes), seed=seed).build()
        return tuple(map(case.laid_out, case.args))

    layouts = ["contiguous"] if kept_to.contiguous else list(LAYOUTS)
    return st.builds(expand, recipes([form], layouts), st.integers(0, 2**32))
