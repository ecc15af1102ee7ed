"""Makes an op record from a user's definition, by studying a few runs of it."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mathcheck import frameworks
from mathcheck.definitions import ranges, weights
from mathcheck.definitions.bound import Traced
from mathcheck.definitions.builders import Builder, builder_of
from mathcheck.definitions.calls import Call, in_dtype, natural_dtype
from mathcheck.definitions.definition import Definition, Run
from mathcheck.definitions.parts import in_parts
from mathcheck.definitions.signature import Declared, output_dims, small_sizes, with_sizes
from mathcheck.engine.parameters import Parameters
from mathcheck.engine.target import Function, Settings, name_of
from mathcheck.errors import CannotCheck, describe, most_telling
from mathcheck.frameworks.base import Prepared
from mathcheck.frameworks.noise import Noise, Trace
from mathcheck.marks import Mark, unmarked
from mathcheck.properties.inputs.cases import Case
from mathcheck.properties.inputs.forms import WIDER, Form, Sizes
from mathcheck.properties.inputs.limits import Limits
from mathcheck.properties.inputs.recipes import Recipe
from mathcheck.properties.inputs.regimes import PLAIN, Regime
from mathcheck.properties.laws.law import Inapplicable
from mathcheck.properties.laws.universal import EVERY_FUNCTION
from mathcheck.properties.ops import Op
from mathcheck.properties.precision import DTYPES, FLOAT8, Array, Precision, is_real, widen

_LARGEST_INTERMEDIATE, _MOST_OPERATIONS = 2**22, 2000
"""A run with noise takes about a tenth of a second at either."""

_PER_ELEMENT = 64
"""This many multiplications in a matrix product cost as much as one element of a result."""

_BLIND_REACH = 1025
"""How long a dimension may be when the definition's cost cannot be seen. It may be quadratic."""

_LEAST_REACH = 65
"""One past the usual block, however costly the definition."""

_FEW_ELEMENTS = 1000
"""On fewer, dropout may give the same result twice."""


def dtype_for(definition: Function, inputs: Any) -> str:
    """The dtype under test when the user names none."""
    builder = builder_of(inputs, 0, effort=0)
    call = builder.make(builder.usual, 0) if builder else Call.listed(inputs)
    return natural_dtype(call.form(_parameters(unmarked(definition))))


def op_from_definition(
    fn: Function,
    definition: Function,
    inputs: Any,
    dtype: str,
    limits: Limits,
    framework: str | None,
    settings: Settings,
    gradients: bool,
) -> Op:
    """Either of `fn` and `definition` may be marked as fixed."""
    vary = not any(isinstance(each, Mark) for each in (fn, definition))
    fn, definition = unmarked(fn), unmarked(definition)
    builder = builder_of(inputs, settings.seed, settings.effort)
    call = builder.make(builder.usual, 0) if builder else Call.listed(inputs)
    adapter = frameworks.framework_named(frameworks.home_of(definition))
    names = _parameters(definition)
    kernel = frameworks.framework_named(frameworks.home_of(fn)).prepare(fn, dtype)
    prepared = adapter.prepare(definition, dtype, like=kernel)
    held, left_out = weights.shared(kernel, prepared, vary)

    def form_of(call: Call) -> Form:
        return limits.narrow(in_dtype(call.form(names), dtype), dtype)

    form = form_of(call)
    form = replace(form, arguments=(*form.arguments, *held), usual=small_sizes(form))
    candidates = list(_frameworks(definition, call.framework or framework))
    form = in_parts(
        form, partial(_results, prepared, candidates), can_cut=not (builder or form.usual)
    )
    if repeats := form.repeats:
        left_out.append(
            f"more than {repeats.rows:,} different rows along axis {repeats.axis}, which were "
            "repeated "
            "to the full size, and the gradients of arguments without those rows"
        )
    study = _Study(prepared, form, candidates)
    if gradients:
        study.find_gradients()
    if builder:
        study.build_with(builder, form_of)
    left_out += [
        f"the gradient of {name}, which the definition lacks" for name in sorted(study.constant)
    ]
    oracle = Traced(
        study.definition,
        study.differentiable,
        is_traceable=study.is_traceable,
        rounds=study.trace.rounds or not study.is_traceable,
        left_out=left_out,
    )
    return Op(
        name_of(definition),
        f"as {name_of(definition)} defines it",
        study.signature(),
        oracle,
        common_laws=EVERY_FUNCTION,
        poisons_unused=True,
        framework=call.framework,
        held=frozenset(prepared.names),
    )


def _parameters(fn: Function) -> list[str]:
    adapter = frameworks.framework_named(frameworks.home_of(fn))
    return [each.name for each in Parameters.of(adapter.described_by(fn)).open]


