"""What to check, and how hard."""

import functools
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any

from mathcheck.properties.bounds import Axis
from mathcheck.properties.inputs.cases import Case
from mathcheck.properties.inputs.limits import Limits
from mathcheck.properties.laws.law import Law
from mathcheck.properties.ops import Op

Function = Callable[..., Any]


@dataclass(frozen=True)
class Call:
    """All that another process needs to repeat a call. With cotangents, it is the backward pass."""

    case: Case
    framework: str
    axis_keyword: str | None
    limits: Limits


Watch = Callable[[Call], AbstractContextManager[object]]
"""Entered around each call of the user's code, for a supervisor that must know what killed it."""


@dataclass(frozen=True)
class Target:
    """A function, the op that it claims to be, and all that the user says about it."""

    fn: Function
    op: Op
    name: str
    axis: Axis = None
    options: Mapping[str, Any] = field(default_factory=dict)
    grad: Function | None = None
    gradients: bool = True
    framework: str | None = None
    device: str = "cpu"
    laws: tuple[Law, ...] = ()
    limits: Limits = field(default_factory=Limits)
    specs: Mapping[str, str] = field(default_factory=dict)
    """Where `fn`, `grad` or `definition` was loaded from, if that is known."""
    watch: Watch = nullcontext

    @property
    def all_options(self) -> dict[str, Any]:
        return {**self.op.defaults, **self.options}


@dataclass(frozen=True)
class Settings:
    """`strict` holds the kinds of note that count as failures."""

    seed: int = 0
    effort: int = 1
    strict: frozenset[str] = frozenset()
    unusual: bool = True
    """Whether to end with the laws that try input which users do not bring."""


def name_of(fn: Any) -> str:
    return (
        name_of(fn.func)
        if isinstance(fn, functools.partial)
        else str(getattr(fn, "__name__", type(fn).__name__))
    )
