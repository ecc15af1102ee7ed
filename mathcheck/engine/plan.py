"""Which cases a verdict tries: the fixed probes, and then what Hypothesis draws."""

from collections.abc import Generator, Iterator
from contextlib import suppress
from dataclasses import replace

from mathcheck.engine.kernel import BoundKernel
from mathcheck.engine.search import Search
from mathcheck.engine.target import Settings
from mathcheck.engine.unused import poisoned
from mathcheck.properties.inputs.cases import Case
from mathcheck.properties.inputs.probes import probes
from mathcheck.properties.inputs.recipes import Recipe
from mathcheck.properties.inputs.shapes import Sizes
from mathcheck.properties.laws.law import Inapplicable

_DRAWS = 12
"""For each unit of effort. Hypothesis takes longer over each than judging it does."""

_PROBE_ROUNDS = 2
"""The probes find little after that, so any further effort goes to Hypothesis."""

_USUAL = 180
"""The probes of a function with one axis. A low effort takes its share of these."""

_FEWEST = 3
"""However low the effort: the examples, ordinary values, and every regime at once."""

_POISONED = 4
"""So many cases of the usual size have their unused elements looked for. Each has other indices."""

_LARGEST_EXAMPLES = 2**23
"""Larger examples would take over a gigabyte to judge whole."""

_SMALL = 20000
"""Up to this many elements, a compiled shape is cheap to use again."""


def cases(search: Search, settings: Settings) -> Generator[Case, None, None]:
    kernel = search.kernel
    to_poison = _POISONED * (kernel.target.op.poisons_unused and not kernel.limits.finite)
    for recipe in _recipes(search, settings):
        with suppress(Inapplicable):
            refusals, case = len(search.refused_sizes), _built(kernel, recipe)
            yield case
            if len(search.refused_sizes) > refusals:
                yield _built(kernel, _in_whole_blocks(recipe, kernel.runs_at[recipe.form]))
            if to_poison and recipe.sizes == recipe.form.space.usual:
                to_poison -= 1
                yield from filter(None, [poisoned(kernel.oracle, case, search.budget)])


def _built(kernel: BoundKernel, recipe: Recipe) -> Case:
    sizes = kernel.limits.afford(recipe.form, recipe.sizes)
    case = replace(recipe, sizes=sizes).build(kernel.differentiates)
    is_declared = kernel.limits.contiguous and recipe.source != "given"
    return case.with_contiguous_arguments() if is_declared else case


def _in_whole_blocks(recipe: Recipe, working: Sizes) -> Recipe:
    """After it has refused some sizes: multiples of those that it runs at, and no much larger."""
    sizes = {dim: max(1, recipe.sizes[dim] // n) * n for dim, n in working.items()}
    is_affordable = replace(recipe, sizes=sizes).elements <= max(2 * recipe.elements, _SMALL)
    return replace(recipe, sizes=sizes if is_affordable else working)


def whole_examples(search: Search) -> Iterator[Case]:
    """The user's examples as they are, where the search has passed on only some of their rows."""
    form = search.kernel.forms[0]
    if form.repeats and form.has_examples and not search.broken:
        uncut = form.uncut()
        if uncut.elements({}) <= _LARGEST_EXAMPLES:
            yield Recipe(uncut, {}, source="given").build(search.kernel.differentiates)


def _recipes(search: Search, settings: Settings) -> Iterator[Recipe]:
    kernel, seed = search.kernel, settings.seed << 32
    fixed = probes(kernel.forms, kernel.upstream_layouts, kernel.compiles)
    fixed = [each for each in fixed if kernel.differentiates or not each.cotangent]
    length = len(fixed) if settings.effort >= 1 else min(len(fixed), _USUAL)
    for turn in range(max(_FEWEST, round(length * min(settings.effort, _PROBE_ROUNDS)))):
        again, index = divmod(turn, len(fixed))
        yield replace(fixed[index], variant=fixed[index].variant + again, seed=seed + turn)
    if search.is_brief:
        return
    from mathcheck.properties.inputs import draws  # Hypothesis is slow to import.

    # A compiled function gets new values on the shapes that it has seen.
    known = [each for each in fixed if each.elements < _SMALL] or fixed
    strategy = draws.recipes(kernel.forms, kernel.layouts, known[:99] if kernel.compiles else ())
    count = int(_DRAWS * settings.effort + len(fixed) * max(0, settings.effort - _PROBE_ROUNDS))
    for recipe in draws.steered(strategy, count, settings.seed, lambda: search.tally.share):
        yield replace(recipe, seed=seed + recipe.variant)
