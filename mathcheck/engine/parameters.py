"""What a function's signature says: how many arrays it takes, and whether it takes the axis."""

import functools
import inspect
from collections.abc import Collection
from dataclasses import dataclass
from inspect import Parameter

from mathcheck.engine.target import Function
from mathcheck.properties.inputs.signatures import Signature

AXIS_NAMES = ("axis", "dim")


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

    def arities(self, signature: Signature, options: Collection[str]) -> list[int]:
        """How many of the op's arguments the function may take, the likeliest first."""
        most = len(signature.names)
        arity = most - len(signature.optional)
        if not self.open:
            return list(range(arity, most + 1))
        positional = [each for each in self.open if each.kind is not each.KEYWORD_ONLY]
        for parameter, names in zip(positional[arity:], signature.optional.values(), strict=False):
            is_setting = any(word in parameter.name for word in (*options, *AXIS_NAMES, "shape"))
            required = parameter.default is parameter.empty and not is_setting
            if not (required or (parameter.default is None and parameter.name.lower() in names)):
                break
            arity += 1
        return [arity]
