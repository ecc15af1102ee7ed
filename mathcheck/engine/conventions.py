"""Finds every convention that a function breaks, such as working in place, in one run.

One may hide the next: nothing can be said of the layouts of a function that returns nothing. So the
search runs again with each one declared, and the report gives the one `Limits` that declares all.
"""

from collections.abc import Callable
from dataclasses import replace

from mathcheck.engine.results import Verdict
from mathcheck.engine.target import Target


def with_every_convention(target: Target, search: Callable[[Target], Verdict]) -> Verdict:
    verdict = latest = search(target)
    limits = target.limits
    while latest.failures:
        declared = limits
        for failure in latest.failures:
            declared = replace(declared, **failure.allowed_by)
        # Beside a real fault, a second search would only repeat that.
        if declared == limits or not all(each.allowed_by for each in latest.failures):
            limits = declared
            break
        limits, latest = declared, search(replace(target, limits=declared))
        verdict = replace(
            verdict,
            failures=verdict.failures + latest.failures,
            laws={**verdict.laws, **latest.laws},
            broken=tuple(dict.fromkeys(verdict.broken + latest.broken)),
            calls=verdict.calls + latest.calls,
        )
    return verdict if limits == target.limits else replace(verdict, declaration=limits)
