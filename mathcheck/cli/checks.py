"""The commands `check`, `compare` and `ops`."""

from typing import Any

import click

from mathcheck.cli import options
from mathcheck.cli.common import Refusal, console


@click.command()
@click.argument("targets", nargs=-1)
@options.as_op
@click.option(
    "--axis",
    metavar="N",
    help="The axis to pass, or the one built in.  [default: every axis, or found]",
)
@options.op_options
@options.function
@options.search
@options.reports
@options.limits
@options.workers
def check(**given: Any) -> None:
    """Check functions against the laws of their ops.

    A target is FILE.py, for every function in it that is named after an op, or FILE.py:NAME or
    MODULE:NAME. With none, the reference is checked.
    """
    from mathcheck.cli.planning import function_jobs, reference_jobs
    from mathcheck.cli.session import session

    targets = given["targets"]
    with session(given) as run:
        run.check(list(function_jobs(run, targets) if targets else reference_jobs(run)))


@click.command()
@click.argument("function")
@click.argument("definition")
@click.option(
    "--input",
    "inputs",
    multiple=True,
    metavar="[NAME=]SHAPE",
    help='One for each argument: "rows n", "n 2", "n: positive", "n: 0..1", '
    '"rows n: distribution", "rows: labels n", "m 4*k: int8", "m n: out".',
)
@click.option(
    "--inputs",
    "builder",
    metavar="FILE:NAME",
    help="In place of --input: a function that builds the arguments, a strategy, or examples.",
)
@options.function
@options.search
@options.reports
@options.limits
@options.workers
def compare(function: str, definition: str, inputs: tuple[str, ...], **given: Any) -> None:
    """Check any function against your own plain definition of it.

    Both are FILE.py:NAME or MODULE:NAME. The definition is written in NumPy or PyTorch.
    """
    from mathcheck.cli.planning import jobs
    from mathcheck.cli.session import session
    from mathcheck.loading import split

    if bool(inputs) == bool(given["builder"]):
        raise click.UsageError("Describe the arguments with --input, or with --inputs.")
    with session(given) as run:
        run.check(
            jobs(
                run,
                function,
                definition,
                split(function)[1],
                is_definition=True,
                inputs=list(inputs),
            )
        )


@click.command()
@click.argument("names", nargs=-1)
@click.option("--markdown", is_flag=True, help="Write the page of the manual.")
def ops(names: tuple[str, ...], markdown: bool) -> None:
    """List each op with its formula and laws, or only those named."""
    from mathcheck.errors import CannotCheck
    from mathcheck.names import op_named
    from mathcheck.properties.ops import OPS
    from mathcheck.reports import catalogue

    try:
        chosen = [op_named(name) for name in names] or list(OPS.values())
    except CannotCheck as error:
        raise Refusal(str(error)) from error
    if markdown:
        click.echo(catalogue.as_markdown(chosen), nl=False)
    else:
        console().print(catalogue.render(chosen), soft_wrap=True)
