"""The lessons' results as matplotlib figures. Only this module needs matplotlib."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from .curves import Curves
from .drift import Drift
from .saturation import TARGETS, Descent, Saturation
from .setting import describe_start
from .study import Study, held_out_score
from .trainer import Runs

# Okabe and Ito's colours, which readers with any colour vision can tell apart.
COST_COLOURS = {
    "quadratic": "#d55e00",
    "double_softmax": "#009e73",
    "cross_entropy": "#0072b2",
    "binary_cross_entropy": "#cc79a7",
}


def plot_drift(drifts: Sequence[Drift]) -> Figure:
    """How the error of each method grows, in one panel for each start."""
    figure, panels = _panels(len(drifts))
    for axes, drift in zip(panels, drifts, strict=True):
        counts = [checkpoint.count for checkpoint in drift.history]
        for method, total in drift.result.sums.items():
            errors = [abs(checkpoint.error(method)) or np.nan for checkpoint in drift.history]
            axes.plot(counts, errors, ".", markersize=3, label=f"{method}: {total!r}")
        if any(checkpoint.error("naive") for checkpoint in drift.history):
            axes.set_yscale("log")
        title = f"Adding {drift.step:g} to {drift.start:g} in {drift.dtype}"
        axes.set(title=title, xlabel="additions", ylabel="|error|, where it is not 0")
        _legend_below(axes, markerscale=3)
    return figure


def plot_functions(lessons: Sequence[Curves | Saturation]) -> Figure:
    """One panel for each set of curves, and one for each target of the saturated neuron."""
    curves = [lesson for lesson in lessons if isinstance(lesson, Curves)]
    descents = [
        [descent for descent in lesson.descents if descent.target == target]
        for lesson in lessons
        if isinstance(lesson, Saturation)
        for target in TARGETS
    ]
    figure, panels = _panels(len(curves) + len(descents))
    for axes, lesson in zip(panels, curves, strict=False):
        for name, y in lesson.y.items():
            axes.plot(lesson.x, y, label=name)
        axes.set(title=lesson.title, xlabel="x")
        axes.legend()
    for axes, towards_one_target in zip(panels[len(curves) :], descents, strict=True):
        _draw_descents(axes, towards_one_target)
    return figure


def plot_training(all_runs: Sequence[Runs], threshold: float, data_name: str) -> Figure:
    """Test accuracy by epoch: the mean over seeds, in a band from the worst to the best."""
    figure, (axes,) = _panels(1)
    _draw_accuracy(axes, all_runs, threshold, f"Logistic classification of {data_name}")
    return figure


def plot_study(study: Study, threshold: float, data_name: str) -> Figure:
    """For each start, the held-out score of every rate, and the test accuracy at the best."""
    figure, panels = _panels(2 * len(study.init_scales))
    figure.suptitle(f"Logistic classification of {data_name}")
    for scale, left, right in zip(study.init_scales, panels[::2], panels[1::2], strict=True):
        start = f"From {describe_start(scale)}"
        for cost, grid in study.by_cost(scale).items():
            rates = [runs.variant.learning_rate for runs in grid]
            scores = [held_out_score(runs) for runs in grid]
            left.semilogx(rates, scores, "o-", color=COST_COLOURS[cost], label=cost)
            left.set_xticks(rates, [f"{rate:g}" for rate in rates])
        left.minorticks_off()
        left.set(title=start, xlabel="learning rate", ylabel="held-out accuracy, mean of epochs")
        _legend_below(left, ncols=2)
        _draw_accuracy(right, study.best(scale), threshold, f"{start}, at the best rates")
    return figure


def _panels(count: int) -> tuple[Figure, list[Axes]]:
    columns, rows = min(count, 2), (count + 1) // 2
    figure = Figure(figsize=(2 + 4.5 * columns, 4.4 * rows), layout="constrained")
    panels = [figure.add_subplot(rows, columns, 1 + index) for index in range(count)]
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
    return figure, panels


def _legend_below(axes: Axes, **style: Any) -> None:
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.16), frameon=False, **style)


def _draw_descents(axes: Axes, descents: Sequence[Descent]) -> None:
    surest = max(descent.start for descent in descents)
    for descent in descents:
        axes.plot(
            descent.outputs,
            "-" if descent.start == surest else "--",
            color=COST_COLOURS[descent.cost],
            label=f"{descent.cost} from {descent.start:g}",
        )
    title = f"One sigmoid neuron learns to output {descents[0].target:g}"
    axes.set(title=title, xlabel="step", ylabel="output")
    _legend_below(axes, ncols=2)


def _draw_accuracy(axes: Axes, all_runs: Sequence[Runs], threshold: float, title: str) -> None:
    for runs in all_runs:
        cost, accuracy = runs.variant.cost, runs.accuracy
        epochs = np.arange(accuracy.shape[1])
        label = f"{cost}, rate {runs.variant.learning_rate:g}"
        axes.plot(epochs, accuracy.mean(axis=0), ".-", color=COST_COLOURS[cost], label=label)
        worst, best = accuracy.min(axis=0), accuracy.max(axis=0)
        axes.fill_between(epochs, worst, best, color=COST_COLOURS[cost], alpha=0.2, linewidth=0)
    axes.axhline(threshold, color="grey", linestyle=":", label=f"threshold {threshold:g}")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5], min_n_ticks=1))
    axes.set(title=title, xlabel="epoch", ylabel="test accuracy")
    _legend_below(axes, ncols=2)
