"""Turns what the search found into failures: minimised, bounded, diagnosed, and each cause once."""

import math
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from mathcheck.engine.binding import Binding
from mathcheck.engine.boundary import find_boundary
from mathcheck.engine.minimise import Minimiser
from mathcheck.engine.reproducer import reproducer
from mathcheck.engine.results import Failure, Input
from mathcheck.engine.search import Findings, Lead
from mathcheck.engine.target import Settings, Target
from mathcheck.properties.causes.evidence import Cause, Evidence
from mathcheck.properties.causes.general import diagnose
from mathcheck.properties.causes.signs import KEEPS_STATE, was_right_before
from mathcheck.properties.inputs.cases import Case
from mathcheck.properties.laws.law import Law, Violation
from mathcheck.properties.laws.trial import Trial
from mathcheck.properties.laws.universal import is_repeatable

_COMPILING = 60
"""What compiling for a new shape costs, in calls."""


@dataclass(frozen=True)
class Explainer:
    target: Target
    settings: Settings
    binding: Binding
    laws: Sequence[Law]

    @property
    def failure(self) -> Callable[..., Failure]:
        return partial(
            make_failure, self.target, self.settings, self.binding.subject.precision.name
        )

    def failures(self, findings: Findings) -> tuple[Failure, ...]:
        leads = {law: findings.leads[law] for law in self.laws if law in findings.leads}
        if (
            leads
            and findings.passing
            and is_repeatable not in leads
            and was_right_before(findings.passing[0])
        ):
            trial, violation = next(iter(leads.values()))
            return (self.failure(violation, trial.case, cause=KEEPS_STATE),)
        if is_repeatable in leads:  # Nothing else that it did can be relied on.
            leads = {is_repeatable: leads[is_repeatable]}
        explained: list[tuple[Law, Failure, Cause | None]] = []
        for law, each in leads.items():
            if law in self.target.laws or not any(
                _accounts_for(other, cause, each) for other, _, cause in explained
            ):
                explained.append((law, *self._explain(law, findings)))
        explained.sort(key=lambda each: _precedence(each[0], each[2]))
        shown: list[tuple[Law, Failure, Cause | None]] = []
        for law, failure, cause in explained:
            if law in self.target.laws or not any(
                _same_fault(law, cause, other, its) for other, _, its in shown
            ):
                shown.append((law, failure, cause))
        return tuple(failure for _, failure, _ in shown)

    def _explain(self, law: Law, findings: Findings) -> tuple[Failure, Cause | None]:
        trial, violation = findings.leads[law]
        if violation.case:
            return self.failure(violation, violation.case), None
        subject = self.binding.subject
        gates = [each for each in self.laws if each.gate and each.group in ("values", law.group)]
        checks = [each for each in self.laws if each in gates or each is law]
        checks = checks[: checks.index(law) + 1]
        near_misses: deque[Trial] = deque(maxlen=30)

        def judge(case: Case) -> Lead | None:
            tried = Trial(subject, case)
            applied, violations = tried.judge(checks)
            if law in applied and not violations and case.size <= 2 * trial.case.size:
                near_misses.append(tried)
            return next(((tried, each) for each in violations if each.law is law), None)

        def fails(case: Case) -> bool:
            return judge(case) is not None

        def fails_clearly(case: Case) -> bool:
            # What is kept is what was seen: a function that varies may not fail the same way twice.
            nonlocal trial, violation
            lead = judge(case)
            # A long array is worth making plain, so that it can be written down, even if less
            # clear.
            long = case.size == trial.case.size > 50
            if lead and lead[1].clarity >= min(violation.clarity, 2 if long else math.inf):
                trial, violation = lead
                return True
            return False

        new_shape = _COMPILING * self.binding.framework.compiles_each_shape
        start = trial.case if law.group == "gradients" else trial.case.without_cotangents()
        case = Minimiser(start, fails_clearly, subject.limits, new_shape).run(self.binding.forms)
        boundary = find_boundary(case, fails, subject.limits, new_shape)
        op = self.target.op
        evidence = Evidence(
            law,
            trial,
            findings.failing[law],
            findings.passing,
            list(near_misses),
            fails,
            boundary.lengths,
            boundary.threshold,
            op.signature.axes,
            op.options,
        )
        cause = diagnose(evidence, op.causes)
        return self.failure(
            violation, case, None if law.group == "state" else boundary.text, cause
        ), cause


def make_failure(
    target: Target,
    settings: Settings,
    dtype: str,
    violation: Violation,
    case: Case,
    boundary: str | None = None,
    cause: Cause | None = None,
) -> Failure:
    law, axis = violation.law, case.form.axis
    arrays = Input.all_of(case if law.group == "gradients" else case.without_cotangents())
    return Failure(
        law.name,
        law.statement,
        law.group,
        dtype,
        violation.detail,
        arrays,
        axis if isinstance(axis, int) else None,
        violation.miss,
        boundary,
        cause.text if cause else None,
        cause.fix if cause else None,
        reproducer(target, settings, dtype, () if cause is KEEPS_STATE else arrays, axis),
    )


def _precedence(law: Law, cause: Cause | None) -> tuple[bool, ...]:
    """A failure that says more comes first, and may then stand for the others."""
    unspecific = cause is None or cause.vague
    return unspecific, unspecific and law.group == "gradients", cause is None


def _accounts_for(law: Law, cause: Cause | None, lead: Lead) -> bool:
    """Whether a failure stands for another law's lead too, which then needs no minimising."""
    trial, violation = lead
    if violation.law.group == "identities":
        return law.group in ("values", "identities")
    comparable = violation.miss is not None and violation.law.group == law.group
    return comparable and cause is not None and cause.explains(trial)


def _same_fault(law: Law, cause: Cause | None, other: Law, others: Cause | None) -> bool:
    """Whether a failure says nothing that one already shown does not."""
    if cause and others and cause.text == others.text:
        return True
    outranked = (others and not others.vague) or (
        law.group == "gradients" and other.group == "values"
    )
    if cause and not (cause.vague and outranked):
        return False
    # With no cause of its own, it is put down to any fault that can give wrong results.
    return other.group in ("values", "identities", law.group)
