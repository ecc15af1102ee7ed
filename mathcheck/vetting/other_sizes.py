"""Sizes to try beside the shrunk ones, since shrinking can both make a fault and hide one."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from mathcheck.vetting import reliance
from mathcheck.vetting.cost import TOO_COSTLY
from mathcheck.vetting.problem import Problem, Sizes, Solution
from mathcheck.vetting.reliance import HardCoded
from mathcheck.vetting.shrinking import BUDGET, SMALLEST, cost_if_it_runs, is_batch, like

_NEARER_ALLOWANCE, _LONGER_ALLOWANCE = 128, 16
"""What other sizes may cost, in budgets. The nearer ones run only after a failure."""

_LONG, _SHORT = 4096, 16
"""Past every usual block of a kernel that loops, and what the other sizes give way to."""

_FURTHEST = (2**20, 2**18, 2**16, 2**14, 2**12)
"""A carry, a second stage or a capped loop goes wrong only after many blocks."""


@dataclass(frozen=True)
class Nearer:
    """Sizes that are nearer to the real ones, best first, and what a failure there settles."""

    candidates: list[Sizes]
    real: Sizes
    block: int
    hard_coded: list[HardCoded]
    may_hide_sizes: bool
    """The solution has other large numbers, which could be derived from the real sizes."""

    def is_faithful(self, sizes: Sizes) -> bool:
        """Whether the solution can tell these from the real sizes only by their magnitude."""
        return not (self.lacks_whole_blocks([sizes]) or self.lacks_real_sizes([sizes]))

    def lacks_whole_blocks(self, tried: Sequence[Sizes]) -> str | None:
        """In words, if none of these has the real sizes' remainders by the largest block."""
        for sizes in tried:
            if all((self.real[name] - n) % self.block == 0 for name, n in sizes.items()):
                return None
        return f"it may rely on whole blocks of {self.block:,}, too large to try"

    def lacks_real_sizes(self, tried: Sequence[Sizes]) -> str | None:
        """In words, if none of these has all the real sizes that the solution may spell out."""
        names = dict.fromkeys(name for each in self.hard_coded for name in each.sizes)
        if any(all(sizes[name] == self.real[name] for name in names) for sizes in tried):
            return None
        at = self.hard_coded[0].literal
        return f"{at.file}:{at.line} may hard-code the real {', '.join(names)}, too large to try"


class Longer(NamedTuple):
    """Sizes of which one is longer."""

    sizes: Sizes
    control: Sizes
    """The same with that one short. If a solution passes here, its length alone is the cause."""
    is_faithful: bool
    """It has the real length's remainder by the largest block."""


def nearer(problem: Problem, solution: Solution, sizes: Sizes) -> Nearer:
    real, block = problem.sizes, reliance.largest_block(solution) * reliance.largest_group(solution)
    literals = reliance.hard_coded(problem, solution, sizes)
    named = {name: real[name] for each in literals for name in each.sizes}
    whole = _whole_blocks(real, sizes, block)
    wishes: list[Sizes] = [whole | named, named, whole]
    for names in _changed_groups(problem, sizes):
        wishes += [{name: each[name] for name in names} for each in (whole, real)]
    is_cheap = cost_if_it_runs(problem, real) <= _LONGER_ALLOWANCE * BUDGET
    wishes = [real, *wishes] if is_cheap else [*wishes, real]
    limit = _NEARER_ALLOWANCE * max(cost_if_it_runs(problem, sizes), BUDGET)
    found = (_first_affordable(problem, _with(sizes, wish), limit) for wish in wishes if wish)
    candidates = _distinct(found, sizes)
    return Nearer(candidates, real, block, literals, reliance.has_other_numbers(solution))


