from fractions import Fraction

import numpy as np
import pytest

from mathcheck.lessons.drift import drift
from mathcheck.lessons.errors import LessonError


def test_the_command_prints_both_famous_sums_and_why(run):
    output = run("drift")
    assert "naive 0.95367431640625 " in output
    assert "naive 0.9999999999177334 " in output
    assert "at 1e+09 is 2⁻²³, so each step adds 8 units, not 8.39." in output
    assert output.count("compensated 1.0 ") == output.count("exact 0.99999999999999995475 ") == 2


def halves(terms):
    middle = len(terms) // 2
    return halves(terms[:middle]) + halves(terms[middle:]) if middle else terms[0]


@pytest.mark.parametrize("dtype", ["float64", "float32", "float16", "bfloat16"])
@pytest.mark.parametrize("count", [1, 2, 7, 1_003])
def test_each_sum_is_that_of_the_terms_written_out(dtype, count):
    terms = np.array([3.0] + [0.1] * count, dtype)
    result = drift(3.0, 0.1, count, dtype).result
    assert result.count == count
    assert result.sums["naive"] == float(np.add.accumulate(terms)[-1] - terms[0])
    assert result.sums["pairwise"] == float(halves(terms) - terms[0])
    assert result.exact == sum(Fraction(float(term)) for term in terms[1:])


def test_compensation_keeps_what_the_naive_sum_loses():
    result = drift(0, 0.1, 100_000, "float32").result
    spacing = np.spacing(np.float32(result.exact))
    assert abs(result.error("compensated")) <= spacing
    assert abs(result.error("naive")) > 1_000 * spacing


def test_every_step_is_reported_as_progress():
    steps = []
    drift(count=1_234, advance=steps.append)
    assert sum(steps) == 1_234


@pytest.mark.parametrize(
    ("options", "explanation"),
    [
        ("--start 1e9 --dtype float32", "is 2⁶, so each step adds 0 units, not 1.6e-8."),
        ("--start 4096 --step 0.5 --dtype float32", "each step adds exactly 1024 units."),
        ("--start 0 --step 1 --dtype bfloat16", "at 256 it is 2¹, so the last step adds 0 units"),
        ("--start -1.5 --step 0.003", "changes with the total"),
        ("--start 1e9 --step -1e-6", "adds -8 units, not -8.39."),
        ("--start 0 --step 6e-8 --dtype float16", "is 2⁻²⁴"),
    ],
)
def test_the_explanation_fits_the_options(run, options, explanation):
    assert explanation in run("drift", "--count", 1_000, *options.split())


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"count": 0}, "count must be between 1 and 100,000,000"),
        ({"count": 10**12}, "count must be between 1 and 100,000,000"),
        ({"dtype": "float16"}, "start, 1e.09, does not fit float16, which only reaches ±65504"),
        ({"dtype": "int8"}, "dtype must be one of"),
        ({"step": float("nan")}, "step, nan, does not fit"),
        ({"start": 0, "step": 100, "count": 1_000, "dtype": "float16"}, "overflows float16"),
        ({"start": 3e38, "step": 1e37, "count": 9, "dtype": "bfloat16"}, "overflows bfloat16"),
    ],
)
def test_what_cannot_be_summed_is_refused(options, cause):
    with pytest.raises(LessonError, match=cause):
        drift(**options)


def test_a_refusal_exits_with_2(run):
    assert "count must be between" in run("drift", "--count", "1e12", status=2)
    assert "2.5 is not a whole number" in run("drift", "--count", 2.5, status=2)
