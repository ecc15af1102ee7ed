"""The records that a check returns. Every report is made from these alone."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from mathcheck.properties.claims import Miss
from mathcheck.properties.inputs.cases import Case
from mathcheck.properties.inputs.layouts import LAYOUTS
from mathcheck.properties.precision import Array

Status = Literal["passed", "failed", "not checked"]


@dataclass(frozen=True)
class Input:
    """One array of a failing input."""

    name: str
    values: Array
    layout: str = "contiguous"
    is_cotangent: bool = False

    @staticmethod
    def all_of(case: Case) -> tuple["Input", ...]:
        arrays = zip(case.names, case.arrays, case.layouts, strict=True)
        return tuple(Input(*parts, i >= len(case.args)) for i, parts in enumerate(arrays))

    def laid_out(self) -> Array:
        return LAYOUTS[self.layout](self.values)


@dataclass(frozen=True)
class Failure:
    """A broken law, with the smallest input that shows it."""

    law: str
    statement: str
    group: str
    dtype: str
    detail: str
    """What was wrong, in a line: got against expected and allowed, or the exception."""
    arrays: tuple[Input, ...] = field(repr=False)
    axis: int | None = None
    miss: Miss | None = None
    boundary: str | None = None
    cause: str | None = None
    fix: str | None = None
    reproducer: str = field(default="", repr=False)

    @property
    def inputs(self) -> tuple[Array, ...]:
        """The arguments as NumPy arrays, in the memory layout that fails."""
        return tuple(each.laid_out() for each in self.arrays if not each.is_cotangent)

    @property
    def cotangent(self) -> Array | None:
        """The cotangent, if a gradient is wrong."""
        return next((each.laid_out() for each in self.arrays if each.is_cotangent), None)


@dataclass(frozen=True)
class Sample:
    """How one input fared: its size, its largest magnitude, and its worst error."""

    elements: int
    magnitude: float
    ulp: float
    share: float
    """The error over the allowance, the gradients' included."""


@dataclass(frozen=True)
class Verdict:
    """The result for one function in one dtype."""

    function: str
    op: str
    dtype: str
    framework: str | None = None
    axis: str | None = None
    """Which axes were checked, in words."""
    failures: tuple[Failure, ...] = ()
    notes: tuple[str, ...] = ()
    unchecked: tuple[str, ...] = ()
    laws: Mapping[str, str] = field(default_factory=dict)
    """The group of each law that was applied."""
    broken: tuple[str, ...] = ()
    """Every law that was broken, also where a failure with the same cause stands for it."""
    samples: tuple[Sample, ...] = field(default=(), repr=False)

    @property
    def status(self) -> Status:
        return "failed" if self.failures else "passed" if self.laws else "not checked"

    @property
    def worst_ulp(self) -> float:
        return max((sample.ulp for sample in self.samples), default=0.0)

    @property
    def share(self) -> float:
        """The largest share of its allowance that any element used."""
        return max((sample.share for sample in self.samples), default=0.0)
