"""Kernels with known results, which show whether the interpreter works with this Triton."""

from collections.abc import Callable
from typing import Any

import torch
import triton
import triton.language as tl
from triton.language.extra import libdevice

from mathcheck.frameworks.triton.faults import OutOfBounds

_SIZE = 4


def _arithmetic(x_ptr: Any, out_ptr: Any, scale: Any, size: tl.constexpr) -> None:
    lanes = tl.arange(0, size)
    x = tl.load(x_ptr + lanes)
    narrow = x.to(tl.bfloat16)
    tl.store(out_ptr + lanes, narrow + narrow)
    tl.store(out_ptr + size + lanes, x.to(tl.float8e4nv).to(tl.float32))
    tl.store(out_ptr + 2 * size + lanes, libdevice.floor(x * scale.to(tl.float32)))
    tl.store(out_ptr + 3 * size + lanes, tl.cumsum(lanes, 0) + x.max(0))
    tl.store(out_ptr + 4 * size + lanes, lanes > 0 and lanes < 3)


def _fill(out_ptr: Any, value: tl.constexpr) -> None:
    tl.store(out_ptr + tl.program_id(0), value)


def run(interpreting: Callable[[int], Any]) -> None:
    """Raise an exception unless the arithmetic, the autotuner and the bounds check all work."""
    with interpreting(1):
        x, out = torch.tensor([1.0, 1.999, -3.0, 500.0], dtype=torch.float32), _zeros(5, _SIZE)
        triton.jit(_arithmetic)[(1,)](x, out, 2.0, _SIZE)
        doubled, as_float8, floors = [2, 4, -6, 1000], [1, 2, -3, 448], [2, 3, -6, 1000]
        _expect(out, [doubled, as_float8, floors, [500, 501, 503, 506], [0, 1, 1, 0]])

        configs = [triton.Config({"value": value}) for value in (5, 7)]
        fill, out = triton.autotune(configs, key=[])(triton.jit(_fill)), _zeros(_SIZE)
        fill[(_SIZE,)](out)
        _expect(out, [7] * _SIZE)
    try:
        with interpreting(0):
            fill[(_SIZE,)](out[:-1])
    except OutOfBounds:
        _expect(out, [5, 5, 5, 7])
    else:
        raise AssertionError("a store out of bounds went unseen")


def _zeros(*shape: int) -> Any:
    return torch.zeros(shape, dtype=torch.float32)


def _expect(got: Any, expected: list[Any]) -> None:
    if got.tolist() != expected:
        raise AssertionError(f"got {got.tolist()}, not {expected}")
