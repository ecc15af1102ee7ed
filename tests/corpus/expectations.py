"""What mathcheck must make of a case, whichever framework the case needs."""

import pytest

from corpus import state


def assert_judged_as_labelled(case):
    """The verdict, the reproducers and the cause, all from one search since that is the cost."""
    report = case.check()
    assert report.ok != case.faulty, str(report)
    for failure in report.failures:
        state.forget()  # A reproducer is pasted into a new process.
        with pytest.raises(AssertionError, match=failure.law):
            exec(failure.reproducer, {})
        if case.twin:
            _run_on_twin(failure.reproducer, case)
    assert not case.wrong_causes(report)


def _run_on_twin(reproducer, case):
    """Once the fault is mended, its reproducer passes."""
    mended = reproducer.replace(f":{case.fn.__name__}'", f":{case.twin.__name__}'")
    assert mended != reproducer
    if "mathcheck.replay" in mended:  # The other kind is the twin's own verdict.
        exec(mended, {})
