"""Checks what a user passes to the interface, and makes the engine's records from it."""

import operator
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from mathcheck.definitions.op import dtype_for, op_from_definition
from mathcheck.engine.target import Function, Settings, Target, name_of
from mathcheck.errors import CannotCheck, located, unknown
from mathcheck.frameworks.state import isolated, seeded
from mathcheck.judging.precision import REALS
from mathcheck.judging.remarks import NoteKind
from mathcheck.marks import unmarked
from mathcheck.names import dtype_named, dtypes_named, op_named
from mathcheck.properties.inputs.forms import Axis
from mathcheck.properties.inputs.limits import Limits
from mathcheck.properties.inputs.recipes import Recipe
from mathcheck.properties.laws.law import Law
from mathcheck.properties.ops import Op

LEAST_EFFORT, MOST_EFFORT = 0.01, 1000

_STRICT: frozenset[NoteKind] = frozenset({"overflow", "tail", "nan", "fragile", "domain", "size"})
"""The notes that `strict` makes failures."""


def make_settings(
    seed: int = 0, effort: float = 1, strict: bool = False, time_limit: float | None = None
) -> Settings:
    if not (isinstance(seed, int | np.integer) and seed >= 0):
        raise CannotCheck(f"seed must be a whole number, 0 or more, not {seed!r}.")
    if not (isinstance(effort, int | float) and LEAST_EFFORT <= effort <= MOST_EFFORT):
        raise CannotCheck(
            f"effort must be a number from {LEAST_EFFORT} to {MOST_EFFORT}, not {effort!r}."
        )
    if not (time_limit is None or (isinstance(time_limit, int | float) and time_limit > 0)):
        raise CannotCheck(f"time_limit must be a number of seconds above 0, not {time_limit!r}.")
    effort = int(effort) if effort == int(effort) else effort
    return Settings(int(seed), effort, _STRICT if strict else frozenset(), time_limit=time_limit)


@isolated()
def dtypes_to_check(dtype: Any, op: Any, inputs: Any) -> list[str]:
    """Those that were asked for. With none, that of the inputs, or else float32."""
    if dtype is not None:
        return dtypes_named(dtype)
    return ["float32" if isinstance(op, str) else dtype_for(_instance(op), inputs)]


@isolated()
def make_target(
    fn: Function,
    op: str | Function,
    dtype: str,
    settings: Settings = Settings(),  # noqa: B008
    *,
    inputs: Any = None,
    axis: Axis = None,
    options: Mapping[str, Any] | None = None,
    grad: Function | None = None,
    gradients: bool | None = None,
    framework: str | None = None,
    device: str = "cpu",
    laws: Iterable[Law | Function] = (),
    limits: Limits | None = None,
) -> Target:
    laws = list(laws) if isinstance(laws, Iterable) else [laws]
    for name, function in [("fn", fn), *[("grad", grad)] * (grad is not None)]:
        if not callable(unmarked(function)):
            raise CannotCheck(f"{name} must be a function, not {function!r}.")
    if not all(isinstance(each, Law) or callable(each) for each in laws):
        raise CannotCheck("laws must be functions of f and the op's arguments.")
    gradients = None if gradients is None else bool(gradients)
    if isinstance(op, str) and inputs is not None:
        raise CannotCheck(f"inputs describes a definition's arguments; {op} has its own.")
    said = {"fn": fn, "op": op, "inputs": inputs}
    fn, limits = _instance(fn), _named_dtypes(limits or Limits())
    if isinstance(op, str):
        record = op_named(op)
    else:
        record = op_from_definition(
            fn, _instance(op), inputs, dtype, limits, framework, settings, gradients is not False
        )
    return Target(
        unmarked(fn),
        record,
        name_of(fn),
        dtype,
        valid_axis(record, axis),
        valid_options(record, options or {}),
        grad,
        gradients,
        framework,
        device,
        tuple(
            replace(each if isinstance(each, Law) else Law(each), is_users=True) for each in laws
        ),
        _valid_limits(record, limits, options or {}),
        said,
    )


def _instance(fn: Function) -> Function:
    """A class, such as a module's, stands for an instance. An `autograd.Function` has none."""
    if not isinstance(fn, type) or hasattr(fn, "backward"):
        return fn
    try:
        with seeded(0):  # Two classes with the same layers then get the same weights.
            instance: Function = fn()
    except Exception as error:
        raise CannotCheck(
            f"{fn.__name__} is a class that needs arguments; name an instance. {located(error)}"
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
            next(op.oracle.values(Recipe(form, form.space.usual).build()))
        except (ValueError, TypeError) as error:
            raise CannotCheck(f"Bad options {dict(options)!r} for {op.name}: {error}") from error
    return dict(options)


def _valid_limits(op: Op, limits: Limits, options: Mapping[str, Any]) -> Limits:
    signature = op.signature
    form = signature.form(
        max(signature.ranks), None, len(signature.names), {**op.defaults, **options}
    )
    for dim in limits.named_dims - set(form.space.usual):
        raise unknown(f"dimension of {op.name}:", dim, form.space.usual)
    limits.require_feasible(form)
    return limits


def _named_dtypes(limits: Limits) -> Limits:
    if not isinstance(limits, Limits):
        raise CannotCheck(f"limits must be a mathcheck.Limits, not {limits!r}.")
    returns = limits.returns and dtype_named(limits.returns, any_kind=True)
    is_tf32 = str(limits.operands).lower() in ("tf32", "tensorfloat32")
    operands = (
        "tf32" if is_tf32 else limits.operands and dtype_named(limits.operands, any_kind=True)
    )
    if operands not in (None, "tf32", *REALS):
        raise CannotCheck(f'operands must be "tf32" or a floating-point dtype, not {operands!r}.')
    return replace(limits, returns=returns, operands=operands)
