"""Score mathcheck on the labelled corpus in tests/corpus, and print Markdown tables.

By default, the first NumPy set beside other ways of testing: this needs torch and numguard-ci.
Times are CPU seconds, taken case by case with the methods side by side. Set OMP_NUM_THREADS=1.
"""

import argparse
import time
from dataclasses import dataclass
from statistics import median

from oracle_support import print_table

# isort: split
from corpus import state
from corpus.labels import Case, cases

SETS = {
    "NumPy": ["numpy_ops"],
    "frameworks": ["torch_ops", "jax_ops"],
    "fused": ["numpy_fused", "torch_fused"],
    "reported": ["reported"],
}
COLUMNS = ["faults caught", "false alarms", "passing, s", "failing, s", "right causes"]


@dataclass(frozen=True)
class Run:
    case: Case
    seed: int
    passed: bool
    seconds: float
    explained: bool | None
    """None for a method that names no causes."""


def run(method, case, seed):
    state.forget()
    start = time.process_time()
    result = method(case, seed)
    seconds = time.process_time() - start
    explained = case.is_explained_by(result) if method is Case.check else None
    return Run(case, seed, bool(result), seconds, explained)


def failed(runs, faulty):
    """How many of the faulty or the sound cases failed: a range, if it depends on the seed."""
    chosen = [each for each in runs if each.case.faulty == faulty]
    seeds = {each.seed for each in chosen}
    counts = [sum(not each.passed for each in chosen if each.seed == seed) for seed in seeds]
    span = "–".join(map(str, sorted({min(counts), max(counts)})))
    return f"{span} of {len(chosen) // len(seeds)}"


def median_seconds(runs, passed):
    times = [each.seconds for each in runs if each.passed == passed]
    return f"{median(times):.2g}" if times else ""


def scores(runs):
    """The cells under COLUMNS. A cause counts only if it is the labelled one."""
    causes = [each.explained for each in runs if each.case.faulty]
    return [
        failed(runs, faulty=True),
        failed(runs, faulty=False),
        median_seconds(runs, passed=True),
        median_seconds(runs, passed=False),
        "" if None in causes else f"{sum(causes) / len(causes):.0%}",
    ]


def print_misses(runs):
    seeds = {}
    for each in runs:
        if each.passed == each.case.faulty:
            what = "Missed" if each.passed else "False alarm on"
            seeds.setdefault(f"{what} `{each.case}`", []).append(each.seed)
    for miss, on in seeds.items():
        print(f"- {miss}, seeds {on}")


def beside_baselines(seeds, hypothesis_seeds):
    import verdict_baselines as baselines  # The other sets need no numguard.

    methods = {
        "mathcheck": (Case.check, seeds),
        "`assert_close`, five `randn` shapes": (baselines.assert_close, seeds),
        "Hypothesis test": (baselines.hypothesis_test, min(seeds, hypothesis_seeds)),
        "numguard-ci, default settings": (baselines.numguard_default, seeds),
        "numguard-ci, tuned": (baselines.numguard_tuned, seeds),
    }
    runs = {name: [] for name in methods}
    for case in cases("numpy_ops"):
        if not case.blind:
            for name, (method, count) in methods.items():
                runs[name] += [run(method, case, seed) for seed in range(count)]
    rows = ([name, count, *scores(runs[name])] for name, (_, count) in methods.items())
    print_table(["method", "seeds", *COLUMNS], rows)

    ours = {(str(each.case), each.seed): each.seconds for each in runs["mathcheck"] if each.passed}
    ratios = [
        each.seconds / ours[key]
        for each in runs["Hypothesis test"]
        if each.passed and (key := (str(each.case), each.seed)) in ours
    ]
    print(
        f"Where both pass, the Hypothesis test takes {median(ratios):.1f} times as long as "
        f"mathcheck (the median; {min(ratios):.1f} to {max(ratios):.1f})."
    )
    print_misses(runs["mathcheck"])


def other_sets(names, seeds):
    every = []

    def row(name, blind):
        chosen = [case for case in cases(*SETS[name]) if case.blind == blind]
        runs = [run(Case.check, case, seed) for case in chosen for seed in range(seeds)]
        every.extend(runs)
        return [name + ", blind" * blind, seeds, *scores(runs)]

    sets = [(name, blind) for name in names for blind in (False, True) if blind or name != "NumPy"]
    print_table(["set", "seeds", *COLUMNS], (row(*each) for each in sets))
    print_misses(every)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument(
        "--hypothesis-seeds", type=int, default=2, help="fewer, since each takes minutes"
    )
    parser.add_argument(
        "--sets", nargs="+", choices=SETS, help="score mathcheck alone on the rest of the corpus"
    )
    given = parser.parse_args()
    if given.sets:
        other_sets(given.sets, given.seeds)
    else:
        beside_baselines(given.seeds, given.hypothesis_seeds)
