"""The report that people read: on a terminal in colour, and in an AssertionError as plain text."""

from collections import Counter
from collections.abc import Iterable

from rich.text import Text

from mathcheck.engine.results import Status, Verdict
from mathcheck.properties.laws.failure import Failure
from mathcheck.reports.wording import facts, heading, printable, remarks, shown_once, summary

STYLES: dict[Status, str] = {
    "passed": "bold green",
    "failed": "bold red",
    "not checked": "bold yellow",
}
_LABELS = {"passed": "PASS", "failed": "FAIL", "not checked": "SKIP"}


def render(verdict: Verdict) -> Text:
    text = status_line(verdict.status, heading(verdict))
    for failure in shown_once(verdict.failures):
        text += _failure(failure)
    if verdict.status == "passed":
        text += f"\n  {summary(verdict)}"
    for label, value in remarks(verdict):
        text += labelled(label, value, "yellow")
    return text


def tally(verdicts: Iterable[Verdict]) -> Text:
    counts = Counter(verdict.status for verdict in verdicts)
    return Text(", ").join(
        Text(f"{counts[status]} {status}", style)
        for status, style in STYLES.items()
        if counts[status]
    )


def status_line(status: Status, title: str) -> Text:
    return Text.assemble((_LABELS[status], STYLES[status]), " ", (printable(title), "bold"))


def labelled(label: str, value: str, style: str = "dim") -> Text:
    return Text.assemble("\n  ", (f"{label:<12}" if value else label, style), printable(value))


def _failure(failure: Failure) -> Text:
    text = Text.assemble(
        "\n  ", (printable(failure.law), "bold red"), ": ", printable(failure.statement)
    )
    for label, value in facts(failure):
        text += labelled(label, value)
    # Not indented, so that it runs as pasted.
    lines = "\n".join(map(printable, failure.reproducer.splitlines()))
    return text + labelled("reproduce", "") + Text(f"\n\n{lines}\n", "cyan")
