"""Triton kernels on a CPU: they compute what a GPU would, and each error has the right culprit."""

import math
import os
import subprocess
import sys

import pytest
import torch
import triton
import triton.language as tl
from torch.utils import cpp_extension
from triton.language import load as imported_load
from triton.language.extra import libdevice
from triton.language.extra.cuda.libdevice import log1p as imported_log1p
from triton.tools.tensor_descriptor import TensorDescriptor

from mathcheck.errors import CannotCheck
from mathcheck.frameworks.triton import interpreter
from mathcheck.frameworks.triton.faults import DoesNotCompile, OutOfBounds
from mathcheck.frameworks.triton.interpreter import interpreting


@triton.jit
def _map(x_ptr, out_ptr, fn: tl.constexpr, size: tl.constexpr):
    lanes = tl.arange(0, size)
    tl.store(out_ptr + lanes, fn(imported_load(x_ptr + lanes)))


def mapped(fn, values, dtype=torch.float32, **options):
    """What a function of one block gives for these values."""
    x, out = torch.as_tensor(values).to(dtype), torch.empty(len(values))
    with interpreting(**options):
        _map[(1,)](x, out, triton.jit(fn), len(values))
    return out.tolist()


@triton.jit
def copy(x_ptr, out_ptr, n, block: tl.constexpr):
    lanes = tl.program_id(0) * block + tl.arange(0, block)
    x = tl.load(x_ptr + lanes, mask=lanes < n, other=0)
    tl.store(out_ptr + lanes, x, mask=lanes < n)


def test_a_kernel_runs_and_its_work_is_counted():
    x, out = torch.arange(10.0), torch.zeros(10)
    with interpreting() as activity:
        copy[lambda meta: [triton.cdiv(10, meta["block"])]](x, out, 10, block=4, num_warps=2)
    assert out.tolist() == x.tolist()
    assert (activity.launches, activity.accesses) == (1, 6)


def test_the_last_program_runs_even_where_the_others_are_too_many():
    with pytest.raises(OutOfBounds, match=r"program \(99, 0, 0\)"), interpreting(most_accesses=9):
        copy[(100,)](torch.zeros(399), torch.zeros(400), 400, 4)


def test_too_much_work_is_no_verdict():
    with pytest.raises(CannotCheck, match="too slow"), interpreting(most_accesses=5):
        copy[(3,)](torch.zeros(10), torch.zeros(10), 10, 4)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_half_precision_rounds_as_pytorch_does(dtype):
    def formula(x):
        return tl.maximum(x * x + x, -x)

    x = torch.randn(256, generator=torch.manual_seed(0)).to(dtype)
    assert mapped(formula, x, dtype) == torch.maximum(x * x + x, -x).tolist()


def test_casts_round_to_nearest_and_float8_saturates():
    def e4m3(x):
        return x.to(tl.float8e4nv).to(tl.float32)

    def e5m2(x):
        return x.to(tl.float8e5).to(tl.float32)

    def truncated(x):
        return x.to(tl.bfloat16, fp_downcast_rounding="rtz")

    assert mapped(e4m3, [1.99, 1e4, -1e4, 2**-9]) == [2, 448, -448, 2**-9]
    assert mapped(e5m2, [1.99, 1e6, 1.125, 1.375]) == [2, 57344, 1, 1.5]
    assert mapped(truncated, [1.999, -1.999]) == [2 - 2**-7, 2**-7 - 2]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float8_e4m3fn, torch.int8])
def test_dot_with_block_pointers(dtype):
    @triton.jit
    def square(x_ptr, out_ptr, n):
        source = tl.make_block_ptr(x_ptr, (n, n), (n, 1), (-8, 0), (32, 32), (1, 0))
        x = tl.load(tl.advance(source, (8, 0)), boundary_check=(0, 1))
        target = tl.make_block_ptr(out_ptr, (n, n), (n, 1), (0, 0), (32, 32), (1, 0))
        tl.store(target, tl.dot(x, x).to(target.dtype.element_ty), boundary_check=(0, 1))

    x, out = torch.randint(-8, 8, (20, 20)).float(), torch.empty(20, 20)
    with interpreting(compiling=True) as activity:
        square[(1,)](x.to(dtype), out, 20)
    assert torch.equal(out, x @ x)
    assert not activity.uses_tf32  # It holds such small whole numbers exactly.


def test_descriptors_and_tuples_of_tensors():
    @triton.jit
    def add(source, pair):
        target = tl.make_tensor_descriptor(pair[1], [3, 8], [8, 1], [4, 8])
        target.store([0, 0], source.load([0, 0]) + tl.load(pair[0]))

    x = torch.arange(24.0).view(3, 8).bfloat16()
    out = torch.empty_like(x)
    with interpreting():
        add[(1,)](TensorDescriptor.from_tensor(x, [4, 8]), (x[0, 1], out))
    assert torch.equal(out, x + 1)


