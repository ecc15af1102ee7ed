"""The audit's table of op against library."""

from collections.abc import Sequence

from rich import box
from rich.table import Table
from rich.text import Text

from mathcheck.engine.results import Verdict
from mathcheck.reports.terminal import STYLES
from mathcheck.reports.wording import note_kinds, ulps

_LEGEND = (
    "Each cell: the verdict, the worst error in ULP, and notes: c a convention, d drift, o overflow "
    "past 1e4, t a tail, w a wider result. A dash: the library does not take that dtype."
)
_LETTERS = {"convention": "c", "drift": "d", "overflow": "o", "tail": "t", "dtype": "w"}


def table(cells: Sequence[tuple[str, str, Verdict]], libraries: Sequence[str]) -> Table:
    """Each cell is the label of a row, a library and a verdict."""
    rows: dict[tuple[str, str], dict[str, Verdict]] = {}
    for label, library, verdict in cells:
        rows.setdefault((label, verdict.dtype), {})[library] = verdict
    result = Table(
        box=box.SIMPLE_HEAD,
        caption=_LEGEND,
        caption_justify="left",
        pad_edge=False,
        padding=(0, 1, 0, 0),
    )
    result.add_column("op", overflow="fold")
    for title in ("dtype", *libraries):
        result.add_column(title, no_wrap=True)
    previous = None
    for (label, dtype), verdicts in rows.items():
        shown = [_cell(verdicts[name]) if name in verdicts else "" for name in libraries]
        result.add_row(label if label != previous else "", dtype, *shown)
        previous = label
    return result


def _cell(verdict: Verdict) -> Text:
    if verdict.status != "passed":
        return Text("FAIL" if verdict.failures else "–", STYLES[verdict.status])
    letters = "".join(_LETTERS[kind] for kind in note_kinds(verdict))
    error = (
        f"{verdict.worst_ulp:.0e}".replace("e+0", "e").replace("e+", "e")
        if verdict.worst_ulp >= 1000
        else ulps(verdict.worst_ulp)
    )
    return Text.assemble(("ok", "green"), f" {error} {letters}".rstrip())
