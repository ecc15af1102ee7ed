"""The HTML report: one page with no scripts, and nothing to fetch."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import jinja2

from mathcheck.engine.results import Sample, Verdict
from mathcheck.reports import wording
from mathcheck.reports.report import Report

_LOWEST, _HIGHEST = -3, 3
"""The plots show errors from a thousandth of the allowance to a thousand times it."""


@dataclass(frozen=True)
class _Plot:
    """Points and ticks, as shares of the plot's width and height."""

    label: str
    points: list[tuple[float, float, bool]]
    ticks: list[tuple[float, str]]


def as_html(report: Report) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("mathcheck.reports", "."),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: wording.printable(value) if type(value) is str else value,
    )
    counts = Counter(verdict.status for verdict in report.verdicts)
    return environment.get_template("page.html").render(
        report=report, counts=counts, wording=wording, plots=_plots, place=_place
    )


def _plots(verdict: Verdict) -> list[_Plot]:
    if not verdict.samples:
        return []
    return [
        _plot(verdict, "largest magnitude in the input", lambda sample: sample.magnitude, -4, 4),
        _plot(verdict, "elements in the input", lambda sample: sample.elements, 0, 6),
    ]


def _plot(
    verdict: Verdict, label: str, of: Callable[[Sample], float], low: int, high: int
) -> _Plot:
    points = {
        (_place(of(each), low, high), _place(each.share, _LOWEST, _HIGHEST), each.share > 1)
        for each in verdict.samples
    }
    ticks = [
        (_place(10.0**power, low, high), f"1e{power}" if power else "1")
        for power in range(low, high + 1, 2)
    ]
    return _Plot(label, sorted(points), ticks)


def _place(value: float, low: int, high: int) -> float:
    """Where a value lies on a logarithmic scale. What is off the scale lies on its end."""
    return round((math.log10(min(max(value, 10.0**low), 10.0**high)) - low) / (high - low), 2)
