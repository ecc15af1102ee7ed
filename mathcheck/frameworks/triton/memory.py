"""Which addresses belong to a tensor that a kernel was given."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Region:
    """The memory of one argument. Strides count elements, and `start` is an address."""

    name: str
    start: int
    itemsize: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @classmethod
    def of(cls, name: str, tensor: Any) -> "Region":
        shape, strides = tuple(tensor.shape), tuple(tensor.stride())
        return cls(name, tensor.data_ptr(), tensor.element_size(), shape, strides)

    def spans(self, addresses: NDArray[np.uint64], width: int) -> NDArray[np.bool_]:
        """Whether each access lies between the tensor's first element and its last."""
        end = self.start + self._span * self.itemsize
        return (addresses >= self.start) & (addresses <= max(end - width, 0))

    def trespass(self, addresses: NDArray[np.uint64], width: int, writes: bool) -> str | None:
        """Where an access of `width` bytes at each address leaves the tensor, if it does.

        Reading the gaps of a view harms nothing unless the values are used, which shows anyway.
        """
        first, last = int(addresses.min()) - self.start, int(addresses.max()) - self.start
        if first < 0 or last + width > self._span * self.itemsize:
            offset = (first if first < 0 else last + width - 1) // self.itemsize
            return f"offset {offset} of {self._label}, which spans {self._span} elements"
        if writes and self._axes_with_gaps:
            offsets = rest = (addresses.astype(np.int64) - self.start) // self.itemsize
            for stride, size in reversed(self._axes_with_gaps):
                rest = rest - np.minimum(rest // stride, size - 1) * stride
            if rest.any():
                return f"offset {offsets[rest != 0][0]} of {self._label}, between its elements"
        return None

    @property
    def _label(self) -> str:
        return f"{self.name} (shape {self.shape}, strides {self.strides})"

    @cached_property
    def _axes(self) -> list[tuple[int, int]]:
        """The stride and size of each axis that moves through memory, innermost first."""
        axes = zip(self.strides, self.shape, strict=True)
        return sorted((stride, size) for stride, size in axes if stride and size > 1)

    @cached_property
    def _span(self) -> int:
        return 0 if 0 in self.shape else 1 + sum(stride * (size - 1) for stride, size in self._axes)

    @cached_property
    def _axes_with_gaps(self) -> list[tuple[int, int]]:
        """Empty for a dense tensor, and for overlapping windows, which division cannot index."""
        span, elements = 1, 1
        for stride, size in self._axes:
            if stride < span:
                return []
            span, elements = span + stride * (size - 1), elements * size
        return self._axes if elements < span else []
