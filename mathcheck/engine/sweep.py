"""Tries a one-argument op on every finite value of a dtype."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import reduce

import numpy as np

from mathcheck.engine.bind import bind
from mathcheck.engine.kernel import BoundKernel
from mathcheck.engine.target import Target
from mathcheck.errors import CannotCheck
from mathcheck.frameworks.state import isolated
from mathcheck.judging.precision import Array, Precision
from mathcheck.properties.inputs.cases import Case
from mathcheck.properties.inputs.probes import ordinary
from mathcheck.properties.inputs.regimes import LARGEST
from mathcheck.properties.laws.law import Broken
from mathcheck.properties.laws.trial import Trial
from mathcheck.properties.laws.universal import has_right_shape

ULP_EDGES = (0.5, 1, 2, 4, 16, 256, 65536)
"""The histogram counts errors up to each of these, and then the rest."""

_BLOCK = 2**15
"""Values for each call: few enough that the temporaries stay in cache."""
_PART = 2**23


@dataclass(frozen=True, order=True)
class Worst:
    """The element with the largest `measure`."""

    measure: float = 0.0
    x: float = 0.0
    got: float = 0.0
    exact: float = 0.0
    allowed: float = 0.0


@dataclass(frozen=True)
class Sweep:
    """The errors on a stretch of values. Stretches add up with `+`."""

    histogram: tuple[int, ...] = (0,) * (len(ULP_EDGES) + 1)
    binades: tuple[tuple[float, float], ...] = field(default=(), repr=False)
    """For each signed power of two, the worst error in ULP from there to the next."""
    worst: Worst = Worst()
    """By error in ULP."""
    tightest: Worst = Worst()
    """By share of the bound, up to |x| = 1e4."""
    wrong: int = 0
    """How many results up to |x| = 1e4 are outside the bound."""
    wrong_from: float = math.inf
    """The smallest |x| past 1e4 whose result is outside the bound."""
    imprecise: tuple[str, ...] = ()
    """What the laws of bias, noise and place found, each value being within the bound."""

    @property
    def ok(self) -> bool:
        return not (self.wrong or self.imprecise)

    @property
    def values(self) -> int:
        return sum(self.histogram)

    def __add__(self, other: "Sweep") -> "Sweep":
        return Sweep(
            tuple(a + b for a, b in zip(self.histogram, other.histogram, strict=True)),
            tuple(dict(sorted(self.binades + other.binades)).items()),
            max(self.worst, other.worst),
            max(self.tightest, other.tightest),
            self.wrong + other.wrong,
            min(self.wrong_from, other.wrong_from),
            self.imprecise + other.imprecise,
        )


def parts(dtype: str) -> list[range]:
    """The bit patterns of a dtype, in pieces that can be swept apart."""
    if dtype == "float64":
        raise CannotCheck(
            "float64 has 2⁶⁴ values, and the limit for a sweep is the 2³² of float32."
        )
    patterns = 256 ** Precision.of(dtype).dtype.itemsize
    return [range(start, min(start + _PART, patterns)) for start in range(0, patterns, _PART)]


def total(sweeps: Iterable[Sweep]) -> Sweep:
    return reduce(Sweep.__add__, sweeps, Sweep())


@isolated()
def bind_for_sweep(target: Target) -> BoundKernel:
    if len(target.op.signature.names) > 1 or target.op.signature.axes:
        raise CannotCheck(
            f"Only an elementwise op of one argument can be swept, and {target.op.name} is none."
        )
    return bind(replace(target, gradients=False))


@isolated()
def sweep_part(kernel: BoundKernel, patterns: range) -> Sweep:
    dtype = kernel.forms[0].dtype.dtype
    blocks = (patterns[start : start + _BLOCK] for start in range(0, len(patterns), _BLOCK))
    values = (
        np.arange(block.start, block.stop, dtype=np.uint32).astype(f"u{dtype.itemsize}").view(dtype)
        for block in blocks
    )
    swept = total(_sweep_block(kernel, x) for each in values if (x := each[np.isfinite(each)]).size)
    return (
        swept if patterns.start or swept.wrong else replace(swept, imprecise=_imprecision(kernel))
    )


def _imprecision(kernel: BoundKernel) -> tuple[str, ...]:
    """Most values of a dtype are tiny or huge, so these laws get a normal sample of their own."""
    laws = [law for law in kernel.target.op.laws if law.gate or (law.ordinary and not law.note)]
    for recipe in ordinary(kernel.forms[:1], sparing=True):
        if failures := Trial(kernel, recipe.build()).judge(laws).failures:
            return tuple(each.detail for each in failures.values())
    return ()


def _sweep_block(kernel: BoundKernel, x: Array) -> Sweep:
    form = min(kernel.forms, key=lambda form: form.rank)
    trial = Trial(kernel, Case.of(form, [x.reshape(*[1] * (form.rank - 1), -1)]))
    try:
        has_right_shape.check(trial)
    except Broken as error:
        raise Broken(f"on the values from {x[0]} to {x[-1]}, {error}") from error
    (claim,), precision = trial.value_claims, trial.given.precision
    x, got, exact, allowed, shares = (
        each.reshape(-1)
        for each in (trial.args[0], claim.got, claim.expected, claim.allowed, claim.shares)
    )
    ulp = np.abs(got - exact) / precision.spacing(exact)
    if not np.isfinite(ulp.max()):
        ulp = np.where(np.isfinite(ulp), ulp, np.where(shares > 1, np.inf, 0))

    def worst(measure: Array) -> Worst:
        at = measure.argmax()
        return Worst(*(float(each[at]) for each in (measure, x, got, exact, allowed)))

    by_ulp, size = worst(ulp), np.abs(x)
    above = [
        x.size,
        *(int(np.count_nonzero(ulp > edge)) if by_ulp.measure > edge else 0 for edge in ULP_EDGES),
        0,
    ]
    # Within a block the sign is the same and the magnitude rises.
    brought = int(np.searchsorted(size, LARGEST, "right"))
    low, high = np.floor(np.log2(np.maximum(size[[0, -1]], precision.tiny / 2)))
    powers = np.exp2(np.arange(low, high + 1))
    binades = np.maximum.reduceat(ulp, np.r_[0, np.searchsorted(size, powers[1:])])
    beyond = np.flatnonzero(shares[brought:] > 1) if claim.share > 1 else x[:0]
    return Sweep(
        tuple(map(int, -np.diff(above))),
        tuple(zip(np.copysign(powers, x[-1]).tolist(), binades.tolist(), strict=True)),
        by_ulp,
        worst(shares[:brought]) if brought else Worst(),
        int(np.count_nonzero(shares[:brought] > 1)) if claim.share > 1 else 0,
        float(size[brought + beyond[0]]) if len(beyond) else math.inf,
    )
