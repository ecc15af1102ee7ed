"""A case: the named arrays of one call."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from mathcheck.properties.inputs.forms import Form, shape_of
from mathcheck.properties.inputs.layouts import LAYOUTS
from mathcheck.properties.precision import Array, widen


@dataclass(frozen=True, eq=False)
class Case:
    """The arrays are contiguous here. `layouts` names those that a function gets otherwise."""

    form: Form
    args: Mapping[str, Array]
    cotangents: Mapping[str, Array] = field(default_factory=dict)
    layouts: Mapping[str, str] = field(default_factory=dict)
    unusual: bool = False
    """It may lie outside what users bring, so that even a crash on it is only a note."""

    @classmethod
    def of(cls, form: Form, arrays: Sequence[Array]) -> Self:
        """From the arguments in order, and then any cotangents."""
        named, count = list(zip(form.named, arrays, strict=False)), len(form.arguments)
        return cls(form, dict(named[:count]), dict(named[count:]))

    @property
    def arrays(self) -> dict[str, Array]:
        return {**self.args, **self.cotangents}

    @property
    def first(self) -> str:
        return self.form.arguments[0].name

    @cached_property
    def wide(self) -> tuple[Array, ...]:
        """The arguments in float64, read-only so that no law can change what the next one sees."""
        views = tuple(widen(values).view() for values in self.args.values())
        for view in views:
            view.flags.writeable = False
        return views

    @cached_property
    def sizes(self) -> dict[str, int]:
        return {
            dim: size
            for name, values in self.args.items()
            for dim, size in zip(self.form.named[name].dims, values.shape, strict=False)
            if isinstance(dim, str)
        }

    @cached_property
    def size(self) -> int:
        return max(values.size for values in self.arrays.values())

    @property
    def is_consistent(self) -> bool:
        """Whether the arguments have the shapes that the form gives them."""
        return all(
            values.shape == shape_of(self.form.named[name].dims, self.sizes)
            for name, values in self.args.items()
        )

    def laid_out(self, name: str) -> Array:
        """A new copy of an array, in its layout."""
        return LAYOUTS[self.layouts.get(name, "contiguous")](self.arrays[name])

    def without_cotangents(self) -> Self:
        layouts = {name: layout for name, layout in self.layouts.items() if name in self.args}
        return replace(self, cotangents={}, layouts=layouts) if self.cotangents else self

    def with_arrays(self, new: Mapping[str, Array]) -> Self:
        """The case with some arrays replaced as they are."""
        return replace(
            self,
            args={name: new.get(name, old) for name, old in self.args.items()},
            cotangents={name: new.get(name, old) for name, old in self.cotangents.items()},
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
            for axis in (axis for axis, each in enumerate(argument.dims) if each == dim):
                values = self._mended(name, values.take(kept, axis))
            arrays[name] = values
        return self.with_arrays(arrays)

    def merged_into(self, form: Form) -> Self | None:
        """The same values in a form of lower rank, merging the axes on each side of the op's."""
        (length, *_), dims, shape = form.lengths, form.arguments[0].dims, self.wide[0].shape
        at, to = self.form.arguments[0].dims.index(length), dims.index(length)
        sizes = dict.fromkeys(form.usual, 1) | {length: shape[at]}
        for side, names in ((shape[:at], dims[:to]), (shape[at + 1 :], dims[to + 1 :])):
            if names or form.flat:
                sizes[str(names[0]) if names else length] *= math.prod(side)
        is_alike = (form.flat, form.options) == (self.form.flat, self.form.options)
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
