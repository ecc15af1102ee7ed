"""A solution is held to no more than the problem's own code achieves, in the same dtype."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, replace

import numpy as np

from mathcheck.definitions.bound import Traced
from mathcheck.engine.results import Verdict
from mathcheck.engine.target import Settings, Target
from mathcheck.engine.verdict import judge_input, reach_verdict
from mathcheck.errors import CannotCheck, listed
from mathcheck.properties.inputs.cases import Case
from mathcheck.properties.laws.failure import Failure
from mathcheck.properties.oracle import Estimate
from mathcheck.properties.precision import FLOAT32, FLOAT64


def forgiving_overflow(target: Target) -> Target:
    oracle = target.op.oracle
    assert isinstance(oracle, Traced)
    settings = {each.name: getattr(oracle, each.name) for each in fields(oracle) if each.init}
    return replace(target, op=replace(target.op, oracle=_Forgiving(**settings)))


def fair_verdict(target: Target, own: Callable[[], Target], settings: Settings) -> Verdict:
    """`own` gives the problem as a solution to itself."""
    verdict = reach_verdict(target, settings)
    statistical = {law.name for law in target.op.laws if law.ordinary}
    is_small = verdict.failures and statistical >= {*verdict.broken}
    if is_small and (shared := statistical & {*reach_verdict(own(), settings).broken}):
        laws = tuple(law for law in target.op.common_laws if not law.ordinary)
        verdict = reach_verdict(replace(target, op=replace(target.op, common_laws=laws)), settings)
        lack = f"small errors, since the problem's own code breaks {listed(sorted(shared))}"
        verdict = replace(verdict, unchecked=(*verdict.unchecked, lack))
    return without_shared_failures(verdict, own, settings)


def without_shared_failures(
    verdict: Verdict, own: Callable[[], Target], settings: Settings
) -> Verdict:
    kept = tuple(each for each in verdict.failures if not _is_shared(each, own, settings))
    if verdict.failures and not kept:
        raise CannotCheck(
            "anything: the problem's own code fails on the same input as the solution "
            f"({verdict.failures[0].detail})"
        )
    return replace(verdict, failures=kept)


def _is_shared(failure: Failure, own: Callable[[], Target], settings: Settings) -> bool:
    if failure.miss is None:
        return False
    case = failure.case
    args, held = [*failure.inputs], case.form.held(case.args)
    verdict = judge_input(own(), settings, args, [*case.cotangents.values()], held)
    return any(each.law == failure.law for each in verdict.failures)


@dataclass
class _Forgiving(Traced):
    """Where the problem's own steps overflow, as in `sqrt(exp(x))`, it asks for nothing."""

    def values(self, case: Case) -> Iterator[Estimate]:
        return self._forgiven(super().values(case), case.without_cotangents())

    def gradients(self, case: Case) -> Iterator[Estimate]:
        return self._forgiven(super().gradients(case), case)

    def _forgiven(self, estimates: Iterator[Estimate], case: Case) -> Iterator[Estimate]:
        yield next(estimates)  # Most results hold at once, and need no further run.
        try:
            run = self.definition.run(case, FLOAT64 if case.form.dtype == FLOAT64 else FLOAT32)
            own = run.gradients if case.cotangents else run.results
        except Exception:
            own = {}
        for estimate in estimates:
            expected = dict(estimate.expected)
            for name, values in own.items():
                it = expected[name]
                if values.shape == it.exact.shape:
                    is_lost = np.isfinite(it.exact) & ~np.isfinite(values)
                    expected[name] = replace(it, allowed=np.where(is_lost, np.inf, it.allowed))
            yield replace(estimate, expected=expected)
