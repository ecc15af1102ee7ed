"""What the commands share: the console, progress bars, output paths and refusals."""

import tempfile
from pathlib import Path
from typing import Any

import click
from rich.console import Console
from rich.progress import Progress, TimeElapsedColumn


class Refusal(click.ClickException):
    """Stops a command that cannot do its job, with a plain message."""

    exit_code = 2


class OutputPath(click.Path):
    """A file to be written after the run, refused before it if it cannot be."""

    def __init__(self) -> None:
        super().__init__(dir_okay=False, writable=True, readable=False, path_type=Path)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Path:
        path = Path(str(super().convert(value, param, ctx)))
        if path.suffix == ".py":  # Most likely a target, after an option whose value was left out.
            self.fail(f"{path} is Python source, and would be overwritten", param, ctx)
        try:
            tempfile.TemporaryFile(dir=path.resolve().parent).close()
        except OSError as error:
            self.fail(f"cannot write {path}: {error.strerror}", param, ctx)
        return path


def console() -> Console:
    """Standard output, on which strings are text and never markup."""
    return Console(markup=False, highlight=False, emoji=False)


def progress() -> Progress:
    """A bar on standard error that shows only on a terminal, and leaves nothing behind."""
    stderr = Console(stderr=True)
    return Progress(
        *Progress.get_default_columns(),
        TimeElapsedColumn(),
        console=stderr,
        transient=True,
        redirect_stdout=False,
        disable=not stderr.is_terminal,
    )
