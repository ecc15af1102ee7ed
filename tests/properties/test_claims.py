import numpy as np
import pytest

from mathcheck import at_least, at_most, close
from mathcheck.judging.precision import DTYPES, Precision

INF, NAN = np.inf, np.nan


@pytest.mark.parametrize(
    ("got", "expected", "within", "holds"),
    [
        (1.0, 1.5, 0.5, True),
        (1.0, 1.5, 0.4, False),
        (0.0, 0.0, 0, True),
        (1e-300, 0.0, 0, False),
        (NAN, 1.0, 1e300, False),
        (INF, 1.0, 1e300, False),
        (-INF, -INF, 1, True),
        (INF, -INF, 1, False),
        (NAN, -INF, 1, False),
        (5.0, NAN, 0, True),
        (NAN, 1.0, INF, True),
        (NAN, 1.0, NAN, True),
    ],
)
def test_close(got, expected, within, holds):
    assert bool(close(got, expected, within)) is holds


def test_one_sided_claims():
    assert at_most([-INF, 1], 1)
    assert at_least([INF, 0.95], 1, within=0.1)
    assert not at_most(1.2, 1, within=0.1)
    assert not at_least(NAN, 0)


def test_worst_element_is_named_with_digits_that_differ():
    miss = close([[1, 1], [1.0000002, 1.0000001]], 1, 1e-8, of="y").worst()
    assert str(miss) == "y[1, 0] is 1.0000002, expected 1 ± 1e-08"
    assert str(at_most(2, 1).worst()) == "result is 2, expected at most 1 ± 0"


@pytest.mark.parametrize("name", DTYPES)
def test_precision_agrees_with_the_library(name):
    import ml_dtypes

    precision = Precision.of(name)
    info = ml_dtypes.finfo(precision.dtype)
    ours = precision.eps, precision.tiny, precision.subnormal, precision.max
    assert ours == tuple(map(float, (info.eps, info.tiny, info.smallest_subnormal, info.max)))
    values = np.random.default_rng(0).standard_normal(1000).astype(np.float32).astype(float)
    rounded = precision.round(values)
    assert np.array_equal(precision.nearest(values), rounded.astype(float))
    step = np.nextafter(np.abs(rounded), precision.round(INF)).astype(float) - np.abs(
        rounded.astype(float)
    )
    assert np.array_equal(precision.spacing(rounded.astype(float)), step)
