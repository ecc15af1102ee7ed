"""Arguments that depend on each other: from a user's function, or from a Hypothesis strategy."""

import inspect
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mathcheck.definitions.calls import CallArguments
from mathcheck.definitions.hard_draws import hardened
from mathcheck.errors import CannotCheck, located
from mathcheck.frameworks.state import seeded
from mathcheck.judging.precision import is_identical, widen
from mathcheck.properties.inputs.arguments import Argument
from mathcheck.properties.inputs.forms import Form
from mathcheck.properties.inputs.given import Example
from mathcheck.properties.inputs.regimes import LARGEST, Regime
from mathcheck.properties.inputs.shapes import Sizes
from mathcheck.properties.inputs.space import Draws
from mathcheck.properties.laws.law import Inapplicable

_EXAMPLES = 60
"""Of a strategy, for each unit of effort: about one for each probe."""


_PROBING_SCALE = -2
"""It changes the sign and the size of a draw, and rounds nothing."""


@dataclass(frozen=True)
class Builder:
    """`make(sizes, draws)` gives the same call for the same arguments."""

    make: Callable[[Sizes, Draws], CallArguments]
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

    def built(sizes: Sizes, draws: Draws) -> CallArguments:
        try:
            with seeded(draws.seed), hardened(draws):
                return CallArguments.built(make(**sizes))
        except Exception as error:
            given = ", ".join(f"{name}={size}" for name, size in sizes.items())
            raise CannotCheck(
                f"The builder raised {located(error)}, when called with ({given}). It must "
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
            f"The strategy raised {located(error)}. It must draw a tuple or a dict of arguments."
        ) from error
    return Builder(lambda sizes, draws: drawn[draws.seed % len(drawn)], {})


def mapped_arguments(form_of: Callable[[Draws], Form]) -> set[str]:
    """Those that the builder's own code makes of its normal draws, as `tril` or `softmax` does.

    A plain draw, even a scaled one, takes any value, and is varied as an example is.
    """
    try:
        forms = [form_of(Draws(0, (Regime(scale=scale),))) for scale in (1, _PROBING_SCALE)]
    except CannotCheck:
        return set()
    mapped = set()
    for plain, scaled in zip(*(form.arguments for form in forms), strict=False):
        if isinstance(plain.domain, Example) and isinstance(scaled.domain, Example):
            a, b = (widen(each.domain.values) for each in (plain, scaled))
            is_drawn = a.shape != b.shape or not np.array_equal(a, b, equal_nan=True)
            is_plain = a.shape == b.shape and np.allclose(_PROBING_SCALE * a, b, 1e-2, 1e-6)
            if is_drawn and (plain.domain.structures or not (is_plain and a.all())):
                mapped.add(plain.name)
    return mapped


def as_drawn(form: Form, plain: Form, mapped: Collection[str]) -> Form:
    """The form with each argument that follows the draws left as the builder has made it.

    Once one is mapped, the others may depend on it. `plain` is the same form, of plain draws.
    """

    def kept(argument: Argument) -> Argument:
        own, usual = argument.domain, plain.named[argument.name].domain
        if not (isinstance(own, Example) and isinstance(usual, Example)):
            return argument
        if not np.isfinite(own.values).all() and np.isfinite(usual.values).all():
            raise Inapplicable  # The builder's own code has overflowed.
        is_mapped = argument.name in mapped
        if not is_mapped and is_identical(own.values, usual.values):
            return argument
        if np.abs(own.own).max(initial=0) > max(LARGEST, usual.largest):
            raise Inapplicable
        domain = replace(own, is_drawn=True, plain=usual.own, varies=not is_mapped)
        return replace(argument, domain=domain)

    return replace(form, arguments=tuple(map(kept, form.arguments)))
