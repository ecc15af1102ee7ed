"""Axes, shapes, layouts, and the documented results on special values."""

import numpy as np
import pytest
from numpy import inf, nan
from numpy.testing import assert_allclose, assert_array_equal
from oracle_cases import ACTIVATIONS, OPS, case

from mathcheck import reference
from mathcheck.reference import rows


def gradient(op, *args, **options):
    return reference.vjp(op, *args, cotangent=1.0, **options)[0]


def test_each_column_is_a_sample():
    y = reference.softmax([[1, 2, 3, 6], [2, 4, 5, 6], [3, 8, 7, 6]])
    assert y.shape == (3, 4)
    assert_allclose(y[0], [0.09003057, 0.00242826, 0.01587624, 0.33333333], atol=1e-8)


@pytest.mark.parametrize("piece_size", [8, 20, 1000])
@pytest.mark.parametrize("axis", [None, 0, 1, -1, (0, 2), (-1, 1), ()])
def test_any_axes_of_any_layout(axis, piece_size, monkeypatch):
    monkeypatch.setattr(rows, "PIECE_SIZE", piece_size)
    x = np.random.default_rng(0).integers(-5, 5, (4, 6, 3, 5)).transpose(2, 0, 3, 1)[..., ::-2]
    assert_array_equal(reference.sum(x, axis), x.sum(axis))
    assert_array_equal(reference.l1_loss(x, 0 * x, axis), np.abs(x).sum(axis))
    assert_allclose(reference.softmax(x, axis), np.exp(x) / np.exp(x).sum(axis, keepdims=True))
    assert_allclose(gradient("mean", x, axis), np.full(x.shape, x.sum(axis).size / x.size))


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_labels_index_the_class_axis_at_any_rank(axis):
    rng = np.random.default_rng(0)
    labels = rng.integers(4, size=(2, 3))
    targets = reference.one_hot(labels, 4, axis)
    assert_array_equal(targets, np.moveaxis(np.eye(4)[labels], -1, axis))
    x = rng.normal(size=targets.shape)
    sparse = reference.sparse_softmax_cross_entropy(x, labels, axis)
    assert_allclose(sparse, reference.softmax_cross_entropy(x, targets, axis), rtol=1e-15)


@pytest.mark.parametrize("op", OPS)
def test_input_is_left_alone_and_results_are_fresh_float64(op):
    rng = np.random.default_rng(0)
    args, options = case(op, rng.normal(size=(3, 4)), rng, ordinary=True)
    given = [arg for arg in args if arg is not None]
    for arg in given:
        arg.setflags(write=False)
    y = getattr(reference, op)(*args, **options)
    gradients = reference.vjp(op, *args, cotangent=y, **options)
    assert [g.shape for g in gradients] == [arg.shape for arg in given[: len(gradients)]]
    for result in (y, *gradients):
        assert result.dtype == np.float64
        assert not any(np.shares_memory(result, arg) for arg in given)


@pytest.mark.parametrize("special", [nan, inf, -inf])
@pytest.mark.parametrize("op", OPS)
def test_special_values_raise_no_warning_and_nan_spreads(op, special):
    rng = np.random.default_rng(3)
    (x, *others), options = case(op, rng.normal(size=(3, 3)), rng, ordinary=True)
    on_probabilities = op in ("cross_entropy", "log_likelihood_cost", "binary_cross_entropy")
    x = np.where(x == x.min(), x, 0.0 if on_probabilities and np.isinf(special) else special)
    with np.errstate(all="raise"):
        y = getattr(reference, op)(x, *others, **options)
        reference.vjp(op, x, *others, cotangent=y, **options)
    assert np.isnan(y).any() or not np.isnan(special)


@pytest.mark.parametrize(
    ("op", "options", "values", "slopes"),
    [
        ("sigmoid", {}, [0, 1], [0, 0]),
        ("tanh", {}, [-1, 1], [0, 0]),
        ("softplus", {}, [0, inf], [0, 1]),
        ("log_sigmoid", {}, [-inf, 0], [1, 0]),
        ("silu", {}, [0, inf], [0, 1]),
        ("gelu", {}, [0, inf], [0, 1]),
        ("gelu", {"approximate": "tanh"}, [0, inf], [0, 1]),
    ],
)
def test_activations_take_their_limits(op, options, values, slopes):
    assert_array_equal(getattr(reference, op)([-inf, inf, nan], **options), [*values, nan])
    assert_array_equal(gradient(op, [-inf, inf, nan], **options), [*slopes, nan])


