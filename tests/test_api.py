import re
import subprocess
import sys

import numpy as np
import pytest
from samples import naive_softmax, rms_norm, row_softmax, sigmoid

import mathcheck
from mathcheck import CannotCheck, assert_correct, assert_matches, check, reference
from mathcheck.names import dtypes_named, op_named_in

X = np.random.default_rng(0).standard_normal((3, 5)).astype(np.float32)


def test_the_reference_loads_neither_hypothesis_nor_scipy():
    code = "import sys; from mathcheck import reference; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "mathcheck.reference" in loaded
    assert not {"hypothesis", "scipy", "mpmath", "ml_dtypes", "torch", "jax", "rich"} & set(loaded)


def test_every_public_name_loads():
    assert all(getattr(mathcheck, name) for name in dir(mathcheck))
    assert not hasattr(mathcheck, "nothing")


def test_assert_correct_raises_with_the_report():
    assert assert_correct(row_softmax, "softmax").ok
    with pytest.raises(AssertionError, match=r"(?s)FAIL naive_softmax.*x = \[100\].*cause.*replay"):
        assert_correct(naive_softmax, "softmax")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"op": "sofmax"}, "Did you mean 'softmax'"),
        ({"op": "zzz"}, "Known: sigmoid"),
        ({"fn": 3}, "fn must be a function"),
        ({"grad": "f"}, "grad must be a function"),
        ({"laws": [1]}, "laws must be functions"),
        ({"dtype": "flaot32"}, "Did you mean 'float32'"),
        ({"dtype": np.int32}, "Unknown dtype 'int32'"),
        ({"dtype": []}, "Unknown dtype"),
        ({"axis": 4}, "from -4 to 3"),
        ({"op": "sigmoid", "axis": 0}, "has no axis"),
        ({"op": "rms_norm", "options": {"epsilon": 1}}, "Did you mean 'eps'"),
        ({"op": "gelu", "options": {"approximate": "fast"}}, "Bad options.*approximate"),
        ({"framework": "tensorflow"}, "Unknown framework"),
        ({"framework": "numpy", "device": "cuda"}, "NumPy has no device"),
        ({"inputs": ["n"]}, "has its own"),
        ({"seed": -1}, "seed must"),
        ({"effort": 0}, "from 0.01 to 1000"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(CannotCheck, match=message):
        check(**{"fn": row_softmax, "op": "softmax"} | arguments)


def test_dtypes_as_people_write_them():
    assert dtypes_named(["fp16", "BF16", "torch.float32", np.float64, float]) == [
        "float16",
        "bfloat16",
        "float32",
        "float64",
    ]
    assert dtypes_named("half, double") == dtypes_named({np.dtype("float64"), "f16"})


@pytest.mark.parametrize(
    ("function", "op"),
    [
        ("LogSoftmax", "log_softmax"),
        ("fused_log_softmax_v2", "log_softmax"),
        ("RMSNorm", "rms_norm"),
        ("SiLU", "silu"),
        ("layernorm_fp16", "layer_norm"),
        ("naive_softmax_cross_entropy", "softmax_cross_entropy"),
        ("hard_sigmoid", None),
        ("softmax_grad", None),
        ("test_softmax", None),
        ("gelu_tanh", None),
        ("summary", None),
    ],
)
def test_the_op_that_a_name_names(function, op):
    assert getattr(op_named_in(function), "name", None) == op


def test_assert_matches_names_the_worst_element():
    got = row_softmax(X)
    assert_matches(got, "softmax", X, axis=-1)
    got[2, 1] = 0.5
    true = reference.softmax(X, axis=-1)[2, 1]
    with pytest.raises(
        AssertionError, match=rf"1 of 15 .* result\[2, 1\] is 0.5, expected {true:.6g} ± "
    ):
        assert_matches(got, "softmax", X, axis=-1)
    with pytest.raises(AssertionError, match="shape"):
        assert_matches(got.T, "softmax", X, axis=-1)


def test_assert_matches_judges_in_the_narrowest_dtype():
    assert_matches(sigmoid(X).astype(np.float16), "sigmoid", X)
    assert_matches(sigmoid(X).tolist(), "sigmoid", X)
    with pytest.raises(AssertionError, match="in float64"):
        assert_matches(sigmoid(X).astype(float), "sigmoid", X.tolist())


def test_assert_matches_takes_options_and_arguments_by_name():
    assert_matches(rms_norm(X, X[0], eps=0.1), "rms_norm", X, weight=X[0], eps=0.1, axis=-1)
    assert_matches(rms_norm(X[0]) + X[1], "rms_norm", X[0], bias=X[1])
    assert_matches(6, "sum", [1, 2, 3])
    assert_matches([], "sigmoid", [])


@pytest.mark.parametrize(
    ("args", "options", "message"),
    [
        ((X,), {}, "needs an axis"),
        ((X, X), {"axis": 0}, "takes x"),
        ((X,), {"axis": 0, "eps": 1}, "Unknown option"),
        ((np.full_like(X, -np.inf),), {"axis": 0}, "no single right answer"),
    ],
)
def test_assert_matches_refuses(args, options, message):
    with pytest.raises(CannotCheck, match=message):
        assert_matches(X, "softmax", *args, **options)


def test_replay_refuses_arrays_that_do_not_fit():
    with pytest.raises(CannotCheck, match="takes no arrays of the shapes"):
        mathcheck.replay(rms_norm, "rms_norm", X, X[0, :2])
    with pytest.raises(CannotCheck, match="floating-point"):
        mathcheck.replay(sigmoid, "sigmoid", [1, 2])
    with pytest.raises(CannotCheck, match="empty array"):
        mathcheck.replay(sigmoid, "sigmoid", X[:0])


@pytest.mark.parametrize(
    ("definition", "reason"),
    [(np.log, "is undefined"), (lambda x: (x + 1e9) - 1e9, "under its tolerance")],
)
def test_replay_counts_no_law_on_values_that_it_could_not_judge(definition, reason):
    x = np.float32([-1, -2])
    (verdict,) = mathcheck.replay(np.zeros_like, definition, x, inputs=["n"]).verdicts
    assert "runs" in verdict.laws
    assert "matches_reference" not in verdict.laws
    assert any(reason in each for each in verdict.unchecked)


def test_replay_refuses_an_input_on_which_the_definition_raises():
    def three_apart(x):
        return x[2:] - x[:-2] + x[2]

    with pytest.raises(CannotCheck, match="definition raises"):
        mathcheck.replay(np.zeros_like, three_apart, np.float32([1, 2]), inputs=["n"])


@pytest.mark.parametrize(
    ("op", "shapes", "options", "index"),
    [
        ("tanh", [(600_000,)], {}, (500_001,)),
        ("softmax", [(3, 200_000)], {"axis": 0}, (1, 199_999)),
        ("mean", [(2, 300, 1000)], {"axis": 1}, (1, 900)),
        ("rms_norm", [(700, 700), (700,)], {"axis": -1}, (600, 5)),
        ("l1_loss", [(700, 700)] * 2, {"axis": -1, "reduction": "mean"}, ()),
    ],
)
def test_assert_matches_names_the_worst_element_of_a_large_result(op, shapes, options, index):
    args = [np.random.default_rng(i).standard_normal(shape) for i, shape in enumerate(shapes)]
    got = np.array(getattr(reference, op)(*args, **options))
    assert_matches(got, op, *args, **options)
    got[index] += 1
    where = re.escape(str(list(index))) if index else ""
    with pytest.raises(AssertionError, match=f": 1 of .* result{where} is"):
        assert_matches(got, op, *args, **options)
