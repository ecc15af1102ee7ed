"""A trial: one function on one case. Laws get it as `f`."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mathcheck.properties.bounds import Axis, Expected, Given, Oracle
from mathcheck.properties.claims import Claim, close
from mathcheck.properties.inputs.cases import Case, shape_of
from mathcheck.properties.inputs.limits import Limits
from mathcheck.properties.inputs.regimes import LARGEST
from mathcheck.properties.laws.law import Broken, Inapplicable, Law, Violation
from mathcheck.properties.precision import Array, Precision, is_real, widen

_DERIVATIVE_SLACK = 4
"""The derivative of an approximation is further off than its value."""


@dataclass(frozen=True)
class Outcome:
    """What a call gave: copies of its results, and the names of the arrays that it changed.

    `reread` looks again at the very objects that it returned.
    """

    results: tuple[Array, ...]
    changed: tuple[str, ...]
    reread: Callable[[], tuple[Array, ...]]


@dataclass(frozen=True)
class Subject:
    """A function ready for trial. Calling it raises `Broken` if it raises or returns no numbers."""

    call: Callable[[Case], Outcome]
    differentiate: Callable[[Case], Outcome] | None
    oracle: Oracle
    options: Mapping[str, Any]
    precision: Precision
    limits: Limits

    @cached_property
    def result_precision(self) -> Precision:
        """The coarser of the input's precision and the one declared for the result."""
        declared = Precision.of(self.limits.returns or self.precision.name)
        return max(self.precision, declared, key=lambda precision: precision.eps)


