"""`compare` where the kernel, the definition or both are PyTorch's."""

import copy

import jax
import numpy as np
import pytest
import torch
from expecting import broken
from torch import nn
from torch.nn import functional

import mathcheck

SHORT = mathcheck.Limits(max_length=130)


def compare(fn, definition, inputs, **settings):
    return mathcheck.compare(fn, definition, inputs, limits=SHORT, **settings)


def compared_gradients(report):
    assert report.ok, report
    return "gradient_matches_reference" in report.verdicts[0].laws


def swiglu(gate, value):
    return gate * torch.sigmoid(gate) * value


def fused_swiglu(gate, value):
    return functional.silu(gate) * value


def numpy_swiglu(gate, value):
    return gate * np.exp(-np.logaddexp(0, -gate)) * value


@pytest.mark.parametrize("dtype", ["float64", "float32", "bfloat16"])
def test_compares_values_and_gradients(dtype):
    assert compared_gradients(compare(fused_swiglu, swiglu, ["rows n", "n"], dtype=dtype))


def test_catches_a_wrong_gradient_unless_told_not_to():
    def frozen_gate(gate, value):
        return gate * torch.sigmoid(gate.detach()) * value

    (failure,) = compare(frozen_gate, swiglu, ["n", "n"]).failures
    assert "gradient of gate" in failure.detail
    assert compare(frozen_gate, swiglu, ["n", "n"], gradients=False).ok


@pytest.mark.parametrize(
    ("fn", "definition"), [(fused_swiglu, numpy_swiglu), (numpy_swiglu, swiglu)]
)
def test_one_side_may_be_numpy(fn, definition):
    assert not compared_gradients(compare(fn, definition, ["n", "n"]))
    assert broken(compare(lambda gate, value: fn(value, gate), definition, ["n", "n"])) == [
        "matches_reference"
    ]


def test_a_jax_kernel_against_a_torch_definition():
    kernel = jax.jit(lambda gate, value: jax.nn.silu(gate) * value)
    assert compared_gradients(compare(kernel, swiglu, ["8", "8"]))


def add_and_norm(x, residual):
    total = x + residual
    return total * torch.rsqrt(total.square().mean(-1, keepdim=True) + 1e-6), total


@pytest.mark.parametrize(
    ("second", "law"),
    [
        (lambda x, total: total, None),
        (lambda x, total: x.clone(), "matches_reference"),
        (lambda x, total: total.detach(), "gradient_matches_reference"),
    ],
)
def test_every_output_of_a_tuple_counts(second, law):
    def kernel(x, residual):
        total = x + residual
        return functional.rms_norm(total, x.shape[-1:], eps=1e-6), second(x, total)

    report = compare(kernel, add_and_norm, ["3 n", "3 n"])
    assert [each.law for each in report.failures] == ([law] if law else []), report


def test_an_output_may_be_indices():
    def definition(x):
        return x.amax(-1), (x > 0).sum(-1)

    def kernel(x):
        return -(-x).amin(-1), x.relu().count_nonzero(-1)

    assert compared_gradients(compare(kernel, definition, ["3 n"]))


def test_labels():
    def definition(logits, labels):
        return -logits.log_softmax(-1)[torch.arange(len(labels)), labels]

    def kernel(logits, labels, **options):
        return functional.cross_entropy(logits, labels, reduction="none", **options)

    inputs = ["rows n", "rows: labels n"]
    assert compared_gradients(compare(kernel, definition, inputs))
    assert broken(compare(lambda x, y: kernel(x, y, ignore_index=0), definition, inputs)) == [
        "matches_reference"
    ]


@pytest.mark.parametrize(
    ("fn", "definition"),
    [
        (lambda x: x.clamp(min=0), torch.relu),
        (lambda x: torch.maximum(x, torch.zeros_like(x)), torch.relu),
        (lambda x: torch.where(x >= 0, x, -x), torch.abs),
        (lambda x: x.clamp(-1, 1), functional.hardtanh),
        (lambda x: x.max(-1).values, lambda x: x.amax(-1)),
    ],
    ids=["clamp", "maximum", "abs", "hardtanh", "ties"],
)
def test_either_slope_will_do_at_a_kink(fn, definition):
    assert compared_gradients(compare(fn, definition, ["n"]))


def test_a_wrong_slope_beside_a_kink_fails():
    def straight_through(x):
        return x.relu().detach() + (x - x.detach())

    (failure,) = compare(straight_through, torch.relu, ["n"]).failures
    assert failure.law == "gradient_matches_reference"


