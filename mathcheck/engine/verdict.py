"""The engine's entry points: a verdict by search, and one on a given input."""

import operator
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mathcheck import frameworks
from mathcheck.engine import explain, plan
from mathcheck.engine.bind import Refused, bind
from mathcheck.engine.budget import Budget, price
from mathcheck.engine.conventions import with_every_convention
from mathcheck.engine.deadline import Deadline
from mathcheck.engine.gaps import gaps_of
from mathcheck.engine.kernel import BoundKernel, Raised
from mathcheck.engine.other_shapes import try_other_shapes
from mathcheck.engine.reproducer import with_reproducer
from mathcheck.engine.results import Verdict
from mathcheck.engine.search import Search
from mathcheck.engine.target import BRIEF_BELOW, Settings, Target
from mathcheck.errors import CannotCheck
from mathcheck.frameworks.state import isolated
from mathcheck.judging.precision import Array
from mathcheck.judging.remarks import Gap, Note, NoteKind
from mathcheck.properties.inputs.arguments import HELD
from mathcheck.properties.inputs.cases import Case
from mathcheck.properties.inputs.layouts import layout_of
from mathcheck.properties.inputs.recipes import Recipe
from mathcheck.properties.laws.failure import Failure
from mathcheck.properties.laws.law import BadLaw, Broken, Expired, Law
from mathcheck.properties.laws.universal import has_right_shape, runs

_SEARCH = 8000
"""The budget for each unit of effort: a few seconds. Only large fixed sizes use it up."""


@isolated()
def reach_verdict(target: Target, settings: Settings) -> Verdict:
    deadline = Deadline.of(settings)
    return with_every_convention(target, lambda each: _searched(each, settings, deadline))


def _searched(target: Target, settings: Settings, deadline: Deadline) -> Verdict:
    try:
        kernel = bind(target)
    except Refused as error:
        gap = Gap(f"{target.dtype} ({error})")
        return Verdict(target.name, target.op.name, target.dtype, gaps=(gap,))
    kernel.excuses, kernel.deadline = target.op.excuses - settings.strict, deadline
    work = _SEARCH * max(settings.effort, BRIEF_BELOW)
    budget = Budget(
        work, kernel.compiles, meter=lambda: kernel.framework.overhead + kernel.work_on_twins
    )
    search = Search(kernel, _laws(kernel, settings), budget, is_brief=settings.effort < BRIEF_BELOW)
    with _judging(kernel):
        with suppress(Expired):
            _search(search, settings)
            if other := _meant_for(search):
                return _searched(replace(target, framework=other), settings, deadline)
        return _verdict(search, explain.failures(search), settings)


def _search(search: Search, settings: Settings) -> None:
    with closing(plan.cases(search, settings)) as cases:
        search.run(cases)
    search.run(plan.whole_examples(search))
    search.kernel.check_deadline()
    # The rest is input that users may not bring. It may kill the function, so it comes last.
    if search.broken or not (search.passing and settings.unusual):
        return
    if not search.is_brief:
        try_other_shapes(search)
    first = search.passing[0].case
    if settings.effort >= 1 and price(first) < _SEARCH / 10 and not search.broken:
        search.judge(
            replace(first, unusual="values"), [law for law in search.laws if not law.every]
        )


class Input(NamedTuple):
    """With no `args`, it stands for the op's own examples."""

    args: Sequence[Array]
    cotangents: Sequence[Array]
    parameters: Mapping[str, Array]
    is_hard: bool = False
    """A search chose it, so that rounding which it alone brings out is a note."""


@isolated()
def judge_inputs(target: Target, settings: Settings, *inputs: Input) -> Verdict:
    """Apply every law to each input, as far as the first that breaks one."""
    kernel = bind(target)
    kernel.excuses = target.op.excuses - settings.strict
    laws = [law for law in _laws(kernel, settings) if not (law.note or law.ordinary)]
    search = Search(kernel, laws, Budget(0))
    cases = [case for each in inputs for case in _cases(kernel, each)]
    if not cases:
        shapes = ", ".join(str(values.shape) for values in (*inputs[0].args, *inputs[0].cotangents))
        raise CannotCheck(
            f"{target.name} takes no arrays of the shapes {shapes} as {target.op.name}."
        )
    with _judging(kernel):
        for case in cases:
            trial = search.judge(case, laws)
            search.tally.add(trial)
            if trial.failures:
                break
        verdict = _verdict(search, [*trial.failures.values()][:1], settings)
    # Where no value can be judged, a reproducer still shows that a crash or a side effect is gone.
    held = (law for law in trial.applied if law in (runs, has_right_shape) or law.group == "state")
    return replace(verdict, laws=verdict.laws or {law.name: law.group for law in held})


