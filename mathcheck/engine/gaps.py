"""What a search did not check."""

import math
from collections.abc import Iterator
from dataclasses import replace

from mathcheck.engine.search import Search
from mathcheck.engine.target import BRIEF_BELOW
from mathcheck.errors import counted, listed
from mathcheck.judging.remarks import Gap, Topic
from mathcheck.properties.inputs.limits import Limits
from mathcheck.properties.laws.universal import gradient_matches_reference

_WORTH_SAYING = 0.0005
"""A smaller share would be printed as 0.0%."""


def gaps_of(search: Search) -> tuple[Gap, ...]:
    """If the user asked for gradients in so many words, a gap in those prevents a pass."""
    kernel, target = search.kernel, search.kernel.target
    gaps = (*kernel.gaps, *kernel.framework.gaps, *_left_out(search), *target.op.oracle.caveats)
    return tuple(
        replace(gap, prevents_pass=True)
        if target.gradients and gap.topic is Topic.GRADIENTS
        else gap
        for gap in gaps
    )


def _left_out(search: Search) -> Iterator[Gap]:
    kernel, target, tally = search.kernel, search.kernel.target, search.tally
    if target.limits != Limits():
        yield Gap(f"anything outside {target.limits!r}", Topic.DECLARED_LIMITS)
    if refused := search.refused_layouts:
        yield Gap(f"{', '.join(refused)} input ({next(iter(refused.values()))})", Topic.LAYOUTS)
    if search.refused_sizes:
        sizes, why = min(search.refused_sizes, key=lambda each: math.prod(each[0].values()))
        where = ", ".join(f"{dim} {n:,}" for dim, n in sizes.items())
        yield Gap(
            f"{counted(len(search.refused_sizes), 'input')} "
            f"whose sizes it refuses, such as {where} ({why})"
        )
    for law in (law for law in target.laws if law not in search.applied):
        yield Gap(f"your law {law.name}, which applied to no input")
    if kernel.differentiates and gradient_matches_reference not in search.applied:
        why = "the definition has none on any input that was tried"
        yield Gap(
            f"gradients ({'the search ended first' if kernel.deadline.reached else why})",
            Topic.GRADIENTS,
        )
    if blank := [
        of for of, is_sharp in tally.gradients.items() if not is_sharp and of not in tally.accuracy
    ]:
        topic = Topic.GRADIENTS if len(blank) == len(tally.gradients) else Topic.OTHER
        yield Gap(f"the {listed(blank)}, which never rose above its tolerance", topic)
    if reached := kernel.deadline.reached:
        yield Gap(f"the rest of the search, which ended at {reached}")
    elif search.is_cut_short:
        yield Gap("some kinds of input, since each costs so much; more effort tries more")
    spared = [law for law in search.laws if law.every > 1 and law not in search.applied]
    if search.is_brief and spared:
        yield Gap(f"the laws that cost extra calls, which need an effort of {BRIEF_BELOW} or more")
    if tally.blank:
        inputs = counted(tally.blank, "more input")
        yield Gap(f"{inputs}, whose result is empty or under its tolerance")
    if (share := tally.undefined / max(tally.turns, 1)) >= _WORTH_SAYING:
        yield Gap(
            f"{share:.1%} of the results, where the definition overflows, is undefined, raises or "
            "has too many ties"
        )