class _Study:
    """It learns the definition's framework, results, state and cost, and completes its form."""

    def __init__(self, prepared: Prepared, form: Form, candidates: Sequence[str]) -> None:
        self.definition, self.form, first = _first_that_runs(prepared, form, candidates)
        traced, self.trace = self._traced(self._case())
        self.is_traceable = bool(traced and traced.is_traced)
        if self.is_traceable and self.trace.casts:
            self.definition = replace(self.definition, casts=True)
            first = self.definition.run(self._case())
        self._refuse_if_random(first)
        self._finite = [np.isfinite(each).all() for each in first.results.values()]
        self._written = _written(self._case(), first)
        self.constant: set[str] = set()
        self._narrowing = ranges.needed(self.form, self._answers)
        if not (first.returned or self._written):
            raise CannotCheck(
                "The definition returns no array, and writes to none of its arguments."
            )
        self.form = self._completed(self.form, first)
        self.form = replace(self.form, outputs=self._outputs(first))

    def find_gradients(self) -> None:
        """Leave out the gradients that the definition itself lacks."""
        if self.definition.framework.name == "torch" and not self.form.state:
            self.constant = self._without_gradient()
            arguments = (
                replace(each, differentiable=False) if each.name in self.constant else each
                for each in self.form.arguments
            )
            self.form = replace(self.form, arguments=tuple(arguments))

    def build_with(self, builder: Builder, form_of: Any) -> None:
        """From now on, each case has a form of its own."""

        def make(template: Form, sizes: Sizes, seed: int) -> Form:
            try:
                form = form_of(builder.make(sizes, seed))
                held = (each for each in template.arguments if each.is_held)
                form = ranges.narrowed(
                    replace(form, arguments=(*form.arguments, *held)), self._narrowing
                )
                form = replace(form, precision=template.precision)
                return self._completed(form, self.definition.run(_as_given(form, {})))
            except Exception as error:  # Not every choice of sizes makes sense.
                raise Inapplicable from error

        self.form = replace(self.form, usual=builder.usual, make=make)

    def differentiable(self) -> Definition | None:
        """The definition in PyTorch, if PyTorch can differentiate it."""
        if "torch" not in frameworks.loaded():
            return None
        definition = replace(self.definition, framework=frameworks.framework_named("torch"))
        return definition if _differentiates(definition, self.form) else None

    def signature(self) -> Declared:
        """It extrapolates the cost along each dimension from two lengths."""
        reach = {dim: max(_LEAST_REACH, int(self._reach(dim))) for dim in self.form.usual}
        wider = WIDER if self.is_traceable and self.trace.terms == 1 else ()
        return Declared(with_sizes(replace(self.form, wider=wider), reach, self.trace.constants))

    def _reach(self, dim: str) -> float:
        usual = self.form.usual
        others = usual if self.form.make else {name: min(n, 2) for name, n in usual.items()}
        length = 4 * usual[dim] if self.form.make else 128
        try:
            cases = [self._case({**others, dim: n}) for n in (length // 4, length)]
        except Inapplicable:
            return _BLIND_REACH
        (ran, short), (ran_long, long) = map(self._traced, cases)
        if not (ran and ran_long and self.is_traceable):
            return _BLIND_REACH
        self.trace.constants &= long.constants  # The others were sizes.
        small, large = (
            max(trace.largest, trace.multiplications / _PER_ELEMENT, case.size)
            for trace, case in zip((short, long), cases, strict=True)
        )
        power = max(1, math.ceil(math.log(large / small, 4) - 0.1))
        reach = length * (_LARGEST_INTERMEDIATE / large) ** (1 / power)
        if long.operations > short.operations:
            reach = min(reach, length * _MOST_OPERATIONS / long.operations)
        return float(reach)

    def _case(self, sizes: Sizes | None = None) -> Case:
        return _as_given(self.form, self.form.usual if sizes is None else sizes)

    def _attempt(self, case: Case, noise: Noise | None = None) -> Run | None:
        try:
            return self.definition.run(case, noise=noise)
        except Exception:
            return None

    def _traced(self, case: Case) -> tuple[Run | None, Trace]:
        noise = Noise()
        return self._attempt(case, noise), noise.trace

    def _refuse_if_random(self, first: Run) -> None:
        case = self._case()
        for _ in range(3 if case.size < _FEW_ELEMENTS else 1):
            pairs = zip(
                first.results.values(), self.definition.run(case).results.values(), strict=True
            )
            if not all(np.allclose(a, b, rtol=1e-6, atol=1e-9, equal_nan=True) for a, b in pairs):
                raise CannotCheck(
                    "The definition gives another result each time. For a module with "
                    "dropout, call .eval()."
                )

    def _answers(self, form: Form, regime: Regime) -> bool:
        case = Recipe(form, form.usual, (regime,), variant=1).build()
        if not (run := self._attempt(case)):
            return False
        self._written |= _written(case, run)  # An example of zeros may hide a write.
        written = [run.after[name] for name in case.args if form.named[name].root in self._written]
        given = (values for values in case.args.values() if is_real(values))
        has_gaps = not all(np.isfinite(values).all() for values in given)
        finite = [np.isfinite(each).all() for each in run.results.values()]
        is_as_finite = all(
            now or not before for now, before in zip(finite, self._finite, strict=False)
        )
        return is_as_finite and (has_gaps or all(np.isfinite(each).all() for each in written))

    def _without_gradient(self) -> set[str]:
        """The arguments for which the definition has none, such as a loss's target, if it has
        any."""
        names, form = self.form.differentiable, self.form
        if len(names) < 2 or _differentiates(self.definition, form):
            return set()

        def alone(name: str) -> Form:
            arguments = (replace(each, differentiable=each.name == name) for each in form.arguments)
            return replace(form, arguments=tuple(arguments))

        inputs = [name for name in names if name in form.inputs]
        lacking = {name for name in inputs if not _differentiates(self.definition, alone(name))}
        return lacking if lacking != set(inputs) else set()

    def _completed(self, form: Form, run: Run) -> Form:
        """The form with what a run shows: its state, its results, and their dtypes."""
        arguments = tuple(
            replace(each, role="state", differentiable=False)
            if each.root in self._written
            else replace(
                each, differentiable=each.differentiable and each.name not in self.constant
            )
            for each in ranges.narrowed(form, {} if form.make else self._narrowing).arguments
        )
        dtypes = {values.dtype.name for values in run.returned.values()}
        form = replace(form, arguments=arguments, returned=tuple(run.returned))
        precisions = [form.precision, *(Precision.of(name) for name in dtypes & DTYPES.keys())]
        return replace(
            form,
            aliases={name: arg for name, arg in run.aliases.items() if arg in form.state},
            outputs=tuple(values.shape for values in run.returned.values()),
            precision=max(precisions, key=lambda each: each.eps),
            stored=form.stored | (dtypes & FLOAT8.keys()),
        )

    def _outputs(self, first: Run) -> tuple[Any, ...]:
        usual = self.form.usual
        longer = ({**usual, dim: 2 * n} for dim, n in usual.items())
        runs = [(usual, first), *((sizes, self._attempt(self._case(sizes))) for sizes in longer)]
        return tuple(
            output_dims(
                [
                    (sizes, run.returned[name].shape)
                    for sizes, run in runs
                    if run and name in run.returned and run.returned[name].ndim == values.ndim
                ]
            )
            for name, values in first.returned.items()
        )


def _as_given(form: Form, sizes: Sizes) -> Case:
    return Recipe(form, sizes, (PLAIN,), source="given").build()


def _results(prepared: Prepared, candidates: Sequence[str], case: Case) -> list[Array]:
    """What it returns and what it writes, in the first framework that runs it."""
    for name in candidates:
        with suppress(Exception):
            run = Definition(prepared, frameworks.framework_named(name)).run(case)
            return [
                *run.results.values(),
                *(run.after[name] for name in sorted(_written(case, run))),
            ]
    return []


def _written(case: Case, run: Run) -> set[str]:
    return {
        case.form.named[name].root
        for name, after in run.after.items()
        if not np.array_equal(widen(case.args[name]), after, equal_nan=True)
    }


def _first_that_runs(
    prepared: Prepared, form: Form, candidates: Sequence[str]
) -> tuple[Definition, Form, Run]:
    errors, found = [], []
    for factor in (1, 2, 8)[
        : 3 if form.usual else 1
    ]:  # It may need even sizes, or a window to fit.
        sized = replace(form, usual={dim: factor * n for dim, n in form.usual.items()})
        for name in dict.fromkeys(candidates):
            definition = Definition(prepared, frameworks.framework_named(name))
            try:
                found.append((definition, sized, definition.run(_as_given(sized, sized.usual))))
            except Exception as error:
                errors.append(error)
                continue
            # NumPy functions take tensors too, but then nothing can be traced.
            if name == "numpy" or _is_native(definition, sized):
                return found[-1]
        if found:
            return found[-1]
    telling = most_telling(errors)
    raise CannotCheck(
        "The definition must run on NumPy or PyTorch float64 arrays of these inputs, "
        f"but: {describe(telling)}"
    ) from telling


def _is_native(definition: Definition, form: Form) -> bool:
    return bool(definition.prepared.names) or _differentiates(definition, form)


def _differentiates(definition: Definition, form: Form) -> bool:
    try:
        case = _as_given(form, form.usual)
        shapes = tuple(each.shape for each in definition.run(case).returned.values())
        form = replace(case.form, outputs=shapes)
        definition.run(Case.of(form, [*case.args.values(), *map(np.ones, shapes)]))
    except Exception:
        return False
    return bool(shapes)


def _frameworks(fn: Function, preferred: str | None) -> Iterator[str]:
    if frameworks.home_of(fn) == "torch" or preferred in ("torch", "pytorch"):
        yield "torch"
    yield "numpy"
    if "torch" in frameworks.loaded():
        yield "torch"
