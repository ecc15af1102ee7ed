"""PyTorch on a CPU, with each Triton kernel that it launches run by the interpreter."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import Any, cast

from mathcheck.errors import CannotCheck
from mathcheck.frameworks.base import Function
from mathcheck.frameworks.torch.adapter import Torch
from mathcheck.frameworks.triton.activity import Activity
from mathcheck.frameworks.triton.faults import OutOfBounds, TooSlow
from mathcheck.frameworks.triton.interpreter import interpreting
from mathcheck.judging.claims import Claim
from mathcheck.judging.precision import Array
from mathcheck.judging.remarks import Gap
from mathcheck.properties.inputs.cases import Case
from mathcheck.properties.laws.law import Broken, Inapplicable, Law, law
from mathcheck.properties.laws.trial import Trial

_WORK_PER_ACCESS = 1
"""In a budget's units. An access, with the arithmetic around it, takes about three times that:
a kernel is given longer than other code, or its search would end before the long inputs."""

_MOST_ACCESSES = 2**15
"""In one call at sizes that the user chose: a quarter of a minute. It also ends a spin lock."""

_MOST_OPTIONAL_ACCESSES = 2**11
"""In one call at sizes that the search chose: about a second."""

_FOR_LONG_INPUTS = 2**13
"""The accesses at larger sizes than the usual that no budget pays for. The search begins with a
few long inputs, which would leave nothing for the many short ones."""

_TUNED_EVERY = 13
"""Beside examples and ordinary input, one input in this many runs in every configuration."""


class Interpreted(Torch):
    can_widen, checks_bounds = False, True

    def __init__(self, device: str = "cpu") -> None:
        if device != "cpu":
            raise CannotCheck(f"Triton's interpreter runs on the CPU, not on {device!r}.")
        super().__init__(device)
        self._total, self._last = Activity(), Activity()
        self._configuration, self._is_tuning, self._too_slow = 0, False, 0
        self._on_usual = self._on_long = 0.0

    @property
    def overhead(self) -> float:
        return _WORK_PER_ACCESS * (self._on_usual + max(0, self._on_long - _FOR_LONG_INPUTS))

    @property
    def laws(self) -> Sequence[Law]:
        return holds_in_every_configuration, survives_tuning, gradient_holds_in_every_configuration

    @property
    def is_tuned(self) -> bool:
        return self._total.configurations > 1

    @property
    def conditions(self) -> dict[str, str]:
        return self._total.conditions

    @property
    def gaps(self) -> list[Gap]:
        gaps = []
        if self._too_slow:
            gaps.append(Gap(f"{self._too_slow:,} inputs that are too large to interpret"))
        if self._total.uses_tf32:
            gaps.append(Gap("the rounding of tl.dot's operands to TF32, which only a GPU does"))
        for name, why in self._total.uncompiled.items():
            gaps.append(Gap(f"whether {name} compiles, since {why}"))
        return gaps

    def compiles(self, fn: Function) -> bool:
        return False  # Here `torch.compile` leaves code as it is.

    @contextmanager
    def calling(self, case: Case) -> Iterator[None]:
        usual = case.recipe.form.space.usual if case.recipe else case.form.space.usual
        sizes = case.sizes or (case.recipe.sizes if case.recipe else {})
        is_optional = self._total.launches and any(sizes[dim] > usual[dim] for dim in sizes)
        try:
            with interpreting(
                self._configuration,
                compiling=True,
                tuning=self._is_tuning,
                most_accesses=_MOST_OPTIONAL_ACCESSES if is_optional else _MOST_ACCESSES,
            ) as self._last:
                yield
        except OutOfBounds as fault:
            raise Broken(fault.with_source) from fault
        except TooSlow as error:
            if not is_optional:
                raise
            self._too_slow += 1
            raise Inapplicable from error
        finally:
            self._total.add(self._last)
            # All other configurations cost as one, or they would leave no budget for other inputs.
            share = self._total.configurations if self._configuration else 1
            if is_optional:
                self._on_long += self._last.accesses / share
            else:
                self._on_usual += self._last.accesses / share

    def choices(self, tuning: bool) -> Generator[None, None, None]:
        """Makes each other choice of the autotuner in turn, or else has it tune."""
        try:
            self._is_tuning = tuning
            for number in [0] if tuning else range(1, self._total.configurations):
                self._configuration = number
                yield
        finally:
            self._configuration, self._is_tuning = 0, False

    @property
    def choice(self) -> str:
        """That of the last call, in words."""
        if self._is_tuning:
            return "when the autotuner first runs it"
        return "with " + "; ".join(f"{name}({how})" for name, how in self._last.chosen.items())


@law(group="values")
def holds_in_every_configuration(f: Trial, *args: Array) -> list[Claim]:
    """The result is right whichever configuration the autotuner picks."""
    return _broken_by_a_choice(f, lambda trial: trial.value_claims)


@law(group="values")
def survives_tuning(f: Trial, *args: Array) -> list[Claim]:
    """The result is right on the call that tunes a kernel, which runs it more than once."""
    return _broken_by_a_choice(f, lambda trial: trial.value_claims, tuning=True)


@law(group="gradients")
def gradient_holds_in_every_configuration(f: Trial, *args: Array) -> list[Claim]:
    """Each gradient is right whichever configuration the autotuner picks."""
    return _broken_by_a_choice(f, lambda trial: trial.gradient_claims)


def _broken_by_a_choice(
    f: Trial, claims_of: Callable[[Trial], list[Claim]], tuning: bool = False
) -> list[Claim]:
    adapter: Interpreted = cast(Any, f.kernel).framework
    recipe = f.case.recipe
    is_due = not recipe or recipe.source != "regimes" or recipe.variant % _TUNED_EVERY == 0
    if not (adapter.is_tuned and is_due and all(claims_of(f))):
        raise Inapplicable
    with closing(adapter.choices(tuning)) as choices:
        for _ in choices:
            other = f.of(f.case)
            try:
                is_same = not f.case.cotangents and other.outcome.is_same(f.outcome)
                broken = [] if is_same else [each for each in claims_of(other) if not each.holds]
            except Broken as error:
                raise Broken(f"{adapter.choice}, {error}") from error
            if broken:
                return [replace(each, of=f"{adapter.choice}, {each.of}") for each in broken]
    return []
