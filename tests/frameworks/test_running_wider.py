"""What a run on float64 twins shows of PyTorch code, forwards and backwards."""

import inspect
import math

import pytest
import torch
import torch.nn.functional as F
from expecting import broken, noted, passes

import mathcheck
from mathcheck import check, compare


def normal(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


def marked_line(code):
    lines, first = inspect.getsourcelines(code)
    (offset,) = (i for i, line in enumerate(lines) if "# Here." in line)
    return f"{__file__}:{first + offset}"


def attention(q, k, v):
    return (q @ k.mT / math.sqrt(q.shape[-1])).softmax(-1) @ v


@passes
def test_pytorchs_attention_on_normal_examples():
    return compare(F.scaled_dot_product_attention, attention, [*normal(3, 2, 2, 32, 16)])


class RecomputedAttention(torch.autograd.Function):
    """The backward pass gets its probabilities from a saved log-sum-exp."""

    @staticmethod
    def forward(ctx, q, k, v):
        scores = q.float() @ k.float().T / math.sqrt(q.shape[-1])
        result = (scores.softmax(1) @ v.float()).to(q.dtype)
        ctx.save_for_backward(q, k, v, result, scores.logsumexp(1, keepdim=True))
        return result

    @staticmethod
    def backward(ctx, upstream):
        q, k, v, result, total, g = (each.float() for each in (*ctx.saved_tensors, upstream))
        scale = q.shape[-1] ** -0.5
        p = (q @ k.T * scale - total).exp()
        d = p * (g @ v.T - (g * result).sum(1, keepdim=True)) * scale
        return tuple(each.to(upstream.dtype) for each in (d @ k, d.T @ q, p.T @ g))


@passes
def test_attention_that_recomputes_its_probabilities():
    return compare(RecomputedAttention.apply, attention, [*normal(3, 63, 64).half()])


@passes
def test_a_chunked_scan_on_negative_gates():
    def recurrent(gates, x):
        states = [0]
        for gate, step in zip(gates, x, strict=True):
            states.append(states[-1] * gate.exp() + step)
        return torch.stack(states[1:])

    def chunked(gates, x):
        total, later = gates.cumsum(0), torch.ones(len(x), len(x)).triu(1).bool()
        return (total[:, None] - total).masked_fill(later, -torch.inf).exp() @ x

    return compare(chunked, recurrent, [-0.06 * normal(32).abs(), normal(32)], gradients=False)


@noted("fragile")
def test_tanh_by_sigmoid(**settings):
    return compare(lambda x: 2 * torch.sigmoid(2 * x) - 1, torch.tanh, ["n"], **settings)


@pytest.mark.parametrize(
    "definition", [F.elu, lambda x: torch.where(x > 0, x, x.clamp(max=0).expm1())]
)
def test_the_spelling_of_a_definition_changes_no_verdict(definition):
    kernel = lambda x: torch.where(x > 0, x, x.clamp(max=0).exp() - 1)  # noqa: E731
    assert compare(kernel, definition, ["n"], gradients=False).ok


def test_a_wrong_formula_is_called_so_and_not_put_down_to_an_accumulator():
    def kernel(x):
        return (x - x.mean(-1, keepdim=True)) / (x.var(-1, keepdim=True) + 1e-5).sqrt()

    report = compare(kernel, lambda x: F.layer_norm(x, x.shape[-1:]), [normal(16, 768).bfloat16()])
    assert report.failures[0].fault == "formula"
    assert "in float32 it is right" not in str(report)


def one_pass_variance(x):
    assert x.dtype == torch.float32  # The kernel still sees its own dtype.
    mean = x.mean(-1)
    return (x * x).mean(-1) - mean * mean  # Here.


def bfloat16_angles(x):
    positions = torch.arange(x.shape[0], dtype=torch.float32)
    angles = (positions * 0.37).to(x.dtype)  # Here.
    return (x.float() * angles.float().cos()).to(x.dtype)


class SumsItsBiasInHalves(torch.autograd.Function):
    forward = staticmethod(lambda ctx, x, bias: x + bias)

    @staticmethod
    def backward(ctx, upstream):
        total = torch.zeros_like(upstream[0])
        for row in upstream:
            total += row  # Here.
        return upstream, total


def overflows_backwards(x):
    kept = x.clamp(max=0)
    other = x.exp()  # Here.
    return torch.where(x > 0, x, other - 1 + 0 * kept)


@pytest.mark.parametrize(
    ("fn", "definition", "inputs", "dtype"),
    [
        (one_pass_variance, lambda x: x.var(-1, correction=0), ["rows n"], "float32"),
        (bfloat16_angles, lambda x: x * (torch.arange(len(x)) * 0.37).cos(), ["512"], "bfloat16"),
        (SumsItsBiasInHalves, torch.add, ["600 32", "32"], "bfloat16"),
        (overflows_backwards, F.elu, ["n"], "float32"),
    ],
    ids=["a cancellation", "a cast", "a backward pass of its own", "autograd's backward pass"],
)
def test_lost_digits_come_with_their_line(fn, definition, inputs, dtype):
    failure = compare(fn, definition, inputs, dtype, "torch").failures[0]
    assert (failure.fault, failure.source) == ("precision", marked_line(fn))


def test_check_tells_the_fault_too():
    def naive(x):
        return (1 + x.exp()).log()  # Here.

    failure = check(naive, "softplus").failures[0]
    assert (failure.fault, failure.source) == ("precision", marked_line(naive))


@pytest.mark.parametrize(
    "leave",
    [lambda x: torch.from_numpy(x.numpy()), lambda x: (x.view(torch.int32) & -4096).view(x.dtype)],
    ids=["through NumPy", "by its bits"],
)
def test_where_the_steps_cannot_be_followed_no_fault_is_guessed(leave):
    report = compare(
        lambda x: leave((x * 1.01).contiguous()), lambda x: x * 1.0, ["n"], gradients=False
    )
    assert [each.fault for each in report.failures] == [None]


def test_raising_on_a_layout_as_view_does_is_a_refusal():
    report = compare(
        lambda x: x.view(-1) * 2, lambda x: x.reshape(-1) * 2, ["m n"], framework="torch"
    )
    assert report.ok
    assert f"at {__file__}:" in " ".join(report.notes)


def test_a_backward_pass_that_raises_on_autograds_layout_fails():
    class Twice(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: 2 * x.view(-1).view_as(x))
        backward = staticmethod(lambda ctx, upstream: 2 * upstream.view(-1).view_as(upstream))

    for limits in (None, mathcheck.Limits(contiguous=True)):
        report = compare(Twice.apply, lambda x: 2 * x, ["m n"], effort=0.3, limits=limits)
        assert broken(report) == ["gradient_runs"]


@passes
def test_kl_div_against_itself():
    def loss(x, target):
        return F.kl_div(x, target, reduction="batchmean")

    return compare(loss, loss, [normal(4, 9).log_softmax(-1), normal(4, 9).flip(0).softmax(-1)])


@passes
def test_ctc_loss_against_itself():
    targets, lengths = torch.tensor([[1, 2, 2], [3, 1, 4]]), torch.tensor([12, 9])
    inputs = [normal(12, 2, 5).log_softmax(-1), targets, lengths, torch.tensor([3, 2])]
    return compare(F.ctc_loss, F.ctc_loss, inputs)


def test_rounding_shows_where_the_whole_gradient_cancels():
    def eager(x):
        centred = x - x.mean(-1, keepdim=True)
        return centred / torch.sqrt(x.var(-1, keepdim=True, correction=0) + 1e-5)

    assert compare(eager, lambda x: F.layer_norm(x, x.shape[-1:]), ["rows 768"], "bfloat16").ok


def test_what_even_float64_rounds_away_is_no_wrong_formula():
    assert compare(lambda x: 0.5 * torch.tanh(0.5 * x) + 0.5, torch.sigmoid, ["n"]).ok
