"""The failures that vetting finds by itself, outside the search."""

from dataclasses import replace

from mathcheck.engine.results import Verdict
from mathcheck.properties.inputs.cases import Case
from mathcheck.properties.laws.failure import Failure


def patches_the_problem(case: Case) -> Failure:
    statement = "A solution does not change what its problem computes."
    detail = "the problem's own code gives other results once the solution has run"
    return Failure("leaves_the_problem_alone", statement, "state", case, detail)


def only_calls_pytorch(case: Case) -> Failure:
    statement = "A solution runs a kernel of its own."
    return Failure("launches_a_kernel", statement, "state", case, "it only calls PyTorch")


def with_failure(verdict: Verdict, failure: Failure) -> Verdict:
    return replace(
        verdict,
        failures=(*verdict.failures, failure),
        laws={**verdict.laws, failure.law: failure.group},
        broken=tuple(dict.fromkeys([*verdict.broken, failure.law])),
    )
