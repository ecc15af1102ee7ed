"""Turns the targets on a command line into jobs."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from mathcheck.cli.common import console
from mathcheck.cli.options import literal
from mathcheck.cli.session import Session
from mathcheck.discovery import Named, exists, functions_in, op_of, reference_target, validate
from mathcheck.engine.target import Settings
from mathcheck.errors import CannotCheck, listed, unknown
from mathcheck.loading import is_file, split
from mathcheck.names import mentions_an_op, op_named, op_named_in
from mathcheck.properties.ops import OPS
from mathcheck.reports.wording import printable, with_options
from mathcheck.runner.jobs import Job

_MOST_LISTED = 10
"""Names on one line of the terminal. The report files have them all."""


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
    found = run.ask(functions_in, home)
    names = found.functions
    ops = {
        name: op.name for name in names if (op := op_named_in(name)) and wanted in (None, op.name)
    }
    if wanted and len(names) == 1:
        ops = {names[0]: wanted}
    # A file is the user's own work, while a library has hundreds of other functions.
    others = (name for name in names if name not in ops and (is_file(home) or mentions_an_op(name)))
    _leave_out(run, home, {name: _why_not(name, wanted) for name in others} | found.left_out)
    if not ops:
        has = f"It has {listed(names, _MOST_LISTED)}" if names else "It has no functions"
        raise CannotCheck(
            f"No function in {home} is named after {wanted or 'an op'}. {has}. Name "
            f"one as {home}:NAME --as OP."
        )
    return [(f"{home}:{name}", op) for name, op in ops.items()]


def _why_not(name: str, wanted: str | None) -> str:
    if mentions_an_op(name) and not wanted:
        return "named in a way that may mean other things"
    return f"not named after {wanted or 'an op'}"


def _leave_out(run: Session, home: str, reasons: Mapping[str, str]) -> None:
    """Record and show what is not checked, unless the command names it elsewhere."""
    named = {run.given.get("grad"), *run.given.get("laws", ()), *run.given.get("targets", ())}
    reasons = {name: why for name, why in reasons.items() if f"{home}:{name}" not in named}
    run.left_out += [f"{name} in {home}: {why}" for name, why in reasons.items()]
    lines = [
        f"Left out, as {why}: "
        f"{listed([name for name in reasons if reasons[name] == why], _MOST_LISTED)}."
        for why in dict.fromkeys(reasons.values())
    ]
    for line in lines and [*lines, f"To check one, name it as {home}:NAME --as OP."]:
        console().print(printable(line), style="yellow", soft_wrap=True)