@pytest.fixture
def network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(12, 16), nn.LayerNorm(16), nn.GELU(), nn.Linear(16, 4))


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_modules_with_weights_and_example_tensors(network, dtype):
    example = torch.rand(5, 12, requires_grad=True)
    assert compared_gradients(compare(copy.deepcopy(network), network, [example], dtype=dtype))
    assert {each.dtype for each in network.parameters()} == {torch.float32}


def test_a_module_with_another_activation_fails(network):
    solution = copy.deepcopy(network)
    solution[2] = nn.GELU("tanh")
    assert broken(compare(solution, network, ["1 12"], gradients=False)) == ["matches_reference"]


def test_a_tensor_that_a_module_did_not_register_follows_its_dtype():
    class Rotation(nn.Module):
        def __init__(self):
            super().__init__()
            self.matrix = torch.tensor([[0.6, 0.8], [-0.8, 0.6]])

        def forward(self, x):
            return x @ self.matrix

    assert compared_gradients(compare(Rotation(), Rotation().forward, ["3 2"], dtype="float16"))


def test_a_module_that_keeps_statistics_is_left_as_it_was():
    module = nn.BatchNorm1d(3)
    assert compare(module, module, ["8 3"]).ok
    assert module.num_batches_tracked == 0


def test_a_convolution_against_its_definition():
    def definition(x, weight):
        return torch.einsum("bcnk,ock->bon", x.unfold(-1, 3, 1), weight)

    assert compared_gradients(compare(functional.conv1d, definition, ["2 3 9", "4 3 3"]))


def test_a_fused_backward_pass_may_round_what_autodiff_cancels():
    def definition(q, k, v):
        return (q @ k.mT / 2).softmax(-1) @ v

    report = mathcheck.compare(
        torch.nn.functional.scaled_dot_product_attention, definition, ["1 2 5 4"] * 3
    )
    assert report.ok, report


def test_either_side_of_a_tie_passes():
    def top_two(x):
        return tuple(each[:, :2] for each in x.sort(descending=True, stable=True))

    assert mathcheck.compare(lambda x: x.amax(-1), lambda x: x.max(-1).values, ["rows n"]).ok
    assert mathcheck.compare(lambda x: x.topk(2), top_two, ["rows 8"]).ok


def test_steps_on_complex_numbers_round_too():
    def spectrum(x):
        return torch.fft.rfft(x).real

    assert mathcheck.compare(spectrum, spectrum, [torch.ones(3, 20)], effort=0.1).ok
    wrong = mathcheck.compare(
        lambda x: 1.001 * spectrum(x), spectrum, [torch.ones(3, 20)], effort=0.1
    )
    assert broken(wrong) == ["matches_reference"]


def test_a_backward_pass_is_checked_where_the_forward_one_would_run_on_numpy():
    class Doubled(torch.autograd.Function):
        forward = staticmethod(lambda context, x: x * 2)
        backward = staticmethod(lambda context, cotangent: cotangent)

    (failure,) = compare(lambda x: Doubled.apply(x), lambda x: x.mul(2), ["n"]).failures
    assert failure.law == "gradient_matches_reference"


class Normed(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear, self.norm = nn.Linear(8, 8), nn.LayerNorm(8)

    def forward(self, x):
        return self.norm(self.linear(x))


class Renamed(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Linear(8, 8)
        self.gain, self.shift = nn.Parameter(torch.ones(8)), nn.Parameter(torch.zeros(8))

    def forward(self, x):
        return functional.layer_norm(self.first(x), (8,)) * self.gain + self.shift


class OneGain(Renamed):
    def forward(self, x):
        return functional.layer_norm(self.first(x), (8,)) * self.gain[0] + self.shift


def test_classes_get_the_same_weights_which_are_paired_whatever_their_names():
    report = compare(Renamed, Normed, ["rows 8"])
    assert compared_gradients(report)
    assert not any("other values" in each for each in report.notes)
    assert broken(compare(OneGain, Normed, ["rows 8"], gradients=False)) == ["matches_reference"]


def test_a_constant_parameter_that_the_function_lacks_is_listed():
    report = compare(lambda x: functional.layer_norm(x, (8,)), nn.LayerNorm(8), ["rows 8"])
    assert any("other values of weight, bias" in each for each in report.notes)
