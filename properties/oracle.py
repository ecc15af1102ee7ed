"""What an oracle is: a pure map from a case to the truth and the allowance."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from mathcheck.properties.claims import Claim, close
from mathcheck.properties.inputs.cases import Case
from mathcheck.properties.precision import Array, Precision


@dataclass(frozen=True)
class Expected:
    """The true value of one result or gradient, and how far off a sound function may be.

    An element has no right answer where `exact` is NaN or `allowed` is not finite.
    """

    exact: Array
    allowed: Array
    cancelled: Array | float = 0.0

    def claim(self, got: Array, precision: Precision, of: str = "result") -> Claim:
        """That a result is within the bound, but for an overflow that cannot be helped."""
        exact, allowed = self.exact, self.allowed
        claim = close(got, exact, allowed, of)
        if claim.holds:
            return claim
        near_overflow = np.isfinite(exact) & (np.abs(exact) + allowed > precision.max / 4)
        saturated = (np.abs(exact) >= precision.max) & (got == np.sign(exact) * precision.max)
        still_masked = (exact < -precision.max / 4) & (got <= -1e9)
        excused = (near_overflow & ~np.isfinite(got)) | saturated | still_masked
        return close(got, exact, np.where(excused, np.inf, allowed), of) if excused.any() else claim


@dataclass(frozen=True)
class Estimate:
    """What to expect of each result, by name."""

    expected: Mapping[str, Expected]
    reach: float = 0.0
    """The largest error, in allowances, that a later estimate may still cover."""
    runs: int = 1
    """How many runs of the formula it has taken so far."""


class Oracle(Protocol):
    """It gives ever wider estimates, so that a judge can stop at the first that holds a result.

    Where the op is not defined, it raises `Inapplicable`.
    """

    @property
    def differentiates(self) -> bool: ...

    @property
    def caveats(self) -> Sequence[str]:
        """What it cannot vouch for."""

    def values(self, case: Case) -> Iterator[Estimate]: ...

    def gradients(self, case: Case) -> Iterator[Estimate]:
        """Under the name of each differentiable argument."""


def exact(estimates: Iterator[Estimate]) -> tuple[Array, ...]:
    return tuple(each.exact for each in next(estimates).expected.values())