def longer(problem: Problem, solution: Solution, sizes: Sizes) -> list[list[Longer]]:
    """For each shrunk size, affordable lengths from the real one down.

    A size that equals others is made longer alone, since together they soon cost too much.
    """
    real, block = problem.sizes, reliance.largest_block(solution)
    top, limit = max(_LONG, 4 * block), _LONGER_ALLOWANCE * BUDGET
    if cost_if_it_runs(problem, sizes) > limit:
        return []
    least = {name: min(n, like(real[name], _SHORT)) for name, n in sizes.items()}
    fewest = {name: min(n, 2) if is_batch(name) else n for name, n in least.items()}

    def wishes(*names: str) -> Iterator[tuple[int, list[Sizes]]]:
        """Each length with the sizes to try it at. The longest need the others at their least."""
        full = real[names[0]]
        if full > _LONG:
            for length in dict.fromkeys(like(full, ceiling) for ceiling in _FURTHEST):
                yield length, [fewest | dict.fromkeys(names, length)]
        for length in dict.fromkeys(like(full, top >> k) for k in range(top.bit_length() - 1)):
            wish = dict.fromkeys(names, length)
            yield length, [*_with(sizes, wish), least | wish]

    @cache
    def options(*names: str, is_apart: bool = False) -> list[Longer]:
        now, full, found = sizes[names[0]], real[names[0]], []
        for length, proposals in wishes(*names):
            if length > now and (it := _first_affordable(problem, proposals, limit)):
                is_square = is_apart and now in it.values()
                short = {**it, **dict.fromkeys(names, max(1, now // 2) if is_square else now)}
                found.append(Longer(it, short, (full - length) % block == 0))
        return found

    lists: list[list[Longer]] = []
    for group in _changed_groups(problem, sizes):
        for name in group:
            alone = options(name, is_apart=True) if group[1:] else []
            lists += [each for each in [alone + options(*group)] if each not in lists]
    return lists


def ragged(problem: Problem, sizes: Sizes) -> Sizes | None:
    """With each even size that the problem lets go made odd, so that no block divides it."""
    odd = {
        name: size + 1
        for name, size in sizes.items()
        if size % 2 == 0 and size >= SMALLEST and name not in problem.constants
    }
    groups = ({name: n for name, n in odd.items() if n == size} for size in sorted({*odd.values()}))
    result = sizes
    for wish in (odd, *groups):
        proposal = {**result, **wish}
        if proposal != result and cost_if_it_runs(problem, proposal) < TOO_COSTLY:
            result = proposal
    return None if result == sizes else result


def _whole_blocks(real: Sizes, sizes: Sizes, block: int) -> dict[str, int]:
    """Each with its real remainder. Unequal ones stay so, or a mix-up of axes would vanish."""
    whole, taken = {}, dict[int, int]()
    for name in sorted(real, key=real.__getitem__):
        size = sizes[name] + (real[name] - sizes[name]) % block
        while taken.setdefault(size, real[name]) != real[name]:
            size += block
        whole[name] = size
    return whole


def _changed_groups(problem: Problem, sizes: Sizes) -> list[list[str]]:
    """Sizes that were equal and still are change together, since the problem may need that."""
    groups: dict[tuple[int, int], list[str]] = {}
    for name, size in problem.sizes.items():
        if sizes[name] != size:
            groups.setdefault((size, sizes[name]), []).append(name)
    return list(groups.values())


def _with(sizes: Sizes, wish: Sizes) -> Iterator[Sizes]:
    """The wish, and then the same with a batch of two to pay for it."""
    yield {**sizes, **wish}
    yield {**{name: min(n, 2) if is_batch(name) else n for name, n in sizes.items()}, **wish}


def _first_affordable(problem: Problem, proposals: Iterable[Sizes], limit: float) -> Sizes | None:
    return next((each for each in proposals if cost_if_it_runs(problem, each) <= limit), None)


def _distinct(found: Iterable[Sizes | None], tried: Sizes) -> list[Sizes]:
    distinct: list[Sizes] = []
    for each in found:
        if each and each not in (tried, *distinct):
            distinct.append(each)
    return distinct
