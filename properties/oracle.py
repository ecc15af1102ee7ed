"""What an oracle is: a pure map from a case to the truth and the allowance."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, Protocol

import numpy as np

from mathcheck.judging.claims import Claim
from mathcheck.judging.precision import REALS, Array, Precision, widen
from mathcheck.judging.remarks import Gap
from mathcheck.judging.residuals import Baseline
from mathcheck.properties.exemptions import EXEMPTIONS, Element
from mathcheck.properties.inputs.cases import Case


@dataclass(frozen=True)
class Expected:
    """The true value of one result or gradient, and how far off a sound function may be.

    An element has no right answer where `exact` is NaN or `allowed` is not finite.
    """

    exact: Array
    allowed: Array
    cancelled: Array | float = 0.0
    also: Sequence[tuple[Array, Array]] = ()
    """Ranges of other right answers, such as the other index of a tie."""
    is_distinct: bool = False
    """Whether each row picks several indices, so that a tie excuses none that it picks twice."""
    is_quantised: bool = False
    """Whether its other right answers come from rounding to whole numbers, and not from ties."""
    flips: Array | int = 0
    """How many elements of each row a tie has been seen to mask or unmask. As many more may be."""
    is_pinned: Array | bool = False
    """Where no rounding moves the true value, as at the limit of a clamp."""

    def claim(self, got: Array, dtype: np.dtype[Any], case: Case, name: str = "result") -> Claim:
        """That a result, which was stored in `dtype`, is within the bound or exempt.

        With cotangents, it is the gradient of the argument of that name.
        """
        exact, allowed, stored = self.exact, self.allowed, case.form.precision_of(name)
        of = name
        if case.cotangents:
            of, stored = f"gradient of {name}", case.form.precision
        held_to = stored
        if (own := dtype.type.__name__) in REALS and Precision.of(own).eps > stored.eps:
            stored = Precision.of(own)
            allowed = (
                allowed + stored.spacing(np.fmin(np.abs(widen(exact)) + allowed, stored.max)) / 2
            )
        if got.dtype.kind in "iu" and exact.dtype.kind in "iu":  # Float64 blurs the largest.
            blurred = (got != exact) & (got.astype(float) == exact.astype(float))
            got = np.where(blurred, np.nextafter(got.astype(float), np.inf), got)
        claim = Claim(
            np.asarray(got, float), "close to", np.asarray(exact, float), allowed, of, held_to
        )
        if claim.holds:
            return claim
        element = Element(claim.got, claim.expected, claim.allowed, stored, self.is_pinned, case)
        exempt = [exemption(element) for exemption in EXEMPTIONS]
        twice = repeated(got) if self.is_distinct and self.also else np.asarray(False)
        if twice.any():
            claim = replace(claim, of=f"with an index picked twice, {of}")
        exempt += [(low <= got) & (got <= high) & ~twice for low, high in self.also]
        if np.any(self.flips):
            flipped = ((got == -np.inf) != (exact == -np.inf)) & (claim.shares > 1)
            exempt.append(flipped & (flipped.sum(-1, keepdims=True) <= self.flips))
        excused = reduce(np.logical_or, exempt) & (claim.shares > 1)
        return claim.only(~excused) if excused.any() else claim


@dataclass(frozen=True)
class Estimate:
    """What to expect of each result, by name."""

    expected: Mapping[str, Expected]
    reach: float = 0.0
    """The largest error, in allowances, that a later estimate may still cover."""
    samples: int = 0
    """How many runs with noise it rests on."""
    work: float = 0.0
    """What those have cost, in the units of a budget."""


class Oracle(Protocol):
    """It gives ever wider estimates, so that a judge can stop at the first that holds a result.

    Where the op is not defined, it raises `Inapplicable`.
    """

    @property
    def caveats(self) -> Sequence[Gap]:
        """What it cannot vouch for."""

    def why_no_gradients(self, given: bool) -> str | None:
        """Why it cannot judge gradients, from autodiff or from a `grad` that was given."""

    def values(self, case: Case) -> Iterator[Estimate]: ...

    def gradients(self, case: Case) -> Iterator[Estimate]:
        """Under the name of each differentiable argument."""

    def baselines(self, case: Case, exact: Mapping[str, Array], jumps: bool) -> dict[str, Baseline]:
        """For the results, or with cotangents the gradients. Finding `jumps` costs far more."""


def repeated(values: Array) -> Array:
    """Which elements equal another in their row."""
    rows = np.atleast_1d(values)
    order = rows.argsort(-1)
    is_tied = np.diff(np.take_along_axis(rows, order, -1)) == 0
    found = np.zeros(rows.shape, bool)
    found[..., 1:] |= is_tied
    found[..., :-1] |= is_tied
    return np.take_along_axis(found, order.argsort(-1), -1).reshape(values.shape)


def exact(estimates: Iterator[Estimate]) -> tuple[Array, ...]:
    return tuple(each.exact for each in next(estimates).expected.values())
