"""Makes a function ready for the search: finds its axis, its ranks and its gradient."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mathcheck import frameworks
from mathcheck.engine.caller import Raised
from mathcheck.engine.target import Target
from mathcheck.engine.ways import Refused, Way, find_way
from mathcheck.properties.bounds import Axis
from mathcheck.properties.inputs.cases import Form
from mathcheck.properties.laws.law import Broken, Inapplicable
from mathcheck.properties.laws.trial import Subject, Trial
from mathcheck.properties.precision import Precision

_EVERY_AXIS = (-1, 0, 1, -2)
"""Each axis of ranks 1 to 4, with negative and positive numbers among them."""


@dataclass(frozen=True)
class Binding:
    """A function on trial, with the forms that it takes and, in words, those that it does not."""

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
    way = find_way(target, precision)
    axes, in_words = _axes(way)
    forms, unchecked = _accepted_forms(way, axes)
    subject = way.subject
    if target.gradients:
        if reason := _why_no_gradients(way, forms):
            unchecked.append(f"gradients ({reason})")
        else:
            subject = replace(subject, differentiate=way.caller.differentiate)
    return Binding(subject, way.caller.framework, tuple(forms), in_words, tuple(unchecked))


def _axes(way: Way) -> tuple[list[Axis], str | None]:
    """The axes to check, and how they were chosen."""
    given, candidates = way.target.axis, way.target.op.signature.axes
    if not candidates:
        return [None], None
    if given is not None:
        return [given], _in_words(given)
    if way.caller.axis_keyword:
        return [*_EVERY_AXIS, *[None] * (None in candidates)], "every axis"
    # It takes rank 3 to tell axis 1 from axis -1.
    ranks, scores = [rank for rank in way.ranks if rank in (2, 3)] or way.ranks, {}
    for axis in candidates:
        scores[axis] = tuple(sum((_fit(way, form) for form in way.forms(axis, ranks)), np.zeros(4)))
        if scores[axis][0] == len(ranks):
            break
    found = max(scores, key=scores.__getitem__)
    return [found], f"{_in_words(found)} (found)"


def _fit(way: Way, form: Form) -> tuple[bool, bool, bool, bool]:
    """Whether the function is right, uses the right inputs, has the right shape, and runs."""
    try:
        trial = Trial(way.subject, way.attempt(form)[0])
    except Raised:
        return False, False, False, False
    try:
        right = all(trial.called().value_claims)
        return right, right or _uses_right_inputs(trial), True, True
    except Inapplicable:
        return False, False, _is_nearly_shaped(trial), True


def _is_nearly_shaped(trial: Trial) -> bool:
    try:
        return trial.is_nearly_shaped
    except Broken:
        return False


def _uses_right_inputs(trial: Trial) -> bool:
    """Whether changing one input changes only the outputs that it should, even if wrongly."""
    x = trial.args[0].copy()
    x.flat[0] = x.flat[0] / 2 + 0.5
    moved = trial.on(x, *trial.args[1:]).called()
    should = moved.expected[0].exact != trial.expected[0].exact
    does = np.abs(moved.results[0] - trial.results[0]) > trial.allowed / 4
    return bool(does.any() and not (does & ~should).any())


def _in_words(axis: Axis) -> str:
    return "whole array" if axis is None else "elementwise" if axis == () else f"axis {axis}"


def _accepted_forms(way: Way, axes: Sequence[Axis]) -> tuple[list[Form], list[str]]:
    """The forms of each rank that is not refused altogether, and a word on the rest."""
    accepted: list[Form] = []
    refused: dict[int, str] = {}
    for rank in way.ranks:
        distinct = {
            form.axis % rank if isinstance(form.axis, int) else form.axis: form
            for axis in reversed(axes)
            for form in way.forms(axis, [rank])
        }
        forms = sorted(distinct.values(), key=lambda form: axes.index(form.axis))
        if len(forms) > 1 and forms[-1].axis is None and _refusal(way, forms[-1:]):
            forms.pop()  # An axis parameter need not take None.
        if forms and (reason := _refusal(way, forms)):
            refused[rank] = reason
        else:
            accepted += forms
    reason = next(iter(refused.values()), "")
    if not accepted:
        raise Refused(reason)
    return accepted, [f"rank {', '.join(map(str, sorted(refused)))} ({reason})"] if refused else []


def _refusal(way: Way, forms: Sequence[Form]) -> str | None:
    try:
        way.attempt(*forms)
    except Raised as error:
        return str(error)
    return None


def _why_no_gradients(way: Way, forms: Sequence[Form]) -> str | None:
    if not way.target.op.oracle.differentiates:
        return "the definition has no autodiff"
    try:
        if not way.target.grad:
            way.caller.differentiate(way.attempt(*forms)[0])
    except Broken as error:  # Any other error is a fault, for the search to find.
        if isinstance(error.__cause__, frameworks.NoBackward):
            return f"no backward pass: {error}"
    return None