class Trial:
    """The function, callable on float64 arrays, with all that is known of its result on one case.

    Nothing is computed until a law asks, and nothing twice.
    """

    def __init__(self, subject: Subject, case: Case) -> None:
        self.subject, self.case = subject, case
        self.args = tuple(_frozen(widen(values)) for values in case.args)
        self.axis: Axis = case.form.axis
        self.options = subject.options
        self.given = Given(self.args, self.axis, self.options, subject.result_precision)

    def __call__(self, *args: ArrayLike) -> Array:
        """The function's result in float64. Real arguments are rounded to the dtype first."""
        if len(args) == len(self.args) and all(
            a is b for a, b in zip(args, self.args, strict=True)
        ):
            return self.results[0]
        return self.on(*args).called().results[0]

    def called(self) -> "Trial":
        """The trial, once the function has returned results of the right shapes.

        If it does not, the law that asked has nothing to say: the probes find that by themselves.
        """
        try:
            shapes = [values.shape for values in self.results]
        except Broken as error:
            raise Inapplicable from error
        dims = self.case.form.outputs
        if any(
            "?" not in each and shape != shape_of(each, self.case.sizes)
            for shape, each in zip(shapes, dims, strict=False)
        ):
            raise Inapplicable
        return self

    def on(self, *args: ArrayLike) -> "Trial":
        """The trial on other arguments, with a cotangent of ones."""
        precision = self.subject.precision
        arrays = [
            precision.round(new) if is_real(old) else np.array(new, old.dtype)
            for new, old in zip(args, self.case.args, strict=True)
        ]
        case = Case.plain(self.case.form, arrays)
        if not self.subject.limits.admits(case):
            raise Inapplicable
        if self.case.cotangents:
            shapes = (shape_of(dims, case.sizes) for dims in case.form.outputs)
            case = Case.plain(
                case.form, arrays + [np.ones(shape, precision.dtype) for shape in shapes]
            )
        return Trial(self.subject, replace(case, unusual=self.case.unusual))

    def holds_exactly(self, values: Array) -> Array:
        """Which of the values the dtype holds without rounding."""
        return np.asarray(widen(self.subject.precision.round(values)) == values)

    @cached_property
    def n(self) -> int:
        """The length along the axis."""
        x = self.args[0]
        return int(x.shape[self.axis]) if isinstance(self.axis, int) else 1

    @cached_property
    def eps(self) -> float:
        """The dtype's epsilon, widened by any declared approximation."""
        return self.given.precision.eps + self.subject.limits.rtol + self.subject.limits.atol

    @cached_property
    def u(self) -> float:
        """`eps`, plus a share of what a sum along the axis loses."""
        return self.eps + self.given.precision.over(self.n).u - self.given.precision.eps

    @property
    def underflow(self) -> float:
        return self.given.precision.underflow + self.subject.limits.atol

    @property
    def allowed(self) -> Array:
        """How far each element of the result may be from the truth."""
        return self.expected[0].allowed

    @cached_property
    def outcome(self) -> Outcome:
        return self.subject.call(self.case.without_cotangents())

    @cached_property
    def backward(self) -> Outcome:
        if not (self.subject.differentiate and self.case.cotangents):
            raise Inapplicable
        cotangents = map(self.subject.precision.round, self.cotangents)
        return self.subject.differentiate(replace(self.case, arrays=(*self.case.args, *cotangents)))

    @cached_property
    def cotangents(self) -> tuple[Array, ...]:
        pairs = zip(map(widen, self.case.cotangents), self.results, strict=False)
        return tuple(g if g.shape == y.shape else np.resize(g, y.shape) for g, y in pairs)

    @cached_property
    def results(self) -> tuple[Array, ...]:
        return tuple(_frozen(values.astype(np.float64)) for values in self.outcome.results)

    @cached_property
    def gradients(self) -> tuple[Array, ...]:
        return tuple(values.astype(np.float64) for values in self.backward.results)

    @cached_property
    def expected(self) -> tuple[Expected, ...]:
        limits = self.subject.limits
        values = self.subject.oracle.values(self.given, vars(self).get("results", ()))
        if not (limits.rtol or limits.atol):
            return values
        return tuple(
            _widened(each, limits.atol + limits.rtol * np.abs(each.exact)) for each in values
        )

    @cached_property
    def expected_gradients(self) -> tuple[Expected, ...]:
        slack = _DERIVATIVE_SLACK * (self.subject.limits.rtol + self.subject.limits.atol)
        gradients = self.subject.oracle.gradients(self.given, self.cotangents, self.gradients)
        if not slack:
            return gradients
        return tuple(
            _widened(each, slack * (np.abs(each.exact) + each.cancelled)) for each in gradients
        )

    @cached_property
    def value_claims(self) -> list[Claim]:
        many = len(self.results) > 1
        return [
            matching(got, expected, self.given.precision, f"result {i + 1}" if many else "result")
            for i, (got, expected) in enumerate(zip(self.results, self.expected, strict=True))
        ]

    @cached_property
    def gradient_claims(self) -> list[Claim]:
        names = [self.case.names[position] for position in self.case.form.differentiable]
        claims = [
            matching(got, expected, self.given.precision, f"gradient of {name}")
            for got, expected, name in zip(
                self.gradients, self.expected_gradients, names, strict=False
            )
        ]
        if all(claims) or not self._cotangent_overflows():
            return claims
        return [
            replace(each, allowed=np.where(np.isfinite(each.got), each.allowed, np.inf))
            for each in claims
        ]

    def _cotangent_overflows(self) -> bool:
        """Whether a cotangent times an argument overflows, as it would in any backward pass."""
        sizes = (
            np.abs(values[np.abs(values) <= LARGEST]) for values in self.args if is_real(values)
        )
        argument = max(each.max(initial=0) for each in sizes)
        return bool(
            argument * max(np.abs(g).max() for g in self.cotangents) > self.given.precision.max
        )

    @cached_property
    def is_ordinary(self) -> bool:
        """Whether every element is judged, with no overflow or convention in the way."""
        return all(claim.judged.all() for claim in self.value_claims)

    @property
    def is_nearly_shaped(self) -> bool:
        """Whether the result has the right shape but for axes of length 1."""
        return self.results[0].squeeze().shape == self.expected[0].exact.squeeze().shape

    def judge(self, laws: Iterable[Law]) -> tuple[list[Law], list[Violation]]:
        """The laws that applied, and how any were broken."""
        applied, violations, closed = [], [], set()
        for law in laws if self.subject.oracle.accepts(self.given) else ():
            if law.group in closed or (law.group == "identities" and not self.is_ordinary):
                continue
            try:
                violation = law.apply(self, *self.args)
            except Inapplicable:
                continue
            applied.append(law)
            if violation:
                violations.append(violation)
                if law.gate and law.group == "values":
                    break
                if law.gate:
                    closed.add(law.group)
        return applied, violations


def matching(got: Array, expected: Expected, precision: Precision, of: str = "result") -> Claim:
    """The claim that a result is within the bound, but for an overflow that cannot be helped."""
    exact, allowed = expected.exact, expected.allowed
    claim = close(got, exact, allowed, of)
    if claim.holds:
        return claim
    near_overflow = np.isfinite(exact) & (np.abs(exact) + allowed > precision.max / 4)
    saturated = (np.abs(exact) >= precision.max) & (got == np.sign(exact) * precision.max)
    still_masked = (exact < -precision.max / 4) & (got <= -1e9)
    excused = (near_overflow & ~np.isfinite(got)) | saturated | still_masked
    return close(got, exact, np.where(excused, np.inf, allowed), of) if excused.any() else claim


def _widened(expected: Expected, slack: Array) -> Expected:
    return replace(
        expected, allowed=expected.allowed + np.where(np.isinf(expected.exact), 0, slack)
    )


def _frozen(values: Array) -> Array:
    """A read-only view, so that no law can change what the next one sees."""
    view = values.view()
    view.flags.writeable = False
    return view
