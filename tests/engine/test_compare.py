import dataclasses
import functools

import numpy as np
import pytest
from expecting import assert_reproduced, broken
from hypothesis import strategies

import mathcheck
from mathcheck import CannotCheck, compare


def centred(x):
    mean = x.mean(-1, keepdims=True)
    return x - mean, mean[..., 0]


def test_tuples_of_outputs():
    assert compare(lambda x: [x - x.mean(-1)[:, None], x.mean(-1)], centred, ["rows n"]).ok
    (failure,) = compare(lambda x: (centred(x)[0], x.sum(-1)), centred, ["rows n"]).failures
    assert failure.detail.startswith("result 2[0]")
    (failure,) = compare(lambda x: centred(x)[0], centred, ["rows n"]).failures
    assert failure.detail == "it returned 1 results, expected 2"


@pytest.mark.parametrize(
    ("description", "holds"),
    [
        ("n: positive", lambda x: (x > 0).all()),
        ("rows n: -0.1..2.5", lambda x: x.astype(float).min() >= -0.1 and x.max() <= 2.5),
        ("n: 1e5..1e6", lambda x: x.min() >= 1e5),
        ("rows n: distribution", lambda x: np.allclose(x.sum(-1, dtype=float), 1)),
        ("rows, n: distribution rows", lambda x: np.allclose(x.sum(0, dtype=float), 1)),
        ("(n, 2)", lambda x: x.shape[1] == 2),
        ("", lambda x: x.shape == ()),
        (np.zeros((4, 96), np.float32), lambda x: x.shape == (4, 96) and x.dtype == np.float32),
    ],
)
def test_arguments_keep_to_their_description(description, holds):
    report = compare(lambda x: x * 2 * bool(holds(x)), lambda x: x + x, [description])
    assert report.ok, report


def picked(x, labels, keep):
    return np.where(keep, np.take_along_axis(x, labels[:, None], 1)[:, 0], 0)


def test_labels_and_masks():
    inputs = ["rows n", "rows: labels n", "rows: bool"]
    assert compare(
        lambda x, y, keep: x[np.arange(len(y)), y] * keep,
        picked,
        inputs,
        limits=mathcheck.Limits(finite=True),
    ).ok

    def wraps(x, labels, keep):
        return picked(x, labels % 256, keep)

    (failure,) = compare(wraps, picked, inputs).failures
    assert failure.boundary == "from n = 257"
    with pytest.raises(AssertionError):
        exec(failure.reproducer, {"wraps": wraps})


def test_integer_examples_stay_as_given_and_integer_results_must_be_equal():
    examples = [np.zeros((2, 5)), np.int32([4, 0]), np.array([True, False])]
    assert compare(lambda x, y, keep: picked(x, np.array([4, 0]), keep), picked, examples).ok
    assert compare(lambda x: (-x).argmin(-1), lambda x: x.argmax(-1), ["rows n"]).ok
    assert broken(compare(lambda x: x.argmin(-1), lambda x: x.argmax(-1), ["rows n"])) == [
        "matches_reference"
    ]


