"""What a run with more digits shows of NumPy code, and what counts as a refusal."""

import ctypes
import inspect
import time

import numpy as np
import pytest
from expecting import assert_reproduced, broken

import mathcheck
from mathcheck import Limits, check, compare


def kinds(report):
    assert report.ok, report
    return {note.partition(":")[0] for note in report.notes}


def marked_line(fn):
    lines, first = inspect.getsourcelines(fn)
    (offset,) = (i for i, line in enumerate(lines) if "# Here." in line)
    return f"{__file__}:{first + offset}"


def tanh_by_exp(x):
    e = np.exp(-2 * np.abs(x))
    return np.sign(x) * (1 - e) / (1 + e)


def test_rounding_that_only_hard_input_brings_out_is_a_note_unless_strict():
    assert "fragile" in kinds(compare(tanh_by_exp, np.tanh, ["n"]))
    report = compare(tanh_by_exp, np.tanh, ["n"], strict=True)
    assert (broken(report)[0], report.failures[0].fault) == ("matches_reference", "precision")


def test_an_example_as_it_was_given_is_never_excused():
    tiny = np.linspace(1e-6, 2e-6, 16, dtype=np.float32)
    report = compare(tanh_by_exp, np.tanh, [tiny])
    assert broken(report) == ["matches_reference"]
    assert_reproduced(report, tanh_by_exp)


def test_a_wrong_formula_fails_on_any_input_however_small_its_error():
    def clipped(x):
        return np.where(np.abs(x) > 500, 0.999 * x, x) * 2

    (failure,) = compare(clipped, lambda x: x * 2, ["n"]).failures
    assert (failure.law, failure.fault, failure.source) == ("matches_reference", "formula", None)


def one_pass_variance(x):
    doubled = 2 * x
    variance = (doubled * doubled).mean(-1) - doubled.mean(-1) ** 2  # Here.
    return variance / 4


def naive_softmax(x):
    weights = np.exp(x)  # Here.
    total = weights.sum(-1, keepdims=True)
    return weights / total


def half_accumulator(x):
    total = np.zeros(x.shape[:-1], np.float16)
    for start in range(0, x.shape[-1], 4):
        block = x[..., start : start + 4].astype(np.float32).sum(-1)
        total += block  # Here.
    return total


def through_float16(x):
    wide = np.asarray(x, dtype=np.float32)
    stored = wide.astype("float16")  # Here.
    return np.tanh(stored.astype(np.float32))


@pytest.mark.parametrize(
    ("fn", "report"),
    [
        (one_pass_variance, lambda fn: compare(fn, lambda x: np.var(x, -1), ["rows n"])),
        (naive_softmax, lambda fn: check(fn, "softmax", axis=-1)),
        (half_accumulator, lambda fn: compare(fn, lambda x: x.sum(-1), ["2 1024"], "float16")),
        (through_float16, lambda fn: check(fn, "tanh")),
    ],
    ids=lambda each: each.__name__,
)
def test_lost_digits_come_with_their_line(fn, report):
    found = report(fn)
    assert (found.failures[0].fault, found.failures[0].source) == ("precision", marked_line(fn))
    assert "# Here." in str(found)


def test_a_given_gradient_has_its_fault_told_too():
    (failure,) = check(np.tanh, "tanh", grad=lambda x, g: g * (1 - np.tanh(x))).failures
    assert (failure.group, failure.fault) == ("gradients", "formula")


def test_compiled_code_is_never_given_float64_and_its_fault_is_not_guessed():
    sizes = set()

    def kernel(x):
        x = np.ascontiguousarray(x)
        x.ctypes.data_as(ctypes.c_void_p)
        sizes.add(x.itemsize)
        return 1.01 * x

    (failure,) = compare(kernel, lambda x: x * 1.0, ["n"]).failures
    assert (sizes, failure.fault) == ({4}, None)


def test_the_state_of_numpy_is_put_back():
    before = dict(vars(np))
    compare(one_pass_variance, lambda x: np.var(x, -1), ["rows n"], effort=0.3)
    assert all(vars(np)[name] is value for name, value in before.items())


# Refusals


def in_blocks(x, is_sound=True):
    assert x.shape[-1] % 64 == 0, "whole blocks only"  # Here.
    return 2 * x if is_sound or x.shape[-1] < 200 else x


def test_raising_on_a_size_is_a_refusal_with_the_users_line():
    report = compare(in_blocks, lambda x: 2 * x, ["n"])
    assert report.ok
    assert f"(it raised AssertionError: whole blocks only, at {marked_line(in_blocks)})" in str(
        report
    )
    assert broken(compare(lambda x: in_blocks(x, False), lambda x: 2 * x, ["n"])) == [
        "matches_reference"
    ]


def test_raising_on_values_or_by_a_slip_still_fails():
    def on_values(x):
        if x.max() > 50:
            raise ValueError("too large")
        return np.tanh(x)

    assert broken(check(on_values, "tanh")) == ["runs"]
    assert broken(check(lambda x: np.tanh(x) if x.size < 999 else np.tahn(x), "tanh")) == ["runs"]


def test_every_convention_is_reported_in_one_run_with_the_limits_that_declare_them():
    def kernel(x):
        flat = np.lib.stride_tricks.as_strided(x, (x.size,), (x.itemsize,))
        flat *= 2

    report = compare(kernel, lambda x: 2 * x, ["n"])
    assert {"runs", "writes_only_inside_its_arrays"} & set(broken(report))
    assert "mathcheck.Limits(contiguous=True, in_place=True)" in str(report)
    assert compare(kernel, lambda x: 2 * x, ["n"], limits=Limits(contiguous=True, in_place=True)).ok


# Ending early


def test_a_time_limit_ends_the_search_with_the_verdict_so_far():
    def slow(factor):
        return lambda x: time.sleep(0.02) or np.tanh(x) * factor

    report = check(slow(1), "tanh", time_limit=1)
    assert report.ok
    assert "not checked: the rest of the search, which ended at the time limit" in report.notes
    assert report.verdicts[0].calls <= 51
    assert broken(check(slow(2), "tanh", time_limit=1))[0] == "matches_reference"


def test_a_time_limit_that_leaves_nothing_checked_is_no_pass():
    with pytest.raises(mathcheck.CannotCheck, match="time limit"):
        check(np.tanh, "tanh", time_limit=1e-9)
    with pytest.raises(mathcheck.CannotCheck, match="time_limit must be"):
        check(np.tanh, "tanh", time_limit=0)


@pytest.mark.parametrize("factor", [1, 1.001, 2])
def test_the_least_effort_bounds_the_calls_with_those_that_follow_a_failure(factor):
    report = compare(lambda x: x.cumsum(-1) * factor, np.cumsum, ["n"], effort=0.01)
    assert report.ok == (factor == 1)
    assert report.verdicts[0].calls <= 30


def test_a_pass_on_very_few_inputs_says_so_in_its_first_line():
    assert "on only 3 inputs" in str(check(np.tanh, "tanh", effort=0.01)).splitlines()[0]
    assert "on only" not in str(check(np.tanh, "tanh", effort=0.3))