def test_a_pointer_chosen_between_two_tensors_may_reach_either():
    @triton.jit
    def concatenate(a_ptr, b_ptr, out_ptr):
        lanes = tl.arange(0, 4)
        tl.store(out_ptr + lanes, tl.load(tl.where(lanes < 2, a_ptr + lanes, b_ptr + lanes - 2)))

    out = torch.empty(4)
    with interpreting():
        concatenate[(1,)](torch.tensor([1.0, 2]), torch.tensor([3.0, 4]), out)
    assert out.tolist() == [1, 2, 3, 4]


def test_libdevice():
    def functions(x):
        return libdevice.tanh(x) + imported_log1p(x) + libdevice.pow(x, 3) + libdevice.round(x)

    def more(x):
        return tl.erf(x) + libdevice.fast_expf(x) + libdevice.float2int_rd(x)

    expected = [math.tanh(x) + math.log1p(x) + x**3 + x + 0.5 for x in (0.5, 2.5)]
    assert mapped(functions, [0.5, 2.5]) == pytest.approx(expected)
    assert mapped(more, [-0.5]) == pytest.approx([math.erf(-0.5) + math.exp(-0.5) - 1])


def test_syntax_means_what_it_means_to_the_compiler():
    def logic(x):
        return (x > 0 and not x > 2) or 3 < x < 5

    def loop(x):
        for i in range(-3, -2):
            x = min(x, 1.0) + (i // 2).to(tl.float32)  # Towards zero.
        return x

    assert mapped(logic, [0, 1, 3, 4]) == [0, 1, 0, 1]
    assert mapped(loop, [0, 5]) == [-1, 0]


def test_a_float_argument_is_float32():
    @triton.jit
    def scale(x_ptr, out_ptr, factor):
        tl.store(out_ptr, tl.load(x_ptr) * factor)

    out = torch.zeros(1)
    with interpreting():
        scale[(1,)](torch.tensor([1000.0]).half(), out, 1000.0)
    assert out.item() == 1e6


@triton.jit
def _affine(a1, b1, a2, b2):
    return a1 * a2, b1 * a2 + b2


@triton.jit
def _larger(a, b):
    if a > b:
        return a
    return b


def test_reductions_and_scans():
    def recurrence(x):
        return tl.associative_scan((tl.full(x.shape, 2.0, tl.float32), x), 0, _affine)[1]

    def branching(x):
        return x * 0 + tl.reduce(x, 0, _larger) + 10 * tl.argmax(x, 0)

    def by_rows(x):
        rows = x.reshape(2, 2)
        return (tl.cumsum(rows, 1, reverse=True) + rows.sum(0, keep_dims=True)).reshape(4)

    def total(x):
        return x * tl.sum(x)

    assert mapped(recurrence, [1, 2, 3, 4]) == [1, 4, 11, 26]
    assert mapped(branching, [1, 2, 7, 7]) == [27] * 4
    assert mapped(by_rows, [1, 2, 3, 4]) == [7, 8, 11, 10]
    # One by one, a bfloat16 sum would stall at 256.
    assert mapped(total, [1] * 1024, torch.bfloat16)[0] == 1024


@triton.jit
def tally(out_ptr, bins):
    tl.atomic_add(out_ptr + tl.arange(0, 8) % bins, 1.0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_atomics_add_every_lane(dtype):
    out = torch.zeros(3, dtype=dtype)
    with interpreting():
        tally[(2,)](out, 3)
    assert out.tolist() == [6, 6, 4]


def test_an_atomic_maximum_of_floats_is_watched_through_its_cast():
    @triton.jit
    def highest(out_ptr, at):
        tl.atomic_max(out_ptr + at, 2.5)

    out = torch.zeros(2)
    with pytest.raises(OutOfBounds, match="updates offset 2 of out_ptr"), interpreting():
        _ = [highest[(1,)](out, at) for at in (1, 2)]
    assert out.tolist() == [0, 2.5]


def test_a_load_past_the_end_names_its_line_though_another_argument_lies_there():
    both = torch.zeros(16)
    with pytest.raises(OutOfBounds) as caught, interpreting():
        copy[(3,)](both[:8], both[8:], 9, 4)
    assert caught.value.what.startswith("program (2, 0, 0) loads offset 8 of x_ptr")
    assert (caught.value.file, caught.value.source[:11]) == (__file__, "x = tl.load")


def test_a_store_between_the_elements_of_a_view_is_stopped():
    memory = torch.zeros(4, 4)
    with pytest.raises(OutOfBounds, match=r"stores to offset 2 .* between"), interpreting():
        copy[(1,)](torch.ones(8), memory[:, :2], 8, 8)
    assert not memory.any()
    with interpreting():
        copy[(1,)](torch.ones(8), memory[:, :2], 2, 8)
    assert memory.sum() == 2


def test_a_fault_that_the_solution_catches_is_still_reported():
    def with_fallback():
        try:
            tally[(1,)](torch.zeros(3), 4)
        except Exception:
            return torch.ones(3)

    with pytest.raises(OutOfBounds), interpreting():
        with_fallback()


def test_the_compiler_decides_who_is_to_blame():
    def mistaken(x):
        return x + tl.arange(0, 3)

    def assembly(x):
        return tl.inline_asm_elementwise("mov.b32 $0, $1;", "=r,r", [x], tl.float32, True, 1)

    def breaks(x):
        for _ in range(2):
            break
        return x

    with pytest.raises(DoesNotCompile, match="power of 2") as caught:
        mapped(mistaken, [1])
    assert caught.value.source.startswith("tl.store(out_ptr + lanes, fn(")
    with pytest.raises(CannotCheck, match="inline_asm"):
        mapped(assembly, [1])
    with pytest.raises(DoesNotCompile, match="Break"):
        mapped(breaks, [1], compiling=True)


def tuned(**options):
    @triton.autotune([triton.Config({"step": step}) for step in (1, 2, 3, 4)], [], **options)
    @triton.heuristics({"tens": lambda arguments: 10 * arguments["step"]})
    @triton.jit
    def add(out_ptr, step: tl.constexpr, tens: tl.constexpr):
        tl.static_assert(step != 2)
        tl.atomic_add(out_ptr, tens)

    return add


def run_tuned(kernel, *args, **options):
    out = torch.ones(1)
    with interpreting(*args, **options) as activity:
        kernel[(1,)](out)
    return out.item(), activity


def test_each_configuration_that_survives_pruning_and_compiles_runs_in_turn():
    kernel = tuned(prune_configs_by={"early_config_prune": lambda configs, _, **__: configs[:3]})
    results, activities = zip(*(run_tuned(kernel, number) for number in range(4)), strict=True)
    assert results == (11, 31, 31, 11)
    assert activities[2].configurations == 3
    assert activities[2].chosen["add"].startswith("step=3")


@pytest.mark.parametrize(
    ("options", "expected"),
    [({}, 21), ({"restore_value": ["out_ptr"]}, 11), ({"reset_to_zero": ["out_ptr"]}, 10)],
)
def test_a_first_call_suffers_from_tuning_as_on_a_gpu(options, expected):
    assert run_tuned(tuned(**options), tuning=True)[0] == expected


def test_code_for_a_gpu_finds_one_forwards_and_backwards():
    class Double(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            assert x.is_cuda
            assert x.device == triton.runtime.driver.active.get_active_torch_device()
            with torch.cuda.device(x.device):
                torch.cuda.synchronize()
                return x * torch.full((), 2.0, device=x.device)

        @staticmethod
        def backward(ctx, grad):
            return grad * torch.full((), 2.0, device="cuda")

    with interpreting() as activity:
        assert torch.cuda.is_available()
        assert torch.cuda.get_device_properties(0).multi_processor_count == 132
        x = torch.ones(2).cuda().to("cuda:0").requires_grad_()
        torch.nn.Identity().cuda()(Double.apply(x)).sum().backward()
    assert (x.grad.tolist(), activity.launches) == ([2, 2], 0)


@pytest.mark.parametrize(
    "needs_cuda",
    [
        lambda: cpp_extension.load_inline("add", "", cuda_sources=""),
        lambda: torch.cuda.CUDAGraph(),
        lambda: copy.warmup(torch.ones(1), torch.ones(1), 1, 1, grid=(1,)).n_regs,
    ],
)
def test_what_needs_a_real_gpu_is_no_verdict(needs_cuda):
    with pytest.raises(CannotCheck, match="real GPU"), interpreting():
        needs_cuda()


def test_nothing_stays_patched():
    owners = [tl, tl.core, tl.math, tl.tensor, libdevice, triton.JITFunction, torch.Tensor]
    before = [dict(vars(owner)) for owner in owners]
    with pytest.raises(OutOfBounds), interpreting():
        tally[(1,)](torch.zeros(3), 4)
    assert [dict(vars(owner)) for owner in owners] == before
    assert (torch.ones(1).is_cuda, type(torch.cuda)) == (False, type(torch))


def test_an_interpreter_that_fails_its_self_test_gives_no_verdict(monkeypatch):
    monkeypatch.setattr(interpreter.Region, "trespass", lambda *_: None)
    interpreter._test_self.cache_clear()
    with pytest.raises(CannotCheck, match=r"self-test.*went unseen"), interpreting():
        pass


def test_it_works_where_tritons_own_switch_is_on():
    script = f"from {interpreter.__name__} import *\nwith interpreting(): print('sound')"
    environment = os.environ | {"TRITON_INTERPRET": "1"}
    assert subprocess.check_output([sys.executable, "-c", script], env=environment) == b"sound\n"


def test_a_comparison_of_scalars_can_be_part_of_a_mask():
    @triton.jit
    def fill(out_ptr, n):
        lanes = tl.arange(0, 4)
        tl.store(out_ptr + lanes, 1.0, (lanes < 2) & (n > 3))

    out = torch.zeros(4)
    with interpreting():
        fill[(1,)](out, 5)
    assert out.tolist() == [1, 1, 0, 0]
