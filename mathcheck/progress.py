"""Shows that a long call from Python is still at work."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import cache, partial
from typing import Any

from mathcheck.reports.wording import printable

_PATIENCE = 2
"""Seconds before anything is shown. Most verdicts take less."""


@contextmanager
def counting_calls(title: str) -> Iterator[Callable[[object], AbstractContextManager[object]]]:
    """Yields a watch for a target. On a terminal it counts the calls, and leaves nothing behind."""
    start, calls = time.monotonic(), 0

    @cache
    def status() -> Any:
        from rich.console import Console  # A quick check need not load it.

        return shown.enter_context(Console(stderr=True).status(""))

    def watch(call: object) -> AbstractContextManager[object]:
        nonlocal calls
        calls += 1
        if time.monotonic() > start + _PATIENCE and sys.stderr and sys.stderr.isatty():
            from rich.text import Text

            status().update(Text(f"Checking {printable(title)}: {calls:,} calls"))
        return nullcontext()

    with ExitStack() as shown:
        yield watch


@contextmanager
def showing_stages(first: str) -> Iterator[Callable[[str, float], None]]:
    """Yields a way to show a stage and the share that is done, on a terminal or in a notebook."""
    from rich.console import Console
    from rich.progress import Progress

    stderr = Console(stderr=True)
    is_seen = stderr.is_terminal or stderr.is_jupyter
    with Progress(
        console=stderr, transient=True, redirect_stdout=False, disable=not is_seen
    ) as bar:
        task = bar.add_task(first, total=1)
        yield partial(show_stage, bar, task)


def show_stage(bar: Any, task: Any, stage: str, done: float) -> None:
    # A bar that reaches its total stays finished, so each stage stops just short of it.
    bar.update(task, description=stage, total=1, completed=min(done, 0.99))
