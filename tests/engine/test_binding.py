"""Functions as people have them."""

import functools

import numpy as np
import pytest
from expecting import assert_reproduced
from samples import rms_norm, row_softmax, row_softmax_grad, sigmoid, softmax
from scipy import special

from mathcheck import CannotCheck, check, reference


class Callable:
    def __call__(self, x):
        return softmax(x, 0)


@pytest.mark.parametrize(
    ("fn", "op", "axis"),
    [
        (softmax, "softmax", "every axis"),
        (lambda x, dim: softmax(x, dim), "SoftMax", "every axis"),
        (
            lambda *args, **keywords: special.log_softmax(*args, **keywords),
            "log-softmax",
            "every axis",
        ),
        (lambda *args, **ignored: row_softmax(*args), "softmax", "axis -1 (found)"),
        (functools.partial(softmax, axis=1), "softmax", "axis 1 (found)"),
        (Callable(), "softmax", "axis 0 (found)"),
        (lambda x: x.sum(), "sum", "whole array (found)"),
        (lambda p, t: np.abs(p - t), "l1_loss", "elementwise (found)"),
        (np.tanh, "tanh", None),
    ],
)
def test_the_axis_is_passed_or_found(fn, op, axis):
    report = check(fn, op)
    assert report.ok, report
    assert report.verdicts[0].axis == axis


def test_a_softmax_over_the_whole_array_mixes_the_samples():
    (failure,) = check(lambda x: softmax(x, None), "softmax").failures
    assert "mixes the samples" in failure.cause


def test_the_wrong_axis_fails_and_the_right_one_is_named():
    (failure,) = check(row_softmax, "softmax", axis=0).failures
    assert failure.cause == "It matches axis=-1."
    assert "--axis -1" in failure.fix


def test_a_fault_on_one_axis_is_found():
    report = check(lambda x, axis: softmax(x, axis if x.ndim < 4 or axis != 1 else 2), "softmax")
    assert [(each.inputs[0].ndim, each.axis) for each in report.failures] == [(4, 1)]


def test_weights_are_passed_only_to_parameters_that_take_them():
    assert check(lambda x, eps=1e-6: rms_norm(x, eps=eps), "rms_norm").ok
    (failure,) = check(lambda x, weight=None: rms_norm(x), "rms_norm").failures
    assert failure.cause == "It ignores the weight."


def test_a_refused_rank_is_a_note():
    def matrices_only(x):
        assert x.ndim == 2, "matrices only"
        return row_softmax(x)

    report = check(matrices_only, "softmax")
    assert report.ok
    assert any(
        note.startswith("not checked: rank 1, 3, 4") and "matrices only" in note
        for note in report.notes
    )


def test_a_refused_length_is_said_and_the_others_are_checked():
    def round_only(x):
        if x.shape[-1] % 64:
            raise ValueError("ragged")
        return row_softmax(x)

    report = check(round_only, "softmax")
    assert report.ok
    assert any("not checked" in note and "ValueError: ragged" in note for note in report.notes)
    assert not check(lambda x: 2 * round_only(x), "softmax").ok


def single_only(x):
    if x.dtype != np.float32:
        raise TypeError("float32 only")
    return sigmoid(x)


def test_a_refused_dtype_is_never_a_pass():
    with pytest.raises(
        CannotCheck, match=r"float16 \(it raised TypeError: float32 only, at .*py:\d+\)"
    ):
        check(single_only, "sigmoid", dtype=["fp16", np.float32])
    report = check(lambda x: -single_only(x), "sigmoid", dtype=["fp16", np.float32])
    assert [each.status for each in report.verdicts] == ["not checked", "failed"]


def test_nothing_checked_is_never_a_pass():
    with pytest.raises(CannotCheck, match="float32 only"):
        check(single_only, "sigmoid", dtype="float64")


@pytest.mark.parametrize("result", [None, "text", {"a": "b"}, object(), np.ones(2, complex)])
def test_what_is_no_array_of_numbers_is_a_failure(result):
    (failure,) = check(lambda x: result, "sigmoid").failures
    assert failure.law == "runs"
    assert "not an array of numbers" in failure.detail


def test_a_wider_result_is_a_note_and_a_narrower_one_a_failure():
    wider = check(lambda x: sigmoid(x.astype(float)), "sigmoid")
    assert wider.ok
    assert "dtype: returns float64 for float32 input" in wider.notes
    narrower = check(lambda x: sigmoid(x).astype(np.float16), "sigmoid")
    assert [each.law for each in narrower.failures] == ["keeps_precision"]


@pytest.mark.parametrize(
    "grad",
    [
        row_softmax_grad,
        lambda x, *, cotangent: (row_softmax_grad(x, cotangent), None),
        lambda x, g, axis: np.moveaxis(
            row_softmax_grad(np.moveaxis(x, axis, -1), np.moveaxis(g, axis, -1)), -1, axis
        ),
    ],
)
def test_gradient_functions_with_and_without_an_axis(grad):
    report = check(softmax, "softmax", grad=grad)
    assert report.ok, report
    assert "gradient_matches_reference" in report.verdicts[0].laws


def test_a_gradient_function_that_raises_is_a_failure():
    assert [each.law for each in check(sigmoid, "sigmoid", grad=lambda x: x).failures] == [
        "gradient_runs"
    ]


def test_a_required_option_is_passed_and_any_other_parameter_is_asked_for():
    assert check(lambda x, eps: rms_norm(x, eps=eps), "rms_norm").ok
    with pytest.raises(CannotCheck, match=r"'block'.*functools\.partial"):
        check(lambda x, block: row_softmax(x), "softmax")


def test_a_class_stands_for_an_instance():
    assert check(Callable, "softmax").ok


@pytest.mark.parametrize(
    "fn",
    [
        lambda out, x, weight, eps: np.copyto(out, rms_norm(x, weight, eps)),
        lambda weight, x: rms_norm(x, weight),
        lambda x, *, gamma, epsilon=1e-5: rms_norm(x, gamma, epsilon),
        lambda x, bias=None: rms_norm(x) + (0 if bias is None else bias),
    ],
)
def test_arguments_and_options_are_found_by_name(fn):
    assert check(fn, "rms_norm", effort=0.3).ok


@pytest.mark.parametrize(
    ("fn", "variant"),
    [
        (lambda x, eps=1e-6: rms_norm(x), "eps=1e-05"),
        (lambda x, weight=None: x if weight is None else rms_norm(x, weight), "weight=None"),
        (lambda x, out=None: rms_norm(x), "out=..."),
    ],
)
def test_a_parameter_is_tried_away_from_its_default(fn, variant):
    report = check(fn, "rms_norm")
    assert report.failures[0].case.form.variant in (variant, "eps=0.001")
    assert_reproduced(report, fn)


def test_options_settle_a_parameter_and_the_rest_are_listed():
    report = check(lambda x, eps=1e-6, block=64: rms_norm(x), "rms_norm", options={"eps": 1e-6})
    assert report.ok
    assert "not checked: other values of block, which it was never passed" in report.notes


def test_a_refused_value_of_an_option_is_said():
    def gelu(x, approximate=False):
        assert not approximate, "exact only"
        return reference.gelu(x)

    notes = check(gelu, "gelu", effort=0.1).notes
    said = f"not checked: approximate=True (it raised AssertionError: exact only, at {__file__}:"
    assert any(note.startswith(said) for note in notes)