def test_an_output_shaped_like_no_input_and_a_definition_that_needs_even_sizes():
    def gated(x):
        gate, up = np.split(x, 2, -1)
        return gate * up

    def fn(x):
        return x[:, : x.shape[1] // 2] * x[:, x.shape[1] // 2 :]

    assert compare(fn, gated, ["rows n"], limits=mathcheck.Limits(multiple_of={"n": 2})).ok
    assert compare(lambda x: x[1:] - x[:-1], np.diff, ["n"]).ok


def test_an_overflowing_definition_says_how_much_went_unchecked():
    report = compare(lambda x: np.logaddexp(x, 0), lambda x: np.log(1 + np.exp(x)), ["n"])
    assert report.ok
    assert any("% of the results, where the definition overflows" in note for note in report.notes)
    with pytest.raises(CannotCheck, match="% of the results"):
        compare(lambda x: x, lambda x: np.log(np.exp(x + 1e5)) - 1e5, ["n"])


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_an_untraceable_definition_says_so_and_still_tells_right_from_wrong(dtype):
    def definition(x):
        x = np.asarray(x)
        return np.tanh(x) - np.tanh(x / 2)

    report = compare(lambda x: -np.tanh(x * 0.5) + np.tanh(x), definition, ["n"], dtype)
    assert report.ok
    assert any("cannot be traced" in note for note in report.notes)
    assert broken(compare(lambda x: np.tanh(x) - np.tanh(x / 3), definition, ["n"], dtype)) == [
        "matches_reference"
    ]


def test_a_quadratic_definition_is_not_given_a_long_dimension():
    longest = []

    def gram(x):
        longest.append(len(x))
        return x @ x.T

    assert compare(lambda x: np.einsum("id,jd->ij", x, x), gram, ["n d"]).ok
    assert 1025 <= max(longest) < 4097


def test_a_definition_may_work_in_place_on_its_own_arrays():
    def definition(x):
        y = 3 * x
        y -= y.max()
        return y

    assert mathcheck.assert_correct(lambda x: 3 * (x - x.max()), definition, inputs=["n"])


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ("rows n", "list of inputs"),
        (["rows n+1"], r"Input 1 \(x\): a dimension is a name"),
        (["n: postive"], "not 'postive'"),
        (["n: 1..0"], "not '1..0'"),
        (["n: labels m"], "below m, which no shape has"),
        (["a b c d e f g h i"], "the limit is 8"),
        (["100000 100000"], "268,435,456"),
        ([(3, 4)], "write a shape as a string"),
        ([np.array(["text"])], "array of numbers"),
        (["n", "n"], "The definition must run"),
    ],
)
def test_bad_inputs_are_named(inputs, message):
    with pytest.raises(CannotCheck, match=message):
        compare(np.tanh, lambda x: np.tanh(x), inputs)


def test_nested_outputs():
    assert compare(lambda x: (x + x, (-x, [x])), lambda x: (2 * x, (0 - x, [x])), ["n"]).ok


def test_a_random_definition_is_refused():
    rng = np.random.default_rng(0)
    with pytest.raises(CannotCheck, match="another result each time"):
        compare(lambda x: 0 * x, lambda x: x * (rng.random(x.shape) < 0.5), ["3 4"])


def test_squares_of_tiny_inputs_raise_no_alarm():
    assert compare(lambda a: a / np.linalg.norm(a), lambda a: a / np.sqrt((a * a).sum()), ["n"]).ok


def test_state_that_the_definition_writes_must_be_written():
    def accumulate(total, x):
        total += x
        return total

    def adds(total, x):
        np.add(total, x, out=total)

    def forgets(total, x):
        return total + x

    assert compare(adds, accumulate, ["n", "n"]).ok
    assert_reproduced(
        compare(forgets, accumulate, ["n", "n"]), forgets, adds, accumulate=accumulate
    )


def test_results_are_matched_by_key_and_may_be_dataclasses():
    @dataclasses.dataclass
    class Moments:
        mean: np.ndarray
        peak: np.ndarray

    def moments(x):
        return Moments(x.mean(-1), x.max(-1))

    assert compare(lambda x: {"peak": x.max(-1), "mean": x.mean(-1)}, moments, ["rows n"]).ok
    (failure,) = compare(
        lambda x: {"top": x.max(-1), "mean": x.mean(-1)}, moments, ["rows n"]
    ).failures
    assert "expected result['mean'], result['peak']" in failure.detail


def test_examples_keep_their_sign_only_where_it_is_needed():
    seen = []

    def kernel(x, variance, table, *, power):
        seen.append((x.min(), variance.min(), table.tolist(), x.dtype.name))
        return x / np.sqrt(variance + 1) ** power * table

    inputs = {
        "x": np.ones(6),
        "variance": np.ones(6),
        "table": mathcheck.fixed(np.arange(6.0)),
        "power": 3,
    }
    assert compare(kernel, functools.partial(kernel), inputs, "float32").ok
    lows, variances, tables, _ = zip(
        *(each for each in seen if each[3] == "float32" and each[2][1] == 1), strict=True
    )
    assert (min(lows) < -1, min(variances) >= 0, tables[-1]) == (True, True, [0, 1, 2, 3, 4, 5])


