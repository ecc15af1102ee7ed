"""Other ways to test a case. Each takes a case and a seed, and says whether it passes."""

import hypothesis
import numguard
import numpy as np
import torch
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.special import expit, softmax
from verdict_definitions import DEFINITIONS, cast, on_rows, results

SHAPES = [(4, 10), (32, 32), (7, 127), (16, 1024), (2, 4099)]
# 1e-4 is 800 eps of float32. That many would pass anything in a half dtype, so those get about ten.
RTOL = {"float16": 1e-2, "bfloat16": 5e-2, "float32": 1e-4, "float64": 1e-12}
ATOL = {dtype: rtol / 10 for dtype, rtol in RTOL.items()}
_SUMS = ("sum", "mean")


def _passes(test):
    try:
        with np.errstate(all="ignore"):
            test()
    except (AssertionError, ValueError):  # The second is a case that cannot broadcast.
        return False
    return True


def _arguments(case, shape, reals, rng):
    """Valid arguments, made from one array of real numbers for each."""
    make = {
        "distribution": lambda x: softmax(x, -1),
        "unit": expit,
        "labels": lambda x: rng.integers(shape[1], size=shape[0]),
    }
    kinds = DEFINITIONS[case.op].kinds
    return cast([make.get(kind, np.asarray)(reals(kind)) for kind in kinds], case.dtype)


def assert_close(case, seed):
    """`torch.testing.assert_close` at the dtype's default tolerances, on normal samples."""
    rng = np.random.default_rng(seed)

    def tensor(values):
        return torch.tensor(np.array(values, np.float64)).to(getattr(torch, case.dtype))

    def test_shape(shape):
        args = _arguments(case, shape, lambda kind: rng.standard_normal(shape), rng)
        for got, exact in results(case, args, rng):
            torch.testing.assert_close(tensor(got), tensor(exact))

    return _passes(lambda: list(map(test_shape, SHAPES)))


def _draw_reals(draw, shape, kind, rng):
    scale = draw(st.sampled_from([1.0, 1e-3, 10.0, 100.0, 1e4]))
    x = draw(arrays(np.float64, shape, elements=st.floats(-scale, scale)))
    # Hypothesis fills most of a large array with one value, so noise is added to some.
    x = x + draw(st.sampled_from([0, scale / 4])) * rng.standard_normal(shape)
    if kind == "logits" and draw(st.booleans()):
        x[:, : draw(st.integers(0, shape[1] - 1))] = -np.inf
    return np.asarray(x, order=draw(st.sampled_from("CF")))


def hypothesis_test(case, seed):
    """1,000 examples: rows up to 5,000, magnitudes up to 1e4, masks and both memory orders."""
    rtol, atol = RTOL[case.dtype], ATOL[case.dtype]

    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=1000,
        deadline=None,
        database=None,
        phases=[hypothesis.Phase.generate, hypothesis.Phase.shrink],
        report_multiple_bugs=False,
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(st.data(), st.integers(1, 4), st.integers(1, 8) | st.integers(1, 5000))
    def test(data, rows, n):
        rng = np.random.default_rng(data.draw(st.integers(0, 2**32)))
        shape = rows, n
        args = _arguments(case, shape, lambda kind: _draw_reals(data.draw, shape, kind, rng), rng)
        before = [each.copy() for each in args]
        # A sum may cancel, so its error is measured against the size of its terms.
        size = DEFINITIONS[case.op].value(abs(args[0].astype(float))) if case.op in _SUMS else 0
        for got, exact in results(case, args, rng):
            assert got.shape == exact.shape
            rounded = exact.astype(case.dtype).astype(float)
            assert np.isclose(got.astype(float), rounded, rtol, atol + rtol * size).all()
        assert all(map(np.array_equal, args, before))

    return _passes(test)


def numguard_default(case, seed):
    """The whole catalogue of edge cases, at numguard's own tolerances."""
    return _numguard(case, seed, "any")


def numguard_tuned(case, seed):
    """Only the finite input that the labels cover, at the Hypothesis test's tolerances."""
    settings = {"rtol": RTOL[case.dtype], "atol": ATOL[case.dtype]}
    return _numguard(case, seed, "[-1e4, 1e4]", exclude=["empty", "nonfinite_input"], **settings)


def _numguard(case, seed, reals, **settings):
    definition = DEFINITIONS[case.op]
    specs = {
        "real": numguard.Array(4, "n", domain=reals),
        "logits": numguard.Array(4, "n", domain=reals),
        "unit": numguard.Array(4, "n", domain="unit_interval"),
        "distribution": numguard.Array(4, "n", domain="unit_interval"),
        "labels": numguard.Array(4, domain="int[0, 99999]"),
    }

    def valid(args):
        """numguard has no domain for distributions, or for labels below a dimension."""
        for kind, x in zip(definition.kinds, args, strict=True):
            if kind == "distribution":
                weights = np.where(x.any(-1, keepdims=True), x.astype(float), 1)
                x = (weights / weights.sum(-1, keepdims=True)).astype(case.dtype).astype(x.dtype)
            yield x % max(args[0].shape[1], 1) if kind == "labels" else x

    def gradient(vjp):
        """numguard's cotangent is all ones, which would hide most faults: give it a random one."""

        def of_first(*args):
            shape = definition.value(*valid(cast(args, float))).shape
            cotangent = np.random.default_rng(seed).standard_normal(shape).astype(case.dtype)
            first = vjp(*valid(args), cotangent.astype(args[0].dtype))
            return (first, *(np.zeros_like(x) for x in args[1:] if x.dtype.kind == "f"))

        return of_first

    if case.grad:
        settings["grad"] = gradient(on_rows(case.grad, case.axis))
        settings["grad_reference"] = gradient(definition.vjp)
    return numguard.check(
        lambda *args: on_rows(case.fn, case.axis)(*valid(args)),
        inputs=[specs[kind] for kind in definition.kinds],
        reference=lambda *args: definition.value(*valid(args)),
        dtypes=[case.dtype],
        elementwise=case.axis is None,
        seed=seed,
        **settings,
    ).ok
