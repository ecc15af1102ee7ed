"""What mathcheck must make of a case, whichever framework the case needs."""

import csv
import functools
import importlib
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

_SLOW_TO_IMPORT = ("mathcheck.api", "hypothesis.strategies", "ml_dtypes")


def assert_judged_as_labelled(case):
    """The verdict, the reproducers and the cause, all from one search since that is the cost."""
    report = case.check()
    assert report.ok != case.faulty, str(report)
    if case.faulty:  # Or else a typo in the case would do.
        assert {each.law for each in report.failures} & _recorded_words(case), str(report)
    for failure in report.failures:
        error = pasted(failure.reproducer, report.verdicts[0].framework)
        assert isinstance(error, AssertionError), repr(error)
        assert failure.law in str(error)
        if case.twin:
            _run_on_twin(failure.reproducer, case)
    assert not case.wrong_causes(report)


def _recorded_words(case):
    """Of its row in the table of verdicts, which has the laws that it breaks on any seed."""
    name = f"{case.fn.__module__.split('.')[1]}/{case}"
    with Path(__file__).with_name("verdicts.csv").open(encoding="utf-8") as table:
        (row,) = (each for each in csv.reader(table) if each[0] == name)
    return set(" ".join(row).split())


def pasted(source, framework):
    """What the source raises in a new process, which has imported libraries and run nothing."""
    # Here the framework is imported already, to save seconds. Elsewhere the source must ask for it.
    assert framework == "numpy" or f"framework={framework!r}" in source
    return _parent(framework).submit(_raised_in_a_child, source).result()


@functools.cache
def _parent(framework):
    """Not the fork server: there is one for each process, and the command line's workers use it."""
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _import, (framework,))


def _import(framework):
    for name in (*_SLOW_TO_IMPORT, framework):
        importlib.import_module(name)


def _raised_in_a_child(source):
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(exec, source, {}).exception()


def _run_on_twin(reproducer, case):
    """Once the fault is mended, its reproducer passes."""
    mended = reproducer.replace(f":{case.fn.__name__}'", f":{case.twin.__name__}'")
    assert mended != reproducer
    if "mathcheck.replay" in mended:  # The other kind is the twin's own verdict.
        exec(mended, {})
