"""The one look of the lessons' tables."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.table import Column, Table

from mathcheck.cli.common import console


def show_table(
    headers: Sequence[str], rows: Iterable[Sequence[str]], left_aligned: int = 1
) -> None:
    """Print a table between blank lines. A narrow terminal folds a number, and never cuts it."""
    columns = (
        Column(header, justify="left" if index < left_aligned else "right", overflow="fold")
        for index, header in enumerate(headers)
    )
    table = Table(*columns, box=box.SIMPLE_HEAD, collapse_padding=True)
    for row in rows:
        table.add_row(*row)
    console().print(table)


def say(text: str = "", style: str | None = None) -> None:
    """Print a paragraph, leaving it to the terminal to wrap, so that a search finds any phrase."""
    console().print(text, style=style, soft_wrap=True)
