"""What a search has covered, for its report."""

from dataclasses import dataclass, field

import numpy as np

from mathcheck.engine.results import Sample
from mathcheck.judging.residuals import Accuracy
from mathcheck.properties.laws.accuracy import accuracy
from mathcheck.properties.laws.trial import Trial
from mathcheck.properties.laws.universal import gradient_is_finite, is_finite

_MOSTLY = 0.5

_FEW = 0.1
"""If the allowance is as large as the result on all but this share of the inputs, it shows
nothing."""

_UNDERFLOWS = 8
"""An allowance up to this many times the dtype's underflow is as tight as one can be, even on a
0."""


@dataclass
class Tally:
    turns: int = 0
    samples: list[Sample] = field(default_factory=list)
    undefined: float = 0.0
    """The share of each result that had no right answer, summed."""
    extent: dict[str, int] = field(default_factory=dict)
    accuracy: dict[str, Accuracy] = field(default_factory=dict)
    gradients: dict[str, bool] = field(default_factory=dict)
    """For each that was ever more than 0, whether 0 in its place would have failed."""
    share: float = 0.0
    """How much of its allowance the last input used."""

    @property
    def blank(self) -> int:
        return sum(not each.counts for each in self.samples)

    @property
    def is_enough(self) -> bool:
        """Whether so much was judged that to find nothing means something."""
        is_sharp = self.accuracy or self.blank <= (1 - _FEW) * len(self.samples)
        return bool(is_sharp) and self.undefined <= _MOSTLY * self.turns

    def add(self, trial: Trial) -> None:
        self.turns, self.share = self.turns + 1, 0.0
        if is_finite not in trial.applied:
            self.undefined += not trial.applied
            return
        if not trial.is_ordinary:
            self.undefined += 1 - float(
                np.mean([c.judged.mean() for c in trial.value_claims if c.got.size])
            )
        sample = _sample(trial)
        self.samples.append(sample)
        self.share, recipe = sample.share, trial.case.recipe
        for dim, size in (recipe.sizes if recipe and sample.counts else {}).items():
            self.extent[dim] = max(self.extent.get(dim, 0), size)
        for claim in trial.gradient_claims if gradient_is_finite in trial.applied else ():
            if not self.gradients.get(claim.of) and claim.expected.any():
                self.gradients[claim.of] = bool((np.abs(claim.expected) > claim.allowed).any())
        if trial.memo:
            self.accuracy = accuracy(trial) | self.accuracy


def _sample(trial: Trial) -> Sample:
    ulp, blank = 0.0, 0
    for claim, expected in zip(trial.value_claims, trial.expected, strict=True):
        precision = claim.precision or trial.given.precision
        size = np.abs(claim.expected)
        blank += int(np.count_nonzero(claim.allowed > size + _UNDERFLOWS * trial.underflow))
        # An error is counted at the largest term: where terms cancel, none is small beside the
        # result.
        least = np.maximum(expected.cancelled, precision.underflow / precision.eps)
        errors = np.abs(claim.got - claim.expected) / precision.spacing(np.maximum(size, least))
        judged = errors if trial.is_ordinary else np.where(np.isfinite(claim.allowed), errors, 0)
        ulp = max(ulp, float(np.fmax.reduce(judged, axis=None, initial=0)))
    gradients = trial.gradient_claims if gradient_is_finite in trial.applied else []
    first = np.abs(trial.args[0])
    magnitude = float(first.max(where=first < np.inf, initial=0))
    share = max(claim.share for claim in trial.value_claims + gradients)
    elements = sum(each.size for each in trial.results)
    counts = share > 1 or (elements and blank <= _MOSTLY * elements)
    return Sample(trial.case.size, magnitude, ulp, share, bool(counts))
