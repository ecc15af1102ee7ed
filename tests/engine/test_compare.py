import numpy as np
import pytest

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
    assert compare(lambda x, y, keep: x[np.arange(len(y)), y] * keep, picked, inputs).ok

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
    assert not compare(lambda x: x.argmin(-1), lambda x: x.argmax(-1), ["rows n"]).ok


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
    assert not compare(lambda x: np.tanh(x) - np.tanh(x / 3), definition, ["n"], dtype).ok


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
