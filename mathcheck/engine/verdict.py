"""The engine's entry points: a verdict by search, and one on a given input."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from mathcheck.engine.binding import Binding, bind
from mathcheck.engine.explain import as_failure, faults
from mathcheck.engine.inquiry import Fault
from mathcheck.engine.results import Verdict
from mathcheck.engine.search import Findings, Lead, search
from mathcheck.engine.target import Settings, Target
from mathcheck.engine.ways import Refused
from mathcheck.errors import CannotCheck
from mathcheck.properties.inputs.cases import Case
from mathcheck.properties.inputs.layouts import layout_of
from mathcheck.properties.inputs.limits import Limits
from mathcheck.properties.laws.law import Law
from mathcheck.properties.laws.trial import Trial
from mathcheck.properties.precision import Array, Precision


@contextmanager
def quiet() -> Iterator[None]:
    """Overflow is what is being looked for, so it must not warn, or raise under -W error."""
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        yield


@quiet()
def reach_verdict(target: Target, dtype: str, settings: Settings) -> Verdict:
    try:
        binding = bind(target, Precision.of(dtype))
    except Refused as error:
        return Verdict(target.name, target.op.name, dtype, unchecked=(f"{dtype} ({error})",))
    laws = _laws(target, settings)
    findings = search(binding, laws, settings, apart=target.laws)
    found = faults(target, binding, laws, findings)
    # A definition that has no answer on most inputs vouches for nothing.
    answered = bool(found) or not target.op.definition or np.mean(findings.judged) >= 0.5
    return Verdict(
        target.name,
        target.op.name,
        dtype,
        binding.framework.name,
        binding.axis,
        tuple(as_failure(fault, target, settings, dtype) for fault in found),
        tuple(map(_note, findings.notes.values())),
        (*binding.unchecked, *_left_out(target, findings)),
        {
            law.name: law.group
            for law in laws
            if answered and law in findings.applied and not law.note
        },
        tuple(law.name for law in laws if law in findings.broken),
        tuple(findings.samples),
    )


@quiet()
def judge_input(target: Target, dtype: str, settings: Settings, arrays: Sequence[Array]) -> Verdict:
    """Apply every law to one input: the arguments, and then any cotangents."""
    binding = bind(target, Precision.of(dtype))
    laws = [law for law in _laws(target, settings) if not law.note]
    cases = list(_cases(binding, arrays))
    if not cases:
        shapes = ", ".join(str(values.shape) for values in arrays)
        raise CannotCheck(
            f"{target.name} takes no arrays of the shapes {shapes} as {target.op.name}."
        )
    applied: dict[str, str] = {}
    for case in cases:
        used, violations = Trial(binding.subject, case).judge(laws)
        applied |= {law.name: law.group for law in used}
        if violations:
            break
    failures = tuple(
        as_failure(Fault(each, each.case or case), target, settings, dtype)
        for each in violations[:1]
    )
    broken = tuple(each.law.name for each in violations)
    return Verdict(
        target.name,
        target.op.name,
        dtype,
        binding.framework.name,
        binding.axis,
        failures,
        laws=applied,
        broken=broken,
    )


def _laws(target: Target, settings: Settings) -> list[Law]:
    laws = [
        replace(law, note=None) if law.note in settings.strict else law for law in target.op.laws
    ]
    return [*laws, *target.laws]


def _cases(binding: Binding, arrays: Sequence[Array]) -> Iterator[Case]:
    """The arrays in each form that their shapes fit."""
    values = tuple(np.array(each, order="C") for each in arrays)
    layouts = tuple(map(layout_of, arrays))
    for form in binding.forms:
        case = Case(form, values, layouts)
        if len(values) - len(form.arguments) in (0, len(form.outputs)) and case.is_consistent:
            yield case


def _note(lead: Lead) -> str:
    trial, violation = lead
    miss, x = violation.miss, trial.args[0]
    if miss is None:
        return f"{violation.law.note}: {violation.detail}"
    where = f" at {trial.case.names[0]} = {x[miss.index]:.4g}" if len(miss.index) == x.ndim else ""
    return (
        f"{violation.law.note}: loses relative accuracy; the {miss.of}{where} is "
        f"{miss.got:.6g}, not {miss.expected:.6g}"
    )


def _left_out(target: Target, findings: Findings) -> Iterator[str]:
    if target.limits != Limits():
        yield f"anything outside {target.limits!r}"
    yield from (
        f"your law {law.name}, which applied to no input"
        for law in target.laws
        if law not in findings.applied
    )
    if findings.is_cut_short:
        yield "some kinds of input, since each is so large; more effort tries more"
    unjudged = 1 - float(np.mean(findings.judged or 1))
    if target.op.definition and unjudged > 0:
        yield (
            f"{unjudged:.1%} of the results, where the definition overflows, is undefined or raises"
        )
    yield from target.op.oracle.caveats()
