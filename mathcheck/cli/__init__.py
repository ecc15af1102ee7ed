"""The command line. Each command imports what it needs when it runs, so that start-up is quick."""

import io
import sys
import traceback
from pathlib import Path
from typing import Any

import click

from mathcheck.cli import audit, checks, lessons, locate, sweep, vet
from mathcheck.cli.common import INTERRUPTED, Refusal
from mathcheck.errors import describe


class _Commands(click.Group):
    """Keeps status 1 for a broken law. Python and Click give it to any error, and to Ctrl-C."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit):
            raise
        except KeyboardInterrupt:
            raise click.exceptions.Exit(INTERRUPTED) from None
        except Exception as error:
            last = traceback.extract_tb(error.__traceback__)[-1]
            raise Refusal(
                f"mathcheck itself failed, which says nothing about your code: {describe(error)} "
                f"({Path(last.filename).name}, line {last.lineno})"
            ) from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="mathcheck")
def main() -> None:
    """Verify the numerics of neural networks.

    Exit status: 0 right, 1 wrong, 2 could not check.
    """
    if isinstance(
        sys.stdout, io.TextIOWrapper
    ):  # Reports have signs that a Windows pipe's encoding lacks.
        sys.stdout.reconfigure(encoding="utf-8")


for command in (
    checks.check,
    checks.compare,
    locate.locate,
    vet.vet,
    sweep.sweep,
    audit.audit,
    checks.ops,
    lessons.drift,
    lessons.plot,
    lessons.train,
):
    main.add_command(command)
