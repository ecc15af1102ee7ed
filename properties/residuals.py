"""The error of a result over many elements, where roundings average out and faults do not.

With e = got − exact: the **bias** is the slope Σ e · exact / Σ exact², the **noise** is the RMS of
e over that of the plain formula's error, and the **place** is the noise of one slice. The TOSA
specification's rule for dot products has the same parts.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mathcheck.properties.oracle import Baseline
from mathcheck.properties.precision import FLOAT32, MOST_TERMS, Array, Precision, widen

_HALF_BIAS, _WIDE_BIAS = 0.7, 11
"""In eps. Sound half-precision code reaches 0.38, with a store that truncates. In float32,
fast-math functions reach a few."""

_LONG_SUM_BIAS = 120 / 2**32
"""Times terms², in eps of the accumulator: twice the 60 of a one-by-one sum of 2¹⁶ positive
terms."""

_UNEVEN = 0.1
"""The share of a rounding error that may be bias, where that matters beside float32's limit."""

_ABSORBED = 2
"""Times the square of the plain formula's relative error: 0.01 eps of bfloat16 for most ops."""

_NEAR_PLAIN = 0.35
"""A bias this near that of the plain formula, in eps, comes from its rounded constants."""

NOISE, PLACE = 2.5, 3.0
"""In baselines. Sound code reaches 1.7."""

_FEW_ROWS, _FEW_ELEMENTS = 2, 8
"""Times `NOISE`. A row may share one rounding of up to 3 baselines, and among a handful of
elements one draw of the baseline may be next to nothing."""

_ROW_BIAS = 2
"""Times the limit on bias. A row shares the roundings of its scale: 1 eps at most, in a norm."""

_PEAK = 8
"""In baselines. Five roundings that all go one way come to 7."""

_HARMLESS = 64
"""In eps of float32 or float64, where sound algorithms differ by more than `NOISE`."""

_HIDDEN_STEPS = 0.3
"""In eps of the result: two roundings, for the steps inside a library call."""

_NEGLIGIBLE = 0.02
"""In eps of the result's RMS. It keeps a slice of zeros from having no baseline."""

WELL_CONDITIONED = 4
"""In eps. Past this, plain code in half precision is itself badly wrong, and excuses nothing."""

_CANCELLED = 16
"""A baseline this many times the result means that the result is 0 but for rounding."""

_SURE = 4
"""Standard errors: one false alarm in 16,000, on a bias that lies at the very limit."""

SLICE, _LANES = 200, 32
"""The fewest elements in a slice, and the width of a GPU's warp."""

_STRETCHES = 16
"""Slices by value, each with as many elements."""

Place = tuple[str, int, int]
"""How the slices are cut, along which axis, and which one it is."""

_PLACES = {
    "index": "at index {index} along axis {axis}",
    "lane": f"at index {{index}} of every {_LANES} along axis {{axis}}",
    "value": "where it is about {value:.2g}",
}


@dataclass(frozen=True)
class Accuracy:
    """How accurate a result is on ordinary input, in eps."""

    rms: float
    bias: float
    plain_rms: float
    plain_bias: float
    detects: float
    """The smallest error, the same everywhere, that would have failed."""


