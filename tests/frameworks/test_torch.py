"""`check` on PyTorch functions as users have them."""

import functools

import numpy as np
import pytest
import torch
from expecting import broken
from torch import nn
from torch.nn import functional

import mathcheck
from mathcheck import layouts, reference
from mathcheck.frameworks import framework_named
from mathcheck.judging.precision import DTYPES, Precision

SHORT = mathcheck.Limits(max_length=40, ranks=[2])
"""Keeps a search brief where the test is about how a function is called."""


def check(fn, op, *args, **settings):
    return mathcheck.check(fn, op, *args, limits=SHORT, **settings)


class Tanh(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        y = torch.tanh(x)
        ctx.save_for_backward(y)
        return y

    @staticmethod
    def backward(ctx, grad):
        (y,) = ctx.saved_tensors
        return grad * (1 - y * y)


class Softmax(torch.autograd.Function):
    """In the newer style, and with an axis, which `apply` takes only by position."""

    @staticmethod
    def forward(x, dim):
        return torch.softmax(x, dim)

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.dim = inputs[1]
        ctx.save_for_backward(output)

    @staticmethod
    def backward(ctx, grad):
        (y,) = ctx.saved_tensors
        return y * (grad - (grad * y).sum(ctx.dim, keepdim=True)), None


class LogSoftmax(torch.autograd.Function):
    """In the older style, with an axis."""

    @staticmethod
    def forward(ctx, x, dim=-1):
        ctx.dim, y = dim, torch.log_softmax(x, dim)
        ctx.save_for_backward(y)
        return y

    @staticmethod
    def backward(ctx, grad):
        (y,) = ctx.saved_tensors
        return grad - y.exp() * grad.sum(ctx.dim, keepdim=True), None


class Extension(nn.Module):
    """It holds a Python module, as one does that keeps what `load_inline` returns."""

    def __init__(self):
        super().__init__()
        self.kernels = torch

    def forward(self, x):
        return self.kernels.tanh(x)


def tanh_with_backward(backward):
    return type("Kernel", (Tanh,), {"backward": staticmethod(backward)})


@pytest.mark.parametrize(
    ("fn", "op", "axis"),
    [
        (lambda x: x.sigmoid(), "sigmoid", None),
        (lambda x, dim: x.softmax(dim), "softmax", "every axis"),
        (torch.sigmoid, "sigmoid", None),
        (torch.softmax, "softmax", "every axis"),
        (functional.softmax, "softmax", "every axis"),
        (functools.partial(torch.softmax, dim=0), "softmax", "axis 0 (found)"),
        (nn.Softmax(-1), "softmax", "axis -1 (found)"),
        (nn.Softmax(-1).forward, "softmax", "axis -1 (found)"),
        (Extension(), "tanh", None),
        (Tanh, "tanh", None),
        (Tanh.apply, "tanh", None),
        (Softmax, "softmax", "every axis"),
        (LogSoftmax, "log_softmax", "every axis"),
        (LogSoftmax.apply, "log_softmax", "every axis"),
    ],
)
def test_takes_a_callable_as_it_is(fn, op, axis):
    (verdict,) = check(fn, op).verdicts
    assert (verdict.status, verdict.framework, verdict.axis) == ("passed", "torch", axis)
    assert "gradient_matches_reference" in verdict.laws


def test_a_module_runs_in_each_dtype_and_is_left_as_it_was():
    module = nn.LayerNorm(24)
    report = mathcheck.check(
        module, "layer_norm", "float64", limits=mathcheck.Limits(lengths=[24], ranks=[2])
    )
    assert report.ok, report
    assert (module.weight.dtype, module.weight.grad) == (torch.float32, None)


def test_takes_torch_dtypes():
    seen = set()

    def sigmoid(x):
        seen.add(x.dtype)
        return x.sigmoid()

    dtypes = [torch.float32, torch.bfloat16, torch.half]
    report = check(sigmoid, "sigmoid", dtypes, framework="pytorch")
    assert [each.status for each in report.verdicts] == ["passed"] * 3
    assert seen == set(dtypes)


def test_a_sum_kept_in_bfloat16_fails():
    def total(x):
        return functools.reduce(torch.add, x.unbind(-1))

    limits = mathcheck.Limits(max_length=600, ranks=[1])
    report = mathcheck.check(total, "sum", "bfloat16", axis=-1, gradients=False, limits=limits)
    assert report.failures[0].inputs[0].dtype.name == "bfloat16"


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("layout", framework_named("torch").layouts)
def test_a_tensor_has_the_values_and_strides_of_its_array(layout, dtype):
    values = np.broadcast_to(np.arange(8).reshape(2, 1, 4), (2, 3, 4))
    array = layouts.LAYOUTS[layout](values.astype(Precision.of(dtype).dtype))
    tensor = framework_named("torch").from_numpy(array)
    assert tensor.dtype == getattr(torch, dtype)
    assert tensor.tolist() == values.tolist()
    assert tensor.stride() == tuple(step // array.itemsize for step in array.strides)


def test_every_layout_reaches_the_function():
    adapter, seen = framework_named("torch"), set()

    def softmax(x):
        if x.ndim == 3:
            seen.add(layouts.layout_of(adapter.to_numpy(x)))
        return x.softmax(-1)

    assert mathcheck.check(softmax, "softmax", framework="torch", gradients=False).ok
    assert seen == set(adapter.layouts)


def test_a_kernel_that_ignores_strides_fails():
    def sigmoid(x):
        return x.as_strided([x.numel()], [1]).sigmoid().view(x.shape)

    assert "contiguous" in check(sigmoid, "sigmoid").failures[0].cause


def test_overwriting_the_input_fails_unless_it_is_declared():
    assert broken(check(torch.sigmoid_, "sigmoid")) == [
        "gradient_leaves_inputs_unchanged",
        "leaves_inputs_unchanged",
    ]
    assert mathcheck.check(torch.sigmoid_, "sigmoid", limits=mathcheck.Limits(in_place=True)).ok


@pytest.mark.parametrize("name", ["x", "weight", "bias"])
def test_checks_the_gradient_of_every_argument(name):
    def layer_norm(x, weight, bias):
        args = {"x": x, "weight": weight, "bias": bias}
        args[name] = args[name].detach()
        return functional.layer_norm(args["x"], x.shape[-1:], args["weight"], args["bias"])

    (failure,) = check(layer_norm, "layer_norm").failures
    assert f"gradient of {name}" in failure.detail


class ForwardOnly(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return torch.tanh(x)


@torch.library.custom_op("tests::tanh", mutates_args=())
def custom_tanh(x: torch.Tensor) -> torch.Tensor:
    return x.tanh()


@pytest.mark.parametrize(
    "fn",
    [
        ForwardOnly,
        custom_tanh,
        lambda x: x.abs().tanh() * (2 * torch.heaviside(x, x) - 1),
        lambda x: x.detach().tanh(),
        lambda x: torch.from_numpy(np.tanh(x.numpy())),
        lambda x: torch.tanh(x, out=torch.empty_like(x)),
        torch.no_grad()(lambda x: x.tanh()),
        torch.inference_mode()(lambda x: x.tanh()),
    ],
)
def test_no_backward_pass_is_a_note(fn):
    report = check(fn, "tanh")
    assert report.ok, report
    assert any("no backward pass" in note for note in report.notes)


@pytest.mark.parametrize(
    "backward",
    [
        lambda ctx, grad: grad * (1 - ctx.saved_tensors[0]),
        lambda ctx, grad: 1 - ctx.saved_tensors[0] ** 2,
        lambda ctx, grad: grad.flatten(),
        lambda ctx, grad: (grad, grad),
        lambda ctx, grad: grad * ctx.never_saved,
        lambda ctx, grad: None,
    ],
)
def test_a_broken_backward_pass_fails(backward):
    (failure,) = check(tanh_with_backward(backward), "tanh").failures
    assert failure.law.startswith("gradient")


def test_gradients_can_be_left_out():
    assert check(tanh_with_backward(lambda ctx, grad: grad), "tanh", gradients=False).ok


def test_a_missing_device_cannot_be_checked():
    with pytest.raises(mathcheck.CannotCheck, match="cannot use the device"):
        check(torch.tanh, "tanh", device="cuda:99")


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_assert_matches_and_the_reference_take_tensors(dtype):
    x = torch.linspace(-4, 4, 15, dtype=dtype).view(3, 5).T.requires_grad_()
    mathcheck.assert_matches(x.softmax(-1), "softmax", x, axis=-1)
    with pytest.raises(AssertionError, match="outside the bound"):
        mathcheck.assert_matches(x.softmax(0), "softmax", x, axis=-1)
    np.testing.assert_array_equal(reference.softmax(x), reference.softmax(x.tolist()))
