"""Judges cases in turn, from any source, and keeps what the diagnosis and the report need."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from mathcheck.engine.budget import Budget
from mathcheck.engine.kernel import BoundKernel
from mathcheck.engine.results import Sample
from mathcheck.properties.causes.evidence import LONG
from mathcheck.properties.inputs.cases import Case
from mathcheck.properties.laws.law import Law
from mathcheck.properties.laws.trial import Trial
from mathcheck.properties.laws.universal import gradient_is_finite, has_right_shape, is_finite, runs

_FEWEST_CASES = 13
"""However large they are: these have the kinds of value that find the most."""

_MISSHAPEN = 2000
"""A function that gets shapes wrong may broadcast an input to the square of its size."""

_FAILING_KEPT, _PASSING_KEPT, _LARGEST_KEPT = 12, 70, 150_000
"""Each cause is tested on all the evidence, so this much keeps a diagnosis quick."""


@dataclass
class Search:
    kernel: BoundKernel
    laws: Sequence[Law]
    budget: Budget
    leads: dict[Law, Trial] = field(default_factory=dict)
    """For each law that was the first broken on some input, the clearest and smallest of those."""
    failing: dict[Law, list[Trial]] = field(default_factory=lambda: defaultdict(list))
    passing: list[Trial] = field(default_factory=list)
    notes: dict[Law, Trial] = field(default_factory=dict)
    applied: set[Law] = field(default_factory=set)
    broken: set[Law] = field(default_factory=set)
    samples: list[Sample] = field(default_factory=list)
    judged: list[float] = field(default_factory=list)
    """For each input, the share of its result that had a right answer."""
    is_cut_short: bool = False

    def run(self, cases: Iterable[Case]) -> None:
        for case in cases:
            if self.broken & {runs, has_right_shape} and case.size > _MISSHAPEN:
                continue
            trial = self.judge(case, [law for law in self.laws if self._is_due(law, case)])
            self.judged.append(_judged(trial))
            if is_finite in trial.applied:
                self.samples.append(_sample(trial))
            if not self.budget and len(self.judged) >= _FEWEST_CASES:
                self.is_cut_short = True
                break

    def judge(self, case: Case, laws: Iterable[Law]) -> Trial:
        trial = Trial(self.kernel, case, hasty=bool(self.broken))
        trial.judge(law for law in laws if law not in self.notes)
        self.budget.spend(case, trial.runs)
        self.applied.update(trial.applied)
        self.notes |= {law: trial for law in trial.failures if law.note}
        broken = [law for law in trial.failures if not law.note]
        self.broken.update(broken)
        # A side effect is a fault of its own, beside any wrong result. But writing to a broadcast
        # array spoils the result as well.
        harmless = None if "broadcast" in case.layouts.values() else "state"
        for position, law in enumerate(broken):
            is_first = all(each.group == harmless for each in broken[:position])
            if is_first or law in self.kernel.target.laws:
                best = self.leads.setdefault(law, trial)
                self.leads[law] = max(
                    best, trial, key=lambda each: (each.failures[law].clarity, -each.case.size)
                )
                _keep(trial, self.failing[law], _FAILING_KEPT)
        if trial.applied and not broken:
            _keep(trial, self.passing, _PASSING_KEPT)
        return trial

    def _is_due(self, law: Law, case: Case) -> bool:
        turn = len(self.judged)
        if law.every != 1 and self.budget.compiles and case.form is not self.kernel.forms[0]:
            return False  # The occasional laws try new shapes.
        return law.every > 0 and turn % law.every == 0 and (turn == 0 or case.size <= law.largest)


def _keep(trial: Trial, evidence: list[Trial], most_short: int) -> None:
    """Keep the first short trials as evidence, and each that is twice as long in some dimension."""
    case = trial.case
    is_longer = any(
        size >= 2 * max((each.case.sizes.get(dim, 1) for each in evidence), default=1) - 1 > 1
        for dim, size in case.sizes.items()
    )
    is_short = len(evidence) < most_short and case.size < LONG
    if is_short or not evidence or (is_longer and case.size < _LARGEST_KEPT):
        evidence.append(trial)


def _sample(trial: Trial) -> Sample:
    precision, ulp = trial.given.precision, 0.0
    for claim, expected in zip(trial.value_claims, trial.expected, strict=True):
        # An error is counted at the largest term: where terms cancel, none is small beside the
        # result.
        size = np.maximum(np.abs(claim.expected), expected.cancelled)
        unit = np.maximum(precision.spacing(size), precision.underflow)
        errors = np.abs(claim.got - claim.expected) / unit
        judged = errors if trial.is_ordinary else np.where(np.isfinite(claim.allowed), errors, 0)
        ulp = max(ulp, float(np.fmax.reduce(judged, axis=None, initial=0)))
    gradients = trial.gradient_claims if gradient_is_finite in trial.applied else []
    first = np.abs(trial.args[0])
    magnitude = float(first.max(where=first < np.inf, initial=0))
    share = max(claim.share for claim in trial.value_claims + gradients)
    return Sample(trial.case.size, magnitude, ulp, share)


def _judged(trial: Trial) -> float:
    if is_finite not in trial.applied or trial.is_ordinary:
        return float(bool(trial.applied))
    return float(np.mean([each.judged.mean() for each in trial.value_claims]))
