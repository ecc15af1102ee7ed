"""Large inputs, which are judged on some of their rows. Here the limits are made small."""

import numpy as np
import pytest
from expecting import broken

from mathcheck import CannotCheck, compare


@pytest.fixture
def small(monkeypatch):
    for name, size in {"_LARGE": 1000, "_PART": 500, "_MOST_TESTED": 2000}.items():
        monkeypatch.setattr(f"mathcheck.definitions.parts.{name}", size)


def is_cut(report):
    return any("repeated" in each for each in report.verdicts[0].unchecked)


@pytest.mark.parametrize("wrong", [slice(0), slice(1), slice(-1, None), slice(40, None)])
def test_every_row_counts(wrong, small):
    def kernel(x, weight):
        assert x.shape == (200, 16)
        y = x @ weight
        y[wrong] = 0
        return y

    report = compare(kernel, np.matmul, ["200 16", "16 16"], effort=0.2)
    assert is_cut(report)
    assert broken(report) == ([] if wrong == slice(0) else ["matches_reference"])


def test_a_failure_names_the_row_of_the_whole_input(small):
    def kernel(x):
        y = np.tanh(x)
        y[177, 3] += 1
        return y

    (failure,) = compare(kernel, np.tanh, ["200 16"], effort=0.2).failures
    assert failure.detail.startswith("repeated at row 177, result[")


def test_a_late_row_that_is_only_noisy_fails():
    def kernel(x):
        y = np.tanh(x.astype(np.float32))
        y[-1] *= 1.004
        return y.astype(x.dtype)

    report = compare(kernel, np.tanh, ["128 2048"], "float16", effort=0.1)
    assert is_cut(report)
    assert "in the worst of its repeated rows" in report.failures[0].detail
    assert "repeated to 128" in str(report)


@pytest.mark.parametrize("total", [np.mean, np.sum, np.linalg.norm, lambda x: x.sum(0)])
def test_a_total_is_judged_in_parts(total, small):
    def first_half_twice(x):
        return total(np.concatenate([x[:128]] * 2))

    sound = compare(lambda x: total(x), total, ["256 16"], effort=0.2)
    assert sound.ok
    assert is_cut(sound)
    assert broken(compare(first_half_twice, total, ["256 16"], effort=0.2)) == ["matches_reference"]


def test_a_sum_that_skips_rows_is_not_put_down_to_a_factor(small):
    report = compare(lambda x: x[::3].sum(0), lambda x: x.sum(0), ["240 16"], effort=0.2)
    assert [each.cause for each in report.failures] == [None]


@pytest.mark.parametrize(
    "definition",
    [np.max, lambda x: x.cumsum(0), lambda x: x * (np.arange(len(x)) < 100)[:, None]],
    ids=["maximum", "scan", "late rows"],
)
def test_rows_that_cannot_stand_for_the_others_are_not_cut(definition, small):
    report = compare(lambda x: definition(x), definition, ["256 16"], effort=0.2)
    assert report.ok
    assert not is_cut(report)


def test_an_example_is_tried_whole(small):
    x = np.ones((200, 16), np.float32)
    x[150, 3] = 0.123

    def kernel(x):
        return np.where(x == np.float32(0.123), 0, np.tanh(x))

    assert broken(compare(kernel, np.tanh, [x], effort=0.2)) == ["matches_reference"]


def test_a_huge_input_whose_rows_depend_on_each_other_is_refused():
    with pytest.raises(CannotCheck, match=r"134,217,728 elements\. Past 67,108,864"):
        compare(np.cumsum, np.cumsum, [str(2**27)])


def test_the_tolerance_of_a_total_allows_for_adding_one_by_one_and_no_more():
    def definition(x):
        return np.exp(-np.abs(x)).mean(-1).sum()

    def kernel(x, scale=1.0):
        return np.exp(-np.abs(x)).mean(-1).cumsum()[-1] * np.float32(scale)

    assert compare(kernel, definition, ["4096 1280"], effort=0.03).ok
    assert broken(compare(lambda x: kernel(x, 1.001), definition, ["4096 1280"], effort=0.03)) == [
        "matches_reference"
    ]


def test_the_part_has_rows_from_both_ends_of_an_example(small):
    def mean_of_kept(x, keep):
        return (x * keep[:, None]).sum() / keep.sum()

    inputs = [np.random.default_rng(0).random((256, 16), np.float32), np.arange(256) < 150]
    report = compare(lambda x, keep: (x * keep[:, None]).sum() / 256, mean_of_kept, inputs)
    assert is_cut(report)
    assert not report.failures[0].inputs[1].all()