@dataclass(frozen=True)
class Residual:
    """The errors of one result in one call. What has no right answer is 0 throughout."""

    error: Array
    exact: Array
    plain: Array
    """A draw of the plain formula's error."""
    variance: Array
    """What a sound function's squared error may be, on average."""
    eps: float
    bias_limit: float
    is_half: bool
    work: float
    """What the baseline of one more call would cost."""
    by_value: bool = False
    """Whether to slice it by value too. An approximation may be poor on one stretch alone."""

    @classmethod
    def of(
        cls,
        got: Array,
        exact: Array,
        baseline: Baseline,
        precision: Precision,
        slack: Array | float = 0.0,
        capped: bool = False,
    ) -> "Residual":
        """`slack` is a declared approximation. `capped` says that no smaller input helps."""
        error, plain = widen(got) - exact, baseline.error
        if not np.isfinite(error.sum() + plain.sum()):
            known = np.isfinite(error) & np.isfinite(plain)
            error, exact, plain = (np.where(known, each, 0) for each in (error, exact, plain))
        eps, size = max(precision.eps, baseline.operands), _rms(exact)
        terms, accumulator = min(baseline.terms, MOST_TERMS), precision.accumulator.eps
        is_half = eps > FLOAT32.eps
        variance = plain * plain + np.square(_HIDDEN_STEPS * eps * exact)
        if capped and is_half and _rms(plain) < _CANCELLED * size:
            variance *= min(1, (WELL_CONDITIONED * eps * max(size, 1)) ** 2 / variance.mean())
        # On input of both signs, roundings in a sum grow as √n (Higham and Mary, 2019).
        variance *= 1 + terms * (accumulator / eps) ** 2
        near_zero = precision.subnormal if precision.name == "float16" else precision.tiny
        variance += (_NEGLIGIBLE * eps * size + _HIDDEN_STEPS * near_zero) ** 2
        variance += (
            np.square(baseline.jumps) + np.square(slack / NOISE)
            if np.any(baseline.jumps) or np.any(slack)
            else 0
        )
        limit = (
            _HALF_BIAS if is_half else _WIDE_BIAS
        ) * eps + _LONG_SUM_BIAS * terms**2 * accumulator
        # Hardware truncates the operands of a product, and each then has a bias of its own.
        limit += 2 * baseline.operands + (near_zero + _rms(np.asarray(slack))) / (size or math.inf)
        # Narrow arguments take few values, so their roundings do not quite average out.
        limit += 0 if is_half else _UNEVEN * _rms(plain) / (size or math.inf)
        # Where the signal is no larger than a rounding, every element may lose the same part of it.
        limit += _ABSORBED * (_rms(plain) / (size or math.inf)) ** 2
        return cls(error, exact, plain, variance, eps, limit / eps, is_half, baseline.work)

    @cached_property
    def power(self) -> float:
        return float(np.vdot(self.exact, self.exact))

    @cached_property
    def bias(self) -> float:
        return self._slope(self.error)

    @cached_property
    def plain_bias(self) -> float:
        return self._slope(self.plain)

    @cached_property
    def bias_error(self) -> float:
        """The standard error of the bias, if all elements are rounded independently."""
        spread = math.sqrt(np.vdot(self.variance, np.square(self.exact)))
        return spread / self.power / self.eps if self.power else math.inf

    @cached_property
    def squared(self) -> Array:
        return np.asarray(np.square(self.error))

    @cached_property
    def rms(self) -> float:
        return self._in_eps(self.squared.sum())

    @cached_property
    def baseline(self) -> float:
        return self._in_eps(self.variance.sum())

    @cached_property
    def noise(self) -> float:
        """In baselines."""
        return math.sqrt(self.squared.sum() / (self.variance.sum() or math.inf))

    @cached_property
    def elements(self) -> float:
        """How many elements of equal weight it is worth."""
        peak = self.variance.max(initial=0)
        weights = self.variance / peak if peak else self.variance
        return float(weights.sum() ** 2 / (np.vdot(weights, weights) or math.inf))

    @property
    def is_ill_conditioned(self) -> bool:
        return self.is_half and WELL_CONDITIONED < self.baseline < _CANCELLED / self.eps

    def places(self) -> Iterator[tuple[float, Place]]:
        """The noisiest slice of each kind."""
        size, cuts = (
            self.error.size,
            [("value", 0)] * (self.by_value and self.error.size >= _STRETCHES * SLICE),
        )
        for axis, length in enumerate(self.error.shape):
            cuts += [("index", axis)] * (1 < length <= size / SLICE)
            cuts += [("lane", axis)] * (length > _LANES and size / SLICE >= _LANES)
        for cut in cuts if size >= 2 * SLICE else ():
            ratios = self._ratios(*cut)
            yield float(ratios.max()), (*cut, int(ratios.argmax()))

    @cached_property
    def peak(self) -> float:
        """The largest error of one element, over the largest baseline of one."""
        return math.sqrt(self.squared.max() / (self.variance.max() or math.inf))

    @cached_property
    def worst_row(self) -> tuple[float, float]:
        """In eps, the bias and its limit, for the worst row along the last axis."""
        power = np.vecdot(self.exact, self.exact)
        unit = np.where(power > 0, power * self.eps, np.inf)
        bias, plain = (np.vecdot(each, self.exact) / unit for each in (self.error, self.plain))
        doubt = np.sqrt(np.vecdot(self.variance, np.square(self.exact))) / unit
        shared = _ROW_BIAS * self.bias_limit if self.is_half else _HARMLESS
        limits = shared + 2 * (np.abs(plain).max() + _SURE * doubt)
        worst = np.argmax(np.abs(bias) / limits)
        return float(np.ravel(bias)[worst]), float(np.ravel(limits)[worst])

    def noise_at(self, place: Place) -> float:
        kind, axis, index = place
        return float(self._ratios(kind, axis)[index])

    def accuracy(self, calls: int) -> Accuracy:
        """`calls` is how many a suspicion would have been followed up with."""
        detects = (
            self.bias_limit + abs(self.bias) + _sure(calls) * self.bias_error / math.sqrt(calls)
        )
        plain = self._in_eps(
            np.vdot(self.plain, self.plain) + (_HIDDEN_STEPS * self.eps) ** 2 / 2 * self.power
        )
        return Accuracy(self.rms, self.bias, plain, self.plain_bias, detects)

    def _ratios(self, kind: str, axis: int) -> Array:
        both = self.squared, self.variance
        if kind == "value":
            order = self.exact.argsort(None)
            starts = np.arange(_STRETCHES) * order.size // _STRETCHES
            sums = [np.add.reduceat(each.ravel()[order], starts) for each in both]
        else:
            sums = [each.sum((*range(axis), *range(axis + 1, each.ndim))) for each in both]
        if kind == "lane":
            sums = [np.bincount(np.arange(len(each)) % _LANES, each) for each in sums]
        return np.asarray(np.sqrt(sums[0] / np.where(sums[1] > 0, sums[1], np.inf)))

    def _slope(self, error: Array) -> float:
        return float(np.vdot(error, self.exact)) / self.power / self.eps if self.power else 0.0

    def _in_eps(self, total: float) -> float:
        return (
            math.sqrt(total / self.power) / self.eps if self.power else math.inf if total else 0.0
        )


