"""A sweep on the terminal, and as a picture."""

import math
from typing import TYPE_CHECKING

from rich.text import Text

from mathcheck.engine.sweep import ULP_EDGES, Sweep, Worst
from mathcheck.reports.terminal import labelled, status_line
from mathcheck.reports.wording import headroom, ulps

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_BAR = 30
_SHADES = "▁▂▃▄▅▆▇█"


def render(sweep: Sweep, heading: str, failed: bool, interrupted: bool) -> Text:
    extent = (
        f"interrupted after {sweep.values:,} values"
        if interrupted
        else f"all {sweep.values:,} finite values"
    )
    text = status_line(
        "failed" if failed else "not checked" if interrupted else "passed", f"{heading}, {extent}"
    )
    text += labelled("worst", f"{ulps(sweep.worst.measure)} ULP {_element(sweep.worst)}")
    if sweep.wrong:
        text += labelled(
            "wrong", f"{sweep.wrong:,} results up to |x| = 1e4 are outside the bound", "red"
        )
        text += labelled(
            "", f"most of all {_element(sweep.tightest)} ± {sweep.tightest.allowed:.2g}"
        )
    elif sweep.tightest.measure:
        text += labelled(
            "headroom",
            f"{headroom(sweep.tightest.measure)} under the bound, at x = {sweep.tightest.x:.9g}",
        )
    for finding in sweep.imprecise:
        text += labelled("imprecise", f"on ordinary input, {finding}", "red")
    if math.isfinite(sweep.wrong_from) and not sweep.wrong:
        text += labelled(
            "overflow", f"outside the bound from |x| = {sweep.wrong_from:.9g}", "yellow"
        )
    text += "\n"
    labels = [f"≤ {edge:,} ULP" for edge in ULP_EDGES] + ["more"]
    for label, count in zip(labels, sweep.histogram, strict=True):
        bar = "█" * math.ceil(_BAR * math.log1p(count) / math.log1p(sweep.values))
        text += f"\n  {label:>12} {count:>13,} {bar}".rstrip()
    return text + "\n" + _profile(sweep)


def picture(sweep: Sweep, heading: str) -> "Figure":
    from matplotlib.figure import Figure  # An extra.

    figure = Figure(figsize=(9, 3.6), layout="constrained")
    figure.suptitle(heading, parse_math=False)
    axes = figure.subplots(1, 2, sharey=True)
    ceiling = 4 * max([1.0, *(ulp for _, ulp in sweep.binades if math.isfinite(ulp))])
    for side, sign in zip(axes, (-1, 1), strict=True):
        binades = [(abs(x), ulp) for x, ulp in sweep.binades if x * sign > 0]
        side.loglog(
            [x for x, _ in binades], [min(max(ulp, 1e-2), ceiling) for _, ulp in binades], ".-"
        )
        if lost := [x for x, ulp in binades if math.isinf(ulp)]:
            side.plot(lost, [ceiling] * len(lost), "x", color="tab:red", label="not finite")
            side.legend()
        side.axhline(0.5, color="grey", linestyle="--", linewidth=0.8)
        side.set_xlabel("x" if sign > 0 else "−x")
    axes[0].invert_xaxis()
    axes[0].set_ylabel("worst error in each binade, ULP")
    return figure


def _element(worst: Worst) -> str:
    return f"at x = {worst.x:.9g}: got {worst.got:.9g}, expected {worst.exact:.9g}"


def _profile(sweep: Sweep) -> Text:
    """A character for each binade from 2⁻¹⁶ to 2¹⁶. The two ends stand for all beyond them."""
    text = Text("\n  worst error by |x|, on the histogram's eight levels")
    for name, sign in (("x > 0", 1), ("x < 0", -1)):
        worst = [0.0] * 33
        for x, ulp in (each for each in sweep.binades if each[0] * sign > 0):
            column = min(max(round(math.log2(abs(x))), -16), 16) + 16
            worst[column] = max(worst[column], ulp)
        text += labelled(
            name, "".join(_SHADES[sum(ulp > edge for edge in ULP_EDGES)] for ulp in worst)
        )
    return text + labelled("", "2⁻¹⁶    2⁻⁸     1       2⁸      2¹⁶")
