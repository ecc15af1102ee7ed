"""Turns what the search found into failures, with each cause once."""

from dataclasses import replace

from mathcheck.engine.inquiry import Inquiry
from mathcheck.engine.search import Search
from mathcheck.properties.causes.evidence import Cause
from mathcheck.properties.causes.signs import KEEPS_STATE, was_right_before
from mathcheck.properties.laws.failure import Failure
from mathcheck.properties.laws.law import Law
from mathcheck.properties.laws.memory import ignores_uninitialised_memory
from mathcheck.properties.laws.trial import Trial
from mathcheck.properties.laws.universal import is_repeatable

_Explained = tuple[Failure, Cause | None]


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
    elif leads and search.passing and was_right_before(search.passing[0]):
        law, first = search.first_lead
        return [_with_cause(first.failures[law], KEEPS_STATE)]
    own = {law.name for law in search.laws if law.is_users}
    found: list[_Explained] = []
    for lead in sorted(leads, key=lambda lead: lead[0].ordinary):
        earlier = (each for each in found if bool(each[0].case.layouts) == lead[1])
        if lead[0].is_users or not any(
            _accounts_for(*each, lead[0], search.leads[lead]) for each in earlier
        ):
            found += filter(None, [Inquiry(search, lead).conclude()])
    distinct: list[_Explained] = []
    for each in sorted(found, key=lambda each: _precedence(*each)):
        others = (other for other in distinct if other[0].law not in own)
        if each[0].law in own or not any(_repeats(*each, *other) for other in others):
            distinct.append(each)
    return [_with_cause(*each) for each in distinct]


def _with_cause(failure: Failure, cause: Cause | None) -> Failure:
    return replace(failure, cause=cause.text, fix=cause.fix) if cause else failure


def _accounts_for(failure: Failure, cause: Cause | None, law: Law, trial: Trial) -> bool:
    """Whether a failure stands for another law's lead too, which then needs no inquiry."""
    if law.ordinary:
        return failure.group in ("values", law.group)
    if law.group == "identities":
        return failure.group in ("values", "identities")
    if trial.failures[law].miss is None or law.group != failure.group:
        return False
    # A gradient within its bound breaks only an identity.
    is_identity = law.group == "gradients" and all(trial.gradient_claims)
    return is_identity or (cause is not None and cause.explains(trial))


def _precedence(failure: Failure, cause: Cause | None) -> tuple[bool, ...]:
    """A failure that says more comes first, and may then stand for the others."""
    unspecific = cause is None or cause.vague
    return unspecific, unspecific and failure.group == "gradients", cause is None


def _repeats(failure: Failure, cause: Cause | None, earlier: Failure, its: Cause | None) -> bool:
    """Whether a failure says nothing that an earlier one does not."""
    if cause and its and cause.text == its.text:
        return True
    if bool(failure.case.layouts) != bool(earlier.case.layouts):
        return False
    follows = failure.group == "gradients" and earlier.group == "values"
    outranked = follows or (its and (failure.group == earlier.group or not its.vague))
    if cause and not (cause.vague and outranked):
        return False
    # With no cause of its own, it is put down to any fault that can give wrong results.
    return earlier.group in ("values", "identities", failure.group)
