"""Recipes: a few numbers that NumPy expands into a case.

Hypothesis's own arrays are mostly one repeated value at the sizes that matter here, so it draws
recipes instead.
"""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from mathcheck.judging.precision import REALS, Array, Precision, dtype_of, widen
from mathcheck.properties.inputs.arguments import Argument, Domain, Draw, Origin, fold
from mathcheck.properties.inputs.cases import Case
from mathcheck.properties.inputs.domains import Integers, Labels, Real
from mathcheck.properties.inputs.forms import Form
from mathcheck.properties.inputs.regimes import PLAIN, Regime
from mathcheck.properties.inputs.shapes import Sizes, shape_of
from mathcheck.properties.inputs.space import Draws

_REDRAWN = 1009
"""What one redraw adds to a builder's seed. The probes take the seeds in between."""

_STILL_ORDINARY = 2
"""The largest scale of normal values that is not hard."""

_COTANGENTS = (
    Regime(scale=0.7, offset=1),
    PLAIN,
    Regime("sparse", 3),
    Regime(scale=0, offset=1),
    Regime(scale=1e-3),
    Regime("spike last", -30),
    Regime(scale=1e3),
)


@dataclass(frozen=True)
class _Cotangent(Domain):
    regime: Regime | None

    def make(self, draw: Draw) -> Array:
        if self.regime or draw.source == "ordinary":
            return (self.regime or PLAIN).rows(draw.rng, draw.rows, draw.n)
        regime = _COTANGENTS[0 if draw.revealing else draw.variant % len(_COTANGENTS)]
        # Sound kernels multiply a cotangent by a weight before they divide by anything.
        regime = replace(regime, scale=min(regime.scale, draw.precision.max**0.3))
        return regime.rows(draw.rng, draw.rows, draw.n)


@dataclass(frozen=True)
class Recipe:
    """How to make one case.

    Rows take `regimes` in turn, and run `along` a dimension where the argument leaves that open.
    With a `focus`, only that argument takes the regimes. `layouts` repeat over the arrays.
    `variant` rotates the lesser choices: kinds of weight, target, label, mask and cotangent. A
    `revealing` recipe leaves out those that can hide a fault, such as weights of 0.
    """

    form: Form
    sizes: Sizes = field(hash=False)
    regimes: tuple[Regime, ...] = (PLAIN,)
    layouts: tuple[str, ...] = ("contiguous",)
    along: str | None = None
    focus: int | None = None
    variant: int = 0
    revealing: bool = False
    seed: int = 0
    source: Origin = "regimes"
    redraw: int = 0
    """Gives other values, and leaves every other choice as it is."""
    cotangent: Regime | None = None

    @property
    def elements(self) -> float:
        """A guide to its cost. What a builder makes is taken to grow with each of its sizes."""
        form = self.form
        growth = (
            math.prod(self.sizes[dim] / n for dim, n in form.space.usual.items())
            if form.space.builder
            else 1
        )
        return form.elements(self.sizes) * growth

    @property
    def draws(self) -> Draws:
        """For a builder."""
        return Draws(
            self.seed + _REDRAWN * self.redraw,
            () if self.source == "given" else self.regimes,
            self.focus,
        )

    def build(self, cotangents: bool = False) -> Case:
        """Raises `Inapplicable` if a user's builder cannot make arguments of these sizes."""
        form, rng = self.form, np.random.default_rng([self.seed, self.variant, self.redraw])
        form = form.space.builder(form, self.sizes, self.draws) if form.space.builder else form
        arguments = list(form.arguments)
        if cotangents:
            arguments += [
                replace(each, domain=_Cotangent(self.cotangent)) for each in form.cotangents
            ]
        matrices: list[Array] = []
        arrays, layouts = [], {}
        for position, argument in enumerate(arguments):
            shape, dtype = shape_of(argument.dims, self.sizes), form.dtype_of(argument)
            layout = self._layout(argument, position)
            values = argument.domain.whole(shape, self.source) if all(shape) else 0
            if values is None:
                axis = self._axis(argument)
                draw = Draw(
                    rng,
                    self.regimes if self.focus in (None, position) else (PLAIN,),
                    self.variant,
                    self.revealing or self.source != "regimes",
                    self.source,
                    shape,
                    shape[axis] if shape else 1,
                    self.sizes,
                    Precision.of(dtype) if dtype in REALS else form.dtype,
                    matrices,
                    axis,
                )
                matrix = argument.domain.make(draw)
                if layout == "broadcast" and not self.cotangent:
                    matrix = _repeating(matrix, argument, self.variant)
                matrices.append(matrix)
                values = fold(matrix, shape, axis)
            arrays.append(np.empty(shape, dtype_of(dtype)))
            arrays[-1][...] = values
            if layout != "contiguous":
                layouts[argument.name] = layout
        return replace(
            Case.of(form, arrays), layouts=layouts, recipe=self, is_hard=self._is_hard(form)
        )

    def _is_hard(self, form: Form) -> bool:
        """Beside an example, only what is drawn to be like it is ordinary."""
        if self.source == "regimes":
            return self.regimes != (PLAIN,) or form.has_examples
        return self.source == "ordinary" and self.regimes[0].scale > _STILL_ORDINARY

    def _layout(self, argument: Argument, position: int) -> str:
        layout = self.layouts[position % len(self.layouts)]
        if self.source == "given":
            return argument.domain.layout
        # Writing to a broadcast array has no meaning, and a module's own arrays stay as they lie.
        cannot_repeat = argument.role != "input" or not argument.domain.can_repeat
        return (
            "contiguous"
            if argument.is_held or (layout == "broadcast" and cannot_repeat)
            else layout
        )

    def _axis(self, argument: Argument) -> int:
        if argument.axis is not None:
            return argument.axis
        return argument.dims.index(self.along) if self.along in argument.dims else -1


def _repeating(matrix: Array, argument: Argument, variant: int) -> Array:
    """The first row over and over, or where that stays valid, sometimes the first value."""
    free = isinstance(argument.domain, Real | Labels | Integers | _Cotangent)
    flat = free and np.isfinite(widen(matrix[0, 0])) and (variant % 2 or len(matrix) == 1)
    return np.broadcast_to(matrix[:1, :1] if flat else matrix[:1], matrix.shape)
