"""A GPU's arithmetic on blocks, in NumPy, where that of Triton's own interpreter differs."""

from collections.abc import Callable
from typing import Any

import ml_dtypes
import numpy as np

from mathcheck.judging.precision import Array

DTYPES: dict[str, np.dtype[Any]] = {
    name: np.dtype(dtype)
    for name, dtype in {
        **{name: name for n in (8, 16, 32, 64) for name in (f"int{n}", f"uint{n}")},
        "int1": np.bool_,
        "fp64": np.float64,
        "fp32": np.float32,
        "fp16": np.float16,
        # Triton's interpreter holds these as unsigned integers, and then adds the bit patterns.
        "bf16": ml_dtypes.bfloat16,
        "fp8e4nv": ml_dtypes.float8_e4m3fn,
        "fp8e4b8": ml_dtypes.float8_e4m3fnuz,
        "fp8e5": ml_dtypes.float8_e5m2,
        "fp8e5b16": ml_dtypes.float8_e5m2fnuz,
    }.items()
}
"""By Triton's names for them."""

_BELOW_TF32 = 2**13 - 1
"""The bits of a float32 that TF32 lacks."""

Combine = Callable[[list[Array], list[Array]], list[Array]]
"""Takes a block of each operand from the left, and one from the right."""


class BranchOnBlock(ValueError):
    """An `if` needs a scalar."""


def bits(data: Array) -> Array:
    return data.view(f"u{data.itemsize}")


def converted(data: Array, dtype: np.dtype[Any], towards_zero: bool) -> Array:
    """From one floating-point dtype to another. A conversion to float8 saturates."""
    exact = data.astype(np.float64)
    if dtype.itemsize == 1:
        largest = float(ml_dtypes.finfo(dtype).max)  # type: ignore[no-untyped-call]
        exact = np.clip(exact, -largest, largest)
    rounded: Array = exact.astype(dtype)
    if towards_zero:
        rounded = (bits(rounded) - (abs(rounded.astype(np.float64)) > abs(exact))).view(dtype)
    return rounded


def dot(a: Array, b: Array, total: Array) -> Array:
    # Sums of products of int8 are exact in float64, where NumPy is far quicker.
    wide = np.float64 if a.dtype.kind in "iu" or a.dtype == np.float64 else np.float32
    result: Array = a.astype(wide) @ b.astype(wide) + total
    return result.astype(total.dtype)


def is_finer_than_tf32(data: Array) -> bool:
    return data.dtype == np.float32 and bool((bits(data) & _BELOW_TF32).any())


def add_atomically(
    addresses: Array,
    values: Array,
    mask: Array,
    load: Callable[[Array], Array],
    store: Callable[[Array, Array], None],
) -> Array:
    """What each lane found there. It adds in rounds, within which no two share an address."""
    before, waiting = np.zeros_like(values), np.flatnonzero(mask)
    while waiting.size:
        distinct, first = np.unique(addresses.flat[waiting], return_index=True)
        lanes = waiting[first]
        before.flat[lanes] = load(distinct)
        store(distinct, before.flat[lanes] + values.flat[lanes])
        waiting = np.delete(waiting, first)
    return before


def reduced(combine: Combine, arrays: list[Array], axis: int | None, keep: bool) -> list[Array]:
    """It combines whole blocks in a tree, which is quick, and rounds as a GPU does."""
    kept = () if not keep else tuple(range(arrays[0].ndim)) if axis is None else axis
    arrays = [x.ravel() if axis is None else np.moveaxis(x, axis, 0) for x in arrays]
    while len(arrays[0]) > 1:
        arrays = combine([x[::2] for x in arrays], [x[1::2] for x in arrays])
    return [np.expand_dims(x[0], kept) for x in arrays]


def scanned(combine: Combine, arrays: list[Array], axis: int, reverse: bool) -> list[Array]:
    order = slice(None, None, -1 if reverse else 1)
    arrays = [np.moveaxis(x, axis, 0)[order].copy() for x in arrays]
    for step in (2**power for power in range(len(arrays[0]).bit_length() - 1)):
        earlier, later = [x[:-step] for x in arrays], [x[step:] for x in arrays]
        for x, combined in zip(later, combine(earlier, later), strict=True):
            x[...] = combined
    return [np.moveaxis(x[order], 0, axis).copy() for x in arrays]


def in_one_block(
    call: Callable[..., list[Array]], left: list[Array], right: list[Array]
) -> list[Array]:
    """Combines with a kernel's function: all lanes at once, or one by one if it branches."""
    shape, size = left[0].shape, left[0].size
    padded = 1 << (size - 1).bit_length()  # A block must have a power of two of elements.
    operands = [x.ravel() if size == padded else np.resize(x, padded) for x in left + right]
    try:
        results = [np.broadcast_to(result, padded) for result in call(*operands)]
    except BranchOnBlock:
        each = [call(*lane) for lane in zip(*operands, strict=True)]
        results = [np.concatenate(column) for column in zip(*each, strict=True)]
    return [r[:size].reshape(shape).astype(x.dtype) for r, x in zip(results, left, strict=True)]
