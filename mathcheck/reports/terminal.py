"""The report that people read: on a terminal in colour, and in an AssertionError as plain text."""

from collections import Counter
from collections.abc import Iterable

from rich.text import Text

from mathcheck.engine.results import Failure, Verdict
from mathcheck.reports.wording import facts, heading, printable, summary

_STYLES = {"passed": "bold green", "failed": "bold red", "not checked": "bold yellow"}
_LABELS = {"passed": "PASS", "failed": "FAIL", "not checked": "SKIP"}


def render(verdict: Verdict) -> Text:
    text = Text.assemble(
        (_LABELS[verdict.status], _STYLES[verdict.status]),
        " ",
        (printable(heading(verdict)), "bold"),
    )
    for failure in verdict.failures:
        text.append(_failure(failure))
    shown = {failure.law for failure in verdict.failures}
    if others := [law for law in verdict.broken if law not in shown]:
        text.append(_row("also broken", ", ".join(others)))
    if verdict.status == "passed":
        text.append(f"\n  {summary(verdict)}")
        for note in verdict.notes:
            kind, _, what = note.partition(": ")
            text.append(_row(kind, what, "yellow"))
    if verdict.status != "failed":
        for what in verdict.unchecked:
            text.append(_row("not checked", what, "yellow"))
    return text.append("\n" if verdict.failures else "")


def tally(verdicts: Iterable[Verdict]) -> Text:
    counts = Counter(verdict.status for verdict in verdicts)
    parts = [
        Text(f"{counts[status]} {status}", style)
        for status, style in _STYLES.items()
        if counts[status]
    ]
    return Text(", ").join(parts)


def _failure(failure: Failure) -> Text:
    text = Text.assemble(
        "\n\n  ", (printable(failure.law), "bold red"), ": ", printable(failure.statement)
    )
    for label, value in facts(failure):
        text.append(_row(label, value))
    # Not indented, so that it runs as pasted.
    lines = "\n".join(map(printable, failure.reproducer.splitlines()))
    return text.append(_row("reproduce", "")).append(f"\n{lines}\n", "cyan")


def _row(label: str, value: str, style: str = "dim") -> Text:
    return Text.assemble("\n  ", (f"{label:<12}" if value else label, style), printable(value))
