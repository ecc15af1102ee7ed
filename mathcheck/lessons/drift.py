"""Summation drift: many small steps added to a large number, which is then taken away again."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from typing import Any

import numpy as np

from mathcheck.judging.precision import DTYPES, Precision

from .errors import LessonError, require_between

MAX_COUNT = 100_000_000  # every addition is really made, one at a time
CHECKPOINTS = 500

Scalar = Any  # a NumPy or ml_dtypes scalar, whose arithmetic rounds to its dtype


@dataclass(frozen=True)
class Checkpoint:
    """What has been added to the start after `count` steps, by each method."""

    count: int
    sums: dict[str, float]
    exact: Fraction

    def error(self, method: str) -> float:
        return float(Fraction(self.sums[method]) - self.exact)


@dataclass(frozen=True)
class Rounding:
    """The last naive addition, in units of the spacing of the numbers around its `total`."""

    total: float
    spacing: float
    units_asked: Fraction
    units_added: Fraction
    same_spacing_throughout: bool


@dataclass(frozen=True)
class Drift:
    """One experiment. `start` and `step` are the values that `dtype` stores."""

    dtype: str
    start: float
    step: float
    history: tuple[Checkpoint, ...]
    rounding: Rounding

    @property
    def result(self) -> Checkpoint:
        return self.history[-1]


def drift(
    start: float = 1e9,
    step: float = 1e-6,
    count: int = 1_000_000,
    dtype: str = "float64",
    advance: Callable[[int], None] = lambda steps: None,
) -> Drift:
    """Add `step` to `start` `count` times and subtract `start`: naively, pairwise and compensated.

    `advance` is told of the steps as they are made.
    """
    require_between("count", count, 1, MAX_COUNT)
    if dtype not in DTYPES:
        raise LessonError(f"dtype must be one of {', '.join(DTYPES)}, not {dtype!r}")
    precision = Precision.of(dtype)
    reach = f"{dtype}, which only reaches ±{precision.max:g}"
    for name, value in ("start", start), ("step", step):
        if not abs(value) <= precision.max:
            raise LessonError(f"the {name}, {value:g}, does not fit {reach}")
    first, increment = precision.round([start, step])
    with np.errstate(over="ignore", invalid="ignore"):
        history, before, after = _add_up(first, increment, count, advance)
    if not all(map(math.isfinite, history[-1].sums.values())):
        raise LessonError(f"the sum overflows {reach}")

    first_spacing, spacing = map(_exactly, precision.spacing(np.array([first, after], np.float64)))
    crosses_zero = bool((first < 0) != (after < 0))
    rounding = Rounding(
        total=float(after),
        spacing=float(spacing),
        units_asked=_exactly(increment) / spacing,
        units_added=(_exactly(after) - _exactly(before)) / spacing,
        same_spacing_throughout=spacing == first_spacing and not crosses_zero,
    )
    return Drift(dtype, float(first), float(increment), history, rounding)


def _add_up(
    start: Scalar, step: Scalar, count: int, advance: Callable[[int], None]
) -> tuple[tuple[Checkpoint, ...], Scalar, Scalar]:
    """The checkpoints, and the naive total before and after its last step."""
    previous = naive = compensated = start
    excess = start - start  # what rounding has added to the compensated total (Kahan's method)
    history = []
    stride = math.ceil(count / CHECKPOINTS)
    for done in range(0, count, stride):
        steps = min(stride, count - done)
        for _ in range(steps):
            previous, naive = naive, naive + step
            corrected = step - excess
            total = compensated + corrected
            excess, compensated = (total - compensated) - corrected, total
        sums = {
            "naive": float(naive - start),
            "pairwise": float(_pairwise(start, step, done + steps) - start),
            "compensated": float((compensated - start) - excess),
        }
        history.append(Checkpoint(done + steps, sums, (done + steps) * _exactly(step)))
        advance(steps)
    return tuple(history), previous, naive


def _pairwise(start: Scalar, step: Scalar, count: int) -> Scalar:
    """The sum of [start, step, step, ...] as the sum of its two halves, and so on down."""

    @cache  # most halves are alike
    def total(first: Scalar, terms: int) -> Scalar:
        if terms == 1:
            return first
        return total(first, terms // 2) + total(step, terms - terms // 2)

    return total(start, count + 1)


def _exactly(value: Scalar) -> Fraction:
    return Fraction(float(value))
