"""The inquiry into one broken law: its smallest input, its boundary and its cause."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

from mathcheck.engine.binding import Binding
from mathcheck.engine.boundary import find_boundary
from mathcheck.engine.minimise import Costs, Minimiser
from mathcheck.engine.search import Findings, Lead
from mathcheck.properties.causes.diagnosis import diagnose
from mathcheck.properties.causes.evidence import Cause, Evidence
from mathcheck.properties.inputs.cases import Case
from mathcheck.properties.laws.law import Law, Violation
from mathcheck.properties.laws.trial import Trial
from mathcheck.properties.ops import Op

_COMPILING = 80
"""What compiling for a new shape costs, in calls."""


@dataclass(frozen=True)
class Fault:
    violation: Violation
    case: Case
    boundary: str | None = None
    cause: Cause | None = None

    @property
    def law(self) -> Law:
        return self.violation.law


class Inquiry:
    """Keeps the last failure that it saw, since a function that varies may not repeat it."""

    def __init__(self, binding: Binding, laws: Sequence[Law], lead: Lead) -> None:
        self._binding, (self._trial, self._violation) = binding, lead
        self._law = law = self._violation.law
        earlier = laws[: laws.index(law)]
        self._gates = [
            each for each in earlier if each.gate and each.group in ("values", law.group)
        ]
        self._neighbours: deque[Trial] = deque(maxlen=30)

    def conclude(self, op: Op, findings: Findings) -> Fault:
        law, binding, start = self._law, self._binding, self._trial.case
        if self._violation.case:
            return Fault(self._violation, self._violation.case)
        limits = binding.subject.limits
        costs = Costs(op.oracle.cost, _COMPILING * binding.framework.compiles_each_shape)
        start = start if law.group == "gradients" else start.without_cotangents()
        case = Minimiser(start, self._fails_clearly, limits, costs).run(binding.forms)
        boundary = find_boundary(case, self._fails, limits, costs)
        evidence = Evidence(
            law=law,
            smallest=self._trial,
            failing=findings.failing[law],
            passing=findings.passing,
            neighbours=list(self._neighbours),
            fails=self._fails,
            lengths=boundary.lengths,
            threshold=boundary.threshold,
            axes=op.signature.axes,
            options=op.options,
        )
        text = None if law.group == "state" else boundary.text
        return Fault(self._violation, case, text, diagnose(evidence, op.causes))

    def _judge(self, case: Case) -> Lead | None:
        trial = Trial(self._binding.subject, case)
        applied, violations = trial.judge([*self._gates, self._law])
        if self._law in applied and case.size <= 2 * self._trial.case.size:
            self._neighbours.append(trial)
        return next(((trial, each) for each in violations if each.law is self._law), None)

    def _fails(self, case: Case) -> bool:
        return self._judge(case) is not None

    def _fails_clearly(self, case: Case) -> bool:
        # A long array is worth making plain enough to write down, even if that is less clear.
        is_long = case.size == self._trial.case.size > 50
        needed = min(self._violation.clarity, 2 if is_long else math.inf)
        lead = self._judge(case)
        if lead is None or lead[1].clarity < needed:
            return False
        self._trial, self._violation = lead
        return True