@pytest.mark.parametrize(
    ("op", "args", "expected"),
    [
        ("softmax", ([0, -inf, 0],), [0.5, 0, 0.5]),
        ("softmax", ([-inf, -inf],), [nan, nan]),
        ("softmax", ([inf, 0],), [nan, nan]),
        ("softmax", (3.0,), 1),
        ("log_softmax", ([5, -inf],), [0, -inf]),
        ("log_softmax", ([-inf, -inf],), [nan, nan]),
        ("log_softmax", ([inf, 0],), [nan, nan]),
        ("logsumexp", ([[-inf, inf, nan, 2], [-inf, 0, inf, -inf]],), [-inf, inf, nan, 2]),
        ("logsumexp", ([],), -inf),
        ("logsumexp", (3.0,), 3),
        ("cross_entropy", ([1, 0], [1, 0]), 0),
        ("cross_entropy", ([1, 0], [0, 1]), inf),
        ("log_likelihood_cost", ([1, 0], 1), inf),
        ("softmax_cross_entropy", ([2, -inf], [1, 0]), 0),
        ("softmax_cross_entropy", ([2, -inf], [0.5, 0.5]), inf),
        ("softmax_cross_entropy", ([2, -inf], [0, 1], 0, 1.0), inf),
        ("softmax_cross_entropy", ([-inf, -inf], [1, 0]), nan),
        ("sparse_softmax_cross_entropy", ([[2, 2], [-inf, -inf]], [0, 1]), [0, inf]),
        ("sparse_softmax_cross_entropy", ([2, -inf], 0, 0, 0.1), inf),
        ("sparse_softmax_cross_entropy", ([nan, 0], 7, 0, 0, 7), 0),
        ("sparse_softmax_cross_entropy", ([1, 0], 0, 0, 0, 0, "mean"), nan),
        ("sparse_softmax_cross_entropy", ([], 7, 0, 0, 7), 0),
        ("binary_cross_entropy", ([0, 1, 0, 1], [0, 1, 1, 0]), [0, 0, inf, inf]),
        ("binary_cross_entropy", ([0, 0.5], [1, 1], "mean"), inf),
        ("binary_cross_entropy", ([], [], "sum"), 0),
        ("binary_cross_entropy", ([], [], "mean"), nan),
        ("sigmoid_cross_entropy", ([-inf, inf, -inf, inf], [0, 1, 1, 0]), [0, 0, inf, inf]),
        ("l1_loss", ([inf, 1], [0, 0]), inf),
        ("l2_loss", ([inf], [inf]), nan),
        ("l2_loss", ([], []), 0),
        ("sum", ([[inf, inf, 1], [-inf, 1, 2]], 0), [nan, inf, 3]),
        ("sum", ([1e308, 1e308, -inf],), -inf),
        ("sum", ([],), 0),
        ("mean", ([-inf, 1],), -inf),
        ("mean", ([],), nan),
        ("variance", ([inf, 1],), nan),
        ("variance", ([1, 2], None, 2), nan),
        ("variance", ([1, 2], None, 3), nan),
        ("variance", ([],), nan),
        ("variance", (3.0,), 0),
        ("layer_norm", ([[2, 2], [inf, 1]], None, [1, 1]), [[1, 1], [nan, nan]]),
        ("layer_norm", ([2, 2], None, None, -1, 0), [nan, nan]),
        ("rms_norm", ([inf, 1], [1e300, 1e300]), [nan, nan]),
        ("attention", ([[1], [1]], [[1]], [[5]], [[True], [False]]), [[5], [0]]),
        ("attention", ([[1]], np.ones((0, 1)), np.ones((0, 2))), [[0, 0]]),
        ("attention", ([[1]], np.ones((20, 1)), np.full((20, 1), inf)), [[inf]]),
    ],
)
def test_documented_values(op, args, expected):
    assert_array_equal(getattr(reference, op)(*args), np.array(expected, float), strict=True)


@pytest.mark.parametrize(
    ("op", "args", "expected"),
    [
        ("softmax", ([0, -inf],), [0, 0]),
        ("log_softmax", ([0, -inf],), [-1, 1]),
        ("logsumexp", ([-1e9, -1e9, -inf],), [0.5, 0.5, 0]),
        ("cross_entropy", ([1, 0], [1, 0]), [-1, 0]),
        ("log_likelihood_cost", ([1, 0], 1), [0, -inf]),
        ("softmax_cross_entropy", ([0, 0, -inf], [1, 0, 0]), [-0.5, 0.5, 0]),
        ("sparse_softmax_cross_entropy", ([nan, 0], 7, 0, 0, 7, "mean"), [0, 0]),
        ("binary_cross_entropy", ([0, 1, 0, 1], [0, 1, 1, 0]), [1, -1, -inf, inf]),
        ("sigmoid_cross_entropy", ([-inf, inf], [1, 0]), [-1, 1]),
        ("l1_loss", ([-1, 0, 1], [0, 0, 0]), [-1, 0, 1]),
        ("variance", ([1, 2], None, 2), [nan, nan]),
        ("attention", ([[1]], [[1]], [[5]], [[False]]), [[0]]),
    ],
)
def test_documented_gradients(op, args, expected):
    assert_array_equal(gradient(op, *args), expected)


@pytest.mark.parametrize("shape", [(0,), (0, 3), (3, 0)])
@pytest.mark.parametrize("op", [*ACTIVATIONS, "softmax", "log_softmax", "layer_norm", "rms_norm"])
def test_empty_input_gives_empty_output(op, shape):
    assert getattr(reference, op)(np.empty(shape)).shape == shape
    assert gradient(op, np.empty(shape)).shape == shape


@pytest.mark.parametrize("op", ACTIVATIONS)
def test_a_number_gives_a_number(op):
    function = getattr(reference, op)
    assert isinstance(function(1), np.float64)
    assert function(1) == function([1])[0]


def test_norms_have_a_gradient_for_each_argument_given():
    x, vector = np.arange(6.0).reshape(2, 3), np.ones(3)
    assert len(reference.vjp("layer_norm", x, cotangent=x)) == 1
    _, for_bias = reference.vjp("rms_norm", x, bias=vector, cotangent=x)
    assert_array_equal(for_bias, x.sum(axis=0))
