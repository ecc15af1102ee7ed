"""Running a kernel wider: each of its arrays gets a twin in float64, which takes the same steps.

The kernel sees its own dtypes, so its checks, branches and constants stay as they are. Chosen
lines of its source can be left to round as they really do.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from types import FrameType

from mathcheck.cost import Meter
from mathcheck.frames import Line, running_line
from mathcheck.judging.precision import Precision

_MOST_WORK = 1000
"""A run that would take over about a second is given up."""


class CannotWiden(BaseException):
    """A step has no twin. Not an `Exception`, or else the kernel might catch it."""


@dataclass
class Rounding:
    """Which lines round in one run, and what that run has seen."""

    at: Callable[[Line | None], bool] | None = None
    """By default none does, and no line is looked up."""
    lossy: dict[Line, float] = field(default_factory=dict)
    """The lines whose results had more digits than their dtype holds, in order. Each has the sum of
    eps² over those results."""
    overflowed: Line | None = None
    """The first of those whose result the dtype cannot hold at all."""
    overflowed_in_float16: bool = False
    keeps_a_rounding: bool = False
    """Some step rounded all the same, as a cast to float8 does."""
    meter: Meter = field(default_factory=Meter)
    outermost: FrameType | None = None
    """The frame that calls the kernel."""

    def line(self) -> Line | None:
        return running_line(self.outermost) if self.at and self.outermost else None

    def rounds(self, line: Line | None) -> bool:
        return bool(self.at and self.at(line))

    def step(self) -> None:
        self.meter.operations += 1
        if self.meter.work > _MOST_WORK:
            raise CannotWiden

    def note_loss(self, line: Line, eps: float, overflows: bool) -> None:
        self.lossy[line] = self.lossy.get(line, 0) + eps**2
        if overflows and not self.overflowed:
            self.overflowed = line
            self.overflowed_in_float16 = eps == Precision.of("float16").eps
