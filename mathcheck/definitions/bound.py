"""The oracle for a user's definition: its value in float64, and a bound from running it with noise.

    allowed = 4 · (max over samples of |sample − exact| + 4 · own + δ · |exact|) + underflow

A sample has a random error of up to δ on every input and every arithmetic result. `own` is the
definition's error in float32, which shows what happens inside library calls.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mathcheck.definitions.definition import Definition
from mathcheck.frameworks.noise import Noise
from mathcheck.properties.inputs.cases import Case
from mathcheck.properties.laws.law import Inapplicable
from mathcheck.properties.oracle import Estimate, Expected
from mathcheck.properties.precision import FLOAT32, FLOAT64, Array, Precision, is_real, widen

Results = dict[str, Array]

_MARGIN = 4

_REACH = {4: 300, 16: 10, 64: 2, 256: 0, 1024: 0}
"""After so many samples, the largest error, in allowances, that more samples might still cover."""

_MOST_SAMPLES = max(_REACH)
"""At a discontinuity only a rare sample lands on the kernel's side, so no error is too large."""


@dataclass
class Traced:
    definition: Definition
    find_differentiable: Callable[[], Definition | None]
    is_traceable: bool

    @cached_property
    def _differentiable(self) -> Definition | None:
        return self.find_differentiable()

    @property
    def differentiates(self) -> bool:
        return self._differentiable is not None

    @property
    def caveats(self) -> list[str]:
        escaped = (
            "the definition's own steps, which cannot be traced (np.asarray and np.zeros "
            "hide them); its bound is looser, and comes from its inputs and its float32 error"
        )
        return [] if self.is_traceable else [escaped]

    def values(self, case: Case) -> Iterator[Estimate]:
        return _Sampler(self.definition, case.without_cotangents(), self.is_traceable).estimates()

    def gradients(self, case: Case) -> Iterator[Estimate]:
        assert self._differentiable
        # Where a value overflows, autodiff can make a finite gradient of it that means nothing.
        if not all(np.isfinite(y.exact).all() for y in next(self.values(case)).expected.values()):
            raise Inapplicable
        return _Sampler(self._differentiable, case, is_traceable=True).estimates()


class _Sampler:
    """How far the definition's results have moved, over the samples so far."""

    def __init__(self, definition: Definition, case: Case, is_traceable: bool) -> None:
        self._definition, self._case, self._precision = definition, case, case.form.precision
        try:
            self._exact = definition.run(case)[0]
        except Exception as error:  # The definition says what is valid.
            raise Inapplicable from error
        self._is_traceable, self._jumps = is_traceable, not is_traceable
        u = self._precision.over(max(n for values in case.wide for n in (1, *values.shape))).u
        self._delta = u if self._precision.eps > FLOAT32.eps else 4 * u
        self._moved: dict[str, Any] = dict.fromkeys(self._exact, 0.0)
        self._floor = dict(self._moved)

    def estimates(self) -> Iterator[Estimate]:
        yield Estimate(self._expected(), np.inf)
        self._floor = self._own(self._case, self._exact)
        if self._case.cotangents:
            self._floor = {name: own + self._saturation(name) for name, own in self._floor.items()}
        for count in range(1, _MOST_SAMPLES + 1):
            rng = np.random.default_rng((count - 1) // 2)
            self._sample(Noise(rng, -self._delta * (-1) ** count))
            if count in _REACH:
                reach = np.inf if self._jumps and count < _MOST_SAMPLES else _REACH[count]
                yield Estimate(self._expected(), reach, 1 + count)

    def _expected(self) -> dict[str, Expected]:
        expected = {}
        for name, exact in self._exact.items():
            moved = self._moved[name]
            if self._case.cotangents:
                # A fused backward pass rounds apart what autodiff cancels exactly, anywhere.
                moved = np.maximum(moved, _finite(np.asarray(moved)).max(initial=0) / 4)
            rounding = self._delta * np.abs(exact) * is_real(exact) + self._precision.underflow
            allowed = np.asarray(_MARGIN * (moved + self._floor[name] + rounding))
            expected[name] = Expected(exact, allowed, cancelled=moved / self._delta)
        return expected

    def _sample(self, noise: Noise) -> None:
        if self._precision.name == "float16":
            noise.subnormal = self._precision.subnormal
        reals = ((name, widen(x)) for name, x in self._case.args.items() if is_real(x))
        case = self._case.with_arrays({name: self._disturbed(x, noise) for name, x in reals})
        sample = self._attempt(case, FLOAT64, noise if self._is_traceable else None)
        self._jumps |= noise.jumps
        own = self._own(case, sample) if sample and not self._is_traceable else {}
        for name, values in sample.items():
            # A NaN, from an overflow on the way, stays: that element is not judged.
            moved = _distance(values, self._exact[name]) + own.get(name, 0)
            self._moved[name] = np.maximum(self._moved[name], moved)

    def _disturbed(self, values: Array, noise: Noise) -> Array:
        disturbed = noise.disturbed(values)
        # At a kink or a tie at 0, the slope or the index of either side is right.
        if self._case.cotangents or not all(map(is_real, self._exact.values())):
            step = np.copysign(1e-30, noise.delta * noise.rng.uniform(-1, 1, values.shape))
            nudged = step if values.min() < 0 or not values.any() else np.abs(step)
            return np.where(values == 0, nudged, disturbed)
        return disturbed

    def _own(self, case: Case, exact: Results) -> dict[str, Any]:
        # Untraced, the rounding of each step to a half dtype must come from here as well.
        scale = self._precision.eps / FLOAT32.eps
        scale = 4 * min(scale, 1) if self._is_traceable or scale <= 1 else scale
        narrow = self._attempt(case, FLOAT32) or exact
        return {name: scale * _finite(_distance(narrow[name], exact[name])) for name in exact}

    def _saturation(self, name: str) -> Array | float:
        """A sound gradient, such as y · (1 − y), is off by a rounding of its unsaturated size."""
        clipped = widen(self._case.args[name]).clip(-1, 1)
        tamed = self._attempt(self._case.with_arrays({name: clipped}), FLOAT64)
        return 4 * self._delta * _finite(np.abs(tamed[name])) if tamed else 0.0

    def _attempt(self, case: Case, working: Precision, noise: Noise | None = None) -> Results:
        try:
            results = self._definition.run(case, working, noise)[0]
        except Exception:  # Noise can push an input past one of the definition's own checks.
            return {}
        shapes = ([y.shape for y in each.values()] for each in (results, self._exact))
        return results if next(shapes) == next(shapes) else {}


def _distance(first: Array, second: Array) -> Array:
    return np.where(first == second, 0, np.abs(np.subtract(first, second, dtype=np.float64)))


def _finite(values: Array) -> Array:
    return np.where(np.isfinite(values), values, 0)
