"""Finds out by trying how a function is called: its framework, arguments, axis and ranks."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from mathcheck import frameworks
from mathcheck.engine.kernel import BoundKernel, Raised
from mathcheck.engine.parameters import AXIS_NAMES
from mathcheck.engine.target import Target
from mathcheck.errors import CannotCheck, most_telling
from mathcheck.properties.inputs.cases import Case
from mathcheck.properties.inputs.forms import Axis, Form, Ref
from mathcheck.properties.inputs.recipes import Recipe
from mathcheck.properties.laws.law import Broken, Inapplicable
from mathcheck.properties.laws.trial import Trial

_EVERY_AXIS = (-1, 0, 1, -2)
"""Each axis of ranks 1 to 4, with negative and positive numbers among them."""


class Refused(CannotCheck):
    """The function raises on every input of a dtype."""


def bind(target: Target) -> BoundKernel:
    kernel = _first_that_runs(target)
    axes, kernel.axis = _axes(kernel)
    kernel.forms = _accepted(kernel, axes)
    if target.gradients:
        reason = _why_no_gradients(kernel)
        kernel.differentiates = not reason
        kernel.unchecked += [f"gradients ({reason})"] * bool(reason)
    return kernel


def _first_that_runs(target: Target) -> BoundKernel:
    """The first way of calling that gives a result in the framework that it was called in."""
    errors: list[Raised] = []
    working: list[BoundKernel] = []
    for framework in _frameworks(target):
        for kernel in _candidates(target, framework):
            try:
                result = _attempt(kernel, kernel.forms)[1]
            except Raised as error:
                errors.append(error)
                continue
            if frameworks.framework_of(result) == framework.name:
                return kernel
            working.append(kernel)
            break
    if not working:
        raise Refused(str(most_telling(errors)))
    return working[0]


def _frameworks(target: Target) -> Iterator[frameworks.Framework]:
    known = target.framework or frameworks.framework_of(target.fn)
    if target.framework or known != "numpy":
        yield frameworks.framework_named(known, target.device)
        return
    if target.device == "cpu":
        yield frameworks.framework_named("numpy")
    # Looked at only now, since the function may import its framework when it is first called.
    others = [name for name in frameworks.loaded() if name != "numpy"]
    if target.device != "cpu" and not others:
        raise CannotCheck(f"The device {target.device!r} needs a PyTorch or JAX function.")
    yield from (frameworks.framework_named(name, target.device) for name in others)


def _candidates(target: Target, framework: frameworks.Framework) -> Iterator[BoundKernel]:
    """A kernel with every rank and axis, for each guess at what the function is passed."""
    parameters, signature = BoundKernel(target, framework).parameters, target.op.signature
    guessing = signature.axes and not parameters.open and not parameters.bound & set(AXIS_NAMES)
    named = parameters.axis.name if parameters.axis and signature.axes else None
    keywords = [*AXIS_NAMES, None] if guessing else [named]
    axes = [target.axis] if target.axis is not None else signature.axes or [None]
    for keyword, arity in product(keywords, parameters.arities(signature, target.op.options)):
        forms = [
            _passing(target.form(rank, axis, arity), keyword)
            for rank, axis in product(target.ranks, axes)
            if not isinstance(axis, int) or -rank <= axis < rank
        ]
        if not forms:
            raise CannotCheck(
                f"With axis={target.axis}, the declared limits leave no rank to check."
            )
        kernel = BoundKernel(target, framework, forms)
        if not (guessing and keyword) or _heeds_axis(kernel, keyword):
            yield kernel


def _passing(form: Form, axis_keyword: str | None) -> Form:
    positional = tuple(Ref(each.name) for each in form.arguments)
    return replace(
        form, positional=positional, keywords={axis_keyword: form.axis} if axis_keyword else {}
    )


def _heeds_axis(kernel: BoundKernel, keyword: str) -> bool:
    """Whether the axis keyword is more than swallowed by **kwargs."""
    form = kernel.forms[0]
    case = Recipe(form, kernel.limits.fit(form, dict.fromkeys(form.usual, 4))).build()
    along = (replace(case, form=replace(form, keywords={keyword: axis})) for axis in (0, -1))
    try:
        first, last = (Trial(kernel, each).results[0] for each in along)
    except Broken:
        return True
    return not np.array_equal(first, last)


def _attempt(kernel: BoundKernel, forms: Sequence[Form]) -> tuple[Case, object]:
    """The first easy case on which the function does not raise, and its first result."""
    errors = []
    for form in forms:
        # Odd and round shapes, whose sizes differ so that a mix-up raises.
        shapes = [form.usual, form.round]
        if form.rank == kernel.target.ranks[0]:  # Running on squares alone is no refusal.
            shapes += [dict.fromkeys(form.usual, side) for side in (4, 2)]
        for sizes in shapes:
            case = Recipe(form, kernel.limits.fit(form, sizes), revealing=True).build(True)
            try:
                return case, next(iter(kernel.raw(case.without_cotangents()).values()), None)
            except Raised as error:
                errors.append(error)
            except Broken:  # Running out of memory, say, is no refusal.
                return case, None
    raise errors[0]


def _axes(kernel: BoundKernel) -> tuple[list[Axis], str | None]:
    """The axes to check, and how they were chosen."""
    given, candidates = kernel.target.axis, kernel.target.op.signature.axes
    if not candidates:
        return [None], None
    if given is not None:
        return [given], _in_words(given)
    if kernel.forms[0].keywords.keys() & AXIS_NAMES:
        return [*_EVERY_AXIS, *[None] * (None in candidates)], "every axis"
    # It takes rank 3 to tell axis 1 from axis -1.
    ranks = [rank for rank in kernel.target.ranks if rank in (2, 3)] or kernel.target.ranks
    scores = {}
    for axis in candidates:
        forms = (form for form in kernel.forms if form.axis == axis and form.rank in ranks)
        scores[axis] = tuple(sum((_fit(kernel, form) for form in forms), np.zeros(4)))
        if scores[axis][0] == len(ranks):
            break
    found = max(scores, key=scores.__getitem__)
    return [found], f"{_in_words(found)} (found)"


def _fit(kernel: BoundKernel, form: Form) -> tuple[bool, bool, bool, bool]:
    """Whether the function is right, uses the right inputs, has the right shape, and runs."""
    try:
        trial = Trial(kernel, _attempt(kernel, [form])[0])
        is_nearly_shaped = trial.is_nearly_shaped
    except Broken as error:
        return False, False, False, not isinstance(error, Raised)
    try:
        right = all(trial.value_claims)
        return right, right or _uses_right_inputs(trial), True, True
    except Inapplicable:
        return False, False, is_nearly_shaped, True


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


def _accepted(kernel: BoundKernel, axes: Sequence[Axis]) -> list[Form]:
    """The forms of each rank that is not refused altogether."""
    accepted: list[Form] = []
    refused: dict[int, str] = {}
    every = {(form.rank, form.axis): form for form in kernel.forms}
    for rank in kernel.target.ranks:
        distinct = {
            axis % rank if isinstance(axis, int) else axis: every[rank, axis]
            for axis in reversed(axes)
            if (rank, axis) in every
        }
        forms = sorted(distinct.values(), key=lambda form: axes.index(form.axis))
        if len(forms) > 1 and forms[-1].axis is None and _refusal(kernel, forms[-1:]):
            forms.pop()  # An axis parameter need not take None.
        if forms and (reason := _refusal(kernel, forms)):
            refused[rank] = reason
        else:
            accepted += forms
    reason = next(iter(refused.values()), "")
    if not accepted:
        raise Refused(reason)
    if refused:
        kernel.unchecked.append(f"rank {', '.join(map(str, sorted(refused)))} ({reason})")
    return accepted


def _refusal(kernel: BoundKernel, forms: Sequence[Form]) -> str | None:
    try:
        _attempt(kernel, forms)
    except Raised as error:
        return str(error)
    return None


def _why_no_gradients(kernel: BoundKernel) -> str | None:
    if not kernel.oracle.differentiates:
        return "the definition has no autodiff"
    try:
        if not kernel.target.grad:
            kernel.differentiate(Trial(kernel, _attempt(kernel, kernel.forms)[0]).with_cotangents)
    except Broken as error:  # Any other error is a fault, for the search to find.
        if isinstance(error.__cause__, frameworks.NoBackward):
            return f"no backward pass: {error}"
    return None
