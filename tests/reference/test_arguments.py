"""What the ops accept, and what they say about the rest."""

from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from oracle_cases import OPS, case

from mathcheck import reference as r
from mathcheck.reference.arguments import as_array

MATRIX = np.ones((2, 3))
ROWS_SUM_TO_ONE = [[0.7, 0.2, 0.1], [0.5, 0.25, 0.25]]


@pytest.mark.parametrize(
    "dtype", [bool, np.int8, np.uint64, np.float16, ">f8", np.longdouble, ml_dtypes.bfloat16]
)
def test_any_real_dtype(dtype):
    x = np.array([1, 0, 1]).astype(dtype)
    assert_array_equal(as_array("x", x), np.array([1.0, 0.0, 1.0]), strict=True)
    assert_array_equal(r.softmax(x), r.softmax([1, 0, 1]))
    assert_array_equal(r.binary_cross_entropy(x, x), [0, 0, 0])


@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16])
@pytest.mark.parametrize("op", OPS)
def test_narrow_input_is_widened_before_any_arithmetic(op, dtype):
    def results(args, dtype):
        args = [a if a is None or a.dtype.kind in "ib" else a.astype(dtype) for a in args]
        y = getattr(r, op)(*args, **options)
        return args, (y, *r.vjp(op, *args, cotangent=np.full(y.shape, 5, dtype), **options))

    rng = np.random.default_rng(5)
    args, options = case(op, rng.normal(size=(3, 7)), rng, ordinary=True)
    narrow_args, narrow = results(args, dtype)
    for got, expected in zip(narrow, results(narrow_args, np.float64)[1], strict=True):
        assert_array_equal(got, expected, strict=True)


def test_python_numbers_beyond_numpy():
    assert as_array("x", [2**80, Fraction(1, 4)]).tolist() == [2.0**80, 0.25]


def test_a_tensor_that_numpy_cannot_read_until_it_is_detached_and_widened():
    class Tensor:
        def __init__(self, attached=True, size=2):
            self.attached, self.size = attached, size

        def cpu(self):
            return self

        def detach(self):
            return Tensor(False, self.size)

        def float(self):
            return Tensor(self.attached, 4)

        def is_floating_point(self):
            return True

        def element_size(self):
            return self.size

        def __array__(self, dtype=None, copy=None):
            if self.attached or self.size == 2:
                raise TypeError("needs a gradient, or is bfloat16")
            return np.array([1.5], np.float32)

    assert as_array("x", Tensor()).tolist() == [1.5]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: r.sigmoid([[1], [1, 2]]), "x cannot be read as an array"),
        (lambda: r.sigmoid(10**400), "x holds a number too large"),
        (lambda: r.gelu(1, "erf"), "approximate must be one of 'none', 'tanh'"),
        (lambda: r.softmax(MATRIX, axis=2), "axis 2 is out of range"),
        (lambda: r.sum(MATRIX, axis=(0, -2)), "names an axis twice"),
        (lambda: r.variance([1], ddof=-1), "ddof must be at least 0"),
        (lambda: r.one_hot([3], 3), "labels must be .* 0 to 2, but holds 3"),
        (lambda: r.one_hot([0.5], 3), "labels must be whole numbers"),
        (lambda: r.cross_entropy([-0.1, np.nan], [1, 0]), "probabilities must not be negative"),
        (lambda: r.cross_entropy([1.5, 0], [1, 0]), "probabilities must not exceed 1"),
        (lambda: r.cross_entropy([1, 0], [1, 0, 0]), r"targets has shape \(3,\), but needs"),
        (lambda: r.cross_entropy(ROWS_SUM_TO_ONE, MATRIX), "probabilities sum to 1 along axis 1"),
        (lambda: r.softmax_cross_entropy(MATRIX, ROWS_SUM_TO_ONE), "targets sum .* pass axis=1"),
        (lambda: r.softmax_cross_entropy([0, 0], [-1, 2]), "targets must not be negative"),
        (lambda: r.softmax_cross_entropy([0], [1], label_smoothing=2), "label_smoothing must"),
        (lambda: r.log_likelihood_cost([1, 0], -1), "labels must be"),
        (lambda: r.sparse_softmax_cross_entropy(MATRIX, [0, 0]), "labels has shape"),
        (lambda: r.sparse_softmax_cross_entropy([0], 5, ignore_index=4), "but holds 5"),
        (lambda: r.sigmoid_cross_entropy([0], [2]), "targets must not exceed 1"),
        (lambda: r.l1_loss([1], [1, 2]), "target has shape .* that of prediction"),
        (lambda: r.l2_loss([1], [1], reduction="max"), "reduction must be one of"),
        (lambda: r.layer_norm(MATRIX, [1, 1]), r"weight has shape \(2,\), but needs shape \(3,\)"),
        (lambda: r.rms_norm(MATRIX, eps=-1), "eps must be a finite number"),
        (lambda: r.attention([1], MATRIX, MATRIX), "q has shape"),
        (lambda: r.attention(MATRIX, MATRIX.T, MATRIX), "k has shape"),
        (lambda: r.attention(MATRIX, MATRIX, MATRIX.T), "v has shape"),
        (lambda: r.attention(MATRIX, MATRIX, MATRIX, MATRIX > 0), "mask has shape"),
        (lambda: r.attention(MATRIX[:1], MATRIX, MATRIX, causal=True), "causal needs equal"),
        (lambda: r.vjp("relu", [1], cotangent=1), "op must be one of 'sigmoid'"),
        (lambda: r.vjp("sum", [1, 2], cotangent=[1, 1]), "cotangent has shape"),
    ],
)
def test_a_bad_value_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: r.tanh([1j]), "x must hold real numbers, not complex"),
        (lambda: r.tanh(["1"]), "x must hold real numbers"),
        (lambda: r.tanh(None), "x must hold real numbers"),
        (lambda: r.softmax([1], axis=0.0), "axis must be an integer"),
        (lambda: r.layer_norm([1], eps=[1, 2]), "eps must be a single number"),
        (lambda: r.attention(MATRIX, MATRIX, MATRIX, np.ones((2, 2))), "mask must be boolean"),
        (lambda: r.attention(MATRIX, MATRIX, MATRIX, causal="no"), "causal must be True or"),
        (lambda: r.vjp("tanh", [1], cotangent=1, axis=0), "axis"),
    ],
)
def test_a_bad_type_is_named(call, message):
    with pytest.raises(TypeError, match=message):
        call()


@pytest.mark.parametrize(
    "targets",
    [
        np.full((3, 3), 1 / 3).astype(ml_dtypes.bfloat16),
        np.array([[0.3, 0.7], [0.7, 0.3]], np.float16),
        np.ones((3, 1)),
        np.ones((1, 3)),
        np.array([[0.5, 0.5], [0.2, 0.1]]),
    ],
    ids=["bfloat16", "float16", "one sample", "one class", "no axis sums to 1"],
)
def test_targets_that_are_not_on_the_wrong_axis(targets):
    loss = r.cross_entropy(np.full(targets.shape, 0.25), targets)
    np.testing.assert_allclose(loss, np.log(4) * targets.astype(float).sum(axis=0))
