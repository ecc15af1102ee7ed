"""Runs a user's definition, in any precision, with or without noise."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from mathcheck import frameworks
from mathcheck.frameworks.base import Arrays, Framework, Prepared, Tracing
from mathcheck.judging.precision import DTYPES, FLOAT64, Array, Precision, is_real, widen
from mathcheck.properties.inputs.cases import Case
from mathcheck.properties.inputs.forms import Form
from mathcheck.tolerance.noise import Noise


@dataclass(frozen=True)
class Run:
    """What a run gave. With cotangents, `gradients` has those of the arguments."""

    form: Form
    returned: Mapping[str, Array]
    after: Mapping[str, Array]
    """The arguments, as it left them."""
    aliases: Mapping[str, str]
    """The argument that a result is, for each result that is one."""
    gradients: Mapping[str, Array]
    is_traced: bool
    """Whether the noise was there to the end."""

    @cached_property
    def results(self) -> dict[str, Array]:
        """What it returned, and then its state."""
        state = {name: self.after[name] for name in self.form.state}
        return {name: widen(values) for name, values in {**self.returned, **state}.items()}


class Native(NamedTuple):
    """A result, as the definition gives it when nothing is widened."""

    dtype: str
    is_wide_throughout: bool
    """No matrix product feeds it, and no step in half precision."""


@dataclass(frozen=True)
class Definition:
    prepared: Prepared
    framework: Framework
    casts: bool = False

    @property
    def work(self) -> float:
        return self.framework.work

    def run(self, case: Case, working: Precision = FLOAT64, noise: Noise | None = None) -> Run:
        """With every real argument widened to `working`, and every cast to a wide dtype undone."""
        framework, form = self.framework, case.form
        copies = {
            name: working.round(values) if is_real(values) else values.copy()
            for name, values in case.arrays.items()
            if form.named[name].role != "out"
        }
        # A weight's gradient sums over every repeat of a row, and so takes its cotangent as often.
        if repeats := form.repeats:
            for name in form.repeated & case.cotangents.keys():
                copies[name] *= repeats.counts(copies[name].ndim)
        arrays = {name: framework.from_numpy(values) for name, values in copies.items()}
        narrow = [*form.narrow_arguments, *case.cotangents]
        reals = [name for name in form.inputs if is_real(case.args[name])]
        wide = [name for name in reals if name not in narrow and form.is_mixed]
        how = Tracing(working, form.dtype, _dtypes_to_upcast(form), noise, narrow, wide, self.casts)

        def forward(args: Arrays) -> Arrays:
            with self.prepared.holding(form.held(args), working, afresh=True):
                results = frameworks.results_in(form.call(self.prepared.fn, args))
            totals = repeats.totals if repeats else {}
            return results | {name: results[name] * n for name, n in totals.items() if n != 1}

        with framework.session(form), framework.tracing(arrays, how) as traced:
            args = {name: each for name, each in traced.items() if name in case.args}
            cotangents = [traced[name] for name in case.cotangents]
            returned, gradients = (
                framework.vjp(forward, args, form.differentiable, cotangents, form.state)
                if cotangents
                else (forward(args), {})
            )
        gradients = {name: widen(each) for name, each in self._numbers(gradients).items()}
        if repeats:
            own = gradients.keys() & repeats.uncut.keys()
            gradients |= {
                name: gradients[name] / repeats.counts(gradients[name].ndim) for name in own
            }
        return Run(
            form,
            self._numbers(returned),
            copies,
            {name: arg for name, y in returned.items() for arg, x in args.items() if x is y},
            gradients,
            all(framework.was_traced(y) or isinstance(y, int) for y in returned.values()),
        )

    def run_natively(self, case: Case) -> dict[str, Native]:
        """In the arguments' own dtypes, to see how it makes each result and its state."""
        framework, form = self.framework, case.form
        arrays = {
            name: framework.from_numpy(values.copy())
            for name, values in case.args.items()
            if name not in form.buffers
        }
        with (
            framework.session(form),
            framework.following_coarse_steps(arrays) as (args, is_fed_by_one),
            self.prepared.holding(form.held(args), afresh=True),
        ):
            results = frameworks.results_in(form.call(self.prepared.fn, args))
            results |= {name: args[name] for name in form.state}
            return {
                name: Native(framework.to_numpy(y).dtype.name, not is_fed_by_one(y))
                for name, y in results.items()
            }

    def _numbers(self, arrays: Arrays) -> dict[str, Array]:
        if others := set(map(frameworks.framework_of, arrays.values())) - {
            self.framework.name,
            "numpy",
        }:
            raise TypeError(f"it returns arrays of {others.pop()}")
        values = {name: self.framework.to_numpy(each) for name, each in arrays.items()}
        if not all(is_real(each) or each.dtype.kind in "iub" for each in values.values()):
            raise TypeError("it returns no array of numbers that are real or whole")
        return values


def _dtypes_to_upcast(form: Form) -> set[str]:
    """A cast to anything else is part of what the definition means."""
    own = {form.dtype.name, form.precision.name, *map(form.dtype_of, form.arguments)}
    return {"float32", "float64", *(own & DTYPES.keys())}
