"""Makes a failing case small and plain. Recipes shrink poorly, so this works on the arrays."""

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product

import numpy as np

from mathcheck.engine.budget import Budget, price
from mathcheck.judging.precision import Array, is_real, widen
from mathcheck.properties.inputs.cases import Case
from mathcheck.properties.inputs.forms import Form
from mathcheck.properties.inputs.limits import Limits
from mathcheck.properties.inputs.recipes import Recipe
from mathcheck.properties.inputs.shapes import Sizes, factored
from mathcheck.properties.laws.law import Inapplicable

_STAGE = 500
"""The budget of each stage: about a tenth of a second."""

_HASHED = 50_000
"""Finding that a case of this many elements was tried before costs one unit."""

_SEEDS = 3
"""How often a builder may try to make a failing input of one size."""

_ONE_BY_ONE = 64
"""Up to this length, each element is tried alone."""


class Minimiser:
    """Holds the best failing case so far. `fails` pays for each try from the budget."""

    def __init__(
        self, case: Case, fails: Callable[[Case], bool], limits: Limits, budget: Budget
    ) -> None:
        self.case, self._fails, self._limits, self._budget = case, fails, limits, budget
        self._forms: Sequence[Form] = ()
        self._tried: set[int] = set()
        budget.grant(_STAGE)

    def run(self, forms: Sequence[Form]) -> Case:
        self._forms = forms
        self._plain_layouts()
        if self.case.recipe and self.case.recipe.form.space.builder:
            self._build_smaller(self.case.recipe)
        for stage in (self._cut, self._plain_values) * 2:
            self._budget.grant(_STAGE)
            stage()
        return self.case

    def _cut(self) -> None:
        self._lower_rank()
        self._shrink_together()
        for dim in sorted(self.case.sizes, key=lambda dim: dim in self.case.form.space.lengths):
            self._halve(dim)
            self.shorten(dim)
            self._drop_single(dim)
        self._lower_rank()

    def shorten(self, dim: str) -> bool:
        """Find a short stretch of a dimension that still fails, and bisect. Say if that ended."""
        passes = 0
        for length in _lengths_below(self.case.sizes[dim]):
            if self._fails_at(dim, length):
                break
            passes = length
        while self._budget:
            middle = (self.case.sizes[dim] + passes) // 2
            length = self._limits.fit(self.case.form, {dim: max(middle, 1)})[dim]
            if not passes < length < self.case.sizes[dim]:
                return True
            if not self._fails_at(dim, length):
                passes = length
        return False

    def _fails_at(self, dim: str, length: int) -> bool:
        case = self.case
        return any(self._try(case.take(dim, kept)) for kept in _stretches(case, dim, length))

    def _try(self, case: Case) -> bool:
        if price(case) > 2 * _STAGE:  # At a production size, one try costs more than it can gain.
            self._budget.left = 0
        if not self._budget or not self._limits.admits(case):
            return False
        # Stretches of a constant array are all the same.
        arrays = ((each.shape, each.tobytes()) for each in case.arrays.values())
        content = hash((case.form, *case.layouts.items(), *arrays))
        if content in self._tried:
            self._budget.pay(case.size / _HASHED)
            return False
        self._tried.add(content)
        if self._fails(case):
            self.case = case
        return self.case is case

    def _build_smaller(self, recipe: Recipe) -> None:
        """Arguments that depend on each other cannot be cut, so the builder makes smaller ones."""

        def tried(sizes: Sizes, seeds: int) -> bool:
            for seed in range(recipe.seed, recipe.seed + seeds):
                if not self._budget:
                    break
                with suppress(Inapplicable):
                    smaller = replace(recipe, sizes=self._limits.fit(recipe.form, sizes), seed=seed)
                    case = replace(
                        smaller.build(bool(self.case.cotangents)), layouts=self.case.layouts
                    )
                    if _total(case) < _total(self.case) and self._try(case):
                        return True
                self._budget.pay(1)
            return False

        sizes = dict(recipe.sizes)
        for dim in [*sizes] * 2:
            lengths = _lengths_below(sizes[dim])
            sizes[dim] = next((n for n in lengths if tried({**sizes, dim: n}, _SEEDS)), sizes[dim])
        while tried(sizes, _SEEDS * 20):
            pass

    def _plain_layouts(self) -> None:
        for name in self.case.layouts:
            others = {each: layout for each, layout in self.case.layouts.items() if each != name}
            self._try(replace(self.case, layouts=others))

    def _shrink_together(self) -> None:
        """Some faults need dimensions to stay equal."""
        for length in (1, 2, 3):
            case = self.case
            for dim in (dim for dim, size in self.case.sizes.items() if size > length):
                case = case.take(dim, np.arange(length))
            if case is self.case or self._try(case):
                return

    def _halve(self, dim: str) -> None:
        """Close in on a fault that sits in a few elements, wherever they are."""
        while (n := self.case.sizes[dim]) > 1 and not self._budget.compiles:
            halves = np.array_split(np.arange(n), 2)
            if not any(self._try(self.case.take(dim, half)) for half in halves):
                break

    def _drop_single(self, dim: str) -> None:
        for index in reversed(range(self.case.sizes[dim] if self.case.sizes[dim] <= 16 else 0)):
            if self.case.sizes[dim] > 1:
                self._try(self.case.take(dim, np.delete(np.arange(self.case.sizes[dim]), index)))

    def _lower_rank(self) -> None:
        for form in sorted(self._forms, key=lambda form: form.rank):
            lower = self.case.merged_into(form) if form.rank < self.case.form.rank else None
            if lower and self._try(lower):
                return

    def _plain_values(self) -> None:
        """Make ever smaller stretches of each array constant, as far as the failure allows."""
        queue = deque(
            (name, 0, values.size)
            for name, values in self.case.arrays.items()
            if values.size and self.case.form.named[name].domain.varies
        )
        while queue and self._budget:
            name, start, stop = queue.popleft()
            old = widen(self.case.arrays[name])
            stretch = old.reshape(-1)[start:stop]
            for value in _plain(stretch):
                if (stretch == value).all():
                    break
                new = old.copy()
                new.reshape(-1)[start:stop] = value
                if self._try(self.case.with_array(name, new)):
                    break
            else:
                if stop - start > 1:
                    middle = (start + stop) // 2
                    queue += [(name, start, middle), (name, middle, stop)]


