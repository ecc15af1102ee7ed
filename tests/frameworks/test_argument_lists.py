"""Kernels with the argument lists that real ones have."""

import jax
import pytest
import torch
import torch.nn.functional as F
from expecting import assert_reproduced, broken, fails, passes, refused
from hypothesis import strategies
from torch import nn

import mathcheck


def compare(fn, definition, inputs, dtype="float32", gradients=False, **limits):
    return mathcheck.compare(
        fn, definition, inputs, dtype, "torch", gradients, limits=mathcheck.Limits(**limits)
    )


def scaled_matmul(a, b, scale):
    return a @ b * scale


FLOAT8 = ["m k: float8_e4m3fn", "k n: float8_e4m3fn", "n: positive float32"]


@passes
def test_float8_matmul():
    def kernel(a, b, scale):
        assert (a.dtype, scale.dtype) == (torch.float8_e4m3fn, torch.float32)
        return (a.float() @ b.float() * scale).bfloat16()

    return compare(kernel, scaled_matmul, FLOAT8, "bfloat16")


@fails("matches_reference")
def test_float8_matmul_with_one_scale_for_all_columns():
    return compare(
        lambda a, b, s: (a.float() @ b.float() * s[0]).bfloat16(), scaled_matmul, FLOAT8, "bfloat16"
    )


@fails("matches_reference")
def test_int8_matmul_with_a_16_bit_accumulator():
    def kernel(a, b):
        return (a.int() @ b.int()).short().int()

    return compare(kernel, lambda a, b: a.long() @ b.long(), ["m 64: int8", "64 n: int8"])


@passes
def test_examples_keep_their_dtypes():
    def kernel(x, weight):
        assert (x.dtype, weight.dtype) == (torch.bfloat16, torch.float32)
        return (x * weight).to(x.dtype)

    return mathcheck.compare(kernel, torch.mul, [torch.randn(4, 64).bfloat16(), torch.randn(64)])


@passes
def test_examples_stay_positive_where_the_definition_needs_it():
    def definition(p, q):
        return (q * (q.log() - p.log())).sum(-1)

    def kernel(p, q):
        return (q * q.log()).sum(-1) - (q * p.log()).sum(-1)

    return compare(
        kernel, definition, [torch.rand(4, 32).softmax(-1), torch.rand(4, 32).softmax(-1)]
    )


@fails("matches_reference")
def test_positive_examples_do_not_hide_a_missing_relu():
    return compare(torch.clone, torch.relu, [torch.rand(4, 32)])


def into(a, b, out):
    out.copy_(a @ b)


@passes
def test_output_buffer():
    return compare(into, torch.matmul, ["m k", "k n", "m n: out"])


@fails("ignores_uninitialised_memory")
def test_output_buffer_assumed_to_be_zero():
    def kernel(a, b, out):
        out += a @ b

    return compare(kernel, torch.matmul, ["m k", "k n", "m n: out"])


def momentum_step(parameter, velocity, gradient):
    velocity.copy_(0.9 * velocity + gradient)
    parameter.copy_(parameter - 0.01 * velocity)


@passes
def test_optimiser_step_in_place():
    def kernel(parameter, velocity, gradient):
        parameter.add_(velocity.mul_(0.9).add_(gradient), alpha=-0.01)

    return compare(kernel, momentum_step, ["n", "n", "n"])


@fails("matches_reference")
def test_optimiser_step_that_never_stores_its_state():
    def kernel(parameter, velocity, gradient):
        parameter.add_(0.9 * velocity + gradient, alpha=-0.01)

    return compare(kernel, momentum_step, ["n", "n", "n"])


def grouped_scores(q, k):
    return q @ k.repeat_interleave(4, 0).mT


@fails("matches_reference")
def test_grouped_heads_in_the_wrong_order():
    return compare(lambda q, k: q @ k.repeat(4, 1, 1).mT, grouped_scores, ["4*g t 16", "g t 16"])


def packed(sequences=4, longest=100):
    ends = torch.randint(1, longest + 1, (sequences,)).cumsum(0)
    return torch.randn(int(ends[-1]), 8), F.pad(ends, (1, 0)).int()


def sequence_means(x, offsets):
    return torch.stack([rows.mean(0) for rows in x.split(offsets.diff().tolist())])


def sequence_sums(x, offsets):
    owner = torch.repeat_interleave(offsets.diff().long())
    return torch.zeros(len(offsets) - 1, 8, dtype=torch.float64).index_add(0, owner, x.double())


