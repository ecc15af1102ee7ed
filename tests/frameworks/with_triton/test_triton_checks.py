"""`check` and `compare` on Triton kernels, with no GPU."""

import pytest
import torch
import triton
import triton.language as tl

import mathcheck
from mathcheck.frameworks.triton.detection import reaches_triton

EXAMPLE = [torch.linspace(-1, 1, 40)]


@triton.jit
def _double(x, y, n, BLOCK: tl.constexpr, MASKED: tl.constexpr = True):
    lanes = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = lanes < n if MASKED else lanes >= 0
    tl.store(y + lanes, 2 * tl.load(x + lanes, inside), inside)


def doubling(kernel=_double, block=16, **options):
    def double(x):
        assert x.is_cuda
        x = x.contiguous()
        y = torch.zeros_like(x)
        kernel[(triton.cdiv(len(x), block),)](x, y, len(x), **options)
        return y

    return double


def compared(fn, inputs=EXAMPLE, effort=0.05):
    return mathcheck.compare(fn, lambda x: 2 * x, inputs, gradients=False, effort=effort)


def tuned(*blocks):
    return triton.autotune([triton.Config({"BLOCK": n}) for n in blocks], key=["n"])(_double)


def test_a_sound_kernel_passes_and_inputs_too_large_to_interpret_are_said():
    report = compared(doubling(block=1, BLOCK=1), ["n"], effort=0.2)
    assert report.ok
    assert "under the interpreter of Triton" in str(report)
    assert "too large to interpret" in str(report)


def test_an_access_outside_a_tensor_fails_with_its_line():
    report = compared(doubling(BLOCK=16, MASKED=False))
    (failure,) = report.failures
    assert "test_triton_checks.py:18: program (2, 0, 0) loads offset 47 of x" in failure.detail
    assert failure.detail.endswith("tl.load(x + lanes, inside), inside)")
    assert "under the interpreter of Triton" in str(report)


def test_every_configuration_of_the_autotuner_is_held_to_the_bound():
    assert compared(doubling(tuned(16, 32))).ok
    (failure,) = compared(doubling(tuned(16, 32, 8))).failures
    assert failure.law == "holds_in_every_configuration"
    assert failure.detail.startswith("with _double(BLOCK=8), result[")


def test_a_kernel_that_the_tuning_runs_twice_in_place_fails():
    def in_place(x):
        y = x.contiguous().clone()
        kernel[(1,)](y, y, len(y))
        return y

    kernel = tuned(64, 128)
    (failure,) = compared(in_place).failures
    assert failure.law == "survives_tuning"


def test_what_needs_a_real_gpu_is_no_verdict():
    def timed(x):
        return triton.runtime.driver.active.get_benchmarker()

    with pytest.raises(mathcheck.CannotCheck, match="needs a real GPU"):
        compared(timed)


def test_only_code_that_reaches_triton_is_told_that_it_has_a_gpu():
    class Layer(torch.nn.Module):
        pass

    assert reaches_triton(torch.nn.Sequential(Layer()))
    assert not reaches_triton(torch.nn.Sequential(torch.nn.ReLU()))
    assert not reaches_triton(torch.softmax)


def test_a_file_may_ask_for_its_gpu_as_it_is_imported(tmp_path):
    source = "import triton\nDEVICE = triton.runtime.driver.active.get_active_torch_device()"
    (tmp_path / "tutorial.py").write_text(source)
    assert mathcheck.load(f"{tmp_path / 'tutorial.py'}:DEVICE").type == "cuda"


def test_a_compile_check_that_raises_accepts_nothing(monkeypatch):
    def raising(*args):
        raise AttributeError("this version is driven otherwise")

    assert compared(doubling(BLOCK=16)).ok
    monkeypatch.setattr(triton.compiler.ASTSource, "make_ir", raising)
    with pytest.raises(mathcheck.CannotCheck, match="Cannot tell whether _double compiles"):
        compared(doubling(BLOCK=256))


def test_a_launch_that_lacks_an_argument_is_the_functions_fault():
    def sometimes(x):
        return doubling(**({"BLOCK": 16} if x.abs().max() < 2 else {}))(x)

    (failure,) = compared(sometimes).failures
    assert (failure.law, "TypeError" in failure.detail) == ("runs", True)
