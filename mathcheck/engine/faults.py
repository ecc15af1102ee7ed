"""Finds by experiment whether a failure is of formula or of precision, and the line at fault."""

from dataclasses import dataclass
from functools import cached_property, partial
from operator import eq, ne

import numpy as np

from mathcheck.engine.kernel import BoundKernel
from mathcheck.frames import Line
from mathcheck.frameworks.rounding import Rounding
from mathcheck.judging.claims import Claim
from mathcheck.judging.precision import Array, widen
from mathcheck.properties.inputs.cases import Case
from mathcheck.properties.laws.failure import Fault
from mathcheck.properties.laws.law import Broken, Inapplicable, Law
from mathcheck.properties.laws.trial import Trial

_GONE = 0.1
"""An error that shrinks to this share of itself has gone. Float64 leaves far less of a rounding."""

_MENDED = 0.35
"""The same where other lines still round, and leave errors of their own."""

_AS_HARMFUL = 0.25
"""A line that does this share of the worst line's harm is as much to blame."""

_BUDGET = 1500
"""For the runs that try one line each, before the price of twins: a second or two."""


@dataclass
class Experiment:
    """On a trial that has broken a law, by the values of its results or of its gradients."""

    kernel: BoundKernel
    case: Case
    claims: dict[str, Claim]
    wrong: dict[str, Array]
    """The elements to watch."""

    @classmethod
    def on(cls, kernel: BoundKernel, trial: Trial, law: Law) -> "Experiment | None":
        """There is none for a crash, a wrong shape or a side effect."""
        try:
            if law.group == "gradients":
                case, names, claims = (
                    trial.with_cotangents,
                    [*trial.backward.gradients],
                    trial.gradient_claims,
                )
            else:
                case, names, claims = (
                    trial.case.without_cotangents(),
                    [*trial.truth],
                    trial.value_claims,
                )
        except (Broken, Inapplicable):
            return None
        by_name = dict(zip(names, claims, strict=True))
        if all(claims):  # The error is within the bound on each element, or lies elsewhere.
            if not (law.ordinary or law.group == "identities"):
                return None
            detail = trial.failures[law].of
            wrong = {name: each.judged for name, each in by_name.items() if detail in (None, name)}
        else:
            wrong = {name: each.shares > 1 for name, each in by_name.items() if not each.holds}
        return cls(kernel, case, by_name, wrong)

    def fault(self) -> Fault | None:
        """It cannot be told unless twins that round at every step fail as the real run does."""
        if not (self._left(Rounding(lambda line: True)) or 0) > _MENDED:
            return None
        rounding, left = self._unrounded
        if left is None or (left > _GONE and rounding.keeps_a_rounding):
            return None
        # What overflows the dtype may overflow float64 as well.
        is_lost = all(
            ~np.isfinite(self.claims[name].got[it]).any() for name, it in self.wrong.items()
        )
        return "precision" if left <= _GONE or (is_lost and rounding.overflowed) else "formula"

    def lossy_line(self) -> Line | None:
        """Where a value first overflows, or the line that must keep its digits, or else the last of
        those that do the most harm alone: that is where the others' errors come to light."""
        seen, _ = self._unrounded
        # Those that round most coarsely, and most often, are tried first.
        likeliest = sorted(seen.lossy, key=seen.lossy.__getitem__, reverse=True)
        affordable = likeliest[: max(1, int(_BUDGET / (2 * seen.meter.work)))]
        lines = [line for line in seen.lossy if line in affordable]
        if seen.overflowed or len(lines) < 2:
            return seen.overflowed or next(iter(lines), None)
        harm = {line: self._left(Rounding(partial(eq, line))) or 0 for line in lines}
        suspects = [line for line in lines if harm[line] >= _AS_HARMFUL * max(harm.values()) > 0]
        if len(suspects) < 2:
            return next(iter(suspects), None)
        left = {line: self._left(Rounding(partial(ne, line))) for line in suspects}
        mending = {line: it for line, it in left.items() if it is not None and it < _MENDED}
        return min(mending, key=mending.__getitem__) if mending else suspects[-1]

    @cached_property
    def _unrounded(self) -> tuple[Rounding, float | None]:
        """What a run in which no line rounds has seen, and the share of the error that it left."""
        rounding = Rounding(lambda line: False)
        return rounding, self._left(rounding)

    def _left(self, rounding: Rounding) -> float | None:
        """The share of the real error that is left when only some lines round."""
        results = self.kernel.wider(self.case, rounding)
        if results is None:
            return None
        shares = []
        for name, where in self.wrong.items():
            claim = self.claims[name]
            if name not in results or results[name].shape != claim.got.shape:
                return None
            exact, real, now = claim.expected[where], claim.got[where], widen(results[name])[where]
            before, after = (
                np.where(each == exact, 0, np.abs(each - exact)) for each in (real, now)
            )
            # An infinite error is gone once the element is within its tolerance.
            allowed = np.broadcast_to(claim.allowed, where.shape)[where]
            before = np.where(np.isfinite(before), before, allowed / _GONE)
            after = np.where(np.isfinite(after), after, before)
            shares.append(np.linalg.norm(after) / (np.linalg.norm(before) or np.inf))
        return float(max(shares, default=0))