def _total(case: Case) -> int:
    return sum(each.size for each in case.args.values())


def _lengths_below(n: int) -> Iterator[int]:
    """1, 2, 3, 4, 5, 8, 9, 16, 17, …: kernels change course at the powers of two."""
    lengths = (2**k + extra for k, extra in product(range(n.bit_length()), (0, 1)))
    return (length for length in dict.fromkeys(lengths) if length < n)


def _stretches(case: Case, dim: str, length: int) -> Iterator[Array]:
    """The indices to try: the end, the start, both ends, and around what stands out."""
    n = case.sizes[dim]
    if length == 1 and n <= _ONE_BY_ONE:
        yield from np.arange(n)[:, None]
        return
    head = np.arange(length)
    yield head + (n - length)
    yield head
    if length > 1:
        yield np.where(head < length // 2, head, head + (n - length))
    named = ((each.name, [factored(d)[1] for d in each.dims]) for each in case.form.arguments)
    name, dims = next(pair for pair in named if dim in pair[1])
    values = case.args[name]
    profile = np.moveaxis(values.astype(float), dims.index(dim), 0).reshape(n, -1)
    for outlier in {int(profile.max(1).argmax()), int(profile.min(1).argmin())}:
        if length <= outlier < n - length:
            yield head + (outlier - length + 1)


def _plain(stretch: Array) -> Iterator[float]:
    """Values to put in place of a stretch, the plainest first."""
    yield 0
    typical = float(np.sort(stretch)[stretch.size // 2])
    if not is_real(stretch) or not math.isfinite(typical) or not typical:
        yield typical
        return
    if stretch.size == 1 or np.ptp(stretch) == 0:
        sizes = [size for size in (1, 10, 100, 1000) if size <= max(1, abs(typical))]
        yield from sizes
        yield from (-size for size in sizes if typical < 0)
    else:
        yield 1
    for digits in (1, 2, 3, 5) if stretch.size == 1 else (1, 5):
        yield float(f"{typical:.{digits}g}")
