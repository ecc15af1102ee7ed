"""The engine's entry points: a verdict by search, and one on a given input."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice

import numpy as np

from mathcheck.engine import explain, plan
from mathcheck.engine.bind import Refused, bind
from mathcheck.engine.budget import Budget
from mathcheck.engine.kernel import BoundKernel
from mathcheck.engine.reproducer import with_reproducer
from mathcheck.engine.results import Verdict
from mathcheck.engine.search import Search
from mathcheck.engine.target import Settings, Target
from mathcheck.errors import CannotCheck
from mathcheck.properties.inputs.cases import Case
from mathcheck.properties.inputs.layouts import layout_of
from mathcheck.properties.inputs.limits import Limits
from mathcheck.properties.laws.failure import Failure
from mathcheck.properties.laws.law import Law
from mathcheck.properties.laws.trial import Trial
from mathcheck.properties.precision import Array

_SEARCH = 14_000
"""The budget for each unit of effort: a few seconds. Only large fixed sizes use it up."""

_MOSTLY = 0.5
"""An op with no right answer on a larger share of the results vouches for nothing."""


@contextmanager
def quiet() -> Iterator[None]:
    """Overflow is what is being looked for, so it must not warn, or raise under -W error."""
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        yield


@quiet()
def reach_verdict(target: Target, settings: Settings) -> Verdict:
    try:
        kernel = bind(target)
    except Refused as error:
        reason = f"{target.dtype} ({error})"
        return Verdict(target.name, target.op.name, target.dtype, unchecked=(reason,))
    budget = Budget(_SEARCH * settings.effort, kernel.framework.compiles_each_shape)
    search = Search(kernel, _laws(target, settings), budget)
    search.run(plan.cases(kernel, settings))
    # These laws try input that users do not bring. It may kill the function, so it comes last.
    if search.passing and not search.broken and settings.unusual:
        unusual = replace(search.passing[0].case, unusual=True)
        search.judge(unusual, [law for law in search.laws if not law.every])
    return _verdict(search, explain.failures(search), settings)


@quiet()
def judge_input(target: Target, settings: Settings, arrays: Sequence[Array]) -> Verdict:
    """Apply every law to one input: the arguments, and then any cotangents."""
    kernel = bind(target)
    laws = [law for law in _laws(target, settings) if not law.note]
    search, cases = Search(kernel, laws, Budget(0)), list(_cases(kernel, arrays))
    if not cases:
        shapes = ", ".join(str(values.shape) for values in arrays)
        raise CannotCheck(
            f"{target.name} takes no arrays of the shapes {shapes} as {target.op.name}."
        )
    found = (each for case in cases for each in search.judge(case, laws).failures.values())
    return _verdict(search, list(islice(found, 1)), settings)


def _verdict(search: Search, failures: Sequence[Failure], settings: Settings) -> Verdict:
    kernel, target = search.kernel, search.kernel.target
    answered = failures or np.mean(search.judged or 1) >= _MOSTLY
    held = [law for law in search.laws if answered and law in search.applied and not law.note]
    return Verdict(
        target.name,
        target.op.name,
        target.dtype,
        kernel.framework.name,
        kernel.axis,
        tuple(with_reproducer(each, target, settings) for each in failures),
        tuple(_note(law, trial) for law, trial in search.notes.items()),
        (*kernel.unchecked, *_left_out(search)),
        {law.name: law.group for law in held},
        tuple(law.name for law in search.laws if failures and law in search.broken),
        tuple(search.samples),
        kernel.calls,
    )


def _laws(target: Target, settings: Settings) -> list[Law]:
    laws = [
        replace(law, note=None) if law.note in settings.strict else law for law in target.op.laws
    ]
    return [*laws, *target.laws]


def _cases(kernel: BoundKernel, arrays: Sequence[Array]) -> Iterator[Case]:
    """The arrays in each form that their shapes fit."""
    for form in kernel.forms:
        case = Case.of(form, [np.array(each, order="C") for each in arrays])
        layouts = zip(case.arrays, map(layout_of, arrays), strict=False)
        if len(arrays) - len(form.arguments) in (0, len(form.outputs)) and case.is_consistent:
            yield replace(case, layouts={name: its for name, its in layouts if its != "contiguous"})


def _note(law: Law, trial: Trial) -> str:
    miss, x = trial.failures[law].miss, trial.args[0]
    if miss is None:
        return f"{law.note}: {trial.failures[law].detail}"
    where = f" at {trial.case.first} = {x[miss.index]:.4g}" if len(miss.index) == x.ndim else ""
    return (
        f"{law.note}: loses relative accuracy; the {miss.of}{where} is "
        f"{miss.got:.6g}, not {miss.expected:.6g}"
    )


def _left_out(search: Search) -> Iterator[str]:
    target = search.kernel.target
    if target.limits != Limits():
        yield f"anything outside {target.limits!r}"
    yield from (
        f"your law {law.name}, which applied to no input"
        for law in target.laws
        if law not in search.applied
    )
    if search.is_cut_short:
        yield "some kinds of input, since each is so large; more effort tries more"
    unjudged = 1 - float(np.mean(search.judged or 1))
    if unjudged > 0:
        yield (
            f"{unjudged:.1%} of the results, where the definition overflows, is undefined or raises"
        )
    yield from target.op.oracle.caveats