def _meant_for(search: Search) -> str | None:
    """Another framework, if this one was a guess and that one runs what raised.

    Code that uses only methods, such as `x.sum(-1)`, takes any array until it calls its library.
    """
    target, raised = search.kernel.target, search.leads.get((runs, False))
    if target.framework or search.kernel.framework.name != "numpy" or not raised:
        return None
    for name in frameworks.loaded()[1:] if _raises(search.kernel, raised.case) else ():
        other = BoundKernel(target, frameworks.framework_named(name))
        with suppress(Broken):
            results = other.raw(raised.case.without_cotangents()).values()
            if {*map(frameworks.framework_of, results)} == {name}:
                return name
    return None


def _raises(kernel: BoundKernel, case: Case) -> bool:
    """As against returning the wrong thing."""
    try:
        kernel.raw(case.without_cotangents())
    except Broken as error:
        return isinstance(error, Raised)
    return False


@contextmanager
def _judging(kernel: BoundKernel) -> Iterator[None]:
    try:
        yield
    except BadLaw as error:
        raise CannotCheck(str(error)) from None
    finally:
        kernel.framework.close()


def _verdict(search: Search, failures: Sequence[Failure], settings: Settings) -> Verdict:
    kernel, target, tally = search.kernel, search.kernel.target, search.tally
    answered = failures or (tally.is_enough and (tally.samples or not kernel.deadline.reached))
    held = [law for law in search.laws if answered and law in search.applied and not law.note]
    return Verdict(
        target.name,
        target.op.name,
        target.dtype,
        kernel.framework.name,
        kernel.axis,
        tuple(with_reproducer(each, target, settings, kernel.framework.name) for each in failures),
        (
            *kernel.noted.values(),
            *(_note(law.note, each) for law, each in search.notes.items() if law.note),
        ),
        gaps_of(search),
        {law.name: law.group for law in held},
        tuple(law.name for law in search.laws if failures and law in search.broken),
        tuple(tally.samples),
        kernel.calls,
        tally.accuracy,
        tally.extent,
        conditions=kernel.framework.conditions | _other_lengths(search),
    )


def _other_lengths(search: Search) -> dict[str, str]:
    tried = [
        f"{length:,} as {', '.join(f'{n:,}' for n in sorted(others))}"
        for length, others in search.other_lengths.items()
        if others and not search.broken
    ]
    return {"other sizes": "; ".join(tried)} if tried else {}


def _laws(kernel: BoundKernel, settings: Settings) -> list[Law]:
    target = kernel.target
    laws = [
        replace(law, note=None) if law.note in settings.strict else law for law in target.op.laws
    ]
    return [*laws, *kernel.framework.laws, *target.laws]


def _cases(kernel: BoundKernel, arrays: Input) -> Iterator[Case]:
    """The arrays in each form that their shapes fit."""
    args, cotangents, parameters, is_hard = arrays
    for form in kernel.forms:
        case = Recipe(form, form.space.usual, source="given").build()
        names = [each.name for each in case.form.arguments if not each.is_held]
        if len(args) not in (0, len(names)) or len(cotangents) not in (0, len(case.form.outputs)):
            continue
        given = dict(zip(names, args, strict=False)) | {
            HELD + name: x for name, x in parameters.items() if HELD + name in case.args
        }
        given |= {each.name: g for each, g in zip(case.form.cotangents, cotangents, strict=False)}
        plain = {name: np.array(values, order="C") for name, values in given.items()}
        layouts = {name: its for name, x in given.items() if (its := layout_of(x)) != "contiguous"}
        case = replace(
            case.with_arrays(plain),
            cotangents={name: x for name, x in plain.items() if name not in case.args},
            layouts=layouts if args else {**case.layouts, **layouts},
            recipe=None,
            is_hard=is_hard,
        )
        if case.is_consistent:
            yield case


def _note(kind: NoteKind, failure: Failure) -> Note:
    miss, x = failure.miss, failure.case.wide[0]
    if miss is None or kind != "tail":
        return Note(kind, failure.detail)
    is_elementwise = len(miss.index) == x.ndim and all(map(operator.lt, miss.index, x.shape))
    where = f" at {failure.case.first} = {x[miss.index]:.4g}" if is_elementwise else ""
    return Note(
        kind,
        f"loses relative accuracy; the {miss.of}{where} is {miss.got:.6g}, not {miss.expected:.6g}",
    )
