"""The report of a run: its verdicts, taken together."""

from dataclasses import dataclass

from mathcheck.engine.results import Verdict
from mathcheck.properties.laws.failure import Failure

_IF_REFUSED = (
    "If a function takes only certain sizes, declare its limits. "
    "Bind any other parameters with functools.partial."
)


@dataclass(frozen=True)
class Report:
    """The verdicts of a run."""

    verdicts: tuple[Verdict, ...]
    seed: int = 0
    interrupted: bool = False
    is_survey: bool = False
    """It tried every dtype, so one that a library lacks is only listed."""
    left_out: tuple[str, ...] = ()
    """The functions in a file that were not checked, each with the reason."""

    @property
    def ok(self) -> bool:
        """Whether every function was checked in every dtype, and nothing failed."""
        return bool(self.verdicts) and not (self.failures or self.unanswered or self.interrupted)

    @property
    def failures(self) -> list[Failure]:
        return [failure for verdict in self.verdicts for failure in verdict.failures]

    @property
    def notes(self) -> list[str]:
        """Limits and conventions, and what was not checked."""
        several = len({verdict.dtype for verdict in self.verdicts}) > 1
        return [
            f"{verdict.dtype}: {note}" if several else note
            for verdict in self.verdicts
            for note in (*verdict.notes, *(f"not checked: {what}" for what in verdict.unchecked))
        ]

    @property
    def unanswered(self) -> list[Verdict]:
        """The verdicts that were asked for, and could not be reached."""
        missing = [each for each in self.verdicts if each.status == "not checked"]
        lists_refusals = self.is_survey and len(missing) < len(self.verdicts)
        return [each for each in missing if each.is_broken_off or not lists_refusals]

    @property
    def hint(self) -> str:
        """What to try, if a function refused every input."""
        is_refused = any(not (each.is_broken_off or each.samples) for each in self.unanswered)
        return _IF_REFUSED * is_refused

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        from mathcheck.reports.terminal import render  # A check that passes need not load Rich.

        return "\n\n".join(render(verdict).plain for verdict in self.verdicts)
