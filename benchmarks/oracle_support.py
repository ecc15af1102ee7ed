"""What the benchmarks share. Import it before the tests' helpers."""

import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

# The definitions in mpmath and the hard cases are the ones that the tests use.
_TESTS = Path(__file__).parents[1] / "tests"
sys.path += [str(_TESTS), str(_TESTS / "reference")]


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, each row as soon as it is measured."""
    print("|", " | ".join(header), "|")
    print("|", " | ".join("---" for _ in header), "|")
    for row in rows:
        print("|", " | ".join(map(str, row)), "|", flush=True)
    print()
