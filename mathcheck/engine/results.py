"""The records that a check returns. Every report is made from these alone."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from mathcheck.properties.laws.failure import Failure
from mathcheck.properties.residuals import Accuracy

Status = Literal["passed", "failed", "not checked"]


@dataclass(frozen=True)
class Sample:
    """How one input fared: its size, its largest magnitude, and its worst error."""

    elements: int
    magnitude: float
    ulp: float
    share: float
    """The error over the allowance, the gradients' included."""
    counts: bool = True
    """Not if the allowance is as large as the result on most of it."""


@dataclass(frozen=True)
class ModuleShare:
    """How one module of a whole model fared."""

    name: str
    share: float
    """Its error over its allowance."""
    failed: bool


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
    calls: int = 0
    """How often the function was called."""
    accuracy: Mapping[str, Accuracy] = field(default_factory=dict)
    """Of each result and gradient, on ordinary input."""
    extent: Mapping[str, int] = field(default_factory=dict)
    """The greatest length at which each dimension was checked."""
    is_broken_off: bool = False
    """The check itself raised or died, which says nothing about the function."""
    modules: tuple[ModuleShare, ...] = field(default=(), repr=False)
    """Of a whole model, each module that was judged, in the order of execution."""
    conditions: Mapping[str, str] = field(default_factory=dict)
    """How it ran, where that is not as it usually would: under an interpreter, say."""

    @property
    def status(self) -> Status:
        return "failed" if self.failures else "passed" if self.laws else "not checked"

    @property
    def worst_ulp(self) -> float:
        return max((sample.ulp for sample in self.samples), default=0.0)

    @property
    def share(self) -> float:
        """The largest share of its allowance that any element used."""
        return max((each.share for each in self.samples or self.modules), default=0.0)
