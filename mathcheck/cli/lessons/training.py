"""What `mathcheck train` prints."""

import math
from collections.abc import Sequence

from mathcheck.cli.lessons.tables import say, show_table
from mathcheck.lessons.datasets import Dataset
from mathcheck.lessons.setting import Setting, describe_start
from mathcheck.lessons.study import Study, held_out_score
from mathcheck.lessons.trainer import Runs
from mathcheck.lessons.verdicts import Spread, Standing, Verdict, verdicts

TUTORIAL_BUG = (
    "double_softmax is a bug: it is what a well-known TensorFlow tutorial calls cross-entropy. "
    "The tutorial feeds softmax output to a loss that applies softmax again. Give such a loss the "
    "logits, as cross_entropy does."
)


def show_setting(data: Dataset, setting: Setting, built_in: bool) -> None:
    say(
        f"Data: {data.name}, with {len(data.training):,} training, {len(data.held_out):,} held-out "
        f"and {len(data.test):,} test images of {data.pixels:,} pixels in {data.classes} classes."
    )
    if built_in:
        say("This is a small generated set, not MNIST. For MNIST, add --data mnist.")
    seeds = "1 seed" if setting.seeds == 1 else f"{setting.seeds:,} seeds"
    say(
        f"Batches of {setting.batch_size:,}, learning rate {setting.learning_rate:g}, "
        f"from {describe_start(setting.init_scale)}, {seeds}.\n"
    )


def show_training(all_runs: Sequence[Runs], setting: Setting) -> None:
    say("Test accuracy after each epoch: mean ± standard deviation over seeds", style="bold")
    columns = [
        [f"{seeds.mean():.4f} ± {seeds.std():.4f}" for seeds in runs.accuracy.T]
        for runs in all_runs
    ]
    show_table(
        ["epoch", *(runs.variant.cost for runs in all_runs)],
        zip(map(str, range(setting.epochs)), *columns, strict=True),
    )
    _show_race("At one learning rate", all_runs, setting)
    if "double_softmax" in setting.costs:
        say("\n" + TUTORIAL_BUG)


def show_study(study: Study, setting: Setting) -> None:
    for scale in study.init_scales:
        start, by_cost, best = describe_start(scale), study.by_cost(scale), study.best(scale)
        say(f"\nFrom {start}: held-out accuracy, mean over seeds and epochs", style="bold")
        rows = (
            [f"{row[0].variant.learning_rate:g}", *(f"{held_out_score(runs):.4f}" for runs in row)]
            for row in zip(*by_cost.values(), strict=True)
        )
        show_table(["rate", *by_cost], rows)
        _show_race(f"From {start}, each cost at its best rate", best, setting)
        for runs, (lowest, *_, highest) in zip(best, by_cost.values(), strict=True):
            if runs is lowest or runs is highest:
                say(
                    f"The best rate of {runs.variant.cost} is at the edge of those tried: "
                    "--learning-rate moves them."
                )


def _show_race(title: str, all_runs: Sequence[Runs], setting: Setting) -> None:
    say(f"{title}: median (range) over seeds", style="bold")
    rows = []
    for runs in all_runs:
        standing = Standing.of(runs, setting.threshold)
        rate = f"{runs.variant.learning_rate:g}"
        epoch, accuracy = _spread(standing.epoch, "g"), _spread(standing.final_accuracy, ".4f")
        rows.append([standing.cost, rate, epoch, accuracy])
    show_table(["cost", "rate", f"{setting.threshold:g} at epoch", "final accuracy"], rows)
    for verdict in verdicts(all_runs, setting.threshold):
        say(f"Verdict: {_sentence(verdict, setting.threshold)}")
    if setting.seeds == 1:
        say("One seed shows no spread, so a lead may be luck.")


def _sentence(verdict: Verdict, threshold: float) -> str:
    leader, rival = verdict.leader, verdict.rival
    if verdict.learns_faster:
        return (
            f"{leader.cost} learns faster than {rival.cost}: it reaches {threshold:g} at epoch "
            f"{_spread(leader.epoch, 'g')}, against {_spread(rival.epoch, 'g')}."
        )
    race = (
        f"Neither {leader.cost} nor {rival.cost} reaches {threshold:g} with every seed"
        if math.isinf(leader.epoch.high)
        else f"Neither {leader.cost} nor {rival.cost} is clearly first to {threshold:g}"
    )
    if not verdict.ends_higher:
        return f"{race}."
    ours, theirs = leader.final_accuracy.median, rival.final_accuracy.median
    return f"{race}, but {leader.cost} ends higher: {ours:.4f} against {theirs:.4f}."


def _spread(spread: Spread, spec: str) -> str:
    median, low, high = (
        "never" if math.isinf(value) else format(value, spec)
        for value in (spread.median, spread.low, spread.high)
    )
    return median if low == high else f"{median} ({low} to {high})"
