"""The oracle for a user's definition."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from mathcheck.definitions import differences
from mathcheck.definitions.definition import Definition
from mathcheck.definitions.sampler import Sampler
from mathcheck.properties.inputs.cases import Case
from mathcheck.properties.laws.law import Inapplicable
from mathcheck.properties.oracle import Baseline, Estimate
from mathcheck.properties.precision import Array


@dataclass
class Traced:
    definition: Definition
    find_differentiable: Callable[[], Definition | None]
    is_traceable: bool
    rounds: bool
    """Whether it has any arithmetic. Casts, copies and selection are matched exactly."""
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
        return self._sampler(case.without_cotangents()).estimates()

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
