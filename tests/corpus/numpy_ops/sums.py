"""Sums, means and variances."""

import numpy as np

from corpus.labels import faulty, sound
from corpus.numpy_ops.shared import F16, F64, fold, pad_to, split_tiles, widen, widen_if_huge


@faulty("sum", "float16", axis=-1, cause="running total in float16")
def sum_half_accumulator(x):
    """Accumulates in float16, which stops growing at 2048."""
    return np.cumsum(x, axis=-1, dtype=np.float16)[..., -1]


@faulty("sum", axis=-1, cause="after the last whole block of 1,024")
def sum_drops_partial_block(x):
    """Counts blocks of 1024 with floor division and loses the tail of long rows."""
    blocks = max(1, x.shape[-1] // 1024)
    return x[..., : blocks * 1024].sum(-1)


@faulty("sum", "float64", axis=-1, blind=True, cause="first fails at length 1,025")
def sum_tree_assumes_power_of_two(x):
    """Halves its list of 512-wide partial sums and loses the odd one out."""
    parts = np.stack([tile.sum(-1) for tile in split_tiles(x, 512)], -1)
    while parts.shape[-1] > 1:
        half = parts.shape[-1] // 2
        parts = parts[..., :half] + parts[..., half : 2 * half]
    return parts[..., 0]


@faulty("sum", "float16", axis=-1, blind=True, cause="sum of each of its blocks")
def sum_partials_stored_in_half(x):
    """Stores tile sums in float16, where they overflow although the total is small."""
    parts = [widen(tile).sum(-1).astype(F16) for tile in split_tiles(x, 128)]
    return widen(np.stack(parts, -1)).sum(-1).astype(F16)


@sound("sum", axis=-1)
def sum_sequential(x):
    """Adds left to right in float32."""
    return np.cumsum(x, axis=-1)[..., -1]


@sound("sum", axis=-1)
def sum_kahan(x):
    """Runs compensated sums in 64 lanes and adds the lanes."""
    x = np.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, -x.shape[-1] % 64)])
    total = np.zeros((*x.shape[:-1], 64), x.dtype)
    lost = np.zeros_like(total)
    for start in range(0, x.shape[-1], 64):
        term = x[..., start : start + 64] - lost
        new_total = total + term
        lost = (new_total - total) - term
        total = new_total
    return total.sum(-1)


@sound("sum", "float16", axis=0)
def sum_half_in_float32(x):
    """Accumulates float16 inputs in float32."""
    return x.sum(0, dtype=np.float32).astype(x.dtype)


@sound("sum", axis=-1, blind=True)
def sum_warp_lanes(x):
    """Accumulates 32 interleaved lanes, then folds them as a warp shuffle does."""
    return fold(pad_to(x, 32).reshape(*x.shape[:-1], -1, 32).sum(-2))


@sound("sum", "float16", axis=0, blind=True)
def sum_half_in_fixed_point(x):
    """Adds float16 values exactly, as multiples of 2**-24 in whole and fractional parts."""
    fraction, whole = np.modf(x.astype(F64))
    ticks = (fraction * 2**24).astype(np.int64).sum(0)
    return (whole.sum(0) + ticks / 2**24).astype(F16)


@faulty("mean", axis=-1, cause="takes x to be contiguous")
def mean_assumes_row_major(x):
    """Reads memory in storage order as if it were row-major."""
    return x.ravel(order="K").reshape(x.shape).mean(-1)


@faulty("mean", "bfloat16", axis=-1, cause="running total in bfloat16")
def mean_bfloat16_accumulator(x):
    """Accumulates in bfloat16, which stops growing at 256."""
    total = np.add.accumulate(x, axis=-1)[..., -1]
    return (total.astype(np.float32) / x.shape[-1]).astype(x.dtype)


@faulty("mean", axis=0, blind=True, cause="means of blocks of 2,048")
def mean_of_tile_means(x):
    """Gives a short last tile the same weight as a full one of 2048."""
    return np.mean([tile.mean(-1) for tile in split_tiles(np.moveaxis(x, 0, -1), 2048)], 0)


@sound("mean", "float64", axis=-1)
def mean_pairwise(x):
    """Multiplies a pairwise sum by 1/n."""
    return x.sum(-1) * (1 / x.shape[-1])


@sound("mean", "bfloat16", axis=1, blind=True)
def mean_with_correction_pass(x):
    """Refines a first mean with the mean of the residuals, along axis 1."""
    wide = np.moveaxis(widen(x), 1, -1)
    first = fold(wide) / x.shape[1]
    return (first + fold(wide - first[..., None]) / x.shape[1]).astype(x.dtype)


@faulty("variance", axis=-1, cause="E[x²] − E[x]²")
def variance_one_pass(x):
    """Uses E[x^2] - E[x]^2, which cancels when the mean is large."""
    return (x * x).mean(-1) - x.mean(-1) ** 2


@faulty("variance", axis=-1, blind=True, cause="each block of 256 on its own mean")
def variance_without_between_tile_term(x):
    """Centres each tile of 256 on its own mean and never adds the spread of those means."""
    return sum(tile.var(-1) * tile.shape[-1] for tile in split_tiles(x, 256)) / x.shape[-1]


def variance_unbiased_forward_only_grad(x, cotangent):
    """Divides by n where the forward pass divides by n - 1."""
    return 2 * (x - x.mean(0)) * cotangent / len(x)


@faulty(
    "variance",
    "float64",
    axis=0,
    options={"ddof": 1},
    grad=variance_unbiased_forward_only_grad,
    blind=True,
    cause="gradient is that of ddof=0",
)
def variance_unbiased_forward_only(x):
    """Right forward pass; the gradient above is faulty."""
    return x.var(0, ddof=1)


@sound("variance", axis=-1)
def variance_two_pass(x):
    """Finds the mean first and then the squared deviations."""
    wide = widen_if_huge(x)
    return np.square(wide - wide.mean(-1, keepdims=True)).mean(-1).astype(x.dtype)


@sound("variance", "float64", axis=0)
def variance_welford(x):
    """Uses Welford's update down the first axis."""
    mean = squares = np.zeros(x.shape[1:], x.dtype)[()]
    for count, value in enumerate(x, 1):
        delta = value - mean
        mean = mean + delta / count
        squares = squares + delta * (value - mean)
    return squares / len(x)


@sound("variance", axis=-1, options={"ddof": 1}, blind=True)
def variance_one_pass_about_median(x):
    """Uses the one-pass formula about the median, which is within one deviation of the mean."""
    n = x.shape[-1]
    d = x - np.partition(x, n // 2, -1)[..., n // 2, None]
    return (fold(d * d) - np.square(fold(d)) / n) / (n - 1)
