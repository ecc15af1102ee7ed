"""Wrong ways to add up a row, and the ops that are little more than that."""

from collections.abc import Callable, Iterator

import numpy as np

from mathcheck.judging.precision import Array
from mathcheck.properties.bounds import Given
from mathcheck.properties.causes.evidence import (
    BLOCKS,
    Cause,
    Causes,
    Evidence,
    blocks,
    inside,
    mistake,
    padded,
)

Step = Callable[..., Array]

_WIDEN = "Accumulate in float32, and round once at the end."
_WHOLE_ROW = "Loop over ceil(n / block) blocks, and mask the last."


def _total(x: Array) -> Array:
    """A sound sum. NumPy's own accumulates bfloat16 in bfloat16."""
    return np.asarray(x.astype(np.promote_types(np.float32, x.dtype)).sum(-1))


@mistake(_WIDEN)
def _narrow_total(given: Given, x: Array) -> Array:
    """It keeps the running total in {dtype}, where it stalls or overflows."""
    return np.add.accumulate(x.astype(given.precision.dtype), -1)[..., -1].astype(x.dtype)


@mistake(_WIDEN, block=BLOCKS[1:11], what=("sum of each", "running total"))
def _narrow_total_of_blocks(given: Given, x: Array, block: int, what: str) -> Array:
    """It keeps the {what} of its blocks in {dtype}, where it stalls or overflows."""
    totals = padded(x, block).reshape(*x.shape[:-1], -1, block).sum(-1, dtype=np.float64)
    add_up = _narrow_total if what == "running total" else _narrow_terms
    return np.asarray(add_up.formula(given, totals)).astype(x.dtype)


@mistake("Convert to float32 before squaring or multiplying.")
def _narrow_terms(given: Given, x: Array) -> Array:
    """It forms the terms of a sum, such as squares, in {dtype}, where they overflow."""
    return _total(x.astype(given.precision.dtype).astype(x.dtype))


@mistake("Keep the sum in float32 until the result is complete.")
def _narrow_sum(given: Given, x: Array) -> Array:
    """It stores a sum in {dtype}, where it overflows."""
    return np.asarray(_total(x).astype(given.precision.dtype).astype(x.dtype))


