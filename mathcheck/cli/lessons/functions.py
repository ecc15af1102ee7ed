"""What `mathcheck plot` prints."""

from collections.abc import Sequence

from mathcheck.cli.lessons.tables import say, show_table
from mathcheck.lessons.curves import Curves
from mathcheck.lessons.saturation import GRADIENTS, LEARNING_RATE, STARTS, STEPS, Saturation


def show_functions(lessons: Sequence[Curves | Saturation]) -> None:
    for lesson in lessons:
        if isinstance(lesson, Curves):
            _show_curves(lesson)
        else:
            _show_saturation(lesson)


def _show_curves(curves: Curves) -> None:
    say(curves.title, style="bold")
    shown = curves.x % 2 == 0
    rows = ([name, *(f"{value:.4f}" for value in y[shown])] for name, y in curves.y.items())
    show_table(["x", *(f"{x:g}" for x in curves.x[shown])], rows)


def _show_saturation(saturation: Saturation) -> None:
    say(f"Saturation: one sigmoid neuron, at learning rate {LEARNING_RATE:g}", style="bold")
    rows = (
        [
            descent.cost,
            f"{descent.target:g}",
            f"{descent.start:g}",
            f"{descent.error:.2f}",
            f"{descent.gradient:.4f}",
            f"{descent.steps_to_halve_error or f'over {STEPS}'}",
        ]
        for descent in saturation.descents
    )
    show_table(["cost", "target", "output", "error", "gradient", "steps to halve the error"], rows)
    say(f"With target 0, output {STARTS[1]} against output {STARTS[0]} has")
    for cost in GRADIENTS:
        error, gradient = saturation.growth(cost)
        say(f"  {error:.2f} times the error and {gradient:.2f} times the {cost} gradient")
    for statement, holds in saturation.laws.items():
        say(f"{'Holds' if holds else 'FAILS'}: {statement}", style=None if holds else "red")
