"""Decorators that make a test of a function which returns a report."""

import inspect

import pytest

import mathcheck


def _test_of(case, test):
    test.__name__, test.__doc__ = case.__name__, case.__doc__
    return test


def passes(case):
    def test():
        report = case()
        assert report.ok, report

    return _test_of(case, test)


def broken(report):
    """The law of each failure. A test names these, or else a typo in its kernel would do."""
    return [failure.law for failure in report.failures]


def fails(*laws):
    def decorate(case):
        def test():
            report = case()
            assert broken(report) == list(laws), report

        return _test_of(case, test)

    return decorate


def noted(kind):
    """It passes with a note of this kind, and fails when the check is strict."""

    def decorate(case):
        def test():
            report = case()
            assert report.ok, report
            assert any(note.startswith(f"{kind}:") for note in report.notes), report
            assert case(strict=True).failures

        return _test_of(case, test)

    return decorate


def assert_reproduced(report, fn, mended=None, **names):
    """Each reproducer fails on `fn`, which it knows under its own name or as `fn`, and not on
    `mended`."""
    assert report.failures, report
    name = getattr(fn, "__name__", "fn") if inspect.isfunction(fn) else "fn"
    for failure in report.failures:
        with pytest.raises(AssertionError, match=failure.law):
            exec(failure.reproducer, {"fn": fn, name: fn, **names})
        if mended:
            exec(failure.reproducer, {"fn": mended, name: mended, **names})


def refused(message):
    return pytest.raises(mathcheck.CannotCheck, match=message)
