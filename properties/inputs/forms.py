"""Arguments, and forms: the ways in which an op's arguments make up a call."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import Any, Literal, TypeVar

import numpy as np
from numpy.random import Generator

from mathcheck.properties import trees
from mathcheck.properties.inputs.regimes import KEY_REGIMES, Regime
from mathcheck.properties.precision import DTYPES, FLOAT64, Array, Precision

Axis = int | tuple[int, ...] | None
Options = Mapping[str, Any]
Sizes = Mapping[str, int]

Dims = tuple[str | int, ...]
"""A shape, as names of dimensions and fixed sizes."""

_Dim = TypeVar("_Dim", bound=str | int)

Role = Literal["input", "parameter", "state", "out"]

EVERY_REGIME = len(KEY_REGIMES)

WIDER = (6, 40)
"""Activations change course within 10 of 0, and soft caps within 100."""

MODEL_SIZES = (32, 64, 80, 96, 128, 256, 384, 512, 768, 1024, 1536, 2048, 3072, 4096, 5120, 8192)
"""Heads, experts and widths that models use, and kernels specialise on."""


Source = Literal["regimes", "ordinary", "given"]
"""Where values come from: the regimes, a normal distribution, or the examples as they are."""

HELD = "self."
"""What the name of an argument starts with if the function, a module, holds it."""


class Times(str):
    """A multiple of a dimension, such as `4*g`."""


@lru_cache(1024, typed=True)
def factored(dim: str | int) -> tuple[int, str | None]:
    """The factor of a dimension, and its name if it has one."""
    if isinstance(dim, Times):
        factor, name = dim.split("*")
        return int(factor), name
    return (1, dim) if isinstance(dim, str) else (dim, None)


def shape_of(dims: Dims, sizes: Sizes) -> tuple[int, ...]:
    """The shape. A dimension with no name, `?`, gets some size: `Trial` fits a cotangent to it."""
    return tuple([n * sizes.get(name, 5) if name else n for n, name in map(factored, dims)])


def resized(dims: tuple[_Dim, ...], axis: int, length: int) -> tuple[_Dim | int, ...]:
    return (*dims[:axis], length, *dims[axis + 1 :])


@dataclass(frozen=True)
class Draw:
    """What a domain has to hand as it makes one argument.

    A domain makes a matrix with one row for each sample, which is then folded into `shape`.
    `earlier` holds the matrices of the arguments before it.
    """

    rng: Generator
    regimes: Sequence[Regime]
    variant: int
    revealing: bool
    source: Source
    shape: tuple[int, ...]
    n: int
    sizes: Sizes
    precision: Precision
    earlier: Sequence[Array]

    @property
    def rows(self) -> int:
        return math.prod(self.shape) // self.n

    def by_regime(self, make: Callable[[Regime, int], Array]) -> Array:
        """A matrix whose rows take the regimes in turn, from `make(regime, rows)`."""
        if len(self.regimes) == 1:
            return make(self.regimes[0], self.rows)
        values, step = np.empty((self.rows, self.n)), len(self.regimes)
        for first, regime in enumerate(self.regimes[: self.rows]):
            values[first::step] = make(regime, len(values[first::step]))
        return values

    def values(self) -> Array:
        return self.by_regime(lambda regime, rows: regime.rows(self.rng, rows, self.n))


class Domain:
    """The values that an argument may take."""

    dtype: str | None = None
    """The dtype that they need, if it is not the one under test."""

    varies = True
    """Whether a search may choose its values."""
    layout = "contiguous"
    """That of the example that it was made from."""

    def whole(self, shape: tuple[int, ...], source: Source) -> Array | float | None:
        """The values, if they are not drawn."""
        return None

    def make(self, draw: Draw) -> Array:
        raise NotImplementedError

    def mend(self, values: Array, axis: int) -> Array:
        """The nearest valid values, after a change."""
        return values

    def follow(self, values: Array, dim: str, kept: Array) -> Array:
        """The values after a dimension was cut down to the indices `kept`."""
        return values

    def room(self, values: Array) -> Array | float:
        """How far each value can move and stay valid."""
        return 1.0

    def counted(self, values: Array) -> Array | bool:
        """Which samples count towards a loss."""
        return True


@dataclass(frozen=True)
class Argument:
    """One array of a call. Its samples run along `axis`, or along whichever suits a recipe."""

    name: str
    domain: Domain
    dims: Dims
    axis: int | None = None
    differentiable: bool = True
    dtype: str | None = None
    """By default its domain's, or else the one under test."""
    role: Role = "input"

    @property
    def is_held(self) -> bool:
        return self.name.startswith(HELD)

    @property
    def root(self) -> str:
        """The name of the argument that it is, or is nested in."""
        return self.name.partition("[")[0]


