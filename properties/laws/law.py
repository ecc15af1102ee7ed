"""What a law is, and what breaking one leaves on record."""

import inspect
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from mathcheck.properties.claims import Claim, Miss
from mathcheck.properties.inputs.cases import Case

GROUPS = ("values", "identities", "gradients", "state")

_CLEARLY = 8


class Broken(AssertionError):
    """Raised by a law that is broken in a way that no comparison shows.

    `case` is the input that shows it, if that is not the one that the law was given.
    """

    def __init__(self, message: str, case: Case | None = None) -> None:
        super().__init__(message)
        self.case = case


class Inapplicable(Exception):
    """Raised by a law that has nothing to say about this input."""


@dataclass(frozen=True)
class Violation:
    """How a law was broken. `share` is the error over the allowance."""

    law: "Law"
    detail: str
    share: float = math.inf
    miss: Miss | None = None
    case: Case | None = None

    @property
    def clarity(self) -> float:
        """How well it shows the fault: far outside the bound, and best of all plain to the eye."""
        if self.share < _CLEARLY:
            return self.share
        miss = self.miss
        faint = miss is not None and abs(miss.got - miss.expected) < 1e-3 * max(
            1, abs(miss.expected)
        )
        return _CLEARLY + (not faint)


@dataclass(frozen=True, eq=False)
class Law:
    """A function `check(f, *args)` whose one-line docstring states the law.

    It returns a claim, several claims or a truth value, or it asserts.
    """

    check: Callable[..., Any]
    group: str = "identities"
    gate: bool = False
    """If it is broken, the laws after it would only say the same again."""
    every: int = 1
    """The search tries it on one input in this many. With 0, once, after all else has held."""
    largest: float = math.inf
    """The search skips inputs with more elements."""
    note: str | None = None
    """Breaking it earns a note of this kind, and not a failure."""

    @property
    def name(self) -> str:
        return str(getattr(self.check, "__name__", type(self.check).__name__))

    @property
    def statement(self) -> str:
        return (inspect.getdoc(self.check) or self.name.replace("_", " ")).splitlines()[0]

    def apply(self, f: Any, *args: Any) -> Violation | None:
        try:
            verdict = self.check(f, *args)
            claims = (
                list(verdict)
                if isinstance(verdict, Iterable) and not isinstance(verdict, np.ndarray)
                else [verdict]
            )
        except AssertionError as error:
            detail = str(error).strip() or "an assertion failed"
            return Violation(self, detail, case=error.case if isinstance(error, Broken) else None)
        except Exception as error:
            error.add_note(f"It was raised in the law {self.name}.")
            raise
        for claim in claims:
            if isinstance(claim, Claim):
                if not claim.holds:
                    miss = claim.worst()
                    return Violation(self, str(miss), claim.share, miss)
            elif claim is not None and not np.all(claim):
                return Violation(self, "the law returned False")
        return None


def law(**settings: Any) -> Callable[[Callable[..., Any]], Law]:
    """Make a function a law, with any of the settings that `Law` lists."""
    return partial(Law, **settings)


occasional = law(every=7, largest=1000)
"""For a law that calls the function again, where `matches_reference` finds the same faults."""

convention = law(group="values", every=0, note="convention")
"""For a law that reports what the function does where libraries differ."""
