"""Signatures: which arguments an op takes, and the forms in which it can be called."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

from mathcheck.properties.inputs.arguments import Argument, Domain
from mathcheck.properties.inputs.forms import Axis, Form, Options
from mathcheck.properties.inputs.shapes import Dims
from mathcheck.properties.inputs.space import ELEMENTWISE_SCALES, EVERY_REGIME, Space, Stress

_BATCHES = {"batch": 3, "batch2": 2, "batch3": 4}

_ROW_STRESSES = (
    Stress(("length",), (1, 2, 3, 4, 5, 8, 15, 16, 17, 31, 32, 33, 63, 64, 65, 100), EVERY_REGIME),
    Stress(
        ("length",), (127, 128, 129, 255, 256, 257, 384, 511, 513, 768, 1023, 1025), EVERY_REGIME
    ),
    Stress(("length",), (2048, 2049, 4095, 4096, 8193), 5),
    Stress(("length",), (4097,), 9),
    Stress(("length",), (16385, 32769), 2),
    Stress(("length",), (65536, 131075), 1),
    Stress(("length",), (70001,), 5),
    Stress(("length",), (80, 96, 512, 1024, 1536, 3072, 5120, 8192), 0),
    Stress(("batch",), (1, 2, 8, 33, 64, 129, 257, 1025), EVERY_REGIME),
    Stress(("batch",), (70001,), 5),
)

_REALISTIC = (
    {"batch": 32, "length": 256},
    {"batch": 2, "length": 4096},
    {"batch": 512, "length": 16},
)
"""The first has enough of each row and lane to find a wrong one. The others have long sums."""


class Signature(Protocol):
    @property
    def names(self) -> Sequence[str]:
        """The arguments, in order."""

    @property
    def optional(self) -> Mapping[str, tuple[str, ...]]:
        """The last arguments, which a function need not take, with the names they go by."""

    @property
    def ranks(self) -> Sequence[int]:
        """The ranks to try, the most usual first."""

    @property
    def axes(self) -> Sequence[Axis]:
        """The axes that a function may have built in, the likeliest first. Empty if it has none."""

    @property
    def says_how_to_call(self) -> bool:
        """Whether its forms come with what to pass. If not, a function's parameters decide."""

    def form(self, rank: int, axis: Axis, arity: int, options: Options) -> Form: ...


@dataclass(frozen=True)
class Slot:
    """An argument shaped like the first, or with one value for each sample or each position."""

    name: str
    domain: Domain | Callable[[Options], Domain]
    per: Literal["element", "sample", "position"] = "element"


@dataclass(frozen=True)
class Rows:
    """The signature of an op that works on each element, or on each row along an axis."""

    slots: tuple[Slot, ...]
    axes: tuple[Axis, ...] = ()
    reduces: bool = False
    optional: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    ranks = (2, 1, 3, 4)
    says_how_to_call = False

    @property
    def names(self) -> list[str]:
        return [slot.name for slot in self.slots]

    def form(self, rank: int, axis: Axis, arity: int, options: Options) -> Form:
        position = axis % rank if isinstance(axis, int) else rank - 1
        samples: Dims = tuple(_BATCHES)[: rank - 1]
        elements: Dims = (*samples[:position], "length", *samples[position:])
        shapes = {"element": elements, "sample": samples, "position": ("length",)}
        arguments = tuple(
            Argument(
                slot.name,
                slot.domain if isinstance(slot.domain, Domain) else slot.domain(options),
                shapes[slot.per],
                position if slot.per == "element" else -1,
                differentiable=slot is self.slots[0] or slot.per == "position",
            )
            for slot in self.slots[:arity]
        )
        pooled = options.get("reduction", "none") != "none" or (self.reduces and axis is None)
        output = () if pooled else samples if self.reduces and axis != () else elements
        space = Space(
            usual={"length": 7} | {str(dim): _BATCHES[str(dim)] for dim in samples},
            round={"length": 128} | {str(dim): 2 << i for i, dim in enumerate(samples)},
            lengths=("length",),
            # In a total, the regime with the largest values would hide the others.
            independent=() if pooled else tuple(map(str, samples)),
            stresses=tuple(stress for stress in _ROW_STRESSES if stress.dims[0] in elements),
            realistic=tuple(
                {dim: sizes.get(dim, 1) for dim in map(str, elements)}
                for sizes in _REALISTIC[: 1 + 2 * bool(samples)]
            ),
            scales=() if self.axes else ELEMENTWISE_SCALES,
            flat=not isinstance(axis, int),
        )
        return Form(arguments, (output,), axis, options, space)


def axes_from(*likeliest: Axis) -> tuple[Axis, ...]:
    """Every axis of ranks 1 to 4, after the likeliest ones."""
    return tuple(dict.fromkeys([*likeliest, -1, 0, 1, -2, 2, -3, 3]))
