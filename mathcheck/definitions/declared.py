"""The signature of an op outside the catalogue, from the user's description of its arguments."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from mathcheck.properties.inputs import domains
from mathcheck.properties.inputs.forms import (
    EVERY_REGIME,
    Argument,
    Axis,
    Dims,
    Domain,
    Draw,
    Form,
    Options,
    Ref,
    Sizes,
    Stress,
)
from mathcheck.properties.precision import Array, is_real

MOST_ELEMENTS = 2**24
"""The bound takes several float64 copies of every intermediate value."""

_SMALLEST = 1e-12
"""An unknown op may square its input and then divide, which sound float32 cannot do below this."""
_REAL = domains.Real(dust=_SMALLEST)
_NUMBER = r"[-+]?(?:\d+(?:\.\d+)?|\.\d+|inf)(?:e[-+]?\d+)?"
_DOMAINS = '"positive", "0..1", "distribution", "distribution n", "labels n" or "bool"'
_PRIMES = (7, 3, 5, 11, 13, 17, 19, 23)
_LADDER = (
    ((1, 2, 16, 33, 64, 65, 129, 257, 513, 1025), EVERY_REGIME),
    ((4097,), 5),
    ((70001,), 2),
)


@dataclass(frozen=True, eq=False)
class _AsGiven(Domain):
    """Integers and masks from an example stay as they are: they may have structure."""

    values: Array

    def make(self, draw: Draw) -> Array:
        return self.values.reshape(draw.rows, draw.n)

    def mend(self, values: Array, axis: int) -> Array:
        return self.values


def describe_argument(name: str, description: str | Array) -> tuple[Argument, str]:
    """An argument from `"rows n"`, `"rows n: positive"` or an example, and that as text."""
    if isinstance(description, str):
        argument, text = _parse(name, description), description
    elif is_real(description):
        argument, text = (
            Argument(name, _REAL, description.shape),
            " ".join(map(str, description.shape)),
        )
    elif description.dtype.kind in "iub":
        argument = Argument(
            name, _AsGiven(description), description.shape, -1, False, description.dtype.name
        )
        kind = "bool" if description.dtype == bool else f"labels {description.max(initial=0) + 1}"
        text = f"{' '.join(map(str, description.shape))}: {kind}"
    else:
        raise ValueError("it must be a shape such as 'rows n', or an array of numbers")
    size = math.prod(dim for dim in argument.dims if isinstance(dim, int))
    if not 0 < size <= MOST_ELEMENTS:
        raise ValueError(f"it has {size:,} elements, and the limits are 1 and {MOST_ELEMENTS:,}")
    return argument, text


def _parse(name: str, description: str) -> Argument:
    shape, _, kind = description.partition(":")
    dims = tuple(map(_dimension, re.findall(r"[^\s,()\[\]]+", shape)))
    match kind.split():
        case []:
            return Argument(name, _REAL, dims)
        case ["positive"]:
            return Argument(name, domains.Real(low=_SMALLEST), dims)
        case ["bool"]:
            return Argument(name, domains.Flags(), dims, -1, differentiable=False)
        case ["labels", below]:
            return Argument(name, domains.Labels(_dimension(below)), dims, -1, differentiable=False)
        case ["distribution"] if dims:
            return Argument(name, domains.Distribution(), dims, -1)
        case ["distribution", along] if along in dims:
            return Argument(name, domains.Distribution(), dims, dims.index(along))
    ends = re.fullmatch(rf"\s*({_NUMBER})\s*\.\.\s*({_NUMBER})\s*", kind)
    if ends and float(ends[1]) < float(ends[2]):
        return Argument(name, domains.Real(float(ends[1]), float(ends[2]), _SMALLEST), dims)
    raise ValueError(f"after the colon comes {_DOMAINS}, not {kind.strip()!r}")


def _dimension(word: str) -> str | int:
    if word.isdecimal() and int(word):
        return int(word)
    if not word.isidentifier():
        raise ValueError(f"a dimension is a name or a whole number above 0, not {word!r}")
    return word


def small_sizes(arguments: Sequence[Argument]) -> dict[str, int]:
    """A different small size for each named dimension, with the first argument's last one first."""
    names = dict.fromkeys(
        dim for each in arguments for dim in reversed(each.dims) if isinstance(dim, str)
    )
    for argument in arguments:
        classes = getattr(argument.domain, "classes", 0)
        if isinstance(classes, str) and classes not in names:
            raise ValueError(
                f"the labels of {argument.name} are below {classes}, which no shape has"
            )
    if len(names) > len(_PRIMES):
        raise ValueError(
            f"there are {len(names)} named dimensions, and the limit is {len(_PRIMES)}"
        )
    return dict(zip(names, _PRIMES if len(names) < 6 else (5, 3, 2, 4, 2, 3, 2, 3), strict=False))


@dataclass(frozen=True, repr=False)
class Declared:
    """One form. `reach` is how long each dimension can be before the definition costs too much."""

    arguments: tuple[Argument, ...]
    texts: tuple[str, ...]
    usual: Sizes
    outputs: tuple[Dims, ...] = ((),)
    reach: Sizes = field(default_factory=dict)
    optional: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    axes = ()

    def __repr__(self) -> str:
        return repr(list(self.texts))

    @property
    def names(self) -> list[str]:
        return [argument.name for argument in self.arguments]

    @property
    def ranks(self) -> tuple[int]:
        return (len(self.arguments[0].dims),)

    def form(
        self, rank: int = 0, axis: Axis = None, arity: int = 0, options: Options | None = None
    ) -> Form:
        dims = tuple(self.usual)
        stresses = [
            Stress((dim,), within, regimes)
            for dim in dims
            for lengths, regimes in _LADDER
            if (within := tuple(n for n in lengths if n <= self.reach.get(dim, 0)))
        ]
        side = next((n for n in (64, 32, 16, 8) if n ** max(len(dims), 1) <= 2**18), 4)
        if len(dims) > 1:
            stresses.append(Stress(dims, (side, side + 3), EVERY_REGIME))
        round_sizes = dict.fromkeys(dims, side)
        return Form(
            self.arguments,
            self.outputs,
            usual=self.usual,
            round=round_sizes,
            lengths=dims,
            stresses=tuple(stresses),
            positional=tuple(map(Ref, self.names)),
        )


def output_dims(shapes: Sequence[tuple[Sizes, tuple[int, ...]]]) -> Dims:
    """An output's dimensions, from its shapes at several sizes. `?` is none of the named ones."""
    lengths = np.array([shape for _, shape in shapes], int).T

    def name(column: Array) -> str | int:
        same = (
            dim for dim in shapes[0][0] if [sizes[dim] for sizes, _ in shapes] == column.tolist()
        )
        return next(same, int(column[0]) if np.ptp(column) == 0 else "?")

    return tuple(map(name, lengths))