def test_examples_are_tried_as_they_are_and_reproduced():
    def kernel(x, sign):
        return np.where(x == 0.123, 0, sign * x)

    def definition(x, sign):
        return sign * x

    report = compare(kernel, definition, [np.array([0.5, 0.123]), mathcheck.fixed(-1)])
    assert_reproduced(report, kernel, definition, definition=definition)


def test_a_list_of_arrays_is_one_argument():
    def decay(weights, rate):
        for each in weights:
            each *= rate

    assert compare(decay, decay, [["n", "m 2"], 0.5]).ok
    (failure,) = compare(
        lambda weights, rate: decay(weights[:1], rate), decay, [["n", "m 2"], 0.5]
    ).failures
    assert failure.detail.startswith("weights[1]")


def test_a_cast_to_float32_in_a_numpy_definition_is_undone():
    assert compare(
        np.tanh, lambda x: np.tanh(x.astype(np.float32)).astype(x.dtype), ["n"], "float64"
    ).ok
    assert broken(
        compare(np.tanh, lambda x: np.tanh(x.astype(np.float16)).astype(x.dtype), ["n"])
    ) == ["matches_reference"]


def test_the_largest_integers_are_matched_exactly():
    assert broken(compare(lambda x: x ^ (np.abs(x) > 2**60), lambda x: x.copy(), ["n: int64"])) == [
        "matches_reference"
    ]


@pytest.mark.parametrize(("factor", "ok"), [(1, True), (1.05, False)])
def test_a_given_gradient_is_checked_against_a_numpy_definition(factor, ok):
    def grad(a, b, cotangent):
        return cotangent[:, None] * b * factor, cotangent @ a

    report = compare(
        np.matmul, lambda a, b: np.einsum("ij,j->i", a, b), ["m n", "n"], grad=grad, effort=0.3
    )
    assert broken(report) == ([] if ok else ["gradient_matches_reference"])
    assert "gradient_matches_reference" in report.verdicts[0].laws


def test_lost_accuracy_in_a_tail_is_a_note():
    def softplus(x):
        return np.log(1 + np.exp(np.minimum(x, 30))) + np.maximum(x - 30, 0)

    report = compare(softplus, softplus, ["n"])
    assert any(note.startswith("tail") for note in report.notes)
    assert broken(compare(softplus, softplus, ["n"], strict=True)) == [
        "is_as_accurate_as_its_inputs_allow"
    ]


def test_unused_slots_are_poisoned_unless_they_are_declared_finite():
    def kernel(x, keep):
        return (x * keep).sum(-1)

    def definition(x, keep):
        return np.where(keep, x, 0).sum(-1)

    inputs = ["rows n", "rows n: bool"]
    report = compare(kernel, definition, inputs)
    assert "Limits(finite=True)" in report.failures[0].fix
    assert_reproduced(report, kernel, definition, definition=definition)
    assert compare(kernel, definition, inputs, limits=mathcheck.Limits(finite=True)).ok


def test_a_read_past_the_end_is_named():
    def kernel(x):
        return x.sum() + 0 * np.lib.stride_tricks.as_strided(x, (len(x) + 1,))[-1]

    (failure,) = compare(kernel, np.sum, ["n"], limits=mathcheck.Limits(contiguous=True)).failures
    assert failure.cause.startswith("It reads outside its arrays")


def test_a_value_at_the_definitions_own_threshold_is_tried():
    assert not compare(
        lambda x: np.where(x >= 12.5, 0, x), lambda x: np.where(x > 12.5, 0, x), ["n"]
    ).ok


def raises(n=4):
    raise KeyError("no such size")


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (["n: flaot8_e4m3"], r"Input 1 \(x\): Unknown dtype 'flaot8_e4m3'. Did you mean"),
        (["n: 0..300 uint8"], "uint8 holds 0 to 255"),
        (["n", "m: out"], "dimension m, which no input has"),
        ([np.ones(3, complex)], "real or whole"),
        (raises, r"The builder raised KeyError: 'no such size', at .*, when called with \(n=4\)"),
        (lambda n: (np.ones(n),), "parameter n has no default"),
        (lambda: (1, 2), "hold no array"),
        (strategies.builds(raises), "The strategy raised KeyError"),
    ],
)
def test_a_description_that_cannot_be_met_is_refused(inputs, message):
    with pytest.raises(CannotCheck, match=message):
        compare(np.tanh, lambda x: np.tanh(x), inputs)


