"""Values and gradients keep their promises, against the formulas in mpmath."""

import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from oracle_cases import ACTIVATIONS, LARGEST, OPS, case, cases
from oracle_errors import gradient_error, value_error

from mathcheck import reference
from mathcheck.reference import dot_product_attention, rows

FEW_ULP = 4
seeded = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
finite = st.floats(allow_nan=False, allow_infinity=False)
matrices = arrays(
    float, array_shapes(min_dims=2, max_dims=2, max_side=4), elements=finite | st.floats(-800, 800)
)


def promised(op):
    return FEW_ULP if op == "attention" else 0.5 if op == "sum" else 1


@pytest.fixture
def tiny_blocks(monkeypatch):
    """Small arrays then take the paths of huge ones: many blocks, pieces, and recomputation."""
    monkeypatch.setattr(rows, "PIECE_SIZE", 2)
    monkeypatch.setattr(rows, "KEPT_SIZE", 4)
    monkeypatch.setattr(dot_product_attention, "_BLOCK_SCORES", 1)
    monkeypatch.setattr(dot_product_attention, "_LEAST_QUERIES", 2)


@pytest.mark.parametrize("op", OPS)
def test_values_in_every_regime(op):
    rng = np.random.default_rng(0)
    for shape in [(1, 2), (2, 3), (3, 1), (11, 2)]:
        for regime, args, options in cases(op, rng, shape):
            assert value_error(op, args, options) <= promised(op), (regime, args, options)


@pytest.mark.parametrize("op", sorted(set(OPS) - {"attention"}))
@seeded
@given(x=matrices, seed=st.integers(0, 2**32))
def test_values_on_any_finite_floats(op, x, seed):
    args, options = case(op, x, np.random.default_rng(seed))
    assert value_error(op, args, options) <= promised(op)


@pytest.mark.parametrize("op", OPS)
def test_gradients_match_high_precision_differences(op):
    rng = np.random.default_rng(1)
    for regime, args, options in cases(op, rng, (3, 2), ordinary=True):
        assert gradient_error(op, args, options, rng) <= FEW_ULP, (regime, args, options)


@pytest.mark.parametrize("op", OPS)
@pytest.mark.usefixtures("tiny_blocks")
def test_cutting_into_blocks_keeps_the_promises(op):
    rng = np.random.default_rng(2)
    for regime, args, options in cases(op, rng, (5, 2)):
        assert value_error(op, args, options) <= promised(op), regime
    args, options = case(op, rng.normal(size=(3, 3)), rng, ordinary=True)
    assert gradient_error(op, args, options, rng) <= FEW_ULP


@pytest.mark.parametrize(
    ("op", "options"), [(op, {}) for op in ACTIVATIONS] + [("gelu", {"approximate": "tanh"})]
)
def test_activations_from_zero_to_saturation(op, options):
    magnitudes = np.geomspace(1e-5, 800, 500)
    assert value_error(op, (np.concatenate([magnitudes, -magnitudes]),), options) <= 1


@seeded
@given(st.lists(st.floats(-1e300, 1e300), max_size=30))
def test_sum_equals_fsum(terms):
    assert reference.sum(terms) == math.fsum(terms)


@pytest.mark.parametrize(
    "terms",
    [
        [1.0, 2.0**-53],
        [1.0, 2.0**-53, 2.0**-500],
        [1.0, 2.0**-53, -(2.0**-500)],
        [1.0, -(2.0**-54), -5e-324],
        [1 + 2.0**-52, 2.0**-53, -(2.0**-200)],
        [2.0**1023, 2.0**970, 5e-324],
        [LARGEST, 2.0**970, -5e-324],
        [LARGEST, LARGEST, 5e-324, -LARGEST, -LARGEST],
    ],
)
def test_sum_rounds_halfway_cases_correctly(terms):
    assert reference.sum(terms) == float(sum(map(Fraction, terms)))


@pytest.mark.parametrize("smallest", [0.0, -5e-324])
def test_sum_past_the_largest_float_is_infinite(smallest):
    assert reference.sum([-LARGEST, -(2.0**970), smallest]) == -np.inf


def test_a_long_sum_does_not_drift():
    assert reference.sum(np.append(1e9, np.full(10**6, 1e-6))) == 1e9 + 1


@pytest.mark.parametrize("n", [2, 3, 170, 70_001])
def test_a_constant_row_of_any_length(n):
    x = np.full((n, 3), 0.1)
    assert np.all(reference.mean(x, axis=0) == 0.1)
    assert np.all(reference.variance(x, axis=0) == 0)
    assert np.all(reference.layer_norm(x, axis=0) == 0)
    assert np.all(reference.softmax(x) == 1 / n)


def test_logsumexp_that_cancels_past_a_hundred_bits():
    # Each logit is the largest float that keeps the exponentials' sum under 1.
    x = np.array([-1.0])
    for _ in range(4):
        missing = -np.expm1(reference.logsumexp(x))
        x = np.append(x, np.log(missing) * (1 + 2.0**-50))
    assert -(2.0**-160) < reference.logsumexp(x) < 0
    assert value_error("logsumexp", (np.append(x, -np.inf),), {}) <= 1


def test_a_bias_that_cancels_exactly_gives_zero():
    assert reference.layer_norm([-3, 3], [0.1, 0.1], [0.1, -0.1], eps=0).tolist() == [0, 0]


def test_a_tiny_element_of_a_huge_row_keeps_its_digits():
    x, weight = np.array([LARGEST, -LARGEST, 3e-300]), np.array([1, 1, LARGEST])
    assert value_error("layer_norm", (x, weight), {}) <= 1


def test_losses_are_added_before_they_are_rounded():
    x = np.full(1000, -745.5)
    assert not reference.sigmoid_cross_entropy(x, np.zeros(1000)).any()
    assert value_error("sigmoid_cross_entropy", (x, np.zeros(1000)), {"reduction": "sum"}) <= 1


def test_a_huge_cotangent_recovers_a_slope_that_underflows():
    (gradient,) = reference.vjp("sigmoid", -1000.0, cotangent=1e300)
    assert gradient == pytest.approx(1e300 * math.exp(-500) * math.exp(-500), rel=1e-15, abs=0)


def test_a_cotangent_near_the_largest_float():
    (gradient,) = reference.vjp("log_softmax", [0, 0], cotangent=[4e307, 0])
    assert gradient.tolist() == [2e307, -2e307]


def test_attention_does_not_drift_over_many_keys_or_queries():
    many, one = np.full((5000, 4), 0.1), np.zeros((1, 4))
    np.testing.assert_array_max_ulp(reference.attention(one, many, many), many[:1], FEW_ULP)
    *_, dv = reference.vjp("attention", many, one, one, cotangent=many)
    np.testing.assert_array_max_ulp(dv[0], reference.sum(many, axis=0), FEW_ULP)
