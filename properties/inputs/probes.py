"""The fixed list of inputs that runs first, so that known kinds of fault are found on every run."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count, cycle, islice, permutations

from mathcheck.properties.inputs.domains import Real
from mathcheck.properties.inputs.forms import Form
from mathcheck.properties.inputs.given import Example
from mathcheck.properties.inputs.recipes import Recipe
from mathcheck.properties.inputs.regimes import DENSE_REGIMES, KEY_REGIMES, PLAIN, REGIMES, Regime
from mathcheck.properties.inputs.shapes import Sizes
from mathcheck.properties.inputs.space import Stress

_LONG = 4096
"""From this length on, the other dimensions are kept to 2."""

_SEVERAL_BLOCKS, _MOST_PAIRS = 256, 12

_BUILT = 6
"""How many of a builder's own inputs to try at its usual size."""

_ALONE = (
    Regime(scale=0),
    Regime(scale=1e-3),
    Regime(scale=30),
    Regime(scale=300),
    Regime(scale=3e3),
    Regime(offset=-300),
)
"""For one argument at a time, while the others are ordinary."""

_TELLING_ALONE = (Regime(scale=300),)

_MOST_ALONE = 8
"""An optimiser may take a hundred arrays, which are all treated alike."""

_TELLING_LENGTHS = (4097, 1, 257, 70001, 321, 140)
"""In this order, they have caught the most of the corpus."""

_TELLING_VALUES = (
    Regime(scale=100),
    Regime(offset=-1e3, mask="head"),
    Regime(scale=2e-3),
    Regime(offset=300),
    Regime("landmarks"),
    Regime(scale=0),
)
"""The same among regimes, for an op whose rows cannot each hold another."""

_CHEAP = 2**14
"""Judging this many elements takes a few times as long as the smallest case does."""

_AFFORDABLE = 2**19
"""A larger probe waits for its turn by cost, however much it finds."""

_TRAINING = (Regime(scale=0, offset=1), Regime("flags"))
"""Cotangents as training makes them: from `sum()`, and from a mask on the loss."""

_SPARING_LENGTHS = {1, 2, 33, 64, 131, 140, 257, 321, 1025, 4097, 8193, 70001}
"""For a function that is compiled for each shape."""