@passes
def test_packed_sequences():
    return compare(
        lambda x, at: (sequence_sums(x, at) / at.diff()[:, None]).to(x.dtype),
        sequence_means,
        packed,
    )


@fails("matches_reference")
def test_packed_sequences_divided_by_the_longest():
    return compare(
        lambda x, at: (sequence_sums(x, at) / at.diff().max()).to(x.dtype), sequence_means, packed
    )


@fails("matches_reference")
def test_keyword_arguments_and_a_dict_of_results():
    def make(n=64):
        return {"x": torch.randn(3, n), "gain": torch.randn(n), "centre": True}

    def definition(x, *, gain, centre):
        return {"y": (x - centre * x.mean(-1, keepdim=True)) * gain, "mean": x.mean(-1)}

    return compare(
        lambda x, *, gain, centre: definition(x, gain=gain, centre=False), definition, make
    )


@fails("matches_reference")
def test_module_that_ignores_its_weight_and_bias():
    return compare(Bare(64), nn.LayerNorm(64), ["rows 64"])


@fails("gradient_matches_reference")
def test_module_with_a_wrong_weight_gradient():
    class Steep(nn.Linear):
        def forward(self, x):
            return F.linear(x, self.weight + (self.weight - self.weight.detach()), self.bias)

    plain, steep = nn.Linear(8, 4), Steep(8, 4)
    steep.load_state_dict(plain.state_dict())
    return compare(steep, plain, ["rows 8"], gradients=True)


@passes
def test_module_that_holds_a_closure_over_its_layer():
    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = layer = nn.Linear(4, 4)
            self.step = lambda x: layer(x).tanh()

        def forward(self, x):
            return self.step(x)

    block = Block()
    return compare(block, block, ["rows 4"])


