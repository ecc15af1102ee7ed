"""Wrong code that would pass if its wrong part never ran."""

import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pytest
import torch
from expecting import fails, passes, refused
from hypothesis import given, settings, strategies

import mathcheck


@fails("matches_reference_in_training")
def test_value_is_wrong_only_while_training():
    return mathcheck.check(
        lambda x: x.tanh() + (1 if x.requires_grad else 0), "tanh", framework="torch"
    )


@fails("gradient_runs")
def test_backward_raises_on_an_overwritten_tensor():
    def softmax(x):
        weights = (x - x.amax(-1, keepdim=True)).exp()
        weights /= weights.sum(-1, keepdim=True)
        return weights

    return mathcheck.check(softmax, "softmax", framework="torch")


def normalised(x):
    wide = x.astype(np.float64)
    return (wide / np.sqrt((wide * wide).mean(-1, keepdims=True) + 1e-6)).astype(x.dtype)


@fails("matches_reference")
def test_weight_after_eps_is_ignored():
    return mathcheck.check(lambda x, eps=1e-6, weight=None: normalised(x), "rms_norm")


@fails("matches_reference")
def test_causal_flag_is_ignored():
    def attention(q, k, v, *, is_causal=False):
        return torch.nn.functional.scaled_dot_product_attention(q, k, v)

    return mathcheck.check(attention, "attention", framework="torch")


@passes
def test_output_buffer_is_not_a_weight():
    def rms_norm(x, out):
        out[...] = normalised(x)

    return mathcheck.check(rms_norm, "rms_norm")


@fails("runs")
def test_misspelt_name_at_one_rank():
    return mathcheck.check(lambda x: np.tahn(x) if x.ndim == 3 else np.tanh(x), "tanh")


def test_one_of_the_dtypes_asked_for_is_refused():
    def tanh(x):
        if x.dtype == np.float16:
            raise TypeError("float32 only")
        return np.tanh(x)

    with refused("float32 only"):
        mathcheck.check(tanh, "tanh", ["float16", "float32"])


@fails("gradient_matches_reference")
def test_given_gradient_against_a_numpy_definition():
    def wrong(a, b, cotangent):
        return (0 * a, 0 * b)

    return mathcheck.compare(np.multiply, lambda a, b: np.multiply(a, b), ["n", "n"], grad=wrong)


def long_rows_are_wrong_when_compiled(x):
    return x.softmax(-1) * (2 if torch.compiler.is_compiling() and x.shape[-1] > 4096 else 1)


@fails("matches_reference")
def test_compiled_code_is_what_runs():
    compiled = torch.compile(long_rows_are_wrong_when_compiled, backend="eager")
    return mathcheck.check(compiled, "softmax", "bfloat16", axis=-1, framework="torch")


@passes
def test_full_graph_compilation():
    compiled = torch.compile(lambda x: x.softmax(-1), backend="eager", fullgraph=True)
    return mathcheck.check(compiled, "softmax", axis=-1, framework="torch")


def test_law_that_forgets_to_return_its_claim():
    def is_five(f, x):
        """tanh(x) = 5."""
        mathcheck.close(f(x), 5)

    with refused("drops it"):
        mathcheck.check(np.tanh, "tanh", laws=[is_five])


@fails("matches_reference")
def test_wrong_boolean_result():
    return mathcheck.compare(lambda x: x < 0, lambda x: x > 0, ["m n"])


@passes
def test_deliberate_refusal_of_a_layout():
    def tanh(x):
        assert x.is_contiguous()
        return x.tanh()

    return mathcheck.check(tanh, "tanh", framework="torch")


def test_layout_fault_does_not_hide_another():
    def tanh(x):
        grown = (2 * x.as_strided((x.numel(),), (1,)).view(x.shape)).exp()
        return (grown - 1) / (grown + 1)

    assert len(mathcheck.check(tanh, "tanh", framework="torch", gradients=False).failures) >= 2


def test_works_inside_a_hypothesis_test():
    @settings(max_examples=2, deadline=None, database=None)
    @given(strategies.integers(0, 9))
    def test(seed):
        mathcheck.assert_correct(np.tanh, "tanh", seed=seed)

    test()


def test_threads_leave_global_state_alone():
    before = torch.get_default_dtype(), list(warnings.filters)

    def double(x):
        return x * torch.full((8,), 2.0)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda seed: mathcheck.compare(double, double, ["8"], seed=seed), range(4)))
    after = torch.get_default_dtype(), list(warnings.filters)
    torch.set_default_dtype(before[0])
    assert after == before


def test_a_custom_vjps_forward_rule_is_judged():
    tanh = jax.custom_vjp(lambda x: jax.numpy.tanh(x))
    tanh.defvjp(lambda x: (2 * jax.numpy.tanh(x), x), lambda x, g: (g / jax.numpy.cosh(x) ** 2,))
    report = mathcheck.check(tanh, "tanh", effort=0.02, limits=mathcheck.Limits(ranks=[1]))
    assert report.failures[0].law == "matches_reference_in_training"


def test_a_compiled_function_is_left_able_to_compile():
    seen = []
    compiled = torch.compile(
        lambda x: x.tanh(), backend=lambda graph, _: seen.append(1) or graph, dynamic=False
    )
    assert mathcheck.check(compiled, "tanh", framework="torch", gradients=False, effort=0.1).ok
    before = len(seen)
    compiled(torch.zeros(11, 13))
    assert len(seen) == before + 1 > 8


@passes
def test_a_module_that_ends_in_place_has_its_gradient_checked():
    report = mathcheck.check(
        torch.nn.SiLU(inplace=True), "silu", limits=mathcheck.Limits(in_place=True), effort=0.1
    )
    assert "gradient_matches_reference" in report.verdicts[0].laws
    return report


@pytest.mark.parametrize(
    ("framework", "zero"), [("torch", "x.new_zeros(())"), ("jax", "x.at[...].set(0)")]
)
def test_code_that_imports_no_framework_is_reproduced_in_a_new_process(tmp_path, framework, zero):
    (tmp_path / "methods.py").write_text(f"def tanh(x):\n    return x + {zero}\n")
    spec = f"{tmp_path / 'methods.py'}:tanh"
    report = mathcheck.check(mathcheck.load(spec), "tanh", gradients=False, effort=0.1)
    assert report.verdicts[0].framework == framework

    def errors_of(source):
        return subprocess.run([sys.executable, "-c", source], capture_output=True, text=True).stderr

    assert "AssertionError: FAIL" in errors_of(report.failures[0].reproducer)
    unnamed = f"import mathcheck; mathcheck.check(mathcheck.load({spec!r}), 'tanh')"
    assert "If it takes tensors, name their framework" in errors_of(unnamed)