def probes(forms: Sequence[Form], layouts: Sequence[str], sparing: bool) -> list[Recipe]:
    """The few that catch the most, and then the rest from the cheapest up.

    `sparing` spends fewer distinct shapes.
    """
    variants, forms = (
        [form for form in forms if form.variant],
        [form for form in forms if not form.variant],
    )
    main = [form for form in forms if form.rank == forms[0].rank and not form.space.flat] or [
        forms[0]
    ]
    main, turn = main[:1] if sparing else main, count()
    rest = [*_given(forms[0]), *_values(main), *_layouts(forms, layouts, sparing)]
    rest += [] if sparing else _lone(forms[0])
    rest += [*ordinary([*forms, *variants], sparing), *_cotangents(forms[0], layouts, sparing)]
    rest += [recipe for form in variants for recipe in _lightly(form, layouts, sparing)]
    for form in forms:
        rest += _shapes(form, sparing and form is not forms[0])
        for stress in form.space.stresses if form in main else _brief(form, sparing):
            for length in (n for n in stress.lengths if not sparing or n in _SPARING_LENGTHS):
                rest += [*_stressed(form, stress, length, next(turn))] * stress.variants
    first = [*_telling(forms, layouts, rest, sparing)]
    rest = [each for each in rest if not any(each is other for other in first)]
    ordered = first + sorted(rest, key=lambda each: int(each.elements).bit_length() // 3)
    return [replace(recipe, variant=variant) for variant, recipe in enumerate(ordered)]


def _telling(
    forms: Sequence[Form], layouts: Sequence[str], rest: Sequence[Recipe], sparing: bool
) -> Iterator[Recipe]:
    """Each crosses as much as it can: on a large fixed size there is time for only a few."""
    form = forms[0]
    odd = cycle(
        [each for each in ("transposed", "sliced", "strided") if each in layouts] or layouts
    )
    own = [each for each in rest if each.form is form]
    plain, *long = (each for each in own if each.source == "ordinary")
    yield from own[: form.has_examples or bool(form.space.usual)]
    yield plain
    rows = {**form.space.usual, **dict.fromkeys(form.space.independent[:1], len(REGIMES))}
    yield Recipe(form, rows, REGIMES, (next(odd),), revealing=True)
    if not form.space.batch:  # An overflow counts only where one argument alone is large.
        yield from (
            each for each in own if each.focus is not None and each.regimes == _TELLING_ALONE
        )
    yield from (each for each in own if each.regimes == DENSE_REGIMES)
    for regime in _TELLING_VALUES[-1:] if form.space.batch else _TELLING_VALUES:
        layout = next(odd) if regime.offset or not regime.scale else "contiguous"
        yield Recipe(form, form.space.usual, (regime,), (layout,), revealing=True)
    window = (
        max(form.space.landmarks, default=0) + 3
    )  # A long one would come last, and may be cut off.
    yield from (each for each in own if window > _LONG / 4 and window in each.sizes.values())
    affordable = [each for each in own if each.source == "regimes" and each.elements < _AFFORDABLE]
    lengths = [dim for dim in form.space.lengths if dim not in form.leading]
    for length in _TELLING_LENGTHS:
        for dim in form.space.usual if 1 < length < _LONG else lengths:
            yield from islice((each for each in affordable if each.sizes[dim] == length), 1)
    if not form.space.batch:  # Its probes cost more, so the budget may end before the long ones.
        yield from (each for each in long if each.elements < _AFFORDABLE)
        yield from () if form.space.builder or sparing else _furthest(form)
    for other in (each for each in forms[1:] if each.rank > 2):
        yield from _crossed(
            other, other.space.usual, KEY_REGIMES if other.space.batch else [Regime(scale=10)]
        )


def _furthest(form: Form) -> Iterator[Recipe]:
    """Each dimension as long as it can be, with all the others at 1."""
    for dim in form.space.usual if len(form.space.usual) > 2 else ():
        lengths = [n for each in form.space.stresses if each.dims == (dim,) for n in each.lengths]
        if 0 < (longest := max(lengths, default=0)) < _LONG:  # That was the reach beside 2s.
            lengths.append(2 * longest - 1)
        alone = (
            {**dict.fromkeys(form.space.usual, 1), dim: n} for n in sorted(lengths, reverse=True)
        )
        for sizes in islice((each for each in alone if form.elements(each) < _AFFORDABLE), 1):
            yield Recipe(form, sizes, (Regime(scale=2),), along=dim, revealing=True)


def _given(form: Form) -> Iterator[Recipe]:
    """A user's examples as they are, and what a builder makes at each length."""
    for _ in range(_BUILT if form.space.builder else 1):
        yield Recipe(form, form.space.usual, source="given")
    for stress in form.space.stresses if form.space.builder else ():
        for length in stress.lengths[::2]:
            yield Recipe(form, {**form.space.usual, stress.dims[0]: length}, source="given")


def ordinary(forms: Sequence[Form], sparing: bool) -> Iterator[Recipe]:
    """Normal values at realistic sizes, for the laws of bias, noise and place."""
    for form in forms:
        is_main = form is forms[0]
        many = (
            is_main or bool(form.variant)
            if sparing
            else len(form.space.realistic)
            if is_main
            else 1
        )
        yield from (Recipe(form, sizes, source="ordinary") for sizes in form.space.realistic[:many])
    for scale in forms[0].space.scales:
        yield Recipe(
            forms[0], forms[0].space.realistic[0], (Regime(scale=scale),), source="ordinary"
        )


def _lightly(form: Form, layouts: Sequence[str], sparing: bool) -> Iterator[Recipe]:
    """For a form that differs from the main one in one parameter."""
    yield from (
        Recipe(form, form.space.usual, (each,), revealing=True) for each in (PLAIN, *_ALONE)
    )
    for length in (131,) if sparing else (1, 64, 131):
        sizes = {**form.space.usual, **dict.fromkeys(form.space.lengths, length)}
        yield from _crossed(form, sizes, KEY_REGIMES[: 6 if form.space.batch else 2])
    if form.buffers:
        yield from (Recipe(form, form.space.usual, layouts=(layout,)) for layout in layouts)


def _values(forms: Sequence[Form]) -> Iterator[Recipe]:
    form = forms[0]
    for turn, regime in enumerate(REGIMES):
        yield Recipe(forms[turn % len(forms)], form.space.usual, (regime,))
    free = [i for i, each in enumerate(form.arguments) if type(each.domain) in (Real, Example)]
    alone = [*_ALONE, Regime("outlier", 3e3)]
    for position in free[:_MOST_ALONE] if len(free) > 1 else ():
        yield from (Recipe(form, form.space.usual, (regime,), focus=position) for regime in alone)
    longer = {**form.space.usual, **dict.fromkeys(form.space.lengths[:1], 65)}
    yield from (Recipe(form, longer, (Regime("around 1", each),)) for each in form.space.landmarks)
    if dim := next(
        (stress.dims[0] for stress in form.space.stresses if 1025 in stress.lengths), None
    ):
        yield from _crossed(
            form, {**form.space.usual, dim: 1025}, DENSE_REGIMES, rows=len(KEY_REGIMES)
        )
        spikes = {**form.space.usual, **dict.fromkeys([dim, form.space.batch or dim], 131)}
        for regime in (Regime("spike in turn", 30), Regime("outlier", 3e3)):
            yield Recipe(form, spikes, (regime,), along=dim, revealing=True)


def _cotangents(form: Form, layouts: Sequence[str], sparing: bool) -> Iterator[Recipe]:
    """`loss.sum().backward()` hands over one number, broadcast."""
    spread = "broadcast" if "broadcast" in layouts else "contiguous"
    each = ("contiguous",) * len(form.arguments) + (spread,) * len(form.outputs)
    sizes = {**form.space.usual, **dict.fromkeys(form.space.lengths[: not sparing], 33)}
    yield from (Recipe(form, sizes, layouts=each, cotangent=regime) for regime in _TRAINING)


def _layouts(forms: Sequence[Form], layouts: Sequence[str], sparing: bool) -> Iterator[Recipe]:
    """Each layout on every array at once, on each array alone, and beside a dimension of 1."""
    form = forms[0]
    passed = [i for i, each in enumerate(form.named.values()) if not each.is_held][:_MOST_ALONE]
    for layout in (each for each in layouts if each != "contiguous"):
        yield from (
            Recipe(each, each.space.usual, layouts=(layout,))
            for each in forms[: 1 if sparing else None]
        )
        for alone in () if sparing else passed:
            mixed = tuple(layout if i == alone else "contiguous" for i in range(len(form.named)))
            yield Recipe(form, form.space.usual, layouts=mixed)
        if layout in ("transposed", "strided") and not sparing:
            yield from (
                Recipe(form, {**form.space.usual, dim: 1}, layouts=(layout,))
                for dim in form.space.usual
            )


def _shapes(form: Form, sparing: bool) -> Iterator[Recipe]:
    """Shapes on which broadcasting and indexing go wrong without raising."""
    if sparing:
        yield from (
            Recipe(form, form.space.usual, (each,), revealing=True) for each in KEY_REGIMES[:6]
        )
        return
    yield from _crossed(form, form.space.usual, REGIMES if form.space.batch else KEY_REGIMES[:4])
    if form.space.usual:
        yield Recipe(form, dict.fromkeys(form.space.usual, 4))
        yield Recipe(form, dict.fromkeys(form.space.usual, 1))
    yield from (
        Recipe(form, {**form.space.usual, dim: 1}) for dim in form.space.usual if form.rank > 1
    )


def _lone(form: Form) -> Iterator[Recipe]:
    """One row beside a length of several blocks, as in a decoding step, which has its own path."""
    dims = [dim for dim in form.space.usual if dim not in form.leading]
    for lone, long in islice(permutations(dims, 2), _MOST_PAIRS):
        lengths = [n for each in form.space.stresses if each.dims == (long,) for n in each.lengths]
        past = [n for n in lengths if n > max(_SEVERAL_BLOCKS, *form.space.landmarks, 0)]
        sizes = {**form.space.usual, lone: 1, long: min(past, default=max(lengths, default=1))}
        yield Recipe(form, sizes, (Regime(scale=2),), along=long, revealing=True)


def _brief(form: Form, sparing: bool) -> list[Stress]:
    """A few lengths for the ranks and axes that do not get them all."""
    longest = [Stress(form.space.lengths, (70001,), 2)]
    if sparing:
        return longest if form.rank <= 2 else []
    ragged = [
        Stress(form.space.lengths, (257,), 6),
        Stress(form.space.lengths, (4099,), 4 if form.rank > 2 else 2),
    ]
    return ragged + longest * (form.rank == 1)


def _stressed(form: Form, stress: Stress, length: int, turn: int) -> Iterator[Recipe]:
    others = form.space.usual if length < _LONG else dict.fromkeys(form.space.usual, stress.beside)
    sizes = _lightened(form, {**others, **dict.fromkeys(stress.dims, length)}, stress.dims)
    if not stress.regimes:
        yield Recipe(form, sizes, (Regime(scale=3),), along=stress.dims[0], revealing=True)
        return
    regimes = KEY_REGIMES[: stress.regimes]
    if form.space.batch in stress.dims:
        yield Recipe(form, sizes, regimes, revealing=True)
        return
    if (
        not form.space.batch and len(regimes) > 5
    ):  # One case each: take them in turn over the lengths.
        regimes = tuple(regimes[(3 * turn + i) % len(regimes)] for i in range(3))
    for recipe in _crossed(form, sizes, regimes):
        yield replace(recipe, along=stress.dims[0], revealing=stress.variants == 1)


def _lightened(form: Form, sizes: Sizes, kept: Sequence[str]) -> Sizes:
    """Several short dimensions multiply, and would use up the budget before any gets long."""
    if form.space.batch or form.space.builder:
        return sizes
    for length, most in ((2, _CHEAP), (1, _AFFORDABLE // 2)):
        for dim in reversed([*form.space.usual]):
            if dim not in kept and form.elements(sizes) > most:
                sizes = {**sizes, dim: min(sizes[dim], length)}
    return sizes


def _crossed(form: Form, sizes: Sizes, regimes: Sequence[Regime], rows: int = 0) -> list[Recipe]:
    """The regimes in the rows of one case where rows are independent, or else in a case each."""
    if not form.space.batch:
        return [Recipe(form, sizes, (regime,), revealing=True) for regime in regimes]
    batch = -(
        -max(rows, len(regimes)) // math.prod(sizes[dim] for dim in form.space.independent[1:])
    )
    return [Recipe(form, {**sizes, form.space.batch: batch}, tuple(regimes), revealing=True)]
