"""Each declared limit turns a failure into a pass, and hides nothing else."""

import numpy as np
import pytest
from expecting import broken
from samples import naive_softmax, row_softmax, sigmoid

from mathcheck import CannotCheck, Limits, check, compare, reference, strategies


def only_if(condition):
    return lambda x: row_softmax(x) if condition(x) else np.zeros_like(x)


def in_place(x):
    x[...] = row_softmax(x)


WRONG = "matches_reference"
LIMITED = [
    (only_if(lambda x: x.flags.c_contiguous), Limits(contiguous=True), WRONG),
    (only_if(lambda x: x.shape[-1] <= 1000), Limits(max_length=1000), WRONG),
    (only_if(lambda x: x.shape[-1] % 48 == 0), Limits(multiple_of=48), WRONG),
    (only_if(lambda x: x.shape[-1] in (64, 768)), Limits(lengths=[64, 768]), WRONG),
    (only_if(lambda x: x.size // x.shape[-1] <= 1000), Limits(max_length={"batch": 30}), WRONG),
    (only_if(lambda x: x.ndim == 2), Limits(ranks=[2]), WRONG),
    (naive_softmax, Limits(values=(-30, 30)), "is_finite"),
    (in_place, Limits(in_place=True), "runs"),
    (lambda x: row_softmax(x).astype(np.float16), Limits(returns="fp16"), "keeps_precision"),
    (lambda x: row_softmax(x) * np.float32(1.0009), Limits(rtol=1e-3), WRONG),
    (lambda x: row_softmax(x).round(4), Limits(atol=1e-4), WRONG),
]


@pytest.mark.parametrize(("fn", "limits", "law"), LIMITED, ids=[repr(each[1]) for each in LIMITED])
def test_a_declared_limit(fn, limits, law):
    assert broken(check(fn, "softmax", axis=-1)) == [law]
    report = check(fn, "softmax", axis=-1, limits=limits)
    assert report.ok, report
    assert any("anything outside Limits(" in note for note in report.notes)

    def faulty(x):
        return fn(x * np.float32(1.1))

    failure = check(faulty, "softmax", axis=-1, limits=limits, effort=0.1).failures[0]
    with pytest.raises(AssertionError, match=failure.law):
        exec(failure.reproducer, {"faulty": faulty})


def test_the_length_of_an_op_without_an_axis_is_its_size():
    assert check(
        lambda x: sigmoid(x) * (x.size <= 500), "sigmoid", limits=Limits(max_length=500)
    ).ok


def test_an_approximation_covers_its_gradient():
    def grad(x, cotangent):
        return reference.vjp("gelu", x, cotangent=cotangent, approximate="tanh")

    def fn(x):
        return reference.gelu(x, approximate="tanh")

    assert check(fn, "gelu", grad=grad, limits=Limits(atol=5e-4)).ok
    assert broken(check(fn, "gelu", grad=grad, limits=Limits(atol=4e-4))) == ["matches_reference"]


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        (Limits(max_length={"lenght": 3}), "Did you mean 'length'"),
        (Limits(max_length=8, multiple_of=16), "no length up to 8"),
        (Limits(ranks=[7]), "no rank"),
        ({"contiguous": True}, "must be a mathcheck.Limits"),
    ],
)
def test_limits_that_cannot_be_kept_to(limits, message):
    with pytest.raises(CannotCheck, match=message):
        check(row_softmax, "softmax", limits=limits)


def test_a_long_declared_length_is_not_crossed_with_a_long_batch():
    sizes = []
    report = check(
        lambda x: sizes.append(x.size) or x.sum(-1), "sum", axis=-1, limits=Limits(lengths=[32768])
    )
    assert report.ok
    assert 1_000_000 < max(sizes) <= 5_000_000
    assert any("each costs so much" in note for note in report.notes)


@pytest.mark.parametrize(
    "limits",
    [Limits(lengths=[2**31]), Limits(lengths=[64, 2**31]), Limits(multiple_of=2**31)],
    ids=repr,
)
def test_a_length_that_memory_cannot_hold_is_refused_before_anything_is_made(limits):
    for attempt in (
        lambda: check(np.tanh, "tanh", limits=limits),
        lambda: compare(np.tanh, np.tanh, ["n"], limits=limits),
        lambda: strategies.arguments("tanh", limits=limits),
    ):
        with pytest.raises(CannotCheck, match=r"2,147,483,648.*the limit is 67,108,864"):
            attempt()
