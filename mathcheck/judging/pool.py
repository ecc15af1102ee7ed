"""The errors of one result over several calls, and the limits that they break."""

import math
from collections.abc import Sequence

import numpy as np

from mathcheck.judging.precision import in_eps
from mathcheck.judging.residuals import LANES, STRETCHES, Residual, standard_errors
from mathcheck.judging.thresholds import THRESHOLDS

_NEAR_PLAIN = 0.35
"""A bias this near that of the plain formula, in eps, comes from its rounded constants."""

_PLACES = {
    "index": "at index {index} along axis {axis}",
    "lane": f"at index {{index}} of every {LANES} along axis {{axis}}",
    "value": "where it is about {value:.2g}",
}


class Pool:
    """One result over several calls, which share no rounding. Each violation is a sentence."""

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
        """Whether more calls would change no verdict."""
        is_unbiased = abs(self.bias) + 2 * self._bias_error < self._limit or self._is_as_plain
        is_hopeless = self._bias_error * math.sqrt(len(self._calls)) > 10 * (
            self._limit + abs(self.bias)
        )
        is_quiet = (
            self.noise < THRESHOLDS.noise / (1 if self._has_many else 2) or not self._is_harmful
        )
        is_even = self._noisiest[0] < THRESHOLDS.place or (
            not self._first.is_half
            and self._noisiest[0] * self._first.baseline < THRESHOLDS.harmless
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
        return self._bias_past(standard_errors(count) * self._bias_error)

    def noisy(self, fewest: int = FEWEST) -> str | None:
        is_sure = len(self._calls) >= fewest and self._has_many
        return (
            self._noise_words()
            if is_sure and self.noise > THRESHOLDS.noise and self._is_harmful
            else None
        )

    def single_call_violation(self, independent: int) -> str | None:
        """Any violation in one call, whose elements have so many independent roundings."""
        shared, (noise, _) = self._first.baseline / math.sqrt(independent), self._noisiest
        is_noisy = independent >= LANES and self.noisy(fewest=1)
        # With no second call to confirm it, the worst of many slices must be twice as bad.
        is_uneven = noise > 2 * THRESHOLDS.place and self._uneven_words(noise, 2 * THRESHOLDS.place)
        return (
            self._bias_past(THRESHOLDS.sure * max(self._bias_error, shared))
            or is_noisy
            or is_uneven
            or None
        )

    def noisy_among_few(self) -> str | None:
        """For one call with too few rows or elements to judge its noise more sharply."""
        limit = THRESHOLDS.noise_of_few_rows if self._has_many else THRESHOLDS.noise_of_few_elements
        return self._noise_words() if self.noise > limit and self._is_harmful else None

    def outlying(self) -> str | None:
        """For one call with no bound on each element: an element or a row that is far off."""
        first, (bias, limit) = self._first, self._first.worst_row
        if abs(bias) > limit:
            return (
                f"has a row that is too {'large' if bias > 0 else 'small'} by "
                f"{in_eps(abs(bias), first.eps)}, and the limit is {in_eps(limit, first.eps)}"
            )
        if not first.peak > THRESHOLDS.peak:
            return None
        index = np.unravel_index(first.squared.argmax(), first.error.shape)
        is_harmful = (
            abs(first.error[index]) > THRESHOLDS.harmless * first.eps * np.abs(first.exact).max()
        )
        words = (
            f"has {first.peak:.3g} times the plain formula's largest error at "
            f"{list(map(int, index))}, and the limit is {THRESHOLDS.peak} times"
        )
        return words if first.is_half or is_harmful else None

    def single_call_share(self, independent: int) -> float:
        """How near one call comes to the limits of `single_call_violation`, which are at 1."""
        first = self._first
        doubt = THRESHOLDS.sure * max(self._bias_error, first.baseline / math.sqrt(independent))
        noise = max(self.noise / THRESHOLDS.noise, self._noisiest[0] / (2 * THRESHOLDS.place))
        if not first.is_half:
            noise = min(noise, self.rms / THRESHOLDS.harmless)
        return max(noise, abs(self.bias) / (self._limit + doubt))

    def harmless_noise(self) -> str | None:
        is_noisy = (
            self._has_many and self.noise > THRESHOLDS.noise and self.rms > THRESHOLDS.wide_bias
        )
        return self._noise_words() if is_noisy and not self._is_harmful else None

    def uneven(self) -> str | None:
        """The first call names a slice, and only the later ones can convict it."""
        noise, place = self._noisiest
        if noise < THRESHOLDS.place or len(self._calls) < self.FEWEST:
            return None
        later = [each for each in self._calls[1:] if each.error.shape == self._first.error.shape]
        again = min((each.noise_at(place) for each in later), default=0)
        return self._uneven_words(again)

    def _uneven_words(self, noise: float, limit: float = THRESHOLDS.place) -> str | None:
        if noise < THRESHOLDS.place or not (
            self._first.is_half or noise * self._first.baseline > THRESHOLDS.harmless
        ):
            return None
        kind, axis, index = self._noisiest[1]
        value = np.quantile(self._first.exact, (index + 0.5) / STRETCHES) if kind == "value" else 0
        where = _PLACES[kind].format(axis=axis, index=index, value=value)
        return (
            f"has {noise:.2g} times the plain formula's error {where}, and the limit is {limit:g}"
        )

    @property
    def _has_many(self) -> bool:
        return sum(each.elements for each in self._calls) >= LANES

    @property
    def _is_harmful(self) -> bool:
        return self._first.is_half or self.rms > THRESHOLDS.harmless

    @property
    def _is_as_plain(self) -> bool:
        is_sure = abs(self._plain_bias) > THRESHOLDS.sure * self._bias_error
        return is_sure and abs(self.bias - self._plain_bias) < _NEAR_PLAIN

    def _bias_past(self, doubt: float) -> str | None:
        if not abs(self.bias) - doubt > self._limit:
            return None
        return (
            f"is too {'large' if self.bias > 0 else 'small'} by "
            f"{in_eps(abs(self.bias), self._first.eps)} on average, and the limit is "
            f"{in_eps(self._limit, self._first.eps)}"
        )

    def _noise_words(self) -> str:
        return (
            f"has an RMS error of {in_eps(self.rms, self._first.eps)}, "
            f"which is {self.noise:.3g} times the plain "
            f"formula's, and the limit is {THRESHOLDS.noise:g} times"
        )
