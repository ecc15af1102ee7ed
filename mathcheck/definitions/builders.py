"""Arguments that depend on each other: from a user's function, or from a Hypothesis strategy."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from mathcheck.definitions.calls import CallArguments
from mathcheck.errors import CannotCheck, describe
from mathcheck.frameworks.state import seeded
from mathcheck.properties.inputs.shapes import Sizes

_EXAMPLES = 60
"""Of a strategy, for each unit of effort: about one for each probe."""


@dataclass(frozen=True)
class Builder:
    """`make(sizes, seed)` gives the same call for the same arguments."""

    make: Callable[[Sizes, int], CallArguments]
    usual: Sizes


def builder_of(inputs: Any, seed: int, effort: float) -> Builder | None:
    if type(inputs).__module__.startswith("hypothesis."):
        return _drawing(inputs, seed, max(1, round(_EXAMPLES * effort)))
    return _calling(inputs) if callable(inputs) else None


def _calling(make: Callable[..., Any]) -> Builder:
    parameters = inspect.signature(make).parameters.values()
    for each in parameters:
        if each.default is each.empty and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            raise CannotCheck(
                f"The builder's parameter {each.name} has no default. Give it its usual size, "
                f"as in {each.name}=64."
            )
    usual = {
        each.name: each.default
        for each in parameters
        if type(each.default) is int and each.default > 0
    }

    def built(sizes: Sizes, seed: int) -> CallArguments:
        try:
            with seeded(seed):
                return CallArguments.built(make(**sizes))
        except Exception as error:
            given = ", ".join(f"{name}={size}" for name, size in sizes.items())
            raise CannotCheck(
                f"The builder raised {describe(error)}, when called with ({given}). It must "
                "return the arguments when its parameters have their defaults."
            ) from error

    return Builder(built, usual)


def _drawing(strategy: Any, seed: int, count: int) -> Builder:
    from mathcheck.properties.inputs.draws import steered  # Slow to import.

    try:
        with seeded(seed):
            # The first examples are the simplest, and too plain to learn much from.
            drawn = [
                CallArguments.built(each) for each in reversed([*steered(strategy, count, seed)])
            ]
    except Exception as error:
        raise CannotCheck(
            f"The strategy raised {describe(error)}. It must draw a tuple or a dict of arguments."
        ) from error
    return Builder(lambda sizes, seed: drawn[seed % len(drawn)], {})
