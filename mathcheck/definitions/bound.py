"""The oracle for a user's definition: its value in float64, and a bound from running it with noise.

    allowed = 4 · (max over samples of |sample − exact| + 4 · own + δ · |exact|) + underflow

A sample has a random error of up to δ on every input and every arithmetic result. `own` is the
definition's error in float32, which shows what happens inside library calls.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from mathcheck.frameworks.noise import Noise
from mathcheck.properties.bounds import Expected, Given
from mathcheck.properties.laws.trial import matching
from mathcheck.properties.precision import Array, Precision, is_real

Run = Callable[..., tuple[tuple[Array, ...], bool]]

_FLOAT32, _FLOAT64 = Precision.of("float32"), Precision.of("float64")
_MARGIN = 4

_SMOOTH_STEPS = {0: np.inf, 4: 300, 16: 10, 64: 2, 256: 1}
"""After so many samples, the largest error, in allowances, that more samples might still cover."""

_JUMPY_STEPS = (0, 4, 16, 64, 256, 1024)
"""At a discontinuity only a rare sample lands on the kernel's side, so no error is too large."""


@dataclass
class Traced:
    """Samples only widen the bound, so it stops drawing them once the result is inside."""

    run: Run
    find_gradient_run: Callable[[], Run | None]
    is_traceable: bool
    cost = 4
    _last: tuple[Given, tuple[Array, ...] | None] | None = None
    _shown_wrong: set[bool] = field(default_factory=set)

    @cached_property
    def _gradient_run(self) -> Run | None:
        return self.find_gradient_run()

    @property
    def differentiates(self) -> bool:
        return self._gradient_run is not None

    def caveats(self) -> list[str]:
        escaped = (
            "the definition's own steps, which cannot be traced (np.asarray and np.zeros "
            "hide them); its bound is looser, and comes from its inputs and its float32 error"
        )
        return [] if self.is_traceable else [escaped]

    def accepts(self, given: Given) -> bool:
        return self._exact(given) is not None

    def values(self, given: Given, got: tuple[Array, ...] = ()) -> tuple[Expected, ...]:
        exact = self._exact(given)
        if exact is None:
            raise ValueError("the definition raises on this input")
        return self._bound(_Sampler(self.run, given, (), exact, self.is_traceable), got)

    def gradients(
        self, given: Given, cotangents: tuple[Array, ...], got: tuple[Array, ...] = ()
    ) -> tuple[Expected, ...]:
        assert self._gradient_run
        exact = self._gradient_run(given.args, cotangents, given.precision, _FLOAT64)[0]
        sampler = _Sampler(self._gradient_run, given, cotangents, exact, is_traceable=True)
        # Where a value overflows, autodiff can make a finite gradient of it that means nothing.
        if not all(np.isfinite(each).all() for each in self._exact(given) or ()):
            return tuple(Expected(each, np.full(each.shape, np.inf)) for each in exact)
        return self._bound(sampler, got)

    def _exact(self, given: Given) -> tuple[Array, ...] | None:
        if self._last is None or self._last[0] is not given:
            try:
                self._last = given, self.run(given.args, (), given.precision, _FLOAT64)[0]
            except Exception:  # The definition says what is valid.
                self._last = given, None
        return self._last[1]

    def _bound(self, sampler: "_Sampler", got: Sequence[Array]) -> tuple[Expected, ...]:
        if not got or any(a.shape != b.shape for a, b in zip(got, sampler.exact, strict=False)):
            return sampler.expected()
        of_gradient, precision = bool(sampler.cotangents), sampler.given.precision
        for count in _JUMPY_STEPS:
            sampler.draw(count)
            expected = sampler.expected()
            claims = [matching(*pair, precision) for pair in zip(got, expected, strict=False)]
            if max(claim.share for claim in claims) <= (1 if count else 0.25):
                return expected
            # No sample makes up for a NaN.
            share = max(
                float(claim.shares.max(where=np.isfinite(claim.got), initial=0)) for claim in claims
            )
            if count and share <= 1:
                break
            if not sampler.jumps and share > _SMOOTH_STEPS[count]:
                break
            # Once the verdict is settled, only the example is at stake.
            is_settled = of_gradient in self._shown_wrong
            if is_settled and count >= (64 if sampler.size < 1000 else 4):
                break
        self._shown_wrong.add(of_gradient)
        return expected


