"""What a function's signature says: which of its parameters takes each argument, or an option."""

import functools
import inspect
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from inspect import Parameter
from typing import Any

from mathcheck.engine.target import Function
from mathcheck.properties.inputs.forms import Ref
from mathcheck.properties.ops import Op

AXIS_NAMES = ("axis", "dim")
_OUT_NAMES = ("out", "output", "result", "dst", "y", "o")


@dataclass(frozen=True)
class Parameters:
    """The parameters that a caller can still set. With none, the signature says nothing."""

    open: tuple[Parameter, ...]
    bound: frozenset[str]

    @classmethod
    def of(cls, fn: Function) -> "Parameters":
        bound = frozenset(fn.keywords if isinstance(fn, functools.partial) else ())
        try:
            parameters = list(inspect.signature(fn).parameters.values())
        except (TypeError, ValueError):  # A builtin without a signature.
            parameters = []
        named = (
            each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
        )
        return cls(tuple(each for each in named if each.name not in bound), bound)

    @property
    def axis(self) -> Parameter | None:
        return next((each for each in self.open if each.name in AXIS_NAMES), None)

    def is_keyword_only(self, name: str) -> bool:
        return any(each.name == name and each.kind is each.KEYWORD_ONLY for each in self.open)

    def meanings(self, op: Op) -> Iterator[dict[str, Parameter]]:
        """The parameter for each argument and option, `axis` and `out`: the likeliest guess
        first."""
        signature = op.signature
        required = [name for name in signature.names if name not in signature.optional]
        if signature.says_how_to_call:
            yield {}
            return
        if self.open:
            yield self._meaning(op, required)
            return
        guessed = self.bound & set(AXIS_NAMES) or not signature.axes
        for keyword in [None] if guessed else [*AXIS_NAMES, None]:
            for count in range(len(required), len(signature.names) + 1):
                meaning = {name: _by_position(name) for name in signature.names[:count]}
                yield meaning | (
                    {"axis": Parameter(keyword, Parameter.KEYWORD_ONLY)} if keyword else {}
                )

    def _meaning(self, op: Op, required: list[str]) -> dict[str, Parameter]:
        meaning: dict[str, Parameter] = {}
        spare = sum(each.default is each.empty for each in self.open) - len(required)
        unnamed = []
        for each in self.open:
            name, is_required = _named_by(each, op), each.default is each.empty
            # In loss(output, target), `output` is an input.
            if name and name not in meaning and (spare > 0 or not is_required):
                meaning[name], spare = each, spare - is_required
            elif each.kind is not each.KEYWORD_ONLY or is_required:
                unnamed.append(each)
        for name in required:
            meaning[name] = unnamed.pop(0) if unnamed else _by_position(name)
        settings = (*op.options, *AXIS_NAMES, "shape")
        for name in (name for name in op.signature.optional if name not in meaning):
            if not unnamed:
                break
            each = unnamed.pop(0)
            if each.default is not each.empty or any(map(each.name.count, settings)):
                break
            meaning[name] = each
        return meaning

    def passing(self, values: Mapping[Parameter, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """Arrays by position until a parameter is left out, and the rest by keyword."""
        positional: list[Any] = []
        skipped: list[Any] = []
        keywords: dict[str, Any] = {}
        for each in dict.fromkeys([*self.open, *values]):
            is_in_line = not (skipped or keywords) and each.kind is not each.KEYWORD_ONLY
            if each not in values:
                skipped.append(each.default)
            elif each.kind is each.POSITIONAL_ONLY or (
                is_in_line and isinstance(values[each], Ref)
            ):
                positional += [*skipped, values[each]]
                skipped = []
            else:
                keywords[each.name] = values[each]
        return tuple(positional), keywords


def _named_by(parameter: Parameter, op: Op) -> str | None:
    name = parameter.name.lower()
    if name in AXIS_NAMES and op.signature.axes:
        return "axis"
    if parameter.default is None or parameter.default is parameter.empty:
        arrays = {**op.signature.optional, "out": _OUT_NAMES}
        if array := next((array for array, names in arrays.items() if name in names), None):
            return array
    return op.option_called(name)


def _by_position(name: str) -> Parameter:
    return Parameter(name, Parameter.POSITIONAL_ONLY)
