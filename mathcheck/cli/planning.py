"""Turns the targets on a command line into jobs."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from mathcheck.cli.common import console
from mathcheck.cli.options import literal
from mathcheck.cli.session import Session
from mathcheck.discovery import Named, exists, functions_in, op_of, reference_target, validate
from mathcheck.engine.target import Settings
from mathcheck.errors import CannotCheck, unknown
from mathcheck.loading import split
from mathcheck.names import mentions_an_op, op_named, op_named_in
from mathcheck.properties.ops import OPS
from mathcheck.reports.wording import printable, with_options
from mathcheck.runner.jobs import Job


def reference_jobs(run: Session) -> Iterator[Job]:
    """Each op with its default options, and again with others. Here even drift is a failure."""
    settings = Settings(
        run.settings.seed, run.settings.effort, frozenset({"overflow", "tail", "drift"})
    )
    for op in [op_named(run.given["op"])] if run.given["op"] else OPS.values():
        others = {name: values[1] for name, values in op.options.items() if len(values) > 1}
        for options in [{}, others] if others else [{}]:
            name = with_options(f"reference.{op.name}", options)
            yield Job(
                partial(reference_target, op.name, options), name, op.name, "float64", settings
            )


def function_jobs(run: Session, targets: Sequence[str]) -> Iterator[Job]:
    found = [pair for target in targets for pair in functions(run, target)]
    if run.given["grad"] and len(found) > 1:
        raise CannotCheck("--grad goes with one function: name it as file.py:name.")
    ops = [OPS[op] for _, op in found]
    # Among several functions, an axis or an option goes to those that have one.
    for name in run.given["options"]:
        if not any(name in op.options for op in ops):
            raise unknown("option", name, dict.fromkeys(name for op in ops for name in op.options))
    axis = run.given["axis"] and literal(run.given["axis"])
    names = [split(spec)[1] for spec, _ in found]
    for (spec, _), op, name in zip(found, ops, names, strict=True):
        options = {
            name: value for name, value in run.given["options"].items() if name in op.options
        }
        has_axis = op.signature.axes or not any(each.signature.axes for each in ops)
        yield from jobs(
            run,
            spec,
            op.name,
            name if names.count(name) == 1 else spec,
            axis=axis if has_axis else None,
            options=options,
        )


def jobs(
    run: Session, spec: str, op: str, name: str, is_definition: bool = False, **keywords: Any
) -> list[Job]:
    """One function in each dtype, once it is known to load."""
    named = Named(
        spec,
        op,
        is_definition,
        run.given.get("grad"),
        run.given.get("laws", ()),
        run.keywords | keywords,
        run.settings,
        run.given.get("builder"),
    )
    dtypes, settings = run.ask(validate, named, run.given["dtypes"]), run.settings
    return [
        Job(named, name, split(op)[1] if is_definition else op, dtype, settings) for dtype in dtypes
    ]


def functions(run: Session, target: str) -> list[tuple[str, str]]:
    """Each function that a target names, with its op."""
    wanted = run.given["op"] and op_named(run.given["op"]).name
    home, attribute = split(target)
    if attribute:
        if not (wanted or op_named_in(attribute.rpartition(".")[2], loosely=True)):
            run.ask(exists, target)
        return [(target, wanted or op_of(target))]
    names = run.ask(functions_in, home)
    ops = {
        name: op.name for name in names if (op := op_named_in(name)) and wanted in (None, op.name)
    }
    if wanted and len(names) == 1:
        ops = {names[0]: wanted}
    if not ops:
        listed = f"It has {', '.join(names[:10])}" if names else "It has no functions"
        raise CannotCheck(
            f"No function in {home} is named after {wanted or 'an op'}. {listed}. Name "
            f"one as {home}:NAME --as OP."
        )
    if not wanted and (
        unsure := [name for name in names if name not in ops and mentions_an_op(name)]
    ):
        console().print(
            printable(
                f"Left out, since their names may mean other things: {', '.join(unsure)}. "
                f"To check one, name it as {home}:NAME."
            ),
            style="yellow",
            soft_wrap=True,
        )
    return [(f"{home}:{name}", op) for name, op in ops.items()]
