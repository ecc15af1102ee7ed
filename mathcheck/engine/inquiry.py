"""The inquiry into one broken law: its smallest input, its boundary and its cause."""

from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from mathcheck.engine.boundary import (
    further_on,
    holds_below_length,
    holds_short_of,
    lengths_from,
    magnitude_from,
    where_it_starts,
)
from mathcheck.engine.budget import Budget, price
from mathcheck.engine.faults import Experiment
from mathcheck.engine.minimise import Minimiser
from mathcheck.engine.search import Lead, Search
from mathcheck.properties.causes.diagnosis import diagnose
from mathcheck.properties.causes.evidence import LONG, Cause, Evidence, Threshold
from mathcheck.properties.facts import Facts, measured
from mathcheck.properties.inputs.cases import Case
from mathcheck.properties.laws.failure import Failure
from mathcheck.properties.laws.law import Broken, Expired, Inapplicable
from mathcheck.properties.laws.trial import Trial

_NEIGHBOURS = 30
"""The last trials of a bisection, which lie on both sides of the boundary."""

_CHEAP = 150
"""Bisecting a magnitude and trying wrong formulas take some tens of trials of the smallest case."""

_SAME_BOUNDARY_FACTOR = 8
"""One fault can show in two ways, whose boundaries differ by less than this factor."""

_WRITABLE = 50
"""A longer array is worth making plain enough to write down, even if that is less clear."""

_BY_CHANCE = 0.5
"""The worst of many marginal errors is so partly by chance, and a shorter input cannot match it."""

_CLEAR_ENOUGH = 2
"""Twice the allowance does not pass on another machine's rounding."""


@dataclass(frozen=True)
class Finding:
    """A failure, with what it takes to tell another from it."""

    failure: Failure
    cause: Cause | None = None
    lengths: Mapping[str, int] = field(default_factory=dict)
    threshold: Threshold | None = None

    def rules_out(self, case: Case) -> bool:
        """Whether a case lies well on the side of its boundary on which it does not show."""
        if (threshold := self.threshold) and threshold.above:
            x = threshold.side * case.wide[0] if threshold.side else np.abs(case.wide[0])
            if x.max(initial=0) < threshold.magnitude / _SAME_BOUNDARY_FACTOR:
                return True
        return any(
            case.sizes.get(dim, n) < n / _SAME_BOUNDARY_FACTOR for dim, n in self.lengths.items()
        )


