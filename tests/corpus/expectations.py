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
    causes = [failure.cause for failure in report.failures if failure.cause]
    assert case.is_explained_by(report) if case.cause else not causes, f"Reported: {causes}"
