"""What mathcheck must make of a case, whichever framework the case needs."""

import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor

_SLOW_TO_IMPORT = ("mathcheck.api", "hypothesis.strategies", "ml_dtypes", "torch", "jax")


def assert_judged_as_labelled(case):
    """The verdict, the reproducers and the cause, all from one search since that is the cost."""
    report = case.check()
    assert report.ok != case.faulty, str(report)
    for failure in report.failures:
        error = pasted(failure.reproducer)
        assert isinstance(error, AssertionError), repr(error)
        assert failure.law in str(error)
        if case.twin:
            _run_on_twin(failure.reproducer, case)
    assert not case.wrong_causes(report)


def pasted(source):
    """What the source raises in a new process, which has imported libraries and run nothing."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([name for name in _SLOW_TO_IMPORT if name in sys.modules])
    with ProcessPoolExecutor(1, context) as pool:
        return pool.submit(exec, source, {}).exception()


def _run_on_twin(reproducer, case):
    """Once the fault is mended, its reproducer passes."""
    mended = reproducer.replace(f":{case.fn.__name__}'", f":{case.twin.__name__}'")
    assert mended != reproducer
    if "mathcheck.replay" in mended:  # The other kind is the twin's own verdict.
        exec(mended, {})
