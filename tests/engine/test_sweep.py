import numpy as np
import pytest

import mathcheck
from mathcheck import reference
from mathcheck.arguments import make_target
from mathcheck.engine.sweep import bind_for_sweep, parts, sweep_part


@pytest.mark.parametrize(
    ("dtype", "finite"), [("float16", 2**16 - 2**11), ("bfloat16", 2**16 - 2**8)]
)
def test_a_correctly_rounded_function_is_within_half_an_ulp_everywhere(dtype, finite):
    swept = mathcheck.sweep(lambda x: reference.tanh(x).astype(x.dtype), "tanh", dtype)
    assert swept.ok
    assert swept.histogram[0] == swept.values == finite


def test_one_wrong_value_is_found():
    def fn(x):
        return np.where(x == np.float16(-1.234), 0, reference.tanh(x)).astype(x.dtype)

    swept = mathcheck.sweep(fn, "tanh")
    assert swept.wrong == 1
    assert swept.worst.x == swept.tightest.x == np.float16(-1.234)
    assert [x for x, ulp in swept.binades if ulp > 1] == [-1]


def test_a_wrong_result_past_1e4_is_told_apart():
    swept = mathcheck.sweep(lambda x: np.where(x < 2e4, np.tanh(x), np.nan), "tanh")
    assert swept.ok
    assert (swept.wrong_from, swept.worst.measure) == (2e4, np.inf)


def test_the_parts_of_float32_cover_every_pattern_once():
    pieces = parts("float32")
    assert [each.start for each in pieces] == [0, *(each.stop for each in pieces[:-1])]
    assert pieces[-1].stop == 2**32
    last = range(0xFF7F0000, 0xFF810000)  # The most negative finite values, and then NaNs.
    assert sweep_part(bind_for_sweep(make_target(np.tanh, "tanh", "float32")), last).values == 2**16


@pytest.mark.parametrize(
    ("op", "dtype", "message"),
    [("tanh", "float64", "limit"), ("softmax", "float16", "elementwise")],
)
def test_what_cannot_be_swept(op, dtype, message):
    with pytest.raises(mathcheck.CannotCheck, match=message):
        mathcheck.sweep(np.tanh, op, dtype)
