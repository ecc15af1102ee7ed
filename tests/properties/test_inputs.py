import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mathcheck import CannotCheck, Limits, assert_matches, reference, strategies
from mathcheck.judging.precision import DTYPES, Precision, widen
from mathcheck.properties.inputs.layouts import LAYOUTS, layout_of
from mathcheck.properties.ops import OPS


@pytest.mark.parametrize("name", OPS)
@settings(max_examples=12)
@given(data=st.data(), dtype=st.sampled_from(list(DTYPES)))
def test_the_rounded_reference_is_within_the_bound_on_drawn_arguments(name, data, dtype):
    signature = OPS[name].signature
    args = data.draw(strategies.arguments(name, dtype, count=len(signature.names)))
    axis = {"axis": -1} if signature.axes else {}
    assert args[0].dtype.name == dtype
    with np.errstate(over="ignore"):
        got = Precision.of(dtype).round(getattr(reference, name)(*args, **axis))
    try:
        assert_matches(got, name, *args, **axis)
    except CannotCheck:  # Attention's scores may be too large to judge.
        assert name == "attention"


@settings(max_examples=40)
@given(
    strategies.arguments(
        "softmax", "float16", limits=Limits(values=(-0.3, 0.1), multiple_of=8, contiguous=True)
    )
)
def test_strategies_keep_to_limits(args):
    (x,) = args
    assert x.flags.c_contiguous
    assert x.shape[-1] % 8 == 0
    assert -0.3 <= widen(x).min() <= widen(x).max() <= 0.1


@pytest.mark.parametrize("bad", [{"rank": 5}, {"axis": 2}, {"count": 2}])
def test_strategies_refuse_what_the_op_lacks(bad):
    with pytest.raises(CannotCheck, match="softmax"):
        strategies.arguments("softmax", **bad)


@pytest.mark.parametrize("name", LAYOUTS)
@pytest.mark.parametrize("dtype", ["bfloat16", "float64"])
@pytest.mark.parametrize("shape", [(), (3,), (2, 3), (2, 3, 4)])
def test_a_layout_keeps_the_values(name, dtype, shape):
    x = Precision.of(dtype).round(
        np.broadcast_to(np.arange(shape[-1] if shape else 1), shape or 1).reshape(shape)
    )
    laid_out = LAYOUTS[name](x)
    assert np.array_equal(laid_out, x)
    assert not np.shares_memory(laid_out, x)
    if len(shape) == 3:
        assert layout_of(laid_out) == name


@pytest.mark.parametrize(
    "bad",
    [
        {"max_length": 0},
        {"multiple_of": {"dim": 1.5}},
        {"lengths": 64},
        {"ranks": []},
        {"values": (1, 0)},
        {"rtol": -1},
    ],
)
def test_bad_limits_are_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        Limits(**bad)
