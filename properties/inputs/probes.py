"""The fixed list of inputs that runs first, so that known kinds of fault are found on every run."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count

from mathcheck.properties.inputs.domains import Example, Real
from mathcheck.properties.inputs.forms import Form, Sizes, Stress
from mathcheck.properties.inputs.recipes import Recipe
from mathcheck.properties.inputs.regimes import DENSE_REGIMES, KEY_REGIMES, PLAIN, REGIMES, Regime

_LONG = 4096
"""From this length on, the other dimensions are kept to 2."""

_BUILT = 6
"""How many of a builder's own inputs to try at its usual size."""

_ALONE = (
    Regime(scale=0),
    Regime(scale=1e-3),
    Regime(scale=30),
    Regime(scale=3e3),
    Regime(offset=-300),
)
"""For one argument at a time, while the others are ordinary."""

_MOST_ALONE = 8
"""An optimiser may take a hundred arrays, which are all treated alike."""

_SPARING_LENGTHS = {1, 2, 33, 64, 131, 140, 257, 321, 1025, 4097, 8193, 70001}


def probes(forms: Sequence[Form], layouts: Sequence[str], sparing: bool) -> list[Recipe]:
    """Values, shapes, lengths and layouts, crossed. `sparing` spends fewer distinct shapes."""
    forms, variants = (
        [form for form in forms if bool(form.variant) == is_so] for is_so in (False, True)
    )
    main = [form for form in forms if form.rank == forms[0].rank and not form.flat] or [forms[0]]
    main, turn = main[:1] if sparing else main, count()
    recipes = [
        *_given(forms[0]),
        *_values(main),
        *_ordinary(forms + variants, sparing),
        *_layouts(forms, layouts),
    ]
    recipes += [recipe for form in variants for recipe in _lightly(form, layouts, sparing)]
    for form in forms:
        recipes += _shapes(form, sparing and form is not forms[0])
        for stress in form.stresses if form in main else _brief(form, sparing):
            lengths = [n for n in stress.lengths if not sparing or n in _SPARING_LENGTHS]
            for length in lengths:
                recipes += [*_stressed(form, stress, length, next(turn))] * stress.variants
    return [replace(recipe, variant=variant) for variant, recipe in enumerate(recipes)]


def _given(form: Form) -> Iterator[Recipe]:
    """A user's examples as they are, and what a builder makes at each length."""
    if form.make or any(
        each.domain.whole((), "given") is not each.domain.whole((), "regimes")
        for each in form.arguments
    ):
        yield from [Recipe(form, form.usual, source="given")] * (_BUILT if form.make else 1)
    for stress in form.stresses if form.make else ():
        for length in stress.lengths[::2]:
            yield Recipe(form, {**form.usual, stress.dims[0]: length}, source="given")


def _ordinary(forms: Sequence[Form], sparing: bool) -> Iterator[Recipe]:
    """Normal values at realistic sizes, for the laws of bias, noise and place."""
    for form in forms:
        count = len(form.realistic) if form is forms[0] else not sparing or bool(form.variant)
        yield from (Recipe(form, sizes, source="ordinary") for sizes in form.realistic[:count])


def _lightly(form: Form, layouts: Sequence[str], sparing: bool) -> Iterator[Recipe]:
    """For a form that differs from the main one in one parameter."""
    yield from (Recipe(form, form.usual, (each,), revealing=True) for each in (PLAIN, *_ALONE))
    for length in (131,) if sparing else (1, 64, 131):
        yield from _crossed(
            form, {**form.usual, **dict.fromkeys(form.lengths, length)}, KEY_REGIMES[:6]
        )
    if form.buffers:
        yield from (Recipe(form, form.usual, layouts=(layout,)) for layout in layouts)