@mistake(_WHOLE_ROW, block=BLOCKS, least=(1, 0))
def _without_partial_block(given: Given, x: Array, block: int, least: int) -> Array:
    """It drops the elements after the last whole block of {block:,}."""
    return _total(x[..., : block * max(least, x.shape[-1] // block)])


@mistake("Loop over the whole row, or declare Limits(max_length=...).", block=BLOCKS)
def _first_block_only(given: Given, x: Array, block: int) -> Array:
    """It reads only the first {block:,} elements of a row."""
    return _total(x[..., :block])


@mistake("Add each block to the total; do not assign it.", block=BLOCKS)
def _last_block_only(given: Given, x: Array, block: int) -> Array:
    """It keeps only the last block of {block:,} in its total."""
    return _total(x[..., (x.shape[-1] - 1) // block * block :])


@mistake("Check the ends of the loop.", which=("last", "first"))
def _off_by_one(given: Given, x: Array, which: str) -> Array:
    """It leaves out the {which} element of each row."""
    return _total(x[..., :-1] if which == "last" else x[..., 1:])


SUM = (
    _narrow_terms,
    _narrow_sum,
    _narrow_total,
    _narrow_total_of_blocks,
    _off_by_one,
    _without_partial_block,
    _first_block_only,
    _last_block_only,
)


@mistake("Divide by the true length.", block=(0, *BLOCKS[:10]))
def _padded_count(given: Given, x: Array, block: int) -> Array:
    """It divides by a length that was rounded up to fill a block."""
    return np.asarray(x.sum(-1) / padded(x, block).shape[-1])


@mistake("Weight each block by its length.", block=BLOCKS[:11])
def _mean_of_means(given: Given, x: Array, block: int) -> Array:
    """It averages the means of blocks of {block:,}, although the last is shorter."""
    starts = np.arange(0, x.shape[-1], block)
    return np.asarray(
        (np.add.reduceat(x, starts, -1) / np.diff(starts, append=x.shape[-1])).mean(-1)
    )


@mistake("Divide by n.")
def _one_too_few(given: Given, x: Array) -> Array:
    """It divides by n − 1, as an unbiased variance does."""
    return np.asarray(x.sum(-1) / max(x.shape[-1] - 1, 1))


MEAN = (
    *inside(lambda given, total, x: total(x) / x.shape[-1], SUM),
    _padded_count,
    _mean_of_means,
    _one_too_few,
)


def deviations(x: Array) -> Array:
    return np.asarray(x - x.mean(-1, keepdims=True))


@mistake("Mask the padding after subtracting the mean.", block=(0, *BLOCKS[:10]))
def _padding_deviates(given: Given, x: Array, block: int) -> Array:
    """It counts the zeros that pad a block as deviations from the mean."""
    return np.asarray(np.square(padded(x, block) - x.mean(-1, keepdims=True)).sum(-1) / x.shape[-1])


@mistake("Add the spread of the blocks' means, as Chan's formula does.", block=BLOCKS[2:11])
def _within_blocks_only(given: Given, x: Array, block: int) -> Array:
    """It centres each block of {block:,} on its own mean."""
    return np.asarray(
        sum(np.square(deviations(part)).sum(-1) for part in blocks(x, block)) / x.shape[-1]
    )


POPULATION_VARIANCE = (
    *inside(lambda given, mean, x: mean(np.square(deviations(x))), MEAN),
    *inside(lambda given, mean, x: np.square(x - mean(x)[..., None]).mean(-1), MEAN[1:3]),
    _padding_deviates,
    _within_blocks_only,
)


def one_pass_variance(evidence: Evidence) -> Iterator[Cause]:
    """Wrong where the mean dwarfs the spread, and right on as large values spread wider."""
    trial = evidence.smallest
    x, axis = trial.args[0], trial.axis
    mean, std = x.mean(axis, keepdims=True), x.std(axis, keepdims=True)
    spread = mean * (1 + np.cos(2.0 * np.arange(x.size)).reshape(x.shape) / 2)
    if (
        (np.abs(mean) > 8 * std).any()
        and 1 < x.size <= 16
        and not any(map(evidence.fails_with, (x - mean, spread)))
    ):
        yield Cause(
            "It cancels when the mean is large beside the spread, as E[x²] − E[x]² does.",
            "Subtract the mean first and then square, or use Welford's update.",
        )


def _with_ddof(given: Given, variance: Step, x: Array) -> Array:
    return np.asarray(variance(x) * x.shape[-1] / np.float32(x.shape[-1] - given.options["ddof"]))


VARIANCE: Causes = (*inside(_with_ddof, POPULATION_VARIANCE), one_pass_variance)


@mistake("Use the sign, with 0 at a tie.", of_gradient=True)
def _sign_by_division(given: Given, prediction: Array, target: Array, g: Array) -> Array:
    """The gradient is d / |d|, which is 0 / 0 where prediction equals target."""
    return np.asarray(g * (prediction - target) / np.abs(prediction - target))


@mistake("Leave out the square root.")
def _euclidean(given: Given, prediction: Array, target: Array) -> Array:
    """It is the Euclidean distance, not its square."""
    return np.asarray(np.sqrt(np.square(prediction - target).sum(-1)))


def expanded_square(evidence: Evidence) -> Iterator[Cause]:
    """Right when both arguments are moved to near 0, and wrong where they lie."""
    case = evidence.smallest.case
    prediction, target = evidence.smallest.args
    difference, gap = prediction - target, np.abs(prediction - target)
    squares_fit = np.square(target).sum() < evidence.smallest.dtype.max
    if squares_fit and ((gap > 0) & (8 * gap < np.abs(target))).any():
        moved = case.with_array("prediction", difference + 2 * gap).with_array("target", 2 * gap)
        if not evidence.fails(moved):
            yield Cause(
                "It cancels when prediction and target are large and close, as p² − 2pt + t² does.",
                "Subtract first and then square.",
            )


L1 = (*inside(lambda given, total, p, t: total(np.abs(p - t)), SUM), _sign_by_division)
L2: Causes = (
    *inside(lambda given, total, p, t: total(np.square(p - t)), SUM),
    _euclidean,
    expanded_square,
)
QUADRATIC: Causes = (
    *inside(lambda given, total, p, t: total(np.square(p - t)) / 2, SUM),
    expanded_square,
)
