"""The oracle for a user's definition."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

from mathcheck.definitions import differences
from mathcheck.definitions.definition import Definition
from mathcheck.judging.precision import DTYPES, FLOAT32, Array
from mathcheck.judging.remarks import Gap
from mathcheck.judging.residuals import Baseline
from mathcheck.properties.inputs.arguments import Argument
from mathcheck.properties.inputs.cases import Case
from mathcheck.properties.inputs.forms import Form
from mathcheck.properties.laws.law import Inapplicable
from mathcheck.properties.oracle import Estimate
from mathcheck.tolerance.sampler import Sampler


@dataclass
class Traced:
    definition: Definition
    find_differentiable: Callable[[], Definition | None]
    is_traceable: bool
    rounds: bool
    """Whether it has any arithmetic. Casts, copies and selection are matched exactly."""
    multiplies: bool
    """Whether it has a matrix product."""
    gaps: Sequence[Gap]

    @cached_property
    def _differentiable(self) -> Definition | None:
        return self.find_differentiable()

    @property
    def caveats(self) -> list[Gap]:
        escaped = Gap(
            "the definition's own steps, which cannot be traced (np.asarray and np.zeros "
            "hide them); its bound is looser, and comes from its inputs and its float32 error"
        )
        return [*self.gaps] if self.is_traceable else [*self.gaps, escaped]

    def why_no_gradients(self, given: bool) -> str | None:
        return None if given or self._differentiable else "the definition has no autodiff"

    def values(self, case: Case) -> Iterator[Estimate]:
        case = case.without_cotangents()
        form = case.form
        totals = _accumulators(form) if self.is_traceable else []
        if not (form.wide_results or totals):
            return self._sampler(case).estimates()
        groups = self._forms(
            form, [name for name in (*form.returned, *form.state) if name not in totals]
        )
        if totals:
            groups.append((_accumulating(form, totals, self.multiplies), totals))
        estimates = (self._sampler(replace(case, form=each)).estimates() for each, _ in groups)
        return map(partial(_merged, [names for _, names in groups]), *estimates)

    def gradients(self, case: Case) -> Iterator[Estimate]:
        if not self._differentiable:
            return differences.gradients(self.definition, case)
        return self._sampler(case).estimates()

    def baselines(self, case: Case, exact: Mapping[str, Array], jumps: bool) -> dict[str, Baseline]:
        if case.cotangents and not self._differentiable:
            raise Inapplicable
        baselines: dict[str, Baseline] = {}
        for form, names in (
            [(case.form, [*exact])] if case.cotangents else self._forms(case.form, exact)
        ):
            found = self._sampler(replace(case, form=form), exact).baselines(jumps)
            baselines |= {name: found[name] for name in names if name in found}
        return baselines

    def _forms(self, form: Form, results: Collection[str]) -> list[tuple[Form, list[str]]]:
        """The form whose tolerance each result gets, if it is not an accumulator's."""
        groups = (
            (form, [name for name in results if name not in form.wide_results]),
            (_all_wide(form), [name for name in results if name in form.wide_results]),
        )
        return [(each, names) for each, names in groups if names]

    def _sampler(self, case: Case, exact: Mapping[str, Array] | None = None) -> Sampler:
        if case.cotangents:
            assert self._differentiable
            return Sampler(self._differentiable, case, True, True, exact)
        return Sampler(self.definition, case, self.is_traceable, self.rounds, exact)


def _all_wide(form: Form) -> Form:
    """The form in which every step must be as accurate as float32."""
    arguments = tuple(replace(each, dtype=form.dtype_of(each)) for each in form.arguments)
    precision = FLOAT32.like(form.precision)
    return replace(form, arguments=arguments, dtype=form.narrowest, precision=precision)


def _accumulators(form: Form) -> list[str]:
    """State that is float32 on purpose, as master weights are, and that coarser steps feed."""
    state = (name for name in form.state if form.dtype_of(form.named[name]) == "float32")
    return [name for name in state if form.precision.is_half and name not in form.wide_results]


def _accumulating(form: Form, totals: Sequence[str], multiplies: bool) -> Form:
    """The form in which only the steps that take in one of the totals must be wide."""

    def dtype(argument: Argument) -> str:
        own = form.dtype_of(argument)
        return form.precision.name if own in DTYPES and argument.name not in totals else own

    arguments = tuple(replace(each, dtype=dtype(each)) for each in form.arguments)
    precision = FLOAT32.like(form.precision)
    if multiplies:  # A product may round its operands, even one that is a total.
        precision = replace(precision, operands=max(precision.operands, form.precision.eps))
    underflow = form.precision.underflow  # What is added may have been rounded near 0.
    return replace(
        form, arguments=arguments, dtype=FLOAT32, precision=replace(precision, underflow=underflow)
    )


def _merged(groups: Sequence[Sequence[str]], *estimates: Estimate) -> Estimate:
    """Each group's results from its own estimate."""
    expected = dict(estimates[0].expected)
    for names, each in zip(groups[1:], estimates[1:], strict=True):
        expected |= {name: each.expected[name] for name in names}
    reach, work = max(each.reach for each in estimates), sum(each.work for each in estimates)
    return Estimate(expected, reach, estimates[0].samples, work)
