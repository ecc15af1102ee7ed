"""Makes an op record from a user's definition and inputs."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from mathcheck import frameworks
from mathcheck.definitions import weights
from mathcheck.definitions.bound import Traced
from mathcheck.definitions.builders import builder_of
from mathcheck.definitions.calls import CallArguments, in_dtype, natural_dtype
from mathcheck.definitions.parts import in_parts
from mathcheck.definitions.signature import small_sizes
from mathcheck.definitions.study import Study, run_in_any
from mathcheck.engine.parameters import Parameters
from mathcheck.engine.target import Function, Settings, name_of
from mathcheck.frameworks.torch.detection import refers_to_torch
from mathcheck.judging.remarks import Gap, Topic
from mathcheck.marks import Mark, unmarked
from mathcheck.properties.inputs.forms import Form
from mathcheck.properties.inputs.limits import Limits
from mathcheck.properties.inputs.space import Draws
from mathcheck.properties.laws.universal import EVERY_FUNCTION
from mathcheck.properties.ops import Op


def dtype_for(definition: Function, inputs: Any) -> str:
    """The dtype under test when the user names none."""
    builder = builder_of(inputs, 0, effort=0)
    call = builder.make(builder.usual, Draws()) if builder else CallArguments.listed(inputs)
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
    said = fn, definition
    vary = not any(isinstance(each, Mark) for each in said)
    fn, definition = unmarked(fn), unmarked(definition)
    builder = builder_of(inputs, settings.seed, settings.effort)
    call = builder.make(builder.usual, Draws()) if builder else CallArguments.listed(inputs)
    adapter = frameworks.framework_named(frameworks.home_of(definition))
    names = _parameters(definition)
    kernel = frameworks.framework_named(frameworks.home_of(fn)).prepare(fn, dtype)
    prepared = adapter.prepare(definition, dtype, like=kernel)
    held, renamed, gaps = weights.shared(kernel, prepared, vary)

    def form_of(call: CallArguments) -> Form:
        return limits.narrow(in_dtype(call.form(names), dtype), dtype)

    form = form_of(call)
    form = replace(form, arguments=(*form.arguments, *held)).with_space(usual=small_sizes(form))
    limits.require_feasible(form.with_space(lengths=tuple(form.space.usual)))
    candidates = list(_frameworks(definition, call.framework or framework))
    form = in_parts(
        form, partial(run_in_any, prepared, candidates), can_cut=not (builder or form.space.usual)
    )
    if repeats := form.repeats:
        gaps.append(
            Gap(
                f"input whose rows all differ: the search repeated {repeats.rows:,} rows along "
                f"axis {repeats.axis} to the full {repeats.length:,}"
            )
        )
    study = Study(prepared, form, candidates, limits, may_do_nothing=not settings.effort)
    lacking = study.leave_out_missing_gradients() if gradients else []
    if builder:
        study.build_with(builder, form_of)
    gaps += [Gap(f"the gradient of {name}, which the definition lacks") for name in lacking]
    oracle = Traced(
        study.definition,
        study.differentiable,
        is_traceable=study.is_traceable,
        rounds=study.trace.rounds or not study.is_traceable,
        multiplies=bool(study.trace.multiplications),
        gaps=gaps if gradients else [gap for gap in gaps if gap.topic is not Topic.GRADIENTS],
    )

    def as_torch() -> Op | None:
        if not study.means_something_else_in_torch():
            return None
        return op_from_definition(*said, inputs, dtype, limits, "torch", settings, gradients)

    return Op(
        name_of(definition),
        f"as {name_of(definition)} defines it",
        study.signature(),
        oracle,
        common_laws=EVERY_FUNCTION,
        poisons_unused=True,
        excuses=frozenset({"fragile", "domain", "size"}),
        framework=call.framework,
        needs_torch=study.definition.framework.name == "torch",
        held=frozenset({*prepared.names, *renamed.values()}),
        renamed=renamed,
        as_torch=as_torch if study.definition.framework.name == "numpy" else None,
    )


def _parameters(fn: Function) -> list[str]:
    adapter = frameworks.framework_named(frameworks.home_of(fn))
    return [each.name for each in Parameters.of(adapter.described_by(fn)).open]


def _frameworks(fn: Function, preferred: str | None) -> Iterator[str]:
    if preferred in ("torch", "pytorch") or refers_to_torch(fn):
        yield "torch"
    yield "numpy"
    if "torch" in frameworks.loaded():
        yield "torch"
