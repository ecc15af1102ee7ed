"""Running a kernel wider: each of its arrays gets a twin in float64, which takes the same steps.

The kernel sees its own dtypes, so its checks, branches and constants stay as they are. Chosen
lines of its source can be left to round as they really do.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from types import FrameType

from mathcheck.frames import Line, running_line


class CannotWiden(BaseException):
    """A step has no twin. Not an `Exception`, or else the kernel might catch it."""


@dataclass
class Rounding:
    """Which lines round in one run, and what that run has seen."""

    at: Callable[[Line | None], bool] | None = None
    """By default none does, and no line is looked up."""
    lossy: dict[Line, None] = field(default_factory=dict)
    """The lines whose results had more digits than their dtype holds, in order."""
    overflowed: Line | None = None
    """The first of those whose result the dtype cannot hold at all."""
    keeps_a_rounding: bool = False
    """Some step rounded all the same, as a cast to float8 does."""
    outermost: FrameType | None = None
    """The frame that calls the kernel."""

    def line(self) -> Line | None:
        return running_line(self.outermost) if self.at and self.outermost else None

    def rounds(self, line: Line | None) -> bool:
        return bool(self.at and self.at(line))

    def note_loss(self, line: Line, overflows: bool) -> None:
        self.lossy[line] = None
        if overflows and not self.overflowed:
            self.overflowed = line
