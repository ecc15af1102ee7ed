"""Finds out by trying how a function is called: in which framework, and with which arguments."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np

from mathcheck import frameworks
from mathcheck.engine.caller import Caller, Raised
from mathcheck.engine.parameters import AXIS_NAMES, Parameters
from mathcheck.engine.target import Target
from mathcheck.errors import CannotCheck, most_telling
from mathcheck.properties.bounds import Axis
from mathcheck.properties.inputs.cases import Case, Form
from mathcheck.properties.inputs.recipes import Recipe
from mathcheck.properties.laws.law import Broken
from mathcheck.properties.laws.trial import Subject
from mathcheck.properties.precision import Precision


class Refused(CannotCheck):
    """The function raises on every input of a dtype."""


@dataclass(frozen=True)
class Way:
    """A caller, and the number of arguments that it passes."""

    caller: Caller
    arity: int

    @property
    def target(self) -> Target:
        return self.caller.target

    @cached_property
    def subject(self) -> Subject:
        target, caller = self.target, self.caller
        return Subject(
            caller.call, None, target.op.oracle, target.all_options, caller.precision, target.limits
        )

    @property
    def ranks(self) -> list[int]:
        declared = self.target.limits.ranks
        return [rank for rank in self.target.op.signature.ranks if not declared or rank in declared]

    def forms(self, axis: Axis, ranks: Sequence[int]) -> list[Form]:
        """The form for each of the ranks that has the axis."""
        target = self.target
        return [
            target.limits.narrow(
                target.op.signature.form(rank, axis, self.arity, target.all_options)
            )
            for rank in ranks
            if not isinstance(axis, int) or -rank <= axis < rank
        ]

    def attempt(self, *forms: Form) -> tuple[Case, object]:
        """The first easy case on which the function does not raise, and what it returns."""
        errors = []
        for case in (case for form in forms for case in self._easy_cases(form)):
            try:
                return case, self.caller.raw(case.without_cotangents())
            except Raised as error:
                errors.append(error)
            except Broken:  # Running out of memory, say, is no refusal.
                return case, None
        raise errors[0]

    def first_result(self) -> object:
        given, candidates = self.target.axis, self.target.op.signature.axes
        axes = [given] if given is not None or not candidates else candidates
        forms = [form for rank in self.ranks for axis in axes for form in self.forms(axis, [rank])]
        if not forms:
            raise CannotCheck(f"With axis={given}, the declared limits leave no rank to check.")
        return self.attempt(*forms)[1]

    def heeds_axis(self) -> bool:
        """Whether the axis keyword is more than swallowed by **kwargs."""
        try:
            along = [self.forms(axis, self.ranks)[0] for axis in (0, -1)]
            square = self.target.limits.fit(along[0], dict.fromkeys(along[0].usual, 4))
            case = Recipe(along[0], square).build(self.caller.precision)
            first, last = (self.caller.call(replace(case, form=form)).results[0] for form in along)
        except Broken:
            return True
        return not np.array_equal(first, last)

    def _easy_cases(self, form: Form) -> Iterator[Case]:
        """Ordinary values on odd and round shapes, whose sizes differ so that a mix-up raises."""
        shapes = [form.usual, form.round]
        if form.rank == self.ranks[0]:  # Running on squares alone is a fault, and no refusal.
            shapes += [dict.fromkeys(form.usual, side) for side in (4, 2)]
        for sizes in shapes:
            recipe = Recipe(form, self.target.limits.fit(form, sizes), revealing=True)
            yield recipe.build(self.caller.precision, cotangents=True)


def find_way(target: Target, precision: Precision) -> Way:
    """The first way of calling that gives a result in the framework that it was called in."""
    errors: list[Raised] = []
    working: list[Way] = []
    for framework in _frameworks(target):
        for way in _ways(target, framework, precision):
            try:
                result = way.first_result()
            except Raised as error:
                errors.append(error)
                continue
            first = result[0] if isinstance(result, tuple | list) and result else result
            if frameworks.framework_of(first) == framework.name:
                return way
            working.append(way)
            break
    if not working:
        raise Refused(str(most_telling(errors)))
    return working[0]


def _frameworks(target: Target) -> Iterator[frameworks.NumPy]:
    known = target.framework or frameworks.framework_of(target.fn)
    if target.framework or known != "numpy":
        yield frameworks.framework_named(known, target.device)
        return
    if target.device == "cpu":
        yield frameworks.NumPy()
    # Looked at only now, since the function may import its framework when it is first called.
    others = [name for name in frameworks.loaded() if name != "numpy"]
    if target.device != "cpu" and not others:
        raise CannotCheck(f"The device {target.device!r} needs a PyTorch or JAX function.")
    yield from (frameworks.framework_named(name, target.device) for name in others)


def _ways(target: Target, framework: frameworks.NumPy, precision: Precision) -> Iterator[Way]:
    parameters, signature = Parameters.of(framework.described_by(target.fn)), target.op.signature
    guessing = signature.axes and not parameters.open and not parameters.bound & set(AXIS_NAMES)
    named = parameters.axis.name if parameters.axis and signature.axes else None
    keywords = [*AXIS_NAMES, None] if guessing else [named]
    for keyword, arity in product(keywords, parameters.arities(signature, target.op.options)):
        way = Way(Caller(target, framework, precision, keyword), arity)
        if not (guessing and keyword) or way.heeds_axis():
            yield way
