"""A case: the named arrays of one call."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from mathcheck.judging.precision import Array, is_real, widen
from mathcheck.properties.inputs.arguments import HELD
from mathcheck.properties.inputs.forms import Form
from mathcheck.properties.inputs.layouts import laid_out
from mathcheck.properties.inputs.shapes import factored, shape_of

if TYPE_CHECKING:
    from mathcheck.properties.inputs.recipes import Recipe

_LARGE = 8
"""Times the peak of an example, or 1 if there is none. Normal values do not get there."""


@dataclass(frozen=True, eq=False)
class Case:
    """The arrays are contiguous here. `layouts` names those that a function gets otherwise."""

    form: Form
    args: Mapping[str, Array]
    cotangents: Mapping[str, Array] = field(default_factory=dict)
    layouts: Mapping[str, str] = field(default_factory=dict)
    unusual: Literal["values", "shapes"] | None = None
    """These may lie outside what users bring, so that even a crash is only a note."""
    recipe: "Recipe | None" = None
    """What it was made from, before any change."""
    is_hard: bool = False
    """The search chose its values to be hard. They are not ordinary, nor the user's own."""

    @classmethod
    def of(cls, form: Form, arrays: Sequence[Array]) -> Self:
        """From the arguments in order, and then any cotangents."""
        named, count = list(zip(form.named, arrays, strict=False)), len(form.arguments)
        return cls(form, dict(named[:count]), dict(named[count:]))

    @property
    def arrays(self) -> dict[str, Array]:
        return {**self.args, **self.cotangents}

    @property
    def shown(self) -> dict[str, Array]:
        """The arrays, but for those that a module holds anyway."""
        named = self.form.named
        return {
            name: values
            for name, values in self.arrays.items()
            if not named[name].is_held
            or not np.array_equal(values, named[name].domain.whole((), "given"))  # type: ignore[arg-type]
        }

    def __getstate__(self) -> dict[str, Any]:
        """For another process, which has no use for the user's builder."""
        state = {each.name: getattr(self, each.name) for each in fields(self)}
        return state | {"recipe": self.recipe and replace(self.recipe, form=self.form)}

    @property
    def first(self) -> str:
        return self.form.arguments[0].name

    @cached_property
    def wide(self) -> tuple[Array, ...]:
        """The inputs in float64, read-only so that no law can change what the next one sees."""
        views = tuple(widen(self.args[name]).view() for name in self.form.inputs)
        for view in views:
            view.flags.writeable = False
        return views

    @cached_property
    def sizes(self) -> dict[str, int]:
        return {
            dim: size // factor
            for name in self.form.inputs
            for (factor, dim), size in zip(
                map(factored, self.form.named[name].dims), self.args[name].shape, strict=False
            )
            if dim
        }

    @cached_property
    def size(self) -> int:
        """Of the largest array that is passed, and at least 1."""
        return max(1, *(x.size for name, x in self.arrays.items() if not name.startswith(HELD)))

    @cached_property
    def large(self) -> list[str]:
        """The arguments with values far larger than their examples', or than normal ones."""
        pairs = zip(self.form.inputs, self.wide, strict=True)
        return [
            name
            for name, x in pairs
            if is_real(x)
            and np.abs(x).max(where=np.isfinite(x), initial=0)
            > _LARGE * self.form.named[name].domain.usual_peak
        ]

    @cached_property
    def unlike_examples(self) -> dict[str, Array]:
        """The arguments with a sign, or a 0, that their examples never have, each without that."""
        pairs = zip(self.form.inputs, self.wide, strict=True)
        return {
            name: alike.astype(self.args[name].dtype)
            for name, x in pairs
            if (alike := self.form.named[name].domain.like_example(x)) is not x
        }

    @property
    def is_consistent(self) -> bool:
        """Whether the arguments have the shapes that the form gives them."""
        return all(
            values.shape == shape_of(self.form.named[name].dims, self.sizes)
            for name, values in self.args.items()
        )

    def laid_out(self, name: str, junk: float = np.nan) -> Array:
        """A new copy of an array, in its layout, with `junk` in the memory around it."""
        return laid_out(self.arrays[name], self.layouts.get(name, "contiguous"), junk)

    def without_cotangents(self) -> Self:
        layouts = {name: layout for name, layout in self.layouts.items() if name in self.args}
        return replace(self, cotangents={}, layouts=layouts) if self.cotangents else self

    def with_contiguous_arguments(self) -> Self:
        """The cotangents keep their layouts."""
        kept = self.layouts.keys() & self.cotangents.keys()
        return replace(self, layouts={name: self.layouts[name] for name in sorted(kept)})

    def with_arrays(self, new: Mapping[str, Array]) -> Self:
        """The case with some arrays replaced as they are."""
        args = {name: new.get(name, old) for name, old in self.args.items()}
        cotangents = {name: new.get(name, old) for name, old in self.cotangents.items()}
        return type(self)(
            self.form, args, cotangents, self.layouts, self.unusual, self.recipe, self.is_hard
        )

    def with_inputs(self, new: Sequence[ArrayLike]) -> Self:
        """A plain case of other inputs, with buffers that fit them and cotangents of ones."""
        pairs = zip(self.form.inputs, new, strict=True)
        inputs = {name: np.asarray(x).astype(self.args[name].dtype, order="C") for name, x in pairs}
        case = type(self)(
            self.form, {**self.args, **inputs}, self.cotangents, {}, self.unusual, is_hard=True
        )
        if not (self.form.buffers or self.cotangents):
            return case
        return case.with_arrays(
            {
                name: case._mended(name, np.ones(shape_of(self.form.named[name].dims, case.sizes)))
                for name in (*self.form.buffers, *self.cotangents)
            }
        )

    def with_array(self, name: str, values: Array) -> Self:
        """The case with one array replaced by the nearest valid one."""
        return self.with_arrays({name: self._mended(name, values)})

    def take(self, dim: str, kept: Array) -> Self:
        """The case with a dimension cut down to the indices `kept`."""
        arrays = {}
        for name, values in self.arrays.items():
            argument = self.form.named[name]
            values = argument.domain.follow(values, dim, kept)
            for axis, (factor, each) in enumerate(map(factored, argument.dims)):
                if each == dim:
                    groups = np.add.outer(kept * factor, np.arange(factor)).ravel()
                    values = self._mended(name, values.take(groups, axis))
            arrays[name] = values
        return self.with_arrays(arrays)

    def merged_into(self, form: Form) -> Self | None:
        """The same values in a form of lower rank, merging the axes on each side of the op's."""
        (length, *_), dims, shape = form.space.lengths, form.arguments[0].dims, self.wide[0].shape
        at, to = self.form.arguments[0].dims.index(length), dims.index(length)
        sizes = dict.fromkeys(form.space.usual, 1) | {length: shape[at]}
        for side, names in ((shape[:at], dims[:to]), (shape[at + 1 :], dims[to + 1 :])):
            if names or form.space.flat:
                sizes[str(names[0]) if names else length] *= math.prod(side)
        is_alike = (form.space.flat, form.variant) == (self.form.space.flat, self.form.variant)
        if not is_alike or form.elements(sizes) != math.prod(shape):
            return None
        return replace(self, form=form).with_arrays(
            {
                name: values.reshape(shape_of(form.named[name].dims, sizes))
                for name, values in self.arrays.items()
            }
        )

    def _mended(self, name: str, values: Array) -> Array:
        argument = self.form.named[name]
        values = argument.domain.mend(values, -1 if argument.axis is None else argument.axis)
        return np.asarray(values, dtype=self.arrays[name].dtype, order="C")
