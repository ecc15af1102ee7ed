"""Shapes, written with the names of their dimensions."""

from collections.abc import Mapping
from functools import lru_cache
from typing import TypeVar

Sizes = Mapping[str, int]
Dims = tuple[str | int, ...]
"""A shape, as names of dimensions and fixed sizes."""
_Dim = TypeVar("_Dim", bound=str | int)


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
