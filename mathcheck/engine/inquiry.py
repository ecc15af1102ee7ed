"""The inquiry into one broken law: its smallest input, its boundary and its cause."""

import math
from collections import deque
from dataclasses import replace

from mathcheck.engine.boundary import lengths_from, magnitude_from, where_it_starts
from mathcheck.engine.budget import Budget, price
from mathcheck.engine.minimise import Minimiser
from mathcheck.engine.search import Lead, Search
from mathcheck.properties.causes.diagnosis import diagnose
from mathcheck.properties.causes.evidence import Cause, Evidence
from mathcheck.properties.inputs.cases import Case
from mathcheck.properties.laws.failure import Failure
from mathcheck.properties.laws.trial import Trial

_NEIGHBOURS = 30
"""The last trials of a bisection, which lie on both sides of the boundary."""

_CHEAP = 150
"""Bisecting a magnitude and trying wrong formulas take some tens of trials of the smallest case."""

_WRITABLE = 50
"""A longer array is worth making plain enough to write down, even if that is less clear."""

_CLEAR_ENOUGH = 2
"""Twice the allowance does not pass on another machine's rounding."""


class Inquiry:
    """Keeps each failure that it saw, since a function that varies may not repeat it."""

    def __init__(self, search: Search, lead: Lead) -> None:
        self._search, self._law, self._shown = search, (law := lead[0]), [search.leads[lead]]
        self._failing = search.failing[lead]
        earlier = search.laws[: search.laws.index(law)]
        self._laws = [each for each in earlier if each.gate and each.group in ("values", law.group)]
        self._laws.append(law)
        self._neighbours: deque[Trial] = deque(maxlen=_NEIGHBOURS)
        self._budget = Budget(0, search.budget.compiles)

    def conclude(self) -> tuple[Failure, Cause | None] | None:
        """The failure and its cause, unless it was only a hasty trial's."""
        law, kernel, start = self._law, self._search.kernel, self._shown[0]
        if law.ordinary or start.failures[law].case.args is not start.case.args:
            return start.failures[law], None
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
        threshold = (
            None
            if not is_cheap
            else magnitude_from(case, lambda each: kernel.limits.admits(each) and self._fails(each))
        )
        evidence = Evidence(
            law=law,
            smallest=smallest,
            failing=self._failing,
            passing=self._search.passing,
            neighbours=list(self._neighbours),
            fails=self._fails,
            lengths=lengths,
            threshold=threshold,
            axes=op.signature.axes,
            options=op.options,
        )
        boundary = None if law.group == "state" else where_it_starts(case, lengths, threshold)
        return replace(smallest.failures[law], boundary=boundary), diagnose(
            evidence, op.causes, is_cheap
        )

    def _is_confirmed(self, trial: Trial) -> bool:
        return (
            trial.is_final
            or self._law in Trial(trial.kernel, trial.case).judge(self._laws).failures
        )

    def _judge(self, case: Case) -> Trial:
        trial = Trial(self._search.kernel, case, hasty=True).judge(self._laws)
        self._budget.spend(case, trial.work)
        if self._law in trial.applied and case.size <= 2 * self._shown[-1].case.size:
            self._neighbours.append(trial)
        return trial

    def _fails(self, case: Case) -> bool:
        return self._law in self._judge(case).failures

    def _fails_clearly(self, case: Case) -> bool:
        best, trial = self._shown[-1].failures[self._law], self._judge(case)
        is_long = case.size == best.case.size > _WRITABLE
        needed = min(best.clarity, _CLEAR_ENOUGH if is_long else math.inf)
        is_clear = self._law in trial.failures and trial.failures[self._law].clarity >= needed
        if is_clear:
            self._shown[1:] = [*self._shown[1:][-2:], trial]
        return is_clear
