"""A trial: one kernel on one case. Laws get it as `f`."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from mathcheck.properties.bounds import Given
from mathcheck.properties.claims import Claim
from mathcheck.properties.inputs.cases import Case
from mathcheck.properties.inputs.forms import shape_of
from mathcheck.properties.inputs.limits import Limits
from mathcheck.properties.inputs.regimes import LARGEST
from mathcheck.properties.laws.failure import Failure
from mathcheck.properties.laws.law import Broken, Inapplicable, Law
from mathcheck.properties.oracle import Estimate, Expected, Oracle
from mathcheck.properties.precision import Array, is_real, widen

_DERIVATIVE_SLACK = 4
"""The derivative of an approximation is further off than its value."""

_HASTY_RUNS = 16
"""Enough samples of a definition to settle all but ties among many elements."""


@dataclass(frozen=True)
class Outcome:
    """What a call gave: copies of its results by name, and the arrays that it changed.

    `reread` looks again at the very objects that it returned.
    """

    results: Mapping[str, Array]
    changed: tuple[str, ...]
    reread: Callable[[], Mapping[str, Array]]


class Kernel(Protocol):
    """The user's function, bound. A call raises `Broken` if it raises or returns no numbers."""

    @property
    def oracle(self) -> Oracle: ...

    @property
    def limits(self) -> Limits: ...

    def call(self, case: Case) -> Outcome: ...

    def differentiate(self, case: Case) -> Outcome: ...


