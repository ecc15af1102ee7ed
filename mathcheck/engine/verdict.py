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
from mathcheck.engine.kernel import BoundKernel, Raised
from mathcheck.engine.reproducer import with_reproducer
from mathcheck.engine.results import Verdict
from mathcheck.engine.search import Search
from mathcheck.engine.target import Settings, Target
from mathcheck.errors import CannotCheck, counted, listed
from mathcheck.frameworks.state import isolated
from mathcheck.properties.inputs.cases import Case
from mathcheck.properties.inputs.forms import HELD
from mathcheck.properties.inputs.layouts import layout_of
from mathcheck.properties.inputs.limits import Limits
from mathcheck.properties.inputs.recipes import Recipe
from mathcheck.properties.laws.failure import Failure
from mathcheck.properties.laws.law import BadLaw, Broken, Law
from mathcheck.properties.laws.universal import gradient_matches_reference, has_right_shape, runs
from mathcheck.properties.precision import Array

_SEARCH = 8000
"""The budget for each unit of effort: a few seconds. Only large fixed sizes use it up."""

_SOME = 0.3
"""Below this effort, a search is brief. It keeps enough budget for the long probes."""

_WORTH_SAYING = 0.0005
"""A smaller share would be printed as 0.0%."""


@isolated()
def reach_verdict(target: Target, settings: Settings) -> Verdict:
    try:
        kernel = bind(target)
    except Refused as error:
        reason = f"{target.dtype} ({error})"
        return Verdict(target.name, target.op.name, target.dtype, unchecked=(reason,))
    work = _SEARCH * max(settings.effort, _SOME)
    budget = Budget(work, kernel.compiles, meter=lambda: kernel.framework.overhead)
    search = Search(kernel, _laws(kernel, settings), budget, is_brief=settings.effort < _SOME)
    with _judging(kernel), closing(plan.cases(search, settings)) as cases:
        search.run(cases)
        search.run(plan.whole_examples(search))
        # These laws try input that users do not bring. It may kill the function, so it comes last.
        if (
            search.passing
            and not search.broken
            and settings.unusual
            and settings.effort >= 1
            and price(search.passing[0].case) < _SEARCH / 10
        ):
            unusual = replace(search.passing[0].case, unusual=True)
            search.judge(unusual, [law for law in search.laws if not law.every])
        if other := _meant_for(search):
            return reach_verdict(replace(target, framework=other), settings)
        return _verdict(search, explain.failures(search), settings)


class Input(NamedTuple):
    """With no `args`, it stands for the op's own examples."""

    args: Sequence[Array]
    cotangents: Sequence[Array]
    parameters: Mapping[str, Array]


@isolated()
def judge_inputs(target: Target, settings: Settings, *inputs: Input) -> Verdict:
    """Apply every law to each input, as far as the first that breaks one."""
    kernel = bind(target)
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
    answered = failures or tally.is_enough
    held = [law for law in search.laws if answered and law in search.applied and not law.note]
    return Verdict(
        target.name,
        target.op.name,
        target.dtype,
        kernel.framework.name,
        kernel.axis,
        tuple(with_reproducer(each, target, settings, kernel.framework.name) for each in failures),
        tuple(_note(law, failure) for law, failure in search.notes.items()),
        (*kernel.unchecked, *kernel.framework.unchecked, *_left_out(search)),
        {law.name: law.group for law in held},
        tuple(law.name for law in search.laws if failures and law in search.broken),
        tuple(tally.samples),
        kernel.calls,
        tally.accuracy,
        tally.extent,
        conditions=kernel.framework.conditions,
    )


def _laws(kernel: BoundKernel, settings: Settings) -> list[Law]:
    target = kernel.target
    laws = [
        replace(law, note=None) if law.note in settings.strict else law for law in target.op.laws
    ]
    return [*laws, *kernel.framework.laws, *target.laws]


def _cases(kernel: BoundKernel, arrays: Input) -> Iterator[Case]:
    """The arrays in each form that their shapes fit."""
    args, cotangents, parameters = arrays
    for form in kernel.forms:
        case = Recipe(form, form.usual, source="given").build()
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
        )
        if case.is_consistent:
            yield case


def _note(law: Law, failure: Failure) -> str:
    miss, x = failure.miss, failure.case.wide[0]
    if miss is None or law.note != "tail":
        return f"{law.note}: {failure.detail}"
    is_elementwise = len(miss.index) == x.ndim and all(map(operator.lt, miss.index, x.shape))
    where = f" at {failure.case.first} = {x[miss.index]:.4g}" if is_elementwise else ""
    return (
        f"{law.note}: loses relative accuracy; the {miss.of}{where} is "
        f"{miss.got:.6g}, not {miss.expected:.6g}"
    )


def _left_out(search: Search) -> Iterator[str]:
    kernel, target, tally = search.kernel, search.kernel.target, search.tally
    if target.limits != Limits():
        yield f"anything outside {target.limits!r}"
    if refused := search.refused_layouts:
        yield f"{', '.join(refused)} input ({next(iter(refused.values()))})"
    for law in (law for law in target.laws if law not in search.applied):
        yield f"your law {law.name}, which applied to no input"
    if kernel.differentiates and gradient_matches_reference not in search.applied:
        yield "gradients (the definition has none on any input that was tried)"
    if blank := [
        of for of, is_sharp in tally.gradients.items() if not is_sharp and of not in tally.accuracy
    ]:
        yield f"the {listed(blank)}, which never rose above its tolerance"
    if search.is_cut_short:
        yield "some kinds of input, since each costs so much; more effort tries more"
    spared = [law for law in search.laws if law.every > 1 and law not in search.applied]
    if search.is_brief and spared:
        yield f"the laws that cost extra calls, which need an effort of {_SOME} or more"
    if tally.blank:
        yield f"{counted(tally.blank, 'more input')}, whose result is empty or under its tolerance"
    if (share := tally.undefined / max(tally.turns, 1)) >= _WORTH_SAYING:
        yield (
            f"{share:.1%} of the results, where the definition overflows, is undefined, raises or "
            "has too many ties"
        )
    yield from target.op.oracle.caveats
