"""Turns what the search found into failures, with each cause once."""

from collections.abc import Sequence

from mathcheck.engine.binding import Binding
from mathcheck.engine.inquiry import Fault, Inquiry
from mathcheck.engine.reproducer import reproducer
from mathcheck.engine.results import Failure, Input
from mathcheck.engine.search import Findings, Lead
from mathcheck.engine.target import Settings, Target
from mathcheck.properties.causes.signs import KEEPS_STATE, was_right_before
from mathcheck.properties.laws.law import Law
from mathcheck.properties.laws.universal import is_repeatable


def faults(
    target: Target, binding: Binding, laws: Sequence[Law], findings: Findings
) -> list[Fault]:
    """The distinct faults behind the broken laws. A user's own law always stands for itself."""
    leads = {law: findings.leads[law] for law in laws if law in findings.leads}
    if is_repeatable in leads:  # Nothing else that it did can be relied on.
        leads = {is_repeatable: leads[is_repeatable]}
    elif findings.first_lead and findings.passing and was_right_before(findings.passing[0]):
        trial, violation = findings.first_lead
        return [Fault(violation, trial.case, cause=KEEPS_STATE)]
    found: list[Fault] = []
    for law, lead in leads.items():
        if law in target.laws or not any(_accounts_for(fault, lead) for fault in found):
            found.append(Inquiry(binding, laws, lead).conclude(target.op, findings))
    distinct: list[Fault] = []
    for fault in sorted(found, key=_precedence):
        others = (other for other in distinct if other.law not in target.laws)
        if fault.law in target.laws or not any(_repeats(fault, other) for other in others):
            distinct.append(fault)
    return distinct


def as_failure(fault: Fault, target: Target, settings: Settings, dtype: str) -> Failure:
    law, cause, axis = fault.law, fault.cause, fault.case.form.axis
    arrays = Input.all_of(
        fault.case if law.group == "gradients" else fault.case.without_cotangents()
    )
    return Failure(
        law.name,
        law.statement,
        law.group,
        dtype,
        fault.violation.detail,
        arrays,
        axis if isinstance(axis, int) else None,
        fault.violation.miss,
        fault.boundary,
        cause.text if cause else None,
        cause.fix if cause else None,
        reproducer(target, settings, dtype, () if cause is KEEPS_STATE else arrays, axis),
    )


def _accounts_for(fault: Fault, lead: Lead) -> bool:
    """Whether a fault stands for another law's lead too, which then needs no inquiry."""
    trial, violation = lead
    if violation.law.group == "identities":
        return fault.law.group in ("values", "identities")
    if violation.miss is None or violation.law.group != fault.law.group:
        return False
    # A gradient within its bound breaks only an identity.
    is_identity = violation.law.group == "gradients" and all(trial.gradient_claims)
    return is_identity or (fault.cause is not None and fault.cause.explains(trial))


def _precedence(fault: Fault) -> tuple[bool, ...]:
    """A fault that says more comes first, and may then stand for the others."""
    unspecific = fault.cause is None or fault.cause.vague
    return unspecific, unspecific and fault.law.group == "gradients", fault.cause is None


def _repeats(fault: Fault, other: Fault) -> bool:
    """Whether a fault says nothing that an earlier one does not."""
    cause, group = fault.cause, fault.law.group
    if cause and other.cause and cause.text == other.cause.text:
        return True
    follows = group == "gradients" and other.law.group == "values"
    outranked = follows or (other.cause and (group == other.law.group or not other.cause.vague))
    if cause and not (cause.vague and outranked):
        return False
    # With no cause of its own, it is put down to any fault that can give wrong results.
    return other.law.group in ("values", "identities", group)
