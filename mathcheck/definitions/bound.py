"""The oracle for a user's definition."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

from mathcheck.definitions import differences
from mathcheck.definitions.definition import Definition
from mathcheck.definitions.sampler import Sampler
from mathcheck.properties.inputs.cases import Case
from mathcheck.properties.inputs.forms import Argument, Form
from mathcheck.properties.laws.law import Inapplicable
from mathcheck.properties.oracle import Baseline, Estimate
from mathcheck.properties.precision import DTYPES, FLOAT32, Array


@dataclass
class Traced:
    definition: Definition
    find_differentiable: Callable[[], Definition | None]
    is_traceable: bool
    rounds: bool
    """Whether it has any arithmetic. Casts, copies and selection are matched exactly."""
    keeps_state_wide: bool
    """Whether state is held to its own dtype. A matrix product may round it to a half one."""
    left_out: Sequence[str]

    @cached_property
    def _differentiable(self) -> Definition | None:
        return self.find_differentiable()

    @property
    def caveats(self) -> list[str]:
        escaped = (
            "the definition's own steps, which cannot be traced (np.asarray and np.zeros "
            "hide them); its bound is looser, and comes from its inputs and its float32 error"
        )
        return [*self.left_out, *[escaped] * (not self.is_traceable)]

    def why_no_gradients(self, given: bool) -> str | None:
        return None if given or self._differentiable else "the definition has no autodiff"

    def values(self, case: Case) -> Iterator[Estimate]:
        case = case.without_cotangents()
        estimates = self._sampler(case).estimates()
        if not (wide := _wide_state(case.form) if self.keeps_state_wide else []):
            return estimates
        sharper = self._sampler(replace(case, form=_mixed(case.form, wide))).estimates()
        return map(partial(_with_state_from, wide), estimates, sharper)

    def gradients(self, case: Case) -> Iterator[Estimate]:
        if not self._differentiable:
            return differences.gradients(self.definition, case)
        return self._sampler(case).estimates()

    def baselines(self, case: Case, exact: Mapping[str, Array], jumps: bool) -> dict[str, Baseline]:
        if case.cotangents and not self._differentiable:
            raise Inapplicable
        return self._sampler(case, exact).baselines(jumps)

    def _sampler(self, case: Case, exact: Mapping[str, Array] | None = None) -> Sampler:
        if case.cotangents:
            assert self._differentiable
            return Sampler(self._differentiable, case, True, True, exact)
        return Sampler(self.definition, case, self.is_traceable, self.rounds, exact)


def _wide_state(form: Form) -> list[str]:
    """Master weights and accumulators, which are float32 beside half precision on purpose."""
    is_half = form.precision.eps > FLOAT32.eps
    return [name for name in form.state if is_half and form.dtype_of(form.named[name]) == "float32"]


def _mixed(form: Form, wide: Sequence[str]) -> Form:
    """The form under test in float32. Only a step that depends on the wide state must be wide."""

    def dtype(argument: Argument) -> str:
        own = form.dtype_of(argument)
        return form.precision.name if own in DTYPES and argument.name not in wide else own

    arguments = tuple(replace(each, dtype=dtype(each)) for each in form.arguments)
    return replace(form, arguments=arguments, dtype=FLOAT32, precision=FLOAT32.like(form.precision))


def _with_state_from(names: Sequence[str], usual: Estimate, sharper: Estimate) -> Estimate:
    expected = {**usual.expected, **{name: sharper.expected[name] for name in names}}
    reach = max(usual.reach, sharper.reach)
    return Estimate(expected, reach, usual.samples, usual.work + sharper.work)
