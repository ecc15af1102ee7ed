"""What a solution's source says of the sizes that it may rely on. This runs no code."""

import math
from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

from mathcheck.vetting.problem import Problem, Sizes, Solution
from mathcheck.vetting.source import Literal

_BLOCKS = range(16, 2**16 + 1)
"""The least side of `tl.dot`, and the longest row that kernels keep in one block."""

_MOST_FACTORS = 3
"""As in channels × height × width."""

_DIGITS = 1e-3
"""A scale such as 1/√128 is written with as few as four digits."""


class HardCoded(NamedTuple):
    """A number that may stand for the real value of sizes that were changed."""

    sizes: tuple[str, ...]
    literal: Literal


def largest_block(solution: Solution) -> int:
    """Any power of two in it may be the size of a block."""
    whole = (each.value for each in _literals(solution) if type(each.value) is int)
    return max((int(n) for n in whole if n in _BLOCKS and int(n).bit_count() == 1), default=1)


def largest_group(solution: Solution) -> int:
    """A product that orders its blocks in groups may need whole groups of them."""
    return max((int(each.value) for each in _literals(solution) if each.is_group), default=1) or 1


def hard_coded(problem: Problem, solution: Solution, sizes: Sizes) -> list[HardCoded]:
    """Chance can match a number too, so this is only a reason to try the real size."""
    real = problem.sizes
    changed = {name for name in real if real[name] != sizes[name]}
    factors = [name for name in real if real[name] > 1]
    groups = (names for n in range(_MOST_FACTORS) for names in combinations(factors, n + 1))
    products = {names: math.prod(real[n] for n in names) for names in groups if changed & {*names}}
    found = []
    for literal in (each for each in _literals(solution) if not each.is_block):
        matches = [names for names, n in products.items() if _stands_for(literal.value, n)]
        simplest = {name for names in matches if len(names) == len(matches[0]) for name in names}
        found += [HardCoded(tuple(sorted(simplest & changed)), literal)] * bool(matches)
    return found


def has_other_numbers(solution: Solution) -> bool:
    """Whether any number but a block's is large enough to come from a size in some other way."""
    numbers = (each.value for each in _literals(solution) if not each.is_block)
    return any(isinstance(n, int) and n >= _BLOCKS.start for n in numbers)


def _stands_for(value: float, size: int) -> bool:
    if isinstance(value, int):
        return size - 1 <= value <= size and value > _BLOCKS.start // 2
    return any(math.isclose(value, size**power, rel_tol=_DIGITS) for power in (1, -1, 0.5, -0.5))


def _literals(solution: Solution) -> Iterator[Literal]:
    for source in solution.sources:
        yield from source.literals(rewritten=solution.following)
