"""The audit's table of op against library."""

from collections.abc import Sequence

from rich.text import Text

from mathcheck.engine.results import Verdict
from mathcheck.reports.terminal import STYLES
from mathcheck.reports.wording import note_kinds, ulps

_LEGEND = (
    "Each cell: the verdict, the worst error in ULP, and notes: b a bias, c a convention, d "
    "drift, n noise,\n"
    "N a dropped NaN, o overflow past 1e4, t a tail, w a wider result. A dash: the dtype is "
    "refused."
)
_WIDTH = 14
_LETTERS = {
    "convention": "c",
    "drift": "d",
    "overflow": "o",
    "tail": "t",
    "dtype": "w",
    "bias": "b",
    "noise": "n",
    "nan": "N",
}


def table(cells: Sequence[tuple[str, str, Verdict]], libraries: Sequence[str]) -> Text:
    """Each cell is the label of an op, a library and a verdict."""
    ops: dict[str, dict[str, dict[str, Verdict]]] = {}
    for label, library, verdict in cells:
        ops.setdefault(label, {}).setdefault(verdict.dtype, {})[library] = verdict
    lines = [_line("", [Text(library, "bold") for library in libraries])]
    for label, rows in ops.items():
        lines.append(Text(label, "bold"))
        lines += [
            _line(dtype, [_cell(row.get(name)) for name in libraries])
            for dtype, row in rows.items()
        ]
    return Text("\n").join([*lines, Text(), Text(_LEGEND, "dim")])


def _line(dtype: str, cells: Sequence[Text]) -> Text:
    line = Text.assemble(
        f"  {dtype:<10}", *(cell + " " * max(1, _WIDTH - len(cell)) for cell in cells)
    )
    line.rstrip()
    return line


def _cell(verdict: Verdict | None) -> Text:
    if verdict is None:
        return Text()
    if verdict.status != "passed":
        return Text("FAIL" if verdict.failures else "–", STYLES[verdict.status])
    letters = "".join(_LETTERS[kind] for kind in note_kinds(verdict))
    return Text.assemble(("ok", "green"), f" {ulps(verdict.worst_ulp)} {letters}")
