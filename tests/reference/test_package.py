"""The reference as a library: its examples, its memory, its imports, and threads."""

import doctest
import importlib
import pkgutil
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import mpmath
import numpy as np
import pytest

from mathcheck import reference
from mathcheck.reference import near_zero, rational, rows

MODULES = [reference] + [
    importlib.import_module(module.name)
    for module in pkgutil.iter_modules(reference.__path__, "mathcheck.reference.")
]


@pytest.mark.parametrize("module", MODULES, ids=lambda module: module.__name__)
def test_docstring_examples(module):
    assert doctest.testmod(module).failed == 0


def test_using_it_loads_no_heavy_library():
    program = (
        "import sys; from mathcheck import reference; reference.gelu([1.0]); "
        "print(*{'mpmath', 'scipy', 'hypothesis', 'torch', 'jax'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == ""


def extra_memory(call):
    """The peak of memory in use during a call, less its result."""
    tracemalloc.start()
    try:
        result = call()
        return tracemalloc.get_traced_memory()[1] - result.nbytes
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("columns", [1, 100])
@pytest.mark.parametrize("op", ["gelu", "softmax", "variance", "layer_norm"])
def test_memory_does_not_grow_with_the_array(op, columns, monkeypatch):
    monkeypatch.setattr(rows, "PIECE_SIZE", 4000)
    monkeypatch.setattr(rows, "KEPT_SIZE", 8000)
    function = getattr(reference, op)
    x = np.random.default_rng(0).random((400_000 // columns, columns), np.float32).squeeze()
    function(x[:2])  # builds the tables
    assert extra_memory(lambda: function(x)) < x.nbytes


def test_attention_does_not_hold_all_its_scores():
    x = np.ones((2000, 1))
    assert extra_memory(lambda: reference.attention(x, x, x)) < 2000**2 * 8 / 4


def test_ordinary_hard_input_stays_on_the_vector_path(monkeypatch):
    monkeypatch.delattr(near_zero, "_by_mpmath")
    monkeypatch.delattr(rational, "power_sum")
    x = np.array([[0, 0, 0], [7, 7, 7], [1, 2, 3], [0, -800, -1e9], [1e300, 1, 0], [-1, 0, 1]])
    x = np.vstack([x, reference.log_softmax(x[:3], axis=1)])
    for op in ("logsumexp", "sum", "mean"):
        assert np.isfinite(getattr(reference, op)(x, axis=1)).all()
    assert np.isfinite(reference.layer_norm(x, [1, 0, 2], [0, 0, 1])).all()


def test_numpy_settings_are_left_alone():
    before = np.geterr(), np.getbufsize()
    reference.l2_loss([1.0], [2.0])
    assert (np.geterr(), np.getbufsize()) == before


def test_threads_agree_and_leave_mpmath_alone():
    x = reference.log_softmax([np.zeros(100), -np.linspace(40, 90, 100)])
    with mpmath.workprec(11), ThreadPoolExecutor(4) as pool:
        results = list(pool.map(reference.logsumexp, [x] * 8))
        assert mpmath.mp.prec == 11
    np.testing.assert_array_equal(results, [reference.logsumexp(x)] * 8)
