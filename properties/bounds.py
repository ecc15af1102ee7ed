"""The error that a numerically stable algorithm may make, element by element:

    |got − exact| ≤ 16 · (u·|exact| + moved + u·cancelled) + underflow

Each op gives `moved` and `cancelled` in closed form. This module does the rest.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mathcheck import reference
from mathcheck.judging.precision import (
    FIRST_ORDER,
    MARGIN,
    ROUNDING,
    Array,
    Precision,
    is_real,
    widen,
)
from mathcheck.judging.residuals import Baseline
from mathcheck.properties.inputs.cases import Case
from mathcheck.properties.inputs.forms import Axis, Options
from mathcheck.properties.oracle import Estimate, Expected


@dataclass(frozen=True)
class Given:
    """One use of an op: its arguments in float64, its axis and options, and the precision."""

    args: tuple[Array, ...]
    axis: Axis
    options: Options
    precision: Precision
    kept: Array | bool = True
    """Which samples count towards a loss."""

    @classmethod
    def of(cls, case: Case) -> "Given":
        form, kept = case.form, True
        for argument, values in zip(form.arguments, case.wide, strict=False):
            kept = kept & argument.domain.counted(values)  # type: ignore[assignment]
        return cls(case.wide, form.axis, form.options, form.precision, kept)

    @property
    def reduction(self) -> str:
        return str(self.options.get("reduction", "none"))

    def divisor(self, shape: tuple[int, ...]) -> int:
        """What the reduction divides the sum of per-sample losses by."""
        return int(np.broadcast_to(self.kept, shape).sum()) if self.reduction == "mean" else 1

    def reduce(self, losses: Array) -> Array:
        """Apply the reduction to per-sample values."""
        if self.reduction == "none":
            return losses
        return np.asarray(np.sum(losses, dtype=np.float64) / self.divisor(np.shape(losses)))

    def spread(self, cotangent: Array, shape: tuple[int, ...]) -> Array:
        """The cotangent that reaches each sample through the reduction."""
        return np.broadcast_to(cotangent / np.float64(self.divisor(shape)), shape)

    def unreduced(self, values: Array) -> Array:
        """Per-sample values, shaped to broadcast against the first argument."""
        return values if self.axis is None else np.expand_dims(values, self.axis)


@dataclass(frozen=True)
class Terms:
    """An op's part of the bound. Where it is not finite, libraries differ and any result passes.

    `moved` is how far the exact answer moves when the inputs move by a rounding. `cancelled` is
    the largest term that the accepted formula cancels. `u` replaces the precision's own.
    `rounded` is the size of any step of the plain formula whose rounding far outweighs the
    result's.
    """

    moved: Array | float = 0.0
    cancelled: Array | float = 0.0
    u: float | None = None
    rounded: Array | float = 0.0


def no_terms(given: Given, *arrays: Array) -> Terms:
    """The bound of an op that is accurate relative to its result."""
    return Terms()


@dataclass(frozen=True)
class Derived:
    """The oracle of a catalogued op: its reference function, and its terms in closed form.

    `bound(given, exact, *args)` sees one value per sample. `gradient_bound(given, g, *args)` sees
    the size of each sample's cotangent, and returns terms for each gradient.
    """

    function: Callable[..., Any]
    bound: Callable[..., Terms] = no_terms
    gradient_bound: Callable[..., Terms | tuple[Terms, ...]] = no_terms
    along_axis: bool = True
    has_products: bool = False
    """Whether it multiplies matrices."""
    caveats = ()

    def why_no_gradients(self, given: bool) -> None:
        return None

    def keywords(self, given: Given) -> dict[str, Any]:
        return {**given.options, "axis": given.axis} if self.along_axis else dict(given.options)

    def exact(self, given: Given) -> Array:
        return np.asarray(self.function(*given.args, **self.keywords(given)))

    def values(self, case: Case) -> Iterator[Estimate]:
        yield Estimate({"result": self._result(Given.of(case))})

    def _result(self, given: Given) -> Expected:
        exact = self.exact(_per_sample(given))
        given = self._counted(given)
        each = _expected(given.precision, exact, self.bound(given, exact, *given.args))
        if given.reduction == "none":
            return each
        # A sample that overflows alone spoils the total in any implementation.
        allowed = np.where(np.abs(exact) < given.precision.max / 4, each.allowed, np.inf)
        summing = MARGIN * given.precision.over(exact.size).u * np.abs(exact)
        allowed = given.reduce(np.where(given.kept, allowed + summing, 0))
        cancelled = given.reduce(np.broadcast_to(each.cancelled, exact.shape))
        return Expected(self.exact(given), allowed + given.precision.underflow, cancelled)

    def gradients(self, case: Case) -> Iterator[Estimate]:
        given, (cotangent,) = Given.of(case), map(widen, case.cotangents.values())
        # What underflows before the cotangent multiplies it is lost that many times over.
        underflow = given.precision.underflow * max(1, float(np.abs(cotangent).max(initial=0)))
        precision = replace(self._counted(given).precision, underflow=underflow)
        exact, terms = self._vjp(case), self._gradient_terms(case)
        yield Estimate({name: _expected(precision, exact[name], terms[name]) for name in terms})

    def baselines(self, case: Case, exact: Mapping[str, Array], jumps: bool) -> dict[str, Baseline]:
        """What a rounding of each input does to the true formula, drawn far smaller and scaled
        up."""
        rng, precision = np.random.default_rng(0), case.form.precision
        operands = precision.operands * self.has_products
        shaken = case.with_arrays(
            {
                name: widen(x) + FIRST_ORDER * rng.uniform(-1, 1, x.shape) * _room(case, name)
                for name, x in case.arrays.items()
                if is_real(x)
            }
        )
        moved = self._vjp(shaken) if case.cotangents else {"result": self.exact(Given.of(shaken))}
        terms, given = self._gradient_terms(case) if case.cotangents else {}, Given.of(case)
        if not (
            case.cotangents or self.along_axis or self.has_products or given.reduction != "none"
        ):
            # An elementwise formula, such as ½·x·(1 + erf), rounds the term that it cancels.
            cancelled = self.bound(given, exact["result"], *given.args).cancelled
            terms = {"result": Terms(rounded=cancelled / 2)}
        size, baselines = ROUNDING * precision.eps + operands, {}
        for name, true in exact.items():
            rounded = terms[name].rounded * rng.uniform(-1, 1, true.shape) if terms else 0
            error = size * ((moved[name] - true) / FIRST_ORDER + rounded)
            # A weight's gradient, like a mean loss, sums over all that its own shape lacks.
            summed = max(case.wide[0].size // true.size, self._counted(given).precision.terms)
            longest = max(n for x in case.wide for n in x.shape) if self.has_products else 1
            baselines[name] = Baseline(error, max(summed, longest), operands)
        return baselines

    def _vjp(self, case: Case) -> dict[str, Array]:
        given, (cotangent,) = Given.of(case), map(widen, case.cotangents.values())
        name, keywords = self.function.__name__, self.keywords(given)
        exact = reference.vjp(name, *given.args, cotangent=cotangent, **keywords)
        return dict(zip(case.args, exact, strict=False))

    def _gradient_terms(self, case: Case) -> dict[str, Terms]:
        given, (cotangent,) = self._counted(Given.of(case)), map(widen, case.cotangents.values())
        if given.reduction != "none":
            cotangent = given.spread(cotangent, self._samples(given))
        # Adding `tiny` allows for a cotangent that underflows on its way, whatever multiplies it.
        terms = self.gradient_bound(given, np.abs(cotangent) + given.precision.tiny, *given.args)
        each = terms if isinstance(terms, tuple) else (terms,)
        return dict(zip(case.form.inputs, each, strict=False))

    def _samples(self, given: Given) -> tuple[int, ...]:
        """The shape of the per-sample losses."""
        shape = given.args[0].shape
        summed = self._summed_axes(given)
        return tuple(size for axis, size in enumerate(shape) if axis not in summed)

    def _summed_axes(self, given: Given) -> list[int]:
        if not self.along_axis:
            return []
        axes = range(given.args[0].ndim)
        if given.axis is None:
            return list(axes)
        return [
            axes[axis] for axis in (given.axis if isinstance(given.axis, tuple) else [given.axis])
        ]

    def _counted(self, given: Given) -> Given:
        terms = math.prod(given.args[0].shape[axis] for axis in self._summed_axes(given))
        return replace(given, precision=given.precision.over(terms))


def _room(case: Case, name: str) -> Array:
    """What a rounding of an argument is relative to. It must stay in its domain."""
    x = widen(case.arrays[name])
    room = case.form.named[name].domain.room(x)
    return np.abs(x) if isinstance(room, float) else np.minimum(np.abs(x), room / FIRST_ORDER**0.5)


def _per_sample(given: Given) -> Given:
    if given.reduction == "none":
        return given
    return replace(given, options={**given.options, "reduction": "none"})


def _expected(precision: Precision, exact: Array, terms: Terms) -> Expected:
    exact, u = np.asarray(exact), terms.u or precision.u
    # An infinite answer, such as the log-probability of a masked class, keeps a finite allowance.
    size = np.minimum(np.abs(exact), precision.max)
    allowed = MARGIN * (u * size + u * terms.cancelled + terms.moved) + precision.underflow
    return Expected(exact, np.asarray(allowed), terms.cancelled)
