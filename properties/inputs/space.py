"""What to search for one form: the sizes to try, and the values that are worth aiming at."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from mathcheck.properties.inputs.regimes import KEY_REGIMES, Regime
from mathcheck.properties.inputs.shapes import Sizes

if TYPE_CHECKING:
    from mathcheck.properties.inputs.forms import Form

EVERY_REGIME = len(KEY_REGIMES)
ELEMENTWISE_SCALES = (6, 40)
"""Scales of ordinary input beside 1. Activations change course within 10 of 0, and soft caps
within 100."""
MODEL_SIZES = (32, 64, 80, 96, 128, 256, 384, 512, 768, 1024, 1536, 2048, 3072, 4096, 5120, 8192)
"""Heads, experts and widths that models use, and kernels specialise on."""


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
class Draws:
    """What a builder's random draws are to be."""

    seed: int = 0
    regimes: tuple[Regime, ...] = ()
    """Those of its normal draws. With none, they stay normal."""
    focus: int | None = None
    """If it is given, only the draw with this number takes them."""


@dataclass(frozen=True)
class Space:
    usual: Sizes = field(default_factory=dict)
    """A small size for each dimension."""
    round: Sizes = field(default_factory=dict)
    """A power of two for each."""
    lengths: tuple[str, ...] = ()
    """The dimensions that a declared limit means."""
    flat: bool = False
    """The op has no axis, so a limit on its length is one on the whole array."""
    independent: tuple[str, ...] = ()
    """The dimensions along which samples do not affect each other."""
    stresses: tuple[Stress, ...] = ()
    realistic: tuple[Sizes, ...] = ()
    """Sizes for ordinary input, on which the small errors are measured."""
    scales: tuple[float, ...] = ()
    """Other scales for that input. An elementwise op has stretches that normal values never
    reach."""
    landmarks: tuple[float, ...] = ()
    """Values at which the op itself changes course."""
    builder: Callable[["Form", Sizes, Draws], "Form"] | None = None
    """For arguments that depend on each other: the form of one case, from its sizes and draws."""

    @property
    def batch(self) -> str | None:
        """The dimension along which each sample can hold another regime."""
        return self.independent[0] if self.independent else None
