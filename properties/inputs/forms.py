"""A form: one way to put an op's arguments into a call, and what that call returns."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

from mathcheck.judging import dtypes
from mathcheck.judging.precision import FLOAT32, FLOAT64, REALS, Precision
from mathcheck.properties import trees
from mathcheck.properties.inputs.arguments import HELD, Argument, Domain
from mathcheck.properties.inputs.repeats import Repeats
from mathcheck.properties.inputs.shapes import Dims, Sizes, factored, resized, shape_of
from mathcheck.properties.inputs.space import Space

Axis = int | tuple[int, ...] | None
Options = Mapping[str, Any]


class Ref(str):
    """Stands in a call for the array of this name."""


@dataclass(frozen=True, eq=False)
class Form:
    """One way to call an op: for most ops, a rank and an axis."""

    arguments: tuple[Argument, ...]
    outputs: tuple[Dims, ...] = ()
    axis: Axis = None
    options: Options = field(default_factory=dict)
    space: Space = field(default_factory=Space)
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
    defined_dtypes: Mapping[str, str] = field(default_factory=dict)
    """Beside half precision, the dtype in which a definition itself gives each result."""
    wide_results: frozenset[str] = frozenset()
    """Those that are held to float32 all the same, since it keeps them wide throughout."""
    repeats: Repeats | None = None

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
        space = replace(self.space, builder=None)
        return state | call | {"space": space, "repeats": repeats}  # Without the large examples.

    @property
    def rank(self) -> int:
        return len(self.arguments[0].dims)

    def with_space(self, **changes: Any) -> "Form":
        return replace(self, space=replace(self.space, **changes))

    @cached_property
    def leading(self) -> set[str]:
        """The dimensions that are never among an argument's last two, as batch and heads are."""
        last = {factored(dim)[1] for each in self.arguments for dim in each.dims[-2:]}
        return set() if self.space.builder else {dim for dim in self.space.usual if dim not in last}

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
        return bool(self.space.builder) or any(
            each.whole((), "given") is not None for each in domains
        )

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
    def written(self) -> list[str]:
        """The arguments that a call is meant to write to."""
        return [name for name in (*self.state, *self.buffers) if not name.startswith(HELD)]

    @cached_property
    def narrowest(self) -> Precision:
        """Among the dtype under test and the arguments', leaving float8 aside."""
        names = (self.dtype.name, *map(self.dtype_of, self.arguments))
        return (dtypes.coarsest(names) or self.dtype).like(self.precision)

    @property
    def is_mixed(self) -> bool:
        """Whether the results are wide beside a narrow argument, as master weights are."""
        return self.dtype.eps == self.precision.eps < self.narrowest.eps

    @cached_property
    def narrow_arguments(self) -> list[str]:
        """The real ones that are as narrow as the result, or if none is, all of them."""
        reals = {
            each.name: Precision.of(dtype)
            for each in self.arguments
            if (dtype := self.dtype_of(each)) in REALS and each.role != "out"
        }
        eps = self.narrowest.eps if self.is_mixed else self.precision.eps
        return [name for name, its in reals.items() if its.eps >= eps] or [*reals]

    @cached_property
    def backward(self) -> "Form":
        """A gradient has its argument's dtype, however wide the result is."""
        is_wider = self.precision.eps < self.narrowest.eps
        return replace(self, precision=self.narrowest) if is_wider else self

    def precision_of(self, result: str) -> Precision:
        is_wide = result in self.wide_results
        return FLOAT32.like(self.precision) if is_wide else self.precision

    def keeping_wide(self, results: Iterable[str]) -> "Form":
        return replace(self, wide_results=frozenset(results))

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
