"""The ways in which the same values can lie in memory.

Each function returns a view of a new buffer. The buffer has room for a kernel that ignores the
strides to read junk, so that it gives a wrong answer and does not crash.
"""

from collections.abc import Callable

import numpy as np
from numpy.lib.stride_tricks import as_strided

from mathcheck.properties.precision import Array, is_real


def contiguous(x: Array) -> Array:
    """Row-major, with no gaps."""
    return np.array(x, order="C")


def transposed(x: Array) -> Array:
    """Column-major, as `.T` of a contiguous array is."""
    return np.array(x.T, order="C").T


def permuted(x: Array) -> Array:
    """With the two axes before the last swapped, as attention heads usually are."""
    return contiguous(x.swapaxes(-2, -3)).swapaxes(-2, -3) if x.ndim > 2 else transposed(x)


def strided(x: Array) -> Array:
    """Every second element of a wider array."""
    return _inside(x, 2, slice(None, None, 2))


def sliced(x: Array) -> Array:
    """The right half of a wider array: rows are dense, but start late and lie apart."""
    return _inside(x, 2, slice(x.shape[-1] if x.ndim else 0, None))


def flipped(x: Array) -> Array:
    """With a negative stride along the last axis."""
    buffer = _junk(x, (2, *x.shape))
    return _filled(buffer[0, ..., ::-1], x) if x.ndim else contiguous(x)


def broadcast(x: Array) -> Array:
    """With stride 0 along each axis on which the values repeat."""
    buffer = _junk(x, x.shape)
    repeats = [bool((x == x.take([0], axis)).all()) for axis in range(x.ndim)]
    strides = [0 if same else step for same, step in zip(repeats, buffer.strides, strict=True)]
    # Viewed as integers, since `as_strided` does not know bfloat16.
    return _filled(as_strided(buffer.view(f"i{x.itemsize}"), strides=strides).view(x.dtype), x)


LAYOUTS: dict[str, Callable[[Array], Array]] = {
    layout.__name__: layout
    for layout in (contiguous, transposed, permuted, strided, sliced, flipped, broadcast)
}


def layout_of(x: Array) -> str:
    """The name of the layout that is most like the array's own."""
    if x.flags.c_contiguous:
        return "contiguous"
    same = (name for name, layout in LAYOUTS.items() if layout(x).strides == x.strides)
    return next(same, "strided")


def _inside(x: Array, width: int, columns: slice) -> Array:
    if not x.ndim:
        return contiguous(x)
    return _filled(_junk(x, (*x.shape[:-1], width * x.shape[-1]))[..., columns], x)


def _junk(like: Array, shape: tuple[int, ...]) -> Array:
    return np.full(shape, 77 if is_real(like) else 0, like.dtype)


def _filled(view: Array, x: Array) -> Array:
    view[...] = x
    return view