class _Sampler:
    """How far the definition's results have moved, over the samples so far."""

    def __init__(
        self,
        run: Run,
        given: Given,
        cotangents: Sequence[Array],
        exact: Sequence[Array],
        is_traceable: bool,
    ) -> None:
        self._run, self.given, self.cotangents, self.exact = run, given, cotangents, exact
        self._is_traceable, self._count, self.jumps = is_traceable, 0, not is_traceable
        self.size = max(values.size for values in given.args)
        precision = given.precision
        u = precision.over(max(n for values in given.args for n in (1, *values.shape))).u
        self._delta = u if precision.eps > _FLOAT32.eps else 4 * u
        self._moved: list[Any] = [0.0] * len(exact)
        self._floor: list[Any] = [0.0] * len(exact)

    def expected(self) -> tuple[Expected, ...]:
        underflow = self.given.precision.underflow * _MARGIN
        expected = []
        for exact, moved, floor in zip(self.exact, self._moved, self._floor, strict=True):
            if self.cotangents:
                # A fused backward pass rounds apart what autodiff cancels exactly, wherever that
                # is.
                moved = np.maximum(moved, _finite(np.asarray(moved)).max(initial=0) / 4)
            rounding = self._delta * np.abs(exact) * is_real(exact)
            allowed = np.asarray(_MARGIN * (moved + floor + rounding) + underflow)
            expected.append(Expected(exact, allowed, cancelled=moved / self._delta))
        return tuple(expected)

    def draw(self, count: int) -> None:
        if count and not self._count:
            self._floor = list(self._own(self.given.args, self.exact))
            if self.cotangents:
                self._floor = [a + b for a, b in zip(self._floor, self._saturation(), strict=True)]
        for index in range(self._count, count):
            self._sample(Noise(np.random.default_rng(index // 2), self._delta * (-1) ** index))
        self._count = count

    def _sample(self, noise: Noise) -> None:
        if self.given.precision.name == "float16":
            noise.subnormal = self.given.precision.subnormal
        args = [
            self._disturbed(values, noise) if is_real(values) else values
            for values in self.given.args
        ]
        sample = self._attempt(args, _FLOAT64, noise if self._is_traceable else None)
        self.jumps |= noise.jumps
        if sample is not None:
            own = [0.0] * len(sample) if self._is_traceable else self._own(args, sample)
            for i, (values, extra) in enumerate(zip(sample, own, strict=True)):
                # A NaN, from an overflow on the way, stays: that element is not judged.
                self._moved[i] = np.maximum(
                    self._moved[i], _distance(values, self.exact[i]) + extra
                )

    def _disturbed(self, values: Array, noise: Noise) -> Array:
        disturbed = noise.disturbed(values)
        # At a kink or a tie at 0, the slope or the index of either side is right.
        if self.cotangents or not all(map(is_real, self.exact)):
            step = np.copysign(1e-30, noise.delta * noise.rng.uniform(-1, 1, values.shape))
            return np.where(
                values == 0,
                step if values.min() < 0 or not values.any() else np.abs(step),
                disturbed,
            )
        return disturbed

    def _own(self, args: Sequence[Array], exact: Sequence[Array]) -> Iterator[Array | float]:
        # Untraced, the rounding of each step to a half dtype must come from here as well.
        scale = self.given.precision.eps / _FLOAT32.eps
        scale = 4 * min(scale, 1) if self._is_traceable or scale <= 1 else scale
        narrow = self._attempt(args, _FLOAT32)
        for i, values in enumerate(exact):
            yield 0.0 if narrow is None else scale * _finite(_distance(narrow[i], values))

    def _saturation(self) -> Iterator[Array | float]:
        """A sound gradient, such as y · (1 − y), is off by a rounding of its unsaturated size."""
        args = self.given.args
        for i, position in enumerate(
            position for position, values in enumerate(args) if is_real(values)
        ):
            tamed = self._attempt(
                [*args[:position], args[position].clip(-1, 1), *args[position + 1 :]], _FLOAT64
            )
            yield 0.0 if tamed is None else 4 * self._delta * _finite(np.abs(tamed[i]))

    def _attempt(
        self, args: Sequence[Array], working: Precision, noise: Noise | None = None
    ) -> tuple[Array, ...] | None:
        try:
            results = self._run(args, self.cotangents, self.given.precision, working, noise)[0]
        except Exception:  # Noise can push an input past one of the definition's own checks.
            return None
        return (
            results
            if [each.shape for each in results] == [each.shape for each in self.exact]
            else None
        )


def _distance(first: Array, second: Array) -> Array:
    return np.where(first == second, 0, np.abs(np.subtract(first, second, dtype=np.float64)))


def _finite(values: Array) -> Array:
    return np.where(np.isfinite(values), values, 0)