class Rotate(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer(
            "turn", torch.polar(torch.ones(4), torch.arange(4.0)), persistent=False
        )

    def forward(self, x):
        return torch.view_as_real(torch.complex(x[..., 0], x[..., 1]) * self.turn)


@fails("matches_reference")
def test_complex_buffer_and_a_kernel_that_drops_the_sine():
    return compare(lambda x: x * torch.arange(4.0).cos()[:, None], Rotate(), ["rows 4 2"])


@fails("matches_reference")
def test_module_compiled_in_place_by_a_faulty_backend():
    module = nn.Sequential(nn.Identity())
    module.forward = lambda x: x.sigmoid()
    module.compile(backend=lambda graph, _: lambda *args: [2 * y for y in graph(*args)])
    return mathcheck.check(module, "sigmoid", framework="torch")


@passes
def test_definition_that_casts_to_float32_inside():
    def definition(x):
        wide = x.float()
        return (wide * wide.square().mean(-1, keepdim=True).add(1e-6).rsqrt()).to(x.dtype)

    return compare(
        lambda x: F.rms_norm(x, x.shape[-1:], eps=1e-6), definition, ["rows n"], "float64"
    )


def test_a_builders_failure_is_made_small_and_reproduced():
    def sound(x, at):
        return (sequence_sums(x, at) / at.diff()[:, None]).to(x.dtype)

    def faulty(x, at):
        return (sequence_sums(x, at) / at.diff().max()).to(x.dtype)

    report = compare(faulty, sequence_means, packed)
    x, offsets = report.failures[0].inputs
    assert (len(offsets), offsets.dtype.name) == (3, "int32")
    assert len(x) <= 6
    assert_reproduced(report, faulty, sound, sequence_means=sequence_means)


def test_a_strategy_draws_the_arguments():
    @strategies.composite
    def rows_and_index(draw):
        n = draw(strategies.integers(1, 40))
        return torch.randn(n, 3), torch.tensor(draw(strategies.integers(0, n - 1)))

    def row(x, index):
        return x[index]

    def wraps(x, index):
        return x[index % 16]

    assert compare(lambda x, index: x.index_select(0, index)[0], row, rows_and_index()).ok
    assert_reproduced(compare(wraps, row, rows_and_index()), wraps, row, row=row)


def test_buffers_and_float8_are_reproduced():
    def kernel(out, a, b, scale):
        out.copy_(a.float() @ b.float() * scale)

    def faulty(out, a, b, scale):
        kernel(out, a, b, scale[0])

    report = compare(faulty, scaled_matmul, ["m n: out", *FLOAT8], "bfloat16")
    assert_reproduced(report, faulty, kernel, scaled_matmul=scaled_matmul)


def test_a_buffer_counts_and_not_what_is_returned():
    (failure,) = compare(lambda a, b, out: a @ b, torch.matmul, ["m k", "k n", "m n: out"]).failures
    assert failure.cause == "It leaves part of its output unwritten."


@pytest.mark.parametrize(("rounding", "ok"), [(torch.clone, True), (lambda x: x * 1.04, False)])
def test_a_float8_result_must_be_the_nearest(rounding, ok):
    def kernel(x):
        return rounding(x.float().tanh() * 400).to(torch.float8_e4m3fn)

    report = compare(kernel, lambda x: x.tanh() * 400, ["n"], returns="float8_e4m3fn")
    assert broken(report) == ([] if ok else ["matches_reference"])


def test_master_weights_are_held_to_float32_beside_a_bfloat16_gradient():
    def step(weights, gradient, decay=0.999):
        weights.copy_(decay * weights - 0.01 * gradient)

    inputs = ["n", "n: bfloat16"]
    assert compare(step, step, inputs).ok
    assert broken(compare(lambda w, g: step(w, g, 0.9989), step, inputs)) == ["matches_reference"]


class Bare(nn.LayerNorm):
    def forward(self, x):
        return F.layer_norm(x, self.normalized_shape)


def test_a_modules_varied_parameters_are_reproduced_unless_it_is_fixed():
    kernel, definition = Bare(8), nn.LayerNorm(8)
    report = compare(kernel, definition, ["rows 8"])
    assert_reproduced(report, kernel, nn.LayerNorm(8), definition=definition)
    assert compare(kernel, mathcheck.fixed(definition), ["rows 8"]).ok
    assert (kernel.weight == 1).all()


def test_a_packed_copy_of_a_parameter_is_a_note():
    class Packed(nn.LayerNorm):
        def __init__(self, n):
            super().__init__(n)
            self.register_buffer("both", torch.stack([self.weight, self.bias]).detach())

        def forward(self, x):
            return F.layer_norm(x, self.normalized_shape, *self.both)

    report = compare(Packed(8), nn.LayerNorm(8), ["rows 8"])
    assert report.ok
    assert any(
        "self.weight, self.bias: it ignores them, but holds both" in note for note in report.notes
    )


def test_a_module_in_the_dtype_keeps_its_wide_buffer():
    class Scaled(nn.Linear):
        def forward(self, x):
            assert self.inv_freq.dtype != torch.bfloat16
            return (super().forward(x) * self.inv_freq).to(x.dtype)

    module = Scaled(4, 4, dtype=torch.bfloat16)
    module.inv_freq = nn.Buffer(torch.rand(4))
    assert compare(module, module, ["rows 4"], "bfloat16").ok


def test_modules_whose_parameters_differ_in_shape_are_refused():
    with refused(r"weight has shape \(3, 4\) in the function and \(5, 4\)"):
        compare(nn.Linear(4, 3), nn.Linear(4, 5), ["rows 4"])


def test_running_statistics_vary_and_stay_positive():
    class NoMean(nn.BatchNorm1d):
        def forward(self, x):
            return x * (self.running_var + self.eps).rsqrt() * self.weight + self.bias

    plain = nn.BatchNorm1d(3).eval()
    assert compare(plain, plain, ["rows 3"]).ok
    assert broken(compare(NoMean(3).eval(), plain, ["rows 3"])) == ["matches_reference"]


def test_jax_returns_the_state_that_it_cannot_write():
    def kernel(parameter, velocity, gradient, rate=0.01):
        return parameter - rate * (0.9 * velocity + gradient), 0.9 * velocity + gradient

    assert mathcheck.compare(jax.jit(kernel), momentum_step, ["8"] * 3).ok
    assert not mathcheck.compare(
        jax.jit(lambda *args: kernel(*args, 0.02)), momentum_step, ["8"] * 3
    ).ok


def test_an_argument_that_the_definition_cannot_differentiate_is_left_out():
    report = compare(
        F.soft_margin_loss, F.soft_margin_loss, ["8: -3..3", "8: -1..1"], gradients=True
    )
    assert report.ok, report
    assert "gradient_matches_reference" in report.verdicts[0].laws
    assert "not checked: the gradient of target, which the definition lacks" in report.notes


def test_a_size_among_the_constants_is_reproduced():
    def reshaped(x, shape):
        return x.reshape(shape)

    def transposes(x, shape):
        return x.T.reshape(shape)

    report = compare(transposes, reshaped, lambda: (torch.randn(2, 3), torch.Size([6])))
    assert_reproduced(report, transposes, reshaped, reshaped=reshaped)
