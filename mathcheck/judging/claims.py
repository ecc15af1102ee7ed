"""What a law returns: a comparison, element by element, that can say where it is worst."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from mathcheck.judging.precision import Array, Precision

Relation = Literal["close to", "at most", "at least"]

_made: ContextVar["list[Claim] | None"] = ContextVar("made", default=None)


@dataclass(frozen=True)
class Miss:
    """The worst element of a claim."""

    of: str
    index: tuple[int, ...]
    got: float
    relation: Relation
    expected: float
    allowed: float

    def __str__(self) -> str:
        where = f"[{', '.join(map(str, self.index))}]" if self.index else ""
        bound = "" if self.relation == "close to" else f"{self.relation} "
        got, expected = _told_apart(self.got, self.expected)
        return f"{self.of}{where} is {got}, expected {bound}{expected} ± {self.allowed:.2g}"


@dataclass(frozen=True)
class Claim:
    """That `got` stands in a relation to `expected`, give or take `allowed`.

    An element is not judged where `expected` is NaN or `allowed` is not finite.
    """

    got: Array
    relation: Relation
    expected: Array
    allowed: Array
    of: str
    precision: Precision | None = None
    """What an oracle holds it to."""

    @cached_property
    def shares(self) -> Array:
        """The share of its allowance that each element uses."""
        with np.errstate(all="ignore"):
            gap = (
                self.expected - self.got
                if self.relation == "at least"
                else self.got - self.expected
            )
            gap = np.abs(gap) if self.relation == "close to" else np.maximum(gap, 0)
            shares = np.asarray(gap / self.allowed)
        if not np.isnan(shares.max(initial=0)):
            return shares
        fine = (self.got == self.expected) | (gap == 0) | ~np.isfinite(self.allowed)
        return np.where(
            fine | np.isnan(self.expected), 0, np.where(np.isnan(shares), np.inf, shares)
        )

    @cached_property
    def judged(self) -> Array:
        return np.broadcast_to(
            np.isfinite(self.allowed) & ~np.isnan(self.expected), self.shares.shape
        )

    @cached_property
    def share(self) -> float:
        return float(self.shares.max(initial=0))

    @property
    def holds(self) -> bool:
        return self.share <= 1

    @property
    def was_read(self) -> bool:
        return "shares" in vars(self)

    def __bool__(self) -> bool:
        return self.holds

    def only(self, where: Array) -> "Claim":
        """The claim about some elements alone."""
        return replace(self, allowed=np.where(where, self.allowed, np.inf))

    def forgiving(self, where: Array) -> "Claim":
        """The claim as if some elements were right. They still count as judged."""
        return replace(self, got=np.where(where, self.expected, self.got))

    def worst(self) -> Miss:
        index = tuple(map(int, np.unravel_index(self.shares.argmax(), self.shares.shape)))
        got, expected, allowed = (
            float(np.broadcast_to(part, self.shares.shape)[index])
            for part in (self.got, self.expected, self.allowed)
        )
        return Miss(self.of, index, got, self.relation, expected, allowed)


def close(got: ArrayLike, expected: ArrayLike, within: ArrayLike = 0, of: str = "result") -> Claim:
    """Claim that |got − expected| ≤ within. `of` names `got` in reports."""
    return _claim(got, "close to", expected, within, of)


def at_most(got: ArrayLike, limit: ArrayLike, within: ArrayLike = 0, of: str = "result") -> Claim:
    """Claim that got ≤ limit + within."""
    return _claim(got, "at most", limit, within, of)


def at_least(got: ArrayLike, limit: ArrayLike, within: ArrayLike = 0, of: str = "result") -> Claim:
    """Claim that got ≥ limit − within."""
    return _claim(got, "at least", limit, within, of)


@contextmanager
def recording() -> Iterator[list[Claim]]:
    """Yields a list of the claims that are made inside."""
    made: list[Claim] = []
    token = _made.set(made)
    try:
        yield made
    finally:
        _made.reset(token)


def _claim(
    got: ArrayLike, relation: Relation, expected: ArrayLike, within: ArrayLike, of: str
) -> Claim:
    claim = Claim(_floats(got), relation, _floats(expected), _floats(within), of)
    if (made := _made.get()) is not None:
        made.append(claim)
    return claim


def _floats(values: ArrayLike) -> Array:
    return np.asarray(values, dtype=np.float64)


def _told_apart(first: float, second: float) -> tuple[str, str]:
    """Both numbers, with two digits more than it takes to tell them apart."""
    digits = next((d for d in range(4, 15) if f"{first:.{d}g}" != f"{second:.{d}g}"), 15) + 2
    return f"{first:.{digits}g}", f"{second:.{digits}g}"