class Pool:
    """One result over several calls, which share no rounding. Each finding is a sentence."""

    FEWEST = 4
    """Calls. A rounding that a whole call shares, such as that of a total, needs this many."""

    def __init__(self, calls: Sequence[Residual]) -> None:
        self._calls, self._first = calls, calls[0]
        slopes, count = [each.bias for each in calls], len(calls)
        self.bias = float(np.mean(slopes))
        spread = max(
            float(np.mean([each.bias_error for each in calls])),
            float(np.std(slopes, ddof=count > 1)),
        )
        self._bias_error = spread / math.sqrt(count)
        self._plain_bias = float(np.mean([each.plain_bias for each in calls]))
        self._limit = float(np.mean([each.bias_limit for each in calls]))
        self.rms = float(np.median([each.rms for each in calls]))
        # The median is not swayed by the one call in which a rounding crossed a jump.
        self.noise = float(np.median([each.noise for each in calls]))
        self._noisiest = max(self._first.places(), default=(0.0, ("value", 0, 0)))

    @property
    def is_settled(self) -> bool:
        """Whether more calls would change no finding."""
        is_unbiased = abs(self.bias) + 2 * self._bias_error < self._limit or self._is_as_plain
        is_hopeless = self._bias_error * math.sqrt(len(self._calls)) > 10 * (
            self._limit + abs(self.bias)
        )
        is_quiet = self.noise < NOISE / (1 if self._has_many else 2) or not self._is_harmful
        is_even = self._noisiest[0] < PLACE or (
            not self._first.is_half and self._noisiest[0] * self._first.baseline < _HARMLESS
        )
        has_enough = len(self._calls) >= self.FEWEST
        return bool(
            self.biased()
            or self.noisy()
            or ((is_unbiased or is_hopeless) and is_quiet and (is_even or has_enough))
        )

    def biased(self) -> str | None:
        count = len(self._calls)
        if count < self.FEWEST or self._is_as_plain:
            return None
        return self._bias_past(_sure(count) * self._bias_error)

    def noisy(self, fewest: int = FEWEST) -> str | None:
        is_sure = len(self._calls) >= fewest and self._has_many
        return self._noise_words() if is_sure and self.noise > NOISE and self._is_harmful else None

    def alone(self, independent: int) -> str | None:
        """Any finding from one call, whose elements have so many independent roundings."""
        shared, (noise, _) = self._first.baseline / math.sqrt(independent), self._noisiest
        is_noisy = independent >= _LANES and self.noisy(fewest=1)
        # With no second call to confirm it, the worst of many slices must be twice as bad.
        is_uneven = noise > 2 * PLACE and self._uneven_words(noise, 2 * PLACE)
        return (
            self._bias_past(_SURE * max(self._bias_error, shared)) or is_noisy or is_uneven or None
        )

    def noisy_among_few(self) -> str | None:
        """For one call with too few rows or elements for `alone` to judge its noise."""
        limit = NOISE * (_FEW_ROWS if self._has_many else _FEW_ELEMENTS)
        return self._noise_words() if self.noise > limit and self._is_harmful else None

    def outlying(self) -> str | None:
        """For one call with no bound on each element: an element or a row that is far off."""
        first, (bias, limit) = self._first, self._first.worst_row
        if abs(bias) > limit:
            return (
                f"has a row that is too {'large' if bias > 0 else 'small'} by {abs(bias):.3g} eps, "
                f"and the limit is {limit:.2g} eps"
            )
        if not first.peak > _PEAK:
            return None
        index = np.unravel_index(first.squared.argmax(), first.error.shape)
        is_harmful = abs(first.error[index]) > _HARMLESS * first.eps * np.abs(first.exact).max()
        words = (
            f"has {first.peak:.3g} times the plain formula's largest error at "
            f"{list(map(int, index))}, and the limit is {_PEAK} times"
        )
        return words if first.is_half or is_harmful else None

    def share_alone(self, independent: int) -> float:
        """How near one call comes to the limits of `alone`, which are at 1."""
        first = self._first
        doubt = _SURE * max(self._bias_error, first.baseline / math.sqrt(independent))
        noise = max(self.noise / NOISE, self._noisiest[0] / (2 * PLACE))
        if not first.is_half:
            noise = min(noise, self.rms / _HARMLESS)
        return max(noise, abs(self.bias) / (self._limit + doubt))

    def harmless_noise(self) -> str | None:
        is_noisy = self._has_many and self.noise > NOISE and self.rms > _WIDE_BIAS
        return self._noise_words() if is_noisy and not self._is_harmful else None

    def uneven(self) -> str | None:
        """The first call names a slice, and only the later ones can convict it."""
        noise, place = self._noisiest
        if noise < PLACE or len(self._calls) < self.FEWEST:
            return None
        later = [each for each in self._calls[1:] if each.error.shape == self._first.error.shape]
        again = min((each.noise_at(place) for each in later), default=0)
        return self._uneven_words(again)

    def _uneven_words(self, noise: float, limit: float = PLACE) -> str | None:
        if noise < PLACE or not (self._first.is_half or noise * self._first.baseline > _HARMLESS):
            return None
        kind, axis, index = self._noisiest[1]
        value = np.quantile(self._first.exact, (index + 0.5) / _STRETCHES) if kind == "value" else 0
        where = _PLACES[kind].format(axis=axis, index=index, value=value)
        return (
            f"has {noise:.2g} times the plain formula's error {where}, and the limit is {limit:g}"
        )

    @property
    def _has_many(self) -> bool:
        return sum(each.elements for each in self._calls) >= _LANES

    @property
    def _is_harmful(self) -> bool:
        return self._first.is_half or self.rms > _HARMLESS

    @property
    def _is_as_plain(self) -> bool:
        is_sure = abs(self._plain_bias) > _SURE * self._bias_error
        return is_sure and abs(self.bias - self._plain_bias) < _NEAR_PLAIN

    def _bias_past(self, doubt: float) -> str | None:
        if not abs(self.bias) - doubt > self._limit:
            return None
        return (
            f"is too {'large' if self.bias > 0 else 'small'} by {abs(self.bias):.3g} eps "
            f"({100 * abs(self.bias) * self._first.eps:.2g}%) on average, and the limit is "
            f"{self._limit:.2g} eps"
        )

    def _noise_words(self) -> str:
        return (
            f"has an RMS error of {self.rms:.3g} eps, which is {self.noise:.3g} times the plain "
            f"formula's, and the limit is {NOISE:g} times"
        )


def _sure(calls: int) -> float:
    """Standard errors, widened as Student's t is for a spread that comes from few calls."""
    return _SURE * (1 + 8 / math.pow(max(calls - 1, 1), 1.5))


def _rms(values: Array) -> float:
    return math.sqrt(np.vdot(values, values) / max(values.size, 1))
