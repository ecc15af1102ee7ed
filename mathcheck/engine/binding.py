"""Finds out by trying how a function is called: its framework, arguments, axis and ranks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np

from mathcheck import frameworks
from mathcheck.engine.caller import Caller, Raised
from mathcheck.engine.parameters import AXIS_NAMES, Parameters
from mathcheck.engine.target import Target
from mathcheck.errors import CannotCheck
from mathcheck.properties.bounds import Axis
from mathcheck.properties.inputs.cases import Case, Form
from mathcheck.properties.inputs.recipes import Recipe
from mathcheck.properties.laws.law import Broken, Inapplicable
from mathcheck.properties.laws.trial import Subject, Trial
from mathcheck.properties.precision import Precision


class Refused(CannotCheck):
    """The function raises on every input of a dtype."""


@dataclass(frozen=True)
class Binding:
    """A function that is ready for the search, with the forms that it takes."""

    subject: Subject
    framework: frameworks.NumPy
    forms: tuple[Form, ...]
    axis: str | None
    unchecked: tuple[str, ...]

    @property
    def layouts(self) -> list[str]:
        limits = self.subject.limits
        layouts = ["contiguous"] if limits.contiguous else self.framework.layouts
        # Writing in place to a broadcast array has no meaning.
        return [name for name in layouts if not (limits.in_place and name == "broadcast")]


def bind(target: Target, precision: Precision) -> Binding:
    way = _find_way(target, precision)
    axes, in_words = way.axes()
    forms, unchecked = way.accepted_forms(axes)
    subject = way.subject
    if target.gradients:
        no_gradients = way.why_no_gradients(forms[0])
        if no_gradients:
            unchecked.append(f"gradients ({no_gradients})")
        else:
            subject = replace(subject, differentiate=way.caller.differentiate)
    return Binding(subject, way.caller.framework, tuple(forms), in_words, tuple(unchecked))


@dataclass(frozen=True)
class _Way:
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
        target = self.target
        fitting = (rank for rank in ranks if not isinstance(axis, int) or -rank <= axis < rank)
        forms = (
            target.op.signature.form(rank, axis, self.arity, target.all_options) for rank in fitting
        )
        return [target.limits.narrow(form) for form in forms]

    def easy_cases(self, form: Form, cotangents: bool = False) -> Iterator[Case]:
        """Ordinary values on odd and on round shapes, whose sizes differ so that a mix-up raises."""
        shapes = [form.usual, form.round]
        if form.rank == self.ranks[0]:  # Running on squares alone is a fault, and no refusal.
            shapes.append(dict.fromkeys(form.usual, 4))
        for sizes in shapes:
            yield Recipe(form, self.target.limits.fit(form, sizes)).build(
                self.caller.precision, cotangents
            )

    def attempt(self, form: Form) -> tuple[Case, object]:
        """An easy case on which the function does not raise, and what it returns."""
        errors = []
        for case in self.easy_cases(form):
            try:
                return case, self.caller.raw(case)
            except Raised as error:
                errors.append(error)
            except Broken:
                return case, None
        raise errors[0]

    def first_result(self) -> object:
        """What the function returns on the first easy input that it takes."""
        given, candidates = self.target.axis, self.target.op.signature.axes
        axes = [given] if given is not None or not candidates else candidates
        forms = [form for rank in self.ranks for axis in axes for form in self.forms(axis, [rank])]
        if not forms:
            raise CannotCheck(f"axis={given} fits none of the ranks {sorted(self.ranks)}.")
        errors = []
        for form in forms:
            try:
                return self.attempt(form)[1]
            except Raised as error:
                errors.append(error)
        raise errors[0]

    def axes(self) -> tuple[list[Axis], str | None]:
        """The axes to check, and how they were chosen."""
        given, candidates = self.target.axis, self.target.op.signature.axes
        if not candidates:
            return [None], None
        if given is not None:
            return [given], _in_words(given)
        if self.caller.axis_keyword:
            # Both spellings of an axis: -1 and 0, and past rank 2 the middle ones either way.
            return [-1, 0, 1, -2, 2, *[None] * (None in candidates)], "every axis"
        scores = {}
        for axis in candidates:
            scores[axis] = self._score(axis)
            if scores[axis][0] == 2:
                break
        found = max(scores, key=scores.__getitem__)
        return [found], f"{_in_words(found)} (found)"

    def accepted_forms(self, axes: Sequence[Axis]) -> tuple[list[Form], list[str]]:
        """The forms of each rank that the function does not refuse altogether, and why it does."""
        accepted, unchecked = [], []
        for rank in self.ranks:
            distinct: dict[Axis, Form] = {}
            for form in (form for axis in axes for form in self.forms(axis, [rank])):
                distinct.setdefault(
                    form.axis % rank if isinstance(form.axis, int) else form.axis, form
                )
            forms = list(distinct.values())
            if len(forms) > 1 and forms[-1].axis is None and self._refusal(forms[-1]):
                forms.pop()  # An axis parameter need not take None.
            reason = (
                forms
                and self._refusal(forms[0])
                and all(map(self._refusal, forms[1:]))
                and self._refusal(forms[0])
            )
            if reason:
                unchecked.append((rank, reason))
            else:
                accepted += forms
        if not accepted:
            raise Refused(unchecked[0][1])
        ranks = ", ".join(str(rank) for rank, _ in unchecked)
        return accepted, [f"rank {ranks} ({unchecked[0][1]})"] if unchecked else []

    def why_no_gradients(self, form: Form) -> str | None:
        if not self.target.op.oracle.differentiates:
            return "the definition has no autodiff"
        if self.target.grad:
            return None
        reasons = []
        for case in self.easy_cases(form, cotangents=True):
            try:
                self.caller.raw(case.without_cotangents())
            except Broken:
                continue
            try:
                self.caller.differentiate(case)
            except Broken as error:
                if isinstance(error.__cause__, frameworks.NoBackward):
                    reasons.append(str(error))
            break
        return f"no backward pass: {reasons[0]}" if reasons else None

    def heeds_axis(self) -> bool:
        """Whether the keyword is more than swallowed by **kwargs."""
        try:
            along = [self.forms(axis, self.ranks)[0] for axis in (0, -1)]
            case = self.attempt(along[0])[0]
            results = [self.caller.call(replace(case, form=form)).results[0] for form in along]
        except Broken:
            return True
        return not np.array_equal(*results)

    def _refusal(self, form: Form) -> str | None:
        try:
            self.attempt(form)
        except Raised as error:
            return str(error)
        return None

    def _score(self, axis: Axis) -> tuple[int, ...]:
        """On how many ranks the function is right, depends on the right inputs, and has the right shape."""
        score = np.zeros(4, int)
        for form in self.forms(axis, [rank for rank in self.ranks if rank in (2, 3)] or self.ranks):
            try:
                trial = Trial(self.subject, self.attempt(form)[0])
                score[3] += 1
                if trial.results[0].shape == trial.expected[0].exact.shape:
                    right = all(trial.value_claims)
                    score[:3] += (right, right or _same_footprint(trial), 1)
            except (Broken, Inapplicable):
                continue
        return tuple(score)


def _same_footprint(trial: Trial) -> bool:
    """Whether changing one input changes the same outputs as it should, even if wrongly."""
    x = trial.args[0].copy()
    x.flat[0] = x.flat[0] / 2 + 0.5
    moved = trial.on(x, *trial.args[1:])
    should = moved.expected[0].exact != trial.expected[0].exact
    does = np.abs(moved.results[0] - trial.results[0]) > trial.allowed / 4
    return bool(does.any() and not (does & ~should).any())


def _in_words(axis: Axis) -> str:
    return "whole array" if axis is None else "elementwise" if axis == () else f"axis {axis}"


def _find_way(target: Target, precision: Precision) -> _Way:
    """The first way of calling that gives a result in the framework that it was called in."""
    errors: list[Raised] = []
    foreign = None
    for framework in _frameworks(target):
        for way in _ways(target, framework, precision):
            try:
                result = way.first_result()
            except Raised as error:
                errors.append(error)
                continue
            first = result[0] if isinstance(result, tuple | list) and result else result
            if target.framework or frameworks.framework_of(first) == framework.name:
                return way
            foreign = foreign or way
            break
    if foreign:
        return foreign
    # A TypeError or AttributeError most often says only that the framework was guessed wrong.
    telling = min(errors, key=lambda error: isinstance(error.__cause__, TypeError | AttributeError))
    raise Refused(str(telling))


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


def _ways(target: Target, framework: frameworks.NumPy, precision: Precision) -> Iterator[_Way]:
    parameters, signature = Parameters.of(framework.described_by(target.fn)), target.op.signature
    guessing = signature.axes and not parameters.open and not parameters.bound & set(AXIS_NAMES)
    named = parameters.axis.name if parameters.axis and signature.axes else None
    for keyword, arity in product(
        [*AXIS_NAMES, None] if guessing else [named], parameters.arities(signature)
    ):
        way = _Way(Caller(target, framework, precision, keyword), arity)
        if not (guessing and keyword) or way.heeds_axis():
            yield way