class Trial:
    """The function, callable on float64 arrays, with all that is known of its result on one case.

    Nothing is computed until a law asks, and nothing twice. A `hasty` trial does not wait for the
    oracle's last estimates, so what it finds must be confirmed.
    """

    def __init__(self, kernel: Kernel, case: Case, hasty: bool = False) -> None:
        self.kernel, self.case, self.hasty = kernel, case, hasty
        self.args, self.given = case.wide, Given.of(case)
        self.axis, self.options, self.dtype = case.form.axis, case.form.options, case.form.dtype
        self.applied: list[Law] = []
        self.failures: dict[Law, Failure] = {}
        self.runs = 0
        """How often the oracle has run its formula."""
        self.is_final = True
        """Whether no later estimate could overturn what it found."""

    def __call__(self, *args: ArrayLike) -> Array:
        """The function's result in float64. Real arguments are rounded to the dtype first."""
        if len(args) == len(self.args) and all(
            a is b for a, b in zip(args, self.args, strict=True)
        ):
            return self.results[0]
        return self.on(*args).called().results[0]

    def judge(self, laws: Iterable[Law]) -> "Trial":
        """Apply laws, and record in `applied` and `failures` how that went."""
        closed = set()
        for law in laws if self.is_defined else ():
            if law.group in closed or (law.group == "identities" and not self.is_ordinary):
                continue
            try:
                failure = law.apply(self, self.case, self.args)
            except Inapplicable:
                continue
            self.applied.append(law)
            if failure:
                self.failures[law] = failure
                if law.gate and law.group == "values":
                    break
                if law.gate:
                    closed.add(law.group)
        return self

    def called(self) -> "Trial":
        """The trial, once the function has returned results of the right shapes.

        If it does not, the law that asked has nothing to say: the probes find that by themselves.
        """
        try:
            shapes = [values.shape for values in self.results]
        except Broken as error:
            raise Inapplicable from error
        if any(
            "?" not in dims and shape != shape_of(dims, self.case.sizes)
            for shape, dims in zip(shapes, self.case.form.outputs, strict=False)
        ):
            raise Inapplicable
        return self

    def on(self, *args: ArrayLike) -> "Trial":
        """The trial on other arguments, with a cotangent of ones."""
        pairs = zip(self.case.args.items(), args, strict=True)
        arrays = {name: np.asarray(new).astype(old.dtype, order="C") for (name, old), new in pairs}
        case = Case(self.case.form, arrays, unusual=self.case.unusual)
        if not self.kernel.limits.admits(case):
            raise Inapplicable
        ones = {
            name: np.ones(shape_of(case.form.named[name].dims, case.sizes), old.dtype)
            for name, old in self.case.cotangents.items()
        }
        return self.of(replace(case, cotangents=ones))

    def of(self, case: Case) -> "Trial":
        return Trial(self.kernel, case, self.hasty)

    def holds_exactly(self, values: Array) -> Array:
        """Which of the values the dtype holds without rounding."""
        return np.asarray(widen(self.dtype.round(values)) == values)

    @cached_property
    def n(self) -> int:
        """The length along the axis."""
        return int(self.args[0].shape[self.axis]) if isinstance(self.axis, int) else 1

    @cached_property
    def eps(self) -> float:
        """The dtype's epsilon, widened by any declared approximation."""
        return self.given.precision.eps + self.kernel.limits.rtol + self.kernel.limits.atol

    @cached_property
    def u(self) -> float:
        """`eps`, plus a share of what a sum along the axis loses."""
        return self.eps + self.given.precision.over(self.n).u - self.given.precision.eps

    @property
    def underflow(self) -> float:
        return self.given.precision.underflow + self.kernel.limits.atol

    @property
    def allowed(self) -> Array:
        """How far each element of the result may be from the truth."""
        first, limits = self._estimates[0], self.kernel.limits
        needs_result = first.reach or limits.rtol or limits.atol
        return (self.expected[0] if needs_result else next(iter(first.expected.values()))).allowed

    @cached_property
    def outcome(self) -> Outcome:
        return self.kernel.call(self.case.without_cotangents())

    @cached_property
    def results(self) -> tuple[Array, ...]:
        results = tuple(values.astype(np.float64) for values in self.outcome.results.values())
        for values in results:
            values.flags.writeable = False
        return results

    @cached_property
    def with_cotangents(self) -> Case:
        """The case, with each cotangent in the shape of its result."""
        if not self.case.cotangents:
            raise Inapplicable
        pairs = zip(self.case.cotangents.items(), self.results, strict=False)
        fitted = {name: np.resize(g, y.shape) for (name, g), y in pairs if g.shape != y.shape}
        return self.case.with_arrays(fitted) if fitted else self.case

    @cached_property
    def cotangents(self) -> tuple[Array, ...]:
        return tuple(map(widen, self.with_cotangents.cotangents.values()))

    @cached_property
    def backward(self) -> Outcome:
        return self.kernel.differentiate(self.with_cotangents)

    @cached_property
    def gradients(self) -> tuple[Array, ...]:
        return tuple(values.astype(np.float64) for values in self.backward.results.values())

    @property
    def expected(self) -> list[Expected]:
        return self._values[0]

    @property
    def value_claims(self) -> list[Claim]:
        return self._values[1]

    @property
    def expected_gradients(self) -> list[Expected]:
        return self._gradients[0]

    @property
    def gradient_claims(self) -> list[Claim]:
        return self._gradients[1]

    @cached_property
    def is_defined(self) -> bool:
        try:
            return bool(self.truth)
        except Inapplicable:
            return False

    @cached_property
    def truth(self) -> dict[str, Array]:
        """The exact results by name. It does not call the function."""
        return {name: each.exact for name, each in self._estimates[0].expected.items()}

    @cached_property
    def is_ordinary(self) -> bool:
        """Whether every element is judged, with no overflow or convention in the way."""
        return all(claim.judged.all() for claim in self.value_claims)

    @property
    def is_nearly_shaped(self) -> bool:
        """Whether the result has the right shape but for axes of length 1."""
        return self.results[0].squeeze().shape == next(iter(self.truth.values())).squeeze().shape

    @cached_property
    def _estimates(self) -> tuple[Estimate, Iterator[Estimate]]:
        later = self.kernel.oracle.values(self.case)
        return next(later), later

    @cached_property
    def _values(self) -> tuple[list[Expected], list[Claim]]:
        limits = self.kernel.limits
        if [each.shape for each in self.results] != [each.shape for each in self.truth.values()]:
            raise Inapplicable
        return self._settled(
            *self._estimates,
            dict(zip(self.truth, self.results, strict=True)),
            "{}",
            lambda each: limits.atol + limits.rtol * np.abs(each.exact),
        )

    @cached_property
    def _gradients(self) -> tuple[list[Expected], list[Claim]]:
        slack = _DERIVATIVE_SLACK * (self.kernel.limits.rtol + self.kernel.limits.atol)
        got = dict(zip(self.backward.results, self.gradients, strict=True))
        later = self.kernel.oracle.gradients(self.with_cotangents)
        expected, claims = self._settled(
            next(later),
            later,
            got,
            "gradient of {}",
            lambda each: slack * (np.abs(each.exact) + each.cancelled),
        )
        if not all(claims) and self._cotangent_overflows():
            claims = [each.only(np.isfinite(each.got)) for each in claims]
        return expected, claims

    def _settled(
        self,
        estimate: Estimate,
        later: Iterator[Estimate],
        got: Mapping[str, Array],
        label: str,
        slack: Callable[[Expected], Array],
    ) -> tuple[list[Expected], list[Claim]]:
        """The first estimate that holds the results, or past which none could."""
        while True:
            expected = [estimate.expected[name] for name in got]
            if self.kernel.limits.rtol or self.kernel.limits.atol:
                expected = [_widened(each, slack(each)) for each in expected]
            claims = [
                each.claim(values, self.given.precision, label.format(name))
                for each, (name, values) in zip(expected, got.items(), strict=True)
            ]
            is_open = self._may_come_right(claims, estimate)
            if not is_open or (self.hasty and estimate.runs > _HASTY_RUNS):
                self.runs += estimate.runs
                self.is_final &= not is_open
                return expected, claims
            estimate = next(later)

    def _may_come_right(self, claims: list[Claim], estimate: Estimate) -> bool:
        if not estimate.reach or all(claims):
            return False
        # The first samples may show that an element is undefined. No later one makes up for a NaN.
        share = max(each.only(np.isfinite(each.got)).share for each in claims)
        return estimate.runs == 1 or 1 < share <= estimate.reach

    def _cotangent_overflows(self) -> bool:
        """Whether a cotangent times an argument overflows, as it would in any backward pass."""
        sizes = (np.abs(each[np.abs(each) <= LARGEST]) for each in self.args if is_real(each))
        argument = max(each.max(initial=0) for each in sizes)
        return bool(
            argument * max(np.abs(g).max() for g in self.cotangents) > self.given.precision.max
        )


def _widened(expected: Expected, slack: Array) -> Expected:
    return replace(
        expected, allowed=expected.allowed + np.where(np.isinf(expected.exact), 0, slack)
    )
