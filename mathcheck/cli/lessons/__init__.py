"""The commands `drift`, `plot` and `train`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from mathcheck.cli.common import OutputPath, Refusal, progress
from mathcheck.cli.lessons.files import write_runs
from mathcheck.cli.pictures import PicturePath, write_picture
from mathcheck.lessons.errors import LessonError
from mathcheck.lessons.setting import COSTS, Setting

if TYPE_CHECKING:
    from mathcheck.lessons.datasets import Dataset

FUNCTIONS = ("activations", "softmax", "saturation")

command = partial(click.command, context_settings={"show_default": True})
plot_option = click.option(
    "--plot", "picture", type=PicturePath(), help="Draw the result in a PNG, SVG or PDF file."
)


def whole_number(text: str) -> int:
    """An integer, which may be written as 1e6."""
    if not (number := float(text)).is_integer():
        raise ValueError(f"{text} is not a whole number")
    return int(number)


@contextmanager
def working(description: str, total: float | None) -> Iterator[Callable[[float], None]]:
    """Show a progress bar and yield what advances it. An unusable option or file is a refusal."""
    try:
        with progress() as bar:
            yield partial(bar.advance, bar.add_task(description, total=total))
    except LessonError as error:
        raise Refusal(str(error)) from error


@command()
@click.option("--start", "starts", multiple=True, default=(1e9, 1.0), help="May be repeated.")
@click.option("--step", default=1e-6, help="What is added each time.")
@click.option("--count", type=whole_number, default=1_000_000, help="How many times it is added.")
@click.option(
    "--dtype", type=click.Choice(["float64", "float32", "float16", "bfloat16"]), default="float64"
)
@plot_option
def drift(
    starts: tuple[float, ...], step: float, count: int, dtype: str, picture: Path | None
) -> None:
    """Show how a long sum of small steps drifts, and why."""
    from mathcheck.cli.lessons.sums import show_drifts
    from mathcheck.lessons.drift import drift as add_up

    with working("Adding", count * len(starts)) as advance:
        drifts = [add_up(start, step, count, dtype, advance) for start in starts]
    if picture:
        from mathcheck.lessons.plots import plot_drift

        write_picture(picture, plot_drift(drifts))
    show_drifts(drifts)


@command()
@click.argument("names", nargs=-1, type=click.Choice(FUNCTIONS))
@plot_option
def plot(names: tuple[str, ...], picture: Path | None) -> None:
    """Show sigmoid, tanh, softmax and a saturated neuron.

    With no name, all of them. The exit status is 1 if a law of saturation fails.
    """
    from mathcheck.cli.lessons.functions import show_functions
    from mathcheck.lessons.curves import Curves, activations, softmax_curves
    from mathcheck.lessons.saturation import Saturation, saturation

    makers: list[Callable[[], Curves | Saturation]] = [activations, softmax_curves, saturation]
    chosen = names or FUNCTIONS
    lessons = [make() for name, make in zip(FUNCTIONS, makers, strict=True) if name in chosen]
    if picture:
        from mathcheck.lessons.plots import plot_functions

        write_picture(picture, plot_functions(lessons))
    show_functions(lessons)
    if not picture:
        click.echo("\nAdd --plot FILE.png to draw this.")
    if not all(all(lesson.laws.values()) for lesson in lessons if isinstance(lesson, Saturation)):
        raise SystemExit(1)


@command()
@click.option(
    "--data",
    "source",
    metavar="DIR|mnist",
    help="A folder of IDX files, or 'mnist' to download MNIST once.  [default: a built-in set]",
)
@click.option("--mirror", metavar="URL", help="Another address from which to download MNIST.")
@click.option(
    "--cost",
    "costs",
    type=click.Choice(list(COSTS)),
    multiple=True,
    default=Setting.costs,
    help="May be repeated. binary_cross_entropy has sigmoid outputs.",
)
@click.option("--learning-rate", default=Setting.learning_rate)
@click.option("--init-scale", default=Setting.init_scale, help="The σ of the starting weights.")
@click.option("--seeds", default=Setting.seeds, help="How many times each model is trained.")
@click.option("--epochs", default=Setting.epochs, help="How many; they are numbered from 0.")
@click.option("--batch-size", default=Setting.batch_size)
@click.option("--threshold", default=Setting.threshold, help="The test accuracy to race to.")
@click.option(
    "--study",
    "studying",
    is_flag=True,
    help="Add each cost at its own best rate, and a saturated start: 16 times the models.",
)
@click.option("--json", "json_file", type=OutputPath(), help="Write each run's accuracy by epoch.")
@plot_option
def train(
    source: str | None,
    mirror: str | None,
    studying: bool,
    json_file: Path | None,
    picture: Path | None,
    **options: Any,
) -> None:
    """Race quadratic cost against cross-entropy on images."""
    from mathcheck.cli.lessons.training import show_setting, show_study, show_training
    from mathcheck.lessons import trainer
    from mathcheck.lessons.study import Study, study

    with working("Loading the data", None):
        setting = Setting(**options)
        data = _load(source, mirror)
    show_setting(data, setting, built_in=source is None)
    with working("Training", 1) as advance:
        run = study(data, setting, advance) if studying else trainer.train(data, setting, advance)
    all_runs = run.runs if isinstance(run, Study) else run
    # Files first: a closed pipe, as from `head`, must not lose a long run.
    if json_file:
        write_runs(json_file, all_runs)
    if picture:
        from mathcheck.lessons.plots import plot_study, plot_training

        if isinstance(run, Study):
            write_picture(picture, plot_study(run, setting.threshold, data.name))
        else:
            write_picture(picture, plot_training(run, setting.threshold, data.name))
    show_training([runs for runs in all_runs if runs.variant in setting.variants], setting)
    if isinstance(run, Study):
        show_study(run, setting)
    elif len(all_runs) > 1:
        click.echo("\nOne learning rate cannot suit every cost. For a fair race, add --study.")


def _load(source: str | None, mirror: str | None) -> "Dataset":
    from mathcheck.lessons.datasets import read_folder
    from mathcheck.lessons.mnist import fetch_mnist
    from mathcheck.lessons.patterns import built_in

    if source == "mnist":
        return fetch_mnist(mirror)
    if mirror:
        raise Refusal("--mirror goes with --data mnist")
    return built_in() if source is None else read_folder(source)
