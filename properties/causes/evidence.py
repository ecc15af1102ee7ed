"""What is known about a failure, and how a wrong formula is tested against it."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice, product
from typing import Any

import numpy as np

from mathcheck.judging.claims import Claim
from mathcheck.judging.precision import Array, is_real
from mathcheck.properties.bounds import Given
from mathcheck.properties.inputs.cases import Case
from mathcheck.properties.inputs.forms import Axis
from mathcheck.properties.laws.failure import Fault
from mathcheck.properties.laws.law import Inapplicable, Law
from mathcheck.properties.laws.trial import Trial

LONG = 1000
"""Of the trials with this many elements only a few are kept, so each of them counts."""

Prediction = Callable[[Trial], Any]
"""What a function with some fault would return: its result, or a gradient or a tuple of them."""


class _TooCostly(Exception):
    pass


@dataclass(frozen=True)
class Cause:
    """Why a function fails, and the usual fix. `fit` is how much of the evidence it explains."""

    text: str
    fix: str
    fit: float = 1.0
    vague: bool = False
    """It is read from where the function fails, and a formula might say more."""
    fault: Fault | None = None
    """What it implies, if anything. Where a run in float64 shows otherwise, it is not the cause."""
    allowed_by: Mapping[str, Any] = field(default_factory=dict)
    """If it is a convention, the limits that declare that."""
    explains: Callable[[Trial], bool] = lambda trial: False
    """Whether it also accounts for what went wrong in another trial."""


@dataclass(frozen=True)
class Threshold:
    """The magnitude of the first argument past which, or short of which, a failure shows."""

    magnitude: float
    above: bool
    side: int = 0
    """1 or −1 if it shows only on that side of 0."""


@dataclass(frozen=True)
class Evidence:
    """The smallest failing trial, others that fail and pass, and a way to try more."""

    law: Law
    fault: Fault | None
    smallest: Trial
    failing: Sequence[Trial]
    passing: Sequence[Trial]
    neighbours: Sequence[Trial]
    """Trials much like the smallest, on both sides of its boundary. They pin constants."""
    fails: Callable[[Case], bool]
    lengths: Mapping[str, int]
    """The length at which the failure starts, for each dimension that has one."""
    threshold: Threshold | None
    axes: Sequence[Axis]
    options: Mapping[str, Sequence[Any]]

    @property
    def of_gradient(self) -> bool:
        return self.law.group == "gradients"

    def claims(self, trial: Trial) -> list[Claim]:
        return trial.gradient_claims if self.of_gradient else trial.value_claims

    def fails_with(self, first: Array) -> bool:
        """Whether the smallest case still fails with other values for its first argument."""
        return self.fails(self.smallest.case.with_array(self.smallest.case.first, first))

    def cause(
        self, predict: Prediction, text: str, fix: str, fault: Fault | None = None
    ) -> Iterator[Cause]:
        """The cause, if what it predicts fits the evidence."""
        if fit := self._fit(predict):
            yield Cause(text, fix, fit, fault=fault, explains=partial(self.explains, predict))

    def _fit(self, predict: Prediction) -> float:
        """How much of the evidence a prediction explains: 0 unless it is nearly all."""
        if not self.explains(predict, self.smallest):
            return 0.0
        # A few misses are allowed: a real kernel rounds otherwise than the formula near underflow.
        fit = 1.0
        short = [trial for trial in self.passing if trial.case.size < LONG]
        long = [trial for trial in self.passing if trial.case.size >= LONG]
        for trials, needed in (
            (self.neighbours, 0.85),
            (short, 0.98),
            (self.failing, 0.7),
            (long, 1),
        ):
            misses = (trial for trial in trials if not self.explains(predict, trial))
            missed = len(list(islice(misses, int((1 - needed) * len(trials)) + 1))) / max(
                len(trials), 1
            )
            if missed > 1 - needed:
                return 0.0
            fit -= missed
        return fit

    def explains(self, predict: Prediction, trial: Trial) -> bool:
        try:
            predicted = predict(trial)
        except _TooCostly:  # That says nothing against it, but the smallest case must show it.
            return trial is not self.smallest
        except (Inapplicable, ValueError, IndexError, ZeroDivisionError):
            return False
        predictions = iter(predicted if isinstance(predicted, tuple) else (predicted,))
        claims = self.claims(trial)
        for claim in claims:
            values = next(predictions, None)
            if values is None:
                if not claim.holds:
                    return False
            elif not _agrees(
                claim, trial, np.asarray(values), trial is self.smallest and all(claims)
            ):
                return False
        return True


Diagnosis = Callable[[Evidence], Iterator[Cause]]
Causes = tuple[Diagnosis, ...]


def _agrees(claim: Claim, trial: Trial, predicted: Array, subtle: bool) -> bool:
    """Whether a prediction is much nearer to what the function gave than the truth is."""
    if predicted.shape != claim.got.shape:
        return False
    precision, got = claim.precision or trial.given.precision, claim.got
    predicted, error = precision.round(predicted).astype(np.float64), np.abs(got - claim.expected)
    error = np.where(np.isinf(claim.expected), 0, error)  # Anything finite is nearer than a mask.
    within = np.where(claim.shares > 1, 0.02 * error + 0.25 * claim.allowed, 2 * claim.allowed)
    if (
        subtle
    ):  # An identity is broken within the bound, so the prediction must have that very error.
        worst = error >= np.nanmax(error) / 2
        if not (error > 8 * precision.eps * np.abs(claim.expected))[worst].any():
            return False
        within = np.where(worst, 0.05 * error + precision.eps * np.abs(got), within)
    same = np.where(np.isfinite(got), np.abs(got - predicted) <= within, ~np.isfinite(predicted))
    guarded = (
        (claim.shares > 1) & (got == 0) & np.isnan(predicted)
    )  # A kernel may turn 0 / 0 into 0.
    return bool((same | ~claim.judged | guarded).all())


@dataclass(frozen=True)
class Mistake:
    """A wrong formula, `formula(given, *args, **constants)`, whose docstring is the cause.

    It sees arrays in the dtype that a kernel would compute in, with the op's axis last, and gives
    one value for each sample. That of a gradient gets the cotangent after the arguments.
    """

    formula: Callable[..., Any]
    text: str
    fix: str
    of_gradient: bool = False
    in_dtype: bool = False
    """Whether it is also tried in a half dtype. Most formulas would fail there for that alone."""
    constants: Mapping[str, Sequence[Any]] = field(default_factory=dict)

    def __call__(self, evidence: Evidence) -> Iterator[Cause]:
        if evidence.of_gradient != self.of_gradient:
            return
        dtype = evidence.smallest.dtype.dtype
        dtypes = dict.fromkeys([np.promote_types(np.float32, dtype), *[dtype] * self.in_dtype])
        for working, *values in product(dtypes, *self.constants.values()):
            constants = dict(zip(self.constants, values, strict=True))
            text = self.text.format(**constants, dtype=dtype.name)
            yield from evidence.cause(partial(self._predict, working, constants), text, self.fix)

    def inside(self, outer: Callable[..., Any]) -> "Mistake":
        """The same mistake in one step of a larger formula, `outer(given, step, *args)`."""

        def formula(given: Given, *args: Array, **constants: Any) -> Any:
            return outer(given, partial(self.formula, given, **constants), *args)

        return replace(self, formula=formula)

    def _predict(self, working: np.dtype[Any], constants: Mapping[str, Any], trial: Trial) -> Any:
        given, x = trial.given, trial.args[0]
        arrays = list(trial.args)
        if self.of_gradient:
            (g,) = trial.cotangents
            if given.reduction != "none":
                g = given.spread(
                    g, x.shape if trial.case.form.space.flat else x.sum(given.axis).shape
                )
            arrays.append(g if g.ndim == x.ndim else given.unreduced(g))
        rows = [
            _axis_last(trial, values.astype(working) if is_real(values) else values)
            for values in arrays
        ]
        predicted = self.formula(given, *rows, **constants)
        if self.of_gradient:
            gradients = predicted if isinstance(predicted, tuple) else (predicted,)
            return (
                None if gradients[0] is None else _axis_back(trial, gradients[0]),
                *gradients[1:],
            )
        predicted = np.asarray(predicted, np.float64)
        if predicted.shape == rows[0].shape:
            predicted = _axis_back(trial, predicted)
        return given.reduce(np.where(given.kept, predicted, 0))


def mistake(
    fix: str, of_gradient: bool = False, in_dtype: bool = False, **constants: Sequence[Any]
) -> Callable[[Callable[..., Any]], Mistake]:
    """Make a function a known wrong formula, to be tried with each choice of `constants`."""

    def decorate(formula: Callable[..., Any]) -> Mistake:
        text = " ".join((inspect.getdoc(formula) or "").split())
        return Mistake(formula, text, fix, of_gradient, in_dtype, constants)

    return decorate


def inside(outer: Callable[..., Any], mistakes: Sequence[Mistake]) -> tuple[Mistake, ...]:
    return tuple(each.inside(outer) for each in mistakes)


BLOCKS = tuple(2**k for k in range(2, 17))
SMALL_CONSTANTS = (
    *(10.0**-k for k in range(2, 13)),
    1e-15,
    1e-16,
    1e-20,
    1e-30,
    2.0**-23,
    2.0**-52,
)


def blocks(x: Array, size: int) -> list[Array]:
    afford(x.shape[-1] <= 1200 * size)
    return [x[..., start : start + size] for start in range(0, x.shape[-1], size)]


def padded(x: Array, block: int, fill: float = 0) -> Array:
    """The rows filled up to a multiple of `block`, or if that is 0 to a power of two."""
    n = x.shape[-1]
    extra = -n % block if block else (1 << (n - 1).bit_length()) - n
    afford(x.size // n * extra <= 2 * x.size + 100_000)
    return np.concatenate([x, np.full((*x.shape[:-1], extra), fill, x.dtype)], -1)


def afford(affordable: bool) -> None:
    """Pass over an input on which a formula would take long."""
    if not affordable:
        raise _TooCostly


def _axis_last(trial: Trial, values: Array) -> Array:
    if trial.axis == ():
        return values[..., None]
    if trial.case.form.space.flat:
        return values.reshape(-1)
    along_axis = isinstance(trial.axis, int) and values.ndim == trial.args[0].ndim
    return np.moveaxis(values, trial.axis, -1) if along_axis else values  # type: ignore[arg-type]


def _axis_back(trial: Trial, values: Array) -> Array:
    if trial.case.form.space.flat:
        return values.reshape(trial.args[0].shape)
    return np.moveaxis(values, -1, trial.axis) if isinstance(trial.axis, int) else values
