"""The signature of an op outside the catalogue: its one form, and the sizes to try."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from mathcheck.errors import CannotCheck
from mathcheck.properties.inputs.forms import Axis, Form, Options
from mathcheck.properties.inputs.regimes import LARGEST
from mathcheck.properties.inputs.shapes import Dims, Sizes, Times, factored, shape_of
from mathcheck.properties.inputs.space import EVERY_REGIME, MODEL_SIZES, Stress

_PRIMES = (7, 3, 5, 11, 13, 17, 19, 23)
_CROWDED = (5, 3, 2, 4, 2, 3, 2, 3)
"""With six dimensions or more, the product of the primes is no longer small."""

_LADDER = (
    ((1, 33, 65, 129, 257, 1025), EVERY_REGIME),
    ((2, 4, 8, 16, *MODEL_SIZES, 513), 0),
    ((4097,), 5),
    ((32771,), 0),
    ((70001,), 2),
)

_SMALL, _MOST_CONSTANTS = 4, 6
"""Lengths and values are tried at a definition's largest few constants. The ladder has the
small."""

_BLOCKS, _MOST_IN_BLOCKS = (64, 32, 16, 8), 2**18

_RAGGED = 261
"""Past the usual blocks, and short enough that a count which is off by one shows."""

_REALISTIC_ELEMENTS, _REALISTIC_WORK, _REALISTIC_LENGTH = 2**15, 2**20, 4096
"""Enough elements to measure a bias of a hundredth of an eps, and sums as long as a model's."""


@dataclass(frozen=True)
class Declared:
    only: Form
    optional: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    axes = ()
    says_how_to_call = True

    @property
    def names(self) -> list[str]:
        return [argument.name for argument in self.only.arguments]

    @property
    def ranks(self) -> tuple[int]:
        return (self.only.rank,)

    def form(self, rank: int, axis: Axis, arity: int, options: Options) -> Form:
        return self.only


def small_sizes(form: Form) -> dict[str, int]:
    """A different small size for each named dimension, with the first argument's last one first."""
    inputs = [each for each in form.arguments if each.role != "out"]
    names = dict.fromkeys(
        name for each in inputs for dim in reversed(each.dims) if (name := factored(dim)[1])
    )
    for argument in form.arguments:
        below = getattr(argument.domain, "classes", 0)
        if factored(below)[1] not in (None, *names):
            raise CannotCheck(
                f"The labels of {argument.name} are below {below}, which no shape has."
            )
        for dim in argument.dims:
            if factored(dim)[1] not in (None, *names):
                raise CannotCheck(
                    f"The buffer {argument.name} has a dimension {dim}, which no input has."
                )
    if len(names) > len(_PRIMES):
        raise CannotCheck(
            f"There are {len(names)} named dimensions, and the limit is {len(_PRIMES)}."
        )
    return dict(zip(names, _PRIMES if len(names) < 6 else _CROWDED, strict=False))


def with_sizes(form: Form, reach: Sizes, constants: Collection[float]) -> Form:
    """The form with its lengths to try. `reach` is where the definition gets too costly."""
    dims = tuple(form.space.usual)
    stresses = [
        Stress((dim,), within, regimes)
        for dim in dims
        for lengths, regimes in _LADDER
        if (within := tuple(n for n in lengths if n <= reach[dim]))
    ]
    windows = sorted(int(c) for c in constants if _SMALL < c < math.inf and c == int(c))[
        -_MOST_CONSTANTS:
    ]
    for dim in dims:  # A window is worth twice the usual reach: nothing else would find its edge.
        if near := tuple(c + i for c in windows for i in (3, 0) if c <= 2 * reach[dim]):
            stresses.append(Stress((dim,), near, 0))
    thresholds = sorted(
        {abs(float(c)) for c in constants if 1 / LARGEST**2 < abs(c) < LARGEST} - {1}
    )
    if len(dims) > 1 and not form.space.builder:
        side = _side(form, {})
        stresses.append(Stress(dims, (side, side + 3), EVERY_REGIME))
    batch = dict.fromkeys(form.leading, 2) if _side(form, {}) < _BLOCKS[0] else {}
    return form.with_space(
        round=form.space.usual
        if form.space.builder
        else dict.fromkeys(dims, _side(form, batch)) | batch,
        lengths=dims,
        stresses=tuple(stresses),
        landmarks=tuple(thresholds[-_MOST_CONSTANTS:]),
        realistic=_realistic(form, reach),
    )


def _side(form: Form, given: Sizes) -> int:
    """The largest block that all the other dimensions can have at once."""

    def is_affordable(side: int) -> bool:
        sizes = {**dict.fromkeys(form.space.usual, side), **given}
        return max(math.prod(sizes.values()), form.elements(sizes)) <= _MOST_IN_BLOCKS

    return next(filter(is_affordable, _BLOCKS), 4)


def _realistic(form: Form, reach: Sizes) -> tuple[Sizes, ...]:
    """All dimensions alike, with and without those of a batch, and then each of them long."""
    inner = {dim: n for dim, n in reach.items() if dim not in form.leading}
    # These take many runs, so they stay at half the cost that a quadratic definition may have.
    octaves = {dim: int(math.log2(n) - 0.5) for dim, n in inner.items()}
    long = [{dim: min(_REALISTIC_LENGTH, 2**octave)} for dim, octave in octaves.items()]
    long += [{dim: _RAGGED} for dim, n in reach.items() if n > _RAGGED and not form.space.builder]
    if (
        form.space.builder
    ):  # Its defaults are what a user expects, and other sizes may not go together.
        return (form.space.usual, *({**form.space.usual, **each} for each in long))

    def filled(given: Sizes) -> Sizes:
        for side in (2**k for k in range(14, 1, -1)):
            sizes = {dim: given.get(dim) or min(side, reach[dim]) for dim in reach}
            is_small = form.elements(sizes) <= _REALISTIC_ELEMENTS
            if is_small and math.prod(sizes.values()) <= _REALISTIC_WORK:
                return sizes
        return {dim: given.get(dim, 2) for dim in reach}

    batch = {dim: 2 for dim in reach if dim not in inner}
    every = [filled(batch), filled({}), *(filled(batch | each) for each in long)]
    return tuple(sizes for i, sizes in enumerate(every) if sizes not in every[:i])


def output_dims(shapes: Sequence[tuple[Sizes, tuple[int, ...]]]) -> Dims:
    """An output's dimensions, from its shapes at several sizes. `?` is none of the named ones."""
    lengths = np.array([shape for _, shape in shapes], int).T

    def name(column: list[int]) -> str | int:
        for dim, size in shapes[0][0].items():
            guess = dim if column[0] == size else Times(f"{column[0] // size}*{dim}")
            if [shape_of((guess,), sizes)[0] for sizes, _ in shapes] == column and len(
                set(column)
            ) > 1:
                return guess
        return column[0] if len(set(column)) == 1 and len(shapes) > len(shapes[0][0]) else "?"

    return tuple(map(name, lengths.tolist()))