class Ref(str):
    """Stands in a call for the array of this name."""


@dataclass(frozen=True)
class Stress:
    """Dimensions to set to each of `lengths` in turn, and how many regimes to cross each with.

    With none, each gets plain values: it is a size that kernels have a special path for.
    """

    dims: tuple[str, ...]
    lengths: tuple[int, ...]
    regimes: int
    variants: int = 1
    """With how many of the lesser choices, such as the kind of mask, to repeat each."""
    beside: int = 2
    """The size of the other dimensions, beside a long one."""


@dataclass(frozen=True)
class Repeats:
    """These arguments hold only `rows` along an axis. A kernel gets them repeated to `length`."""

    uncut: Mapping[str, Argument]
    """Each as it was, by name."""
    axis: int
    rows: int
    length: int
    totals: Mapping[str, float] = field(default_factory=dict)
    """The results that pool the rows, and how much larger each is for the whole than the part."""

    def pools(self, name: str, is_gradient: bool) -> bool:
        """Whether a result, or the gradient of an argument, sums over the rows."""
        return name not in self.uncut if is_gradient else name in self.totals

    def stretches(self) -> Iterator[tuple[slice, slice]]:
        """Each stretch of the whole, with the rows that it holds."""
        # Each half of a total has rows of its own, or any stretch of it would have the same mean.
        start = 0
        for low, high in pairwise(
            (0, self.rows // 2, self.rows) if self.totals else (0, self.rows)
        ):
            end = self.length * high // self.rows
            for at in range(start, end, high - low):
                count = min(high - low, end - at)
                yield slice(at, at + count), slice(low, low + count)
            start = end

    def counts(self, rank: int) -> Array:
        """How often each row occurs, shaped to broadcast against an array of this rank."""
        counts = -((np.arange(self.rows) - self.length) // self.rows)
        return counts.reshape(-1, *[1] * (rank - self.axis - 1))


@dataclass(frozen=True, eq=False)
class Form:
    """One way to call an op: for most ops, a rank and an axis."""

    arguments: tuple[Argument, ...]
    outputs: tuple[Dims, ...] = ()
    axis: Axis = None
    options: Options = field(default_factory=dict)
    usual: Sizes = field(default_factory=dict)
    """A small size for each dimension."""
    round: Sizes = field(default_factory=dict)
    """A power of two for each."""
    lengths: tuple[str, ...] = ()
    """The dimensions that a declared limit means."""
    apart: tuple[str, ...] = ()
    """The dimensions along which samples are independent."""
    stresses: tuple[Stress, ...] = ()
    flat: bool = False
    """It has no axis, so a limit on its length is one on the whole array."""
    dtype: Precision = FLOAT64
    """The dtype under test."""
    precision: Precision = FLOAT64
    """The accuracy that results are held to."""
    positional: tuple[Any, ...] = ()
    keywords: Mapping[str, Any] = field(default_factory=dict)
    """With `positional`, what the function is passed. A `Ref` stands for each array."""
    variant: str = ""
    """What it passes that the op's main form does not, such as `is_causal=True`."""
    returned: tuple[str, ...] = ("result",)
    """The name of each output. The arguments that are state follow them as results."""
    aliases: Mapping[str, str] = field(default_factory=dict)
    """The outputs that are state as well, which a function need not return."""
    stored: frozenset[str] = frozenset()
    """The float8 dtypes that a result may have."""
    realistic: tuple[Sizes, ...] = ()
    """Sizes for ordinary input, on which the small errors are measured."""
    wider: tuple[float, ...] = ()
    """Other scales for that input. An elementwise op has stretches that normal values never
    reach."""
    landmarks: tuple[float, ...] = ()
    """Values at which the op itself changes course."""
    repeats: Repeats | None = None
    make: Callable[["Form", Sizes, int], "Form"] | None = None
    """For arguments that depend on each other: the form of one case, from its sizes and a seed."""

    def __getstate__(self) -> dict[str, Any]:
        """For another process, which cannot load the user's own objects and so gets their text."""

        def portable(value: Any) -> Any:
            if type(value) in (tuple, list):
                return type(value)(map(portable, value))
            if type(value) is dict:
                return {key: portable(each) for key, each in value.items()}
            return (
                value
                if type(value) in (Ref, str, int, float, bool, type(None))
                else Ref(repr(value))
            )

        state = {each.name: getattr(self, each.name) for each in fields(self)}
        call = {name: portable(state[name]) for name in ("positional", "keywords")}
        repeats = self.repeats and replace(
            self.repeats, uncut={name: self.named[name] for name in self.repeats.uncut}
        )
        return state | call | {"make": None, "repeats": repeats}  # Without the large examples.

    @property
    def rank(self) -> int:
        return len(self.arguments[0].dims)

    @property
    def batch(self) -> str | None:
        """The dimension along which each sample can hold another regime."""
        return self.apart[0] if self.apart else None

    @cached_property
    def leading(self) -> set[str]:
        """The dimensions that are never among an argument's last two, as batch and heads are."""
        last = {factored(dim)[1] for each in self.arguments for dim in each.dims[-2:]}
        return set() if self.make else {dim for dim in self.usual if dim not in last}

    @cached_property
    def repeated(self) -> set[str]:
        """The arguments and cotangents whose rows are repeated."""
        if not (repeats := self.repeats):
            return set()
        pairs = zip(self.cotangents, self.returned, strict=False)
        return {*repeats.uncut, *(each.name for each, name in pairs if name not in repeats.totals)}

    @property
    def has_examples(self) -> bool:
        """Whether the user gave values for an input."""
        domains = (self.named[name].domain for name in self.inputs)
        return bool(self.make) or any(each.whole((), "given") is not None for each in domains)

    @cached_property
    def cotangents(self) -> tuple[Argument, ...]:
        """One for each output."""
        stem = "cotangent" + "_" * any(each.name == "cotangent" for each in self.arguments)
        return tuple(
            Argument(
                f"{stem}{i + 1}" if i else stem, Domain(), dims, dtype=self.backward.precision.name
            )
            for i, dims in enumerate(self.outputs)
        )

    @cached_property
    def named(self) -> dict[str, Argument]:
        """The arguments, and then the cotangents."""
        return {each.name: each for each in (*self.arguments, *self.cotangents)}

    @cached_property
    def differentiable(self) -> list[str]:
        """The arguments that have a gradient."""
        return [each.name for each in self.arguments if each.differentiable]

    @cached_property
    def inputs(self) -> list[str]:
        """The arguments that a law sees."""
        return [each.name for each in self.arguments if each.role != "out" and not each.is_held]

    @cached_property
    def state(self) -> list[str]:
        return [each.name for each in self.arguments if each.role == "state"]

    @cached_property
    def buffers(self) -> list[str]:
        return [each.name for each in self.arguments if each.role == "out"]

    @cached_property
    def narrowest(self) -> Precision:
        """Among the dtype under test and the arguments', leaving float8 aside."""
        names = {self.dtype.name, *map(self.dtype_of, self.arguments)} & DTYPES.keys()
        return max(map(Precision.of, names), key=lambda each: each.eps).like(self.precision)

    @cached_property
    def backward(self) -> "Form":
        """A gradient has its argument's dtype, however wide the result is."""
        is_wider = self.precision.eps < self.narrowest.eps
        return replace(self, precision=self.narrowest) if is_wider else self

    def uncut(self) -> "Form":
        """The form at its real size, with no rows repeated."""
        if not (repeats := self.repeats):
            return self
        arguments = tuple(
            replace(each, dims=whole.dims, domain=whole.domain)
            if (whole := repeats.uncut.get(each.name))
            else each
            for each in self.arguments
        )
        outputs = tuple(
            dims if name in repeats.totals else resized(dims, repeats.axis, repeats.length)
            for name, dims in zip(self.returned, self.outputs, strict=True)
        )
        return replace(self, arguments=arguments, outputs=outputs, repeats=None)

    def held(self, arrays: Mapping[str, Any]) -> dict[str, Any]:
        """Those of the arrays that the function holds, under its own names for them."""
        return {name[len(HELD) :]: each for name, each in arrays.items() if name.startswith(HELD)}

    def dtype_of(self, argument: Argument) -> str:
        return argument.dtype or argument.domain.dtype or self.dtype.name

    def elements(self, sizes: Sizes) -> int:
        """The size of the largest argument."""
        return max(math.prod(shape_of(argument.dims, sizes)) for argument in self.arguments)

    def call(self, fn: Callable[..., Any], arrays: Mapping[str, Any]) -> Any:
        """Call a function on the arrays. A definition is given no output buffers."""

        def filled(tree: Any) -> Any:
            if isinstance(tree, Ref):
                return arrays[tree]
            return trees.mapped(
                lambda _, leaf: arrays[leaf] if isinstance(leaf, Ref) else leaf, tree
            )

        def is_given(each: Any) -> bool:
            return not (isinstance(each, Ref) and each in self.buffers and each not in arrays)

        keywords = {key: filled(each) for key, each in self.keywords.items() if is_given(each)}
        return fn(*map(filled, filter(is_given, self.positional)), **keywords)
