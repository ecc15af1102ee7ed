"""Checks what a user passes to the interface, and makes the engine's records from it."""

import operator
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mathcheck.definitions.study import op_from_definition
from mathcheck.engine.target import Function, Settings, Target, name_of
from mathcheck.errors import CannotCheck, describe, unknown
from mathcheck.names import dtype_named, op_named
from mathcheck.properties.inputs.forms import Axis
from mathcheck.properties.inputs.limits import Limits
from mathcheck.properties.inputs.recipes import Recipe
from mathcheck.properties.laws.law import Law
from mathcheck.properties.ops import Op

MOST_EFFORT = 1000


def make_settings(seed: int = 0, effort: int = 1, strict: bool = False) -> Settings:
    if not (isinstance(seed, int | np.integer) and seed >= 0):
        raise CannotCheck(f"seed must be a whole number, 0 or more, not {seed!r}.")
    if not (isinstance(effort, int) and 1 <= effort <= MOST_EFFORT):
        raise CannotCheck(f"effort must be a whole number from 1 to {MOST_EFFORT}, not {effort!r}.")
    return Settings(int(seed), effort, frozenset({"overflow", "tail"} if strict else ()))


def make_target(
    fn: Function,
    op: str | Function,
    dtype: str,
    *,
    inputs: Sequence[Any] | None = None,
    axis: Axis = None,
    options: Mapping[str, Any] | None = None,
    grad: Function | None = None,
    gradients: bool = True,
    framework: str | None = None,
    device: str = "cpu",
    laws: Iterable[Law | Function] = (),
    limits: Limits | None = None,
) -> Target:
    laws = list(laws) if isinstance(laws, Iterable) else [laws]
    for name, function in [("fn", fn), *[("grad", grad)] * (grad is not None)]:
        if not callable(function):
            raise CannotCheck(f"{name} must be a function, not {function!r}.")
    if not all(isinstance(each, Law) or callable(each) for each in laws):
        raise CannotCheck("laws must be functions of f and the op's arguments.")
    if isinstance(op, str) and inputs is not None:
        raise CannotCheck(f"inputs describes a definition's arguments; {op} has its own.")
    record = (
        op_named(op)
        if isinstance(op, str)
        else op_from_definition(_instance(op), inputs, framework)
    )
    limits = limits or Limits()
    return Target(
        _instance(fn),
        record,
        name_of(fn),
        dtype,
        valid_axis(record, axis),
        valid_options(record, options or {}),
        grad,
        gradients,
        framework,
        device,
        tuple(each if isinstance(each, Law) else Law(each) for each in laws),
        _valid_limits(record, limits, options or {}),
        {"op": op, "inputs": record.signature if inputs else None},
    )


def _instance(fn: Function) -> Function:
    """A class, such as a module's, stands for an instance. An `autograd.Function` has none."""
    if not isinstance(fn, type) or hasattr(fn, "backward"):
        return fn
    try:
        instance: Function = fn()
    except Exception as error:
        raise CannotCheck(
            f"{fn.__name__} is a class that needs arguments; name an instance. {describe(error)}"
        ) from error
    return instance


def valid_axis(op: Op, axis: Any) -> Axis:
    if axis is None:
        return None
    if not op.signature.axes:
        raise CannotCheck(f"{op.name} has no axis, but axis={axis!r} was given.")
    if isinstance(axis, tuple) and axis in op.signature.axes:
        return axis
    if isinstance(axis, int | np.integer) and -4 <= axis < 4:
        return operator.index(axis)
    raise CannotCheck(f"axis must be a whole number from -4 to 3, not {axis!r}.")


def valid_options(op: Op, options: Mapping[str, Any]) -> dict[str, Any]:
    """The options, once the reference has taken them."""
    for name in options:
        if name not in op.options:
            raise unknown(f"option of {op.name}:", name, op.options)
    if options:
        signature, every = op.signature, {**op.defaults, **options}
        axis = signature.axes[0] if signature.axes else None
        try:
            form = signature.form(signature.ranks[0], axis, len(signature.names), every)
            next(op.oracle.values(Recipe(form, form.usual).build()))
        except (ValueError, TypeError) as error:
            raise CannotCheck(f"Bad options {dict(options)!r} for {op.name}: {error}") from error
    return dict(options)


def _valid_limits(op: Op, limits: Limits, options: Mapping[str, Any]) -> Limits:
    if not isinstance(limits, Limits):
        raise CannotCheck(f"limits must be a mathcheck.Limits, not {limits!r}.")
    signature = op.signature
    form = signature.form(
        max(signature.ranks), None, len(signature.names), {**op.defaults, **options}
    )
    for dim in limits.named_dims - set(form.usual):
        raise unknown(f"dimension of {op.name}:", dim, form.usual)
    try:
        limits.fit(form, form.usual)
    except ValueError as error:
        raise CannotCheck(f"Bad limits: {error}.") from error
    return replace(limits, returns=dtype_named(limits.returns)) if limits.returns else limits