def test_a_builder_may_make_empty_arrays():
    def make(n=2):
        return np.ones((np.random.randint(n), 3)), np.zeros(0, int)  # noqa: NPY002

    assert compare(lambda x, none: x + x, lambda x, none: 2 * x, make, effort=0.3).ok
    assert broken(compare(lambda x, none: x, lambda x, none: 2 * x, make, effort=0.3)) == [
        "matches_reference"
    ]


def test_rounding_to_decimals_is_arithmetic():
    assert compare(lambda x: x.round(3), lambda x: np.round(x, 3), ["n"]).ok


def test_a_marginal_failure_gets_its_place_and_no_boundary():
    def plain(x, w):
        return x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-6) * w

    def kernel(x, w):
        y = plain(x.astype(np.float32), w.astype(np.float32))
        y[..., 31::32] *= 1.1
        return y.astype(x.dtype)

    failure = compare(kernel, plain, ["n d", "d"], dtype="bfloat16").failures[0]
    assert "index 31 of every 32" in failure.facts.place
    assert (failure.boundary, failure.cause) == (None, None)


def test_one_row_is_crossed_with_a_long_dimension():
    def kernel(a, b):
        return a @ b if len(a) > 1 else a[:, :200] @ b[:200]

    assert broken(compare(kernel, np.matmul, ["m k", "k n"])) == ["matches_reference"]


def test_a_fault_on_each_side_of_zero_is_reported_twice():
    def kernel(x):
        return np.where(x > 60, np.nan, np.where(x < -60, 0, np.tanh(x)))

    boundaries = [each.boundary for each in compare(kernel, lambda x: np.tanh(x), ["n"]).failures]
    assert boundaries == ["from x > 60", "from x < -60"]


def test_a_result_that_is_always_empty_shows_nothing():
    with pytest.raises(CannotCheck, match="whose result is empty"):
        compare(lambda x: x[:0] + 1, lambda x: x[:0], ["n"])


def test_fixed_dimensions_count_towards_the_size_of_a_case():
    sizes = []

    def kernel(x):
        sizes.append(x.size)
        if len(sizes) < 2:
            raise ValueError("Try a rounder shape.")
        return 2 * x

    compare(kernel, lambda x: x + x, ["b 4*g t 64"], framework="numpy", effort=0.1)
    assert max(sizes) <= 2**19


def test_each_of_many_dimensions_gets_long():
    def kernel(x, y):
        return np.where(np.arange(x.shape[1])[:, None, None] < 2**16, x * y, 0)

    assert broken(compare(kernel, np.multiply, ["b t h d"] * 2)) == ["matches_reference"]


def test_an_index_that_is_returned_as_a_real_number_gets_a_note():
    report = compare(lambda x: x.argmax(-1).astype(x.dtype), lambda x: x.argmax(-1), ["m 8"])
    assert "dtype: returns float32 where the definition has int64" in report.notes


def test_a_reproducer_of_a_write_where_the_definition_makes_none():
    def cached(row, cache, slot):
        cache[slot[slot >= 0]] = row

    def wraps(row, cache, slot):
        cache[slot] = row

    inputs = [np.ones(2, np.float32), np.zeros((3, 2), np.float32), np.array([-1])]
    with pytest.raises(AssertionError, match="matches_reference"):
        mathcheck.replay(wraps, cached, inputs=inputs)
    assert mathcheck.replay(cached, cached, inputs=inputs).ok


def test_a_reproducer_tells_two_closures_of_one_name_apart():
    def scaling(factor):
        def scaled(x):
            return x * factor

        return scaled

    (failure,) = compare(scaling(2), scaling(3), ["n"]).failures
    assert "(scaled, definition, " in failure.reproducer
