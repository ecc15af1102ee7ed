"""The command `sweep`."""

import math
from pathlib import Path
from typing import Any

import click

from mathcheck.cli import options
from mathcheck.cli.common import INTERRUPTED, Refusal, console
from mathcheck.cli.pictures import PicturePath, write_picture


@click.command()
@click.argument("target")
@options.as_op
@click.option("--dtype", default="float16", show_default=True, help="float16, bfloat16 or float32.")
@options.op_options
@options.framework
@options.approximation
@click.option("--strict", is_flag=True, help="Fail on a wrong result past 1e4 too.")
@click.option(
    "--plot", type=PicturePath(), metavar="FILE", help="Draw the errors: .png, .svg or .pdf."
)
@options.workers
def sweep(target: str, dtype: str, plot: Path | None, **given: Any) -> None:
    """Try a one-argument function on every finite value of a dtype.

    TARGET is FILE.py:NAME or MODULE:NAME.
    """
    from mathcheck.cli.planning import functions, jobs
    from mathcheck.cli.session import session
    from mathcheck.engine.sweep import parts, total
    from mathcheck.loading import split
    from mathcheck.names import dtype_named
    from mathcheck.properties.laws.law import Broken
    from mathcheck.reports import sweep as report
    from mathcheck.reports.terminal import labelled, status_line
    from mathcheck.runner.jobs import sweep_in_worker
    from mathcheck.runner.supervisor import BrokenOff, supervised
    from mathcheck.runner.workers import Death

    with session(given | {"dtypes": [dtype]}) as run:
        pieces = parts(dtype_named(dtype))
        (spec, op), *others = functions(run, target)
        if others:
            raise Refusal("A sweep takes one function: name it as file.py:name.")
        (job,) = jobs(run, spec, op, split(spec)[1], options=given["options"])
        heading = f"{job.function} as {op}, {job.dtype}".removeprefix(f"{op} as ")
        try:
            swept = total(
                run.run(
                    lambda worker, piece: supervised(worker, sweep_in_worker, job, piece), pieces
                ).values()
            )
        except BrokenOff as error:
            raise Refusal(f"Cannot sweep {job.function}: {error.reason}.") from error
        except (Death, Broken) as error:
            reason = error.reason if isinstance(error, Death) else str(error)
            hint = labelled("next", "`mathcheck check` looks for the smallest such input")
            console().print(
                status_line("failed", heading) + labelled("found", reason) + hint, soft_wrap=True
            )
            raise click.exceptions.Exit(1) from error
    failed = not swept.ok or (given["strict"] and math.isfinite(swept.wrong_from))
    if swept.values:
        console().print(report.render(swept, heading, failed, run.interrupted), soft_wrap=True)
    if plot and not run.interrupted:
        write_picture(plot, report.picture(swept, heading))
    raise click.exceptions.Exit(INTERRUPTED if run.interrupted else int(failed))
