"""The command line. Each command imports what it needs when it runs, so that start-up is quick."""

import io
import sys

import click

from mathcheck.cli import audit, checks, lessons, sweep


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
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
    sweep.sweep,
    audit.audit,
    checks.ops,
    lessons.drift,
    lessons.plot,
    lessons.train,
):
    main.add_command(command)