class Inquiry:
    """Keeps each failure that it saw, since a function that varies may not repeat it."""

    def __init__(self, search: Search, lead: Lead, budget: Budget) -> None:
        self._search, self._law, self._shown = search, (law := lead[0]), [search.leads[lead]]
        self._failing = search.failing[lead]
        earlier = search.laws[: search.laws.index(law)]
        self._laws = [each for each in earlier if each.gate and each.group in ("values", law.group)]
        self._laws.append(law)
        self._neighbours: deque[Trial] = deque(maxlen=_NEIGHBOURS)
        self._budget = budget
        self._explained: Failure | None = None

    def conclude(self) -> Finding | None:
        """The failure and its cause, unless it was only a hasty trial's."""
        try:
            return self._concluded()
        except Expired:  # The smallest input so far will do.
            shown = next((each for each in self._shown[::-1] if each.is_final), None)
            return Finding(self._explained or shown.failures[self._law]) if shown else None

    def _concluded(self) -> Finding | None:
        law, kernel, start = self._law, self._search.kernel, self._shown[0]
        if law.ordinary or start.failures[law].case.args is not start.case.args:
            if not law.ordinary:
                return Finding(start.failures[law])
            return Finding(replace(self._with_fault(start), facts=self._facts()))
        minimiser = Minimiser(
            start.failures[law].case, self._fails_clearly, kernel.limits, self._budget
        )
        minimiser.run(kernel.forms)
        candidates = [*self._shown[:0:-1][:3], start, *self._failing[:1]]
        smallest = next(filter(self._is_confirmed, candidates), None)
        if smallest is None:
            return None
        case, op = smallest.failures[law].case, kernel.target.op
        lengths = lengths_from(case, self._fails, kernel.limits, self._budget)
        is_cheap = price(case) + smallest.work < _CHEAP
        threshold = None if not is_cheap else magnitude_from(case, self._fails_within_limits)
        neighbours = list(self._neighbours)
        if threshold and not holds_short_of(case, threshold, self._fails_within_limits):
            threshold = None
        failing = [each.case for each in (start, *self._failing)]
        # A marginal failure starts wherever rounding happens to carry it over the bound.
        is_past_chance = smallest.failures[law].clarity >= _CLEAR_ENOUGH
        starts = {
            dim: length
            for dim, length in lengths.items()
            if is_past_chance
            and holds_below_length(
                case, dim, length, failing, self._fails_within_limits, kernel.limits
            )
        }
        fresh = [
            self._judge(each)
            for each in further_on(case, starts, failing, kernel.limits)
            if is_cheap and kernel.limits.admits(each)
        ]
        failure = self._explained = self._with_fault(smallest)
        evidence = Evidence(
            law=law,
            fault=failure.fault,
            smallest=smallest,
            failing=self._failing,
            passing=[
                *self._search.passing,
                *(each for each in fresh if law in each.applied and not each.failures),
            ],
            neighbours=neighbours,
            fails=self._fails,
            lengths=starts,
            threshold=threshold,
            axes=op.signature.axes,
            options=op.options,
        )
        boundary = None if law.group == "state" else where_it_starts(case, starts, threshold)
        boundary = self._search.shape_boundary or boundary
        failure = replace(failure, boundary=boundary, facts=self._facts())
        return Finding(failure, diagnose(evidence, op.causes, is_cheap), starts, threshold)

    def _with_fault(self, trial: Trial) -> Failure:
        failure = trial.failures[self._law]
        experiment = Experiment.on(self._search.kernel, trial, self._law)
        fault = experiment.fault() if experiment else None
        line = experiment.lossy_line() if experiment and fault == "precision" else None
        failure = replace(failure, fault=fault)
        return replace(failure, source=str(line), code=line.text) if line else failure

    def _facts(self) -> Facts | None:
        """From the plainest failing input that is large enough to show a pattern."""

        def suitability(trial: Trial) -> tuple[bool, bool, int]:
            recipe = trial.case.recipe
            is_ordinary = recipe is not None and recipe.source == "ordinary"
            return (
                is_ordinary,
                recipe is not None and len(recipe.regimes) == 1,
                min(trial.case.size, LONG),
            )

        trial = max([self._shown[0], *self._failing], key=suitability)
        try:
            claims = trial.gradient_claims if self._law.group == "gradients" else trial.value_claims
        except (Broken, Inapplicable):
            return None
        eps = trial.given.precision.eps
        if self._law.ordinary:  # Each element is within its bound, so show those past one eps.
            claims = [
                replace(each, allowed=eps * (np.abs(each.expected) + np.nanstd(each.expected) / 4))
                for each in claims
            ]
        worst = max(claims, key=lambda each: np.mean(each.shares > 1) if each.got.size else 0)
        if worst.holds or worst.got.size == 1:
            return None
        eps = worst.precision.eps if worst.precision else eps
        return measured(worst, eps, dict(zip(trial.case.form.inputs, trial.args, strict=True)))

    def _fails_within_limits(self, case: Case) -> bool:
        return self._search.kernel.limits.admits(case) and self._fails(case)

    def _is_confirmed(self, trial: Trial) -> bool:
        if (
            trial.is_final
            or self._law in Trial(trial.kernel, trial.case).judge(self._laws).failures
        ):
            return True
        trial.kernel.check_deadline()
        return False

    def _judge(self, case: Case) -> Trial:
        trial = Trial(self._search.kernel, case, hasty=True).judge(self._laws)
        if self._search.kernel.deadline.reached:
            raise Expired
        self._budget.spend(case, trial.work)
        if self._law in trial.applied and case.size <= 2 * self._shown[-1].case.size:
            self._neighbours.append(trial)
        return trial

    def _fails(self, case: Case) -> bool:
        return self._law in self._judge(case).failures

    def _fails_clearly(self, case: Case) -> bool:
        best, trial = self._shown[-1].failures[self._law], self._judge(case)
        needed = best.clarity
        if case.size == best.case.size > _WRITABLE:
            needed = min(needed, _CLEAR_ENOUGH)
        if (
            best.case.size > _WRITABLE
            and not (first := self._shown[0].failures[self._law]).is_clear
        ):
            needed = min(needed, first.share * _BY_CHANCE)
        is_as_clear = self._law in trial.failures and trial.failures[self._law].clarity >= needed
        if is_as_clear:
            self._shown[1:] = [*self._shown[1:][-2:], trial]
        return is_as_clear
