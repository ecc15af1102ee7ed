"""Which dtype a result is held to, and what it may be at the end of that dtype's range."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from expecting import assert_reproduced, broken

import mathcheck

WRONG = ["matches_reference"]


def compare(fn, definition, inputs, dtype="bfloat16", **settings):
    return mathcheck.compare(fn, definition, inputs, dtype, gradients=False, effort=0.3, **settings)


def wide_log_softmax(x):
    return x.float().log_softmax(-1)


def narrow_log_softmax(x):
    return x.log_softmax(-1).float()


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_a_float32_result_is_held_to_float32(dtype):
    sound = mathcheck.compare(wide_log_softmax, wide_log_softmax, ["rows n"], dtype)
    assert sound.ok, sound
    assert not any(note.startswith("dtype") for note in sound.notes)
    report = compare(narrow_log_softmax, wide_log_softmax, ["rows 64"], dtype)
    assert broken(report) == WRONG
    assert_reproduced(report, narrow_log_softmax)


def test_the_order_of_the_arguments_does_not_matter():
    def definition(w, x):
        return w * x.float().tanh()

    inputs = ["n: float32", "n: bfloat16"]
    assert compare(definition, definition, inputs, None).ok
    assert broken(compare(lambda w, x: w * x.tanh(), definition, inputs, None)) == WRONG


def test_a_numpy_definition_says_the_same():
    def definition(x):
        return np.tanh(x.astype(np.float32))

    def narrow(x):
        return np.tanh(x).astype(np.float32)

    assert compare(definition, definition, ["n"], "float16").ok
    assert broken(compare(narrow, definition, ["n"], "float16")) == WRONG
    assert compare(narrow, narrow, ["n"], "float16").ok


def norm_and_scale(statistic):
    def norm(x):
        scale = statistic(x)
        return (x * scale).to(x.dtype), scale

    return norm


def test_each_result_is_held_to_its_own_dtype():
    def scale(x):
        return (x.float().square().mean(-1, keepdim=True) + 1e-6).rsqrt()

    definition = norm_and_scale(scale)
    assert compare(definition, definition, ["rows n"]).ok
    report = compare(norm_and_scale(lambda x: scale(x).bfloat16().float()), definition, ["rows n"])
    assert broken(report) == WRONG
    assert report.failures[0].detail.startswith("result 2")


def test_a_small_bias_is_measured_in_float32s_eps():
    def definition(x):
        return x.float().square().sum(-1)

    report = compare(lambda x: definition(x) * (1 + 3e-5), definition, ["rows 4096"])
    assert broken(report) == ["is_unbiased"]


@pytest.mark.parametrize(
    ("kernel", "definition"),
    [
        (lambda a, b: (a @ b.T).float().tanh(), lambda a, b: (a.float() @ b.float().T).tanh()),
        (lambda a, b: F.linear(a, b).float(), lambda a, b: F.linear(a.float(), b.float())),
        (lambda a, b: (a + b).float().sum(-1), lambda a, b: (a + b).float().sum(-1)),
        (lambda a, b: (a * b).float(), lambda a, b: (a.float() * b).to(a.dtype).float()),
    ],
    ids=["a product", "a linear layer", "a step in half precision", "a cast"],
)
def test_a_coarse_step_that_feeds_it_may_be_done_in_half_precision(kernel, definition):
    report = compare(kernel, definition, ["n 16", "n 16"])
    assert report.ok, report


def test_a_narrower_result_than_the_definitions_is_a_note():
    kernel, definition = lambda x, r: x + r.to(x.dtype), lambda x, r: x.float() + r
    report = mathcheck.compare(kernel, definition, ["rows n", "rows n: float32"], "bfloat16")
    assert report.ok, report
    assert "dtype: returns bfloat16 where the definition has float32" in report.notes


def adding(x, upstream, total):
    total += x.float().T @ upstream.float()


def adding_in_the_product(x, upstream, total):
    total.addmm_(x.float().T, upstream.float())


@pytest.mark.parametrize("definition", [adding, adding_in_the_product])
@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_the_sum_into_float32_state_is_held_to_float32_after_a_product(definition, dtype):
    def rounds_the_product(x, upstream, total):
        total += x.T @ upstream

    def rounds_the_total(x, upstream, total):
        total.copy_(total.to(x.dtype) + x.T @ upstream)

    inputs = ["t m: -9..9", "t n: -9..9", "m n: float32"]
    assert compare(rounds_the_product, definition, inputs, dtype).ok
    assert broken(compare(rounds_the_total, definition, inputs, dtype)) == WRONG


def test_state_may_be_rounded_as_the_operand_of_a_product():
    def definition(k, v, state):
        state += k.float().T @ (v.float() - k.float() @ state)

    def kernel(k, v, state):
        state += k.T @ (v - k @ state.to(k.dtype))

    report = compare(kernel, definition, ["t m", "t n", "m n: float32"])
    assert report.ok, report


def test_state_that_the_definition_keeps_wide_is_held_to_float32_throughout():
    def moment(square):
        return lambda gradient, total: total.mul_(0.9).add_(square(gradient), alpha=0.1)

    definition, inputs = moment(lambda g: g.float().square()), ["n", "n: float32"]
    assert compare(definition, definition, inputs).ok
    assert broken(compare(moment(torch.square), definition, inputs)) == WRONG


@pytest.mark.parametrize(
    ("name", "limit", "lost"),
    [
        ("float8_e4m3fn", 448, torch.nan),
        ("float8_e5m2", 57344, torch.inf),
        ("float16", 65504, torch.inf),
    ],
)
def test_where_the_definition_saturates_nothing_may_overflow(name, limit, lost):
    def saturated(x):
        return (x.float() * 64).clamp(-limit, limit).to(getattr(torch, name))

    def unclamped(x):
        wide = x.float() * 64
        return torch.where(wide.abs() > 1.2 * limit, lost * x.sign(), wide.clamp(-limit, limit)).to(
            getattr(torch, name)
        )

    limits = mathcheck.Limits(returns=name)
    assert compare(saturated, saturated, ["n"], "float32", limits=limits).ok
    assert broken(compare(unclamped, saturated, ["n"], "float32", limits=limits)) == ["is_finite"]


def test_steps_that_cannot_be_followed_may_be_coarse():
    def by_a_number(x):
        return x.float() * x.abs().mean().item()

    def through_numpy(x):
        return torch.from_numpy(x.tanh().float().numpy())

    assert compare(by_a_number, by_a_number, ["16"]).ok
    assert compare(through_numpy, through_numpy, ["16"]).ok


def test_a_definition_has_the_type_promotion_of_the_kernels_framework():
    def kernel(x, scale):
        return torch.mul(x, scale).float()

    def definition(x, scale):
        return x * scale + scale[None]

    assert compare(lambda x, s: kernel(x, s) + s, definition, ["n", ": float32"]).ok
