"""Shows that a long call from Python is still at work."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import cache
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
