"""Ends a verdict early: at the user's time limit, or after the calls that a low effort allows."""

import math
import time
from dataclasses import dataclass

from mathcheck.engine.target import BRIEF_BELOW, Settings
from mathcheck.properties.laws.law import Expired

_CALLS_PER_EFFORT = 3000
"""For a brief search, follow-ups and shrinking included: 30 at the least effort."""


@dataclass
class Deadline:
    time: float = math.inf
    calls: float = math.inf
    reached: str | None = None
    """Which of the two it was, in words."""

    @classmethod
    def of(cls, settings: Settings) -> "Deadline":
        """From now on."""
        calls = _CALLS_PER_EFFORT * settings.effort if settings.effort < BRIEF_BELOW else math.inf
        return cls(time.monotonic() + (settings.time_limit or math.inf), calls)

    def check(self, calls: int) -> None:
        if time.monotonic() > self.time:
            self.reached = "the time limit"
        elif calls >= self.calls:
            self.reached = f"the {calls:,} calls that this effort allows"
        if self.reached:
            raise Expired