def _values(forms: Sequence[Form]) -> Iterator[Recipe]:
    form = forms[0]
    for turn, regime in enumerate((PLAIN, *REGIMES)):
        yield Recipe(forms[turn % len(forms)], form.usual, (regime,))
    free = [
        i for i, argument in enumerate(form.arguments) if type(argument.domain) in (Real, Example)
    ]
    if len(free) > 1:
        yield from (
            Recipe(form, form.usual, (regime,), focus=i)
            for i in free[:_MOST_ALONE]
            for regime in _ALONE
        )
    if dim := next((stress.dims[0] for stress in form.stresses if 1025 in stress.lengths), None):
        long_rows = {**form.usual, dim: 1025}
        yield from _crossed(form, long_rows, DENSE_REGIMES, rows=len(KEY_REGIMES))
        spikes = dict.fromkeys([dim, form.batch or dim], 131)
        yield Recipe(
            form,
            {**form.usual, **spikes},
            (Regime("spike in turn", 30),),
            along=dim,
            revealing=True,
        )


def _layouts(forms: Sequence[Form], layouts: Sequence[str]) -> Iterator[Recipe]:
    """Each layout on every array at once, and on each array alone."""
    form = forms[0]
    arrays = len(form.named)
    passed = [i for i, each in enumerate(form.named.values()) if not each.is_held][:_MOST_ALONE]
    for layout in layouts:
        if layout != "contiguous":
            yield from (Recipe(each, each.usual, layouts=(layout,)) for each in forms)
            for alone in passed:
                mixed = tuple(layout if i == alone else "contiguous" for i in range(arrays))
                yield Recipe(form, form.usual, layouts=mixed)


def _shapes(form: Form, sparing: bool) -> Iterator[Recipe]:
    """Shapes on which broadcasting and indexing go wrong without raising."""
    if sparing:
        yield from (Recipe(form, form.usual, (each,), revealing=True) for each in KEY_REGIMES[:6])
        return
    yield from _crossed(form, form.usual, REGIMES if form.batch else KEY_REGIMES[:4])
    yield Recipe(form, dict.fromkeys(form.usual, 4))
    yield Recipe(form, dict.fromkeys(form.usual, 1))
    yield from (Recipe(form, {**form.usual, dim: 1}) for dim in form.usual if form.rank > 1)


def _brief(form: Form, sparing: bool) -> list[Stress]:
    """A few lengths for the ranks and axes that do not get them all."""
    longest = [Stress(form.lengths, (70001,), 2)]
    if sparing:
        return longest if form.rank <= 2 else []
    ragged = [
        Stress(form.lengths, (257,), 6),
        Stress(form.lengths, (4099,), 4 if form.rank > 2 else 2),
    ]
    return ragged + longest * (form.rank == 1)


def _stressed(form: Form, stress: Stress, length: int, turn: int) -> Iterator[Recipe]:
    others = form.usual if length < _LONG else dict.fromkeys(form.usual, 2)
    sizes = {**others, **dict.fromkeys(stress.dims, length)}
    regimes = KEY_REGIMES[: stress.regimes]
    if form.batch in stress.dims:
        yield Recipe(form, sizes, regimes, revealing=True)
        return
    if not form.batch and len(regimes) > 5:  # One case each: take them in turn over the lengths.
        regimes = tuple(regimes[(3 * turn + i) % len(regimes)] for i in range(3))
    for recipe in _crossed(form, sizes, regimes):
        yield replace(recipe, along=stress.dims[0], revealing=stress.variants == 1)


def _crossed(form: Form, sizes: Sizes, regimes: Sequence[Regime], rows: int = 0) -> list[Recipe]:
    """The regimes in the rows of one case where rows are independent, or else in a case each."""
    if not form.batch:
        return [Recipe(form, sizes, (regime,), revealing=True) for regime in regimes]
    beside = math.prod(sizes[dim] for dim in form.apart[1:])
    batch = -(-max(rows, len(regimes)) // beside)
    return [Recipe(form, {**sizes, form.batch: batch}, tuple(regimes), revealing=True)]
