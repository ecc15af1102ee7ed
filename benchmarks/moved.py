"""Show which corpus verdicts differ from the table in tests/corpus/verdicts.csv.

Run it after any change to the search, a law or a tolerance. It exits with 1 if a verdict moved.
Once you can say why each did, `--write` records them.
"""

import argparse
import csv
import fnmatch
import os
import sys
from functools import cache
from pathlib import Path

from joblib import Parallel, delayed

TESTS = Path(__file__).parents[1] / "tests"
TABLE = TESTS / "corpus" / "verdicts.csv"
SEEDS = range(3)
SETS = (
    *("numpy_ops", "numpy_fused", "torch_ops", "torch_fused", "jax_ops"),
    *("low_precision", "reported", "models"),
)


@cache
def cases_of(name):
    """The cases of one set, under their names in the table."""
    sys.path.append(str(TESTS))  # A worker imports the corpus for itself.
    if name == "models":
        from corpus.models import SETS as models

        found = [case for cases in models.values() for case in cases]
    else:
        from corpus.labels import cases

        found = cases(name)
    named = {f"{name}/{case}": case for case in found}
    assert len(named) == len(found), f"Two cases of {name} have one name."
    return named


def summary(case, seed):
    """What a user would act on: the status, each broken law, and the kinds of the notes."""
    import mathcheck

    try:
        report = case.check(seed)
    except mathcheck.CannotCheck:
        return "not checked"
    laws = [
        each.law if each.module is None else f"{each.law} in '{each.module}'"
        for each in report.failures
    ]
    notes = sorted({note.partition(":")[0] for note in report.notes})
    status = f"failed {' '.join(laws)}" if laws else "passed"
    return f"{status} ({' '.join(notes)})" if notes else status


def row(name):
    case = cases_of(name.partition("/")[0])[name]
    return [name, "faulty" if case.faulty else "sound", *(summary(case, seed) for seed in SEEDS)]


def read_table():
    with TABLE.open(encoding="utf-8", newline="") as file:
        return {each[0]: each for each in list(csv.reader(file))[1:]}


def write_table(rows):
    with TABLE.open("w", encoding="utf-8", newline="") as file:
        header = ["case", "label", *(f"seed {seed}" for seed in SEEDS)]
        csv.writer(file, lineterminator="\n").writerows([header, *sorted(rows.values())])


def changes(old, new):
    """A line for each seed whose verdict differs."""
    name, label, *now = new
    before = old[2:] if old else ["not in the table"] * len(now)
    for seed, was, is_now in zip(SEEDS, before, now, strict=True):
        if was != is_now:
            yield f"{name} ({label}), seed {seed}: {was} -> {is_now}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="such as 'torch_*' or '*/gelu*'")
    parser.add_argument("--write", action="store_true", help="record the new verdicts")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    given = parser.parse_args()

    table, every = read_table(), [name for each in SETS for name in cases_of(each)]
    chosen = [name for name in every if any(fnmatch.fnmatch(name, p) for p in given.patterns)]
    if not chosen:
        parser.error("no case has such a name")
    moved = 0
    for new in Parallel(given.jobs, return_as="generator")(map(delayed(row), chosen)):
        lines = list(changes(table.get(new[0]), new))
        for line in lines:
            print(line, flush=True)
        moved += len(lines)
        table[new[0]] = new
    print(f"{moved} of {len(chosen) * len(SEEDS)} verdicts moved.")
    if given.write:
        write_table({name: table[name] for name in every if name in table})
    return bool(moved) and not given.write


if __name__ == "__main__":
    from moved import main  # Under its own name, so that a worker can import `row`.

    sys.exit(main())
