"""Turns what the search found into failures, with each cause once."""

from contextlib import suppress
from dataclasses import replace

from mathcheck.engine.budget import Budget
from mathcheck.engine.inquiry import Finding, Inquiry
from mathcheck.engine.search import Search
from mathcheck.properties.causes.evidence import Cause
from mathcheck.properties.causes.signs import KEEPS_STATE, was_right_before
from mathcheck.properties.laws.failure import Failure
from mathcheck.properties.laws.law import Expired, Law
from mathcheck.properties.laws.memory import ignores_uninitialised_memory
from mathcheck.properties.laws.trial import Trial
from mathcheck.properties.laws.universal import gradient_is_finite, is_finite, is_repeatable

_INQUIRIES = 4000
"""The budget for minimising all the failures of a verdict: a second or two."""

_NOT_FINITE = (is_finite.name, gradient_is_finite.name)


def failures(search: Search) -> list[Failure]:
    """The distinct faults behind the broken laws. A user's own law always stands for itself."""
    leads = [
        lead for law in search.laws for lead in ((law, False), (law, True)) if lead in search.leads
    ]
    # With either of these broken, nothing else that it did can be relied on.
    if erratic := [
        lead
        for lead in leads
        if lead[0] in (ignores_uninitialised_memory, is_repeatable) and not lead[1]
    ]:
        leads = erratic[:1]
    elif leads and _has_gone_wrong(search):
        law, first = search.first_lead
        return [_with_cause(first.failures[law], KEEPS_STATE)]
    own = {law.name for law in search.laws if law.is_users}
    budget = Budget(0, search.budget.compiles, _INQUIRIES, search.budget.meter)
    found: list[Finding] = []
    for lead in sorted(leads, key=lambda lead: lead[0].ordinary):
        (law, takes_layout), trial = lead, search.leads[lead]
        earlier = (each for each in found if bool(each.failure.case.layouts) == takes_layout)
        if law.is_users or not any(_accounts_for(each, law, trial) for each in earlier):
            found += filter(None, [Inquiry(search, lead, budget).conclude()])
    distinct: list[Finding] = []
    for each in sorted(found, key=_precedence):
        others = (other for other in distinct if other.failure.law not in own)
        if each.failure.law in own or not any(_repeats(each, other) for other in others):
            distinct.append(each)
    return sorted((_with_cause(each.failure, each.cause) for each in distinct), key=_lightness)


def _has_gone_wrong(search: Search) -> bool:
    """Whether an input that passed no longer does."""
    with suppress(Expired):
        return bool(search.passing) and was_right_before(search.passing[0])
    return False


def _with_cause(failure: Failure, cause: Cause | None) -> Failure:
    return (
        replace(failure, cause=cause.text, fix=cause.fix, allowed_by=cause.allowed_by)
        if cause
        else failure
    )


def _accounts_for(found: Finding, law: Law, trial: Trial) -> bool:
    """Whether a finding stands for another law's lead too, which then needs no inquiry."""
    failure, cause, other = found.failure, found.cause, trial.failures[law]
    if law.ordinary:
        is_apart = (failure.law in _NOT_FINITE or failure.is_faint) and found.rules_out(trial.case)
        return failure.group in ("values", law.group) and (not is_apart or _has_formula(found))
    if law.group == "identities":
        return failure.group in ("values", "identities") and not _outweighs(other, found)
    if other.miss is None or law.group != failure.group:
        return False
    # A gradient within its bound breaks only an identity.
    is_identity = law.group == "gradients" and all(trial.gradient_claims)
    with suppress(Expired):
        return is_identity or (cause is not None and cause.explains(trial))
    return True


def _precedence(found: Finding) -> tuple[bool, ...]:
    """A finding that says more may stand for the others."""
    unspecific = not _has_formula(found)
    return unspecific, unspecific and found.failure.group == "gradients", found.cause is None


def _lightness(failure: Failure) -> tuple[bool, ...]:
    """The most serious comes first: an error that anyone can see, on the input that anyone
    brings."""
    return failure.is_faint, bool(failure.case.layouts), failure.group == "state"


def _outweighs(failure: Failure, earlier: Finding) -> bool:
    """A plain error is not put down to a faint one that has no cause to account for both."""
    return earlier.failure.is_faint and not failure.is_faint and not _has_formula(earlier)


def _has_formula(found: Finding) -> bool:
    return found.cause is not None and not found.cause.vague


def _repeats(found: Finding, earlier: Finding) -> bool:
    """Whether a finding says nothing that an earlier one does not."""
    failure, cause, its = found.failure, found.cause, earlier.cause
    if cause and its and cause.text == its.text:
        return True
    is_elsewhere = bool(failure.case.layouts) != bool(earlier.failure.case.layouts)
    if is_elsewhere or earlier.rules_out(failure.case) or _outweighs(failure, earlier):
        return False
    group = earlier.failure.group
    follows = failure.group == "gradients" and group == "values"
    outranked = follows or (its and (failure.group == group or not its.vague))
    if cause and not (cause.vague and outranked):
        return False
    # With no cause of its own, it is put down to any fault that can give wrong results.
    return group in ("values", "identities", failure.group)
