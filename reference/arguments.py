"""Turn what callers pass into float64 arrays, and say what is wrong with it when that fails."""

import math
import numbers
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[np.float64]
Integers: TypeAlias = NDArray[np.signedinteger[Any]]
Mask: TypeAlias = NDArray[np.bool_]
Real: TypeAlias = NDArray[Any]  # of any real dtype, still to be widened to float64
Axis: TypeAlias = int | tuple[int, ...] | None


def as_array(name: str, value: object) -> Array:
    """`value` in float64: a number, a list, or a NumPy, PyTorch or JAX array of any real dtype.

    The result may share memory with `value`. `name` is the argument that an error speaks of.

    >>> as_array("x", [1, 2])
    array([1., 2.])
    """
    array = as_real(name, value)
    if array.dtype == np.float64:
        return array
    with np.errstate(all="ignore"):  # on a signalling NaN, or a long double out of range
        return array.astype(np.float64)


def as_real(name: str, value: object) -> Real:
    """`value` in its own dtype, for ops that widen it a block at a time instead of copying it."""
    array = _as_numpy(name, value)
    if array.dtype.kind == "f" or np.can_cast(array.dtype, np.float64):
        return array
    # Python integers past 64 bits, and fractions, arrive as objects.
    if array.dtype != object or not all(isinstance(item, numbers.Real) for item in array.flat):
        raise TypeError(f"{name} must hold real numbers, not {array.dtype}")
    try:
        return array.astype(np.float64)
    except OverflowError as error:
        raise ValueError(f"{name} holds a number too large for float64") from error


def _as_numpy(name: str, value: Any) -> NDArray[Any]:
    if hasattr(value, "detach"):  # PyTorch hands NumPy neither a gradient nor bfloat16
        narrow = value.is_floating_point() and value.element_size() < 4
        value = (value.detach().float() if narrow else value.detach()).cpu()
    try:
        return np.asarray(value)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} cannot be read as an array: {error}") from error


@np.errstate(all="ignore")
def as_bounded(name: str, value: object, highest: float = 1.0) -> Real:
    """An array of numbers from 0 to `highest`. NaN passes, and spreads to the result."""
    array = as_real(name, value)
    if (least := float(np.fmin.reduce(array, axis=None, initial=0))) < 0:
        raise ValueError(f"{name} must not be negative, but holds {least}")
    if (most := float(np.fmax.reduce(array, axis=None, initial=0))) > highest:
        raise ValueError(f"{name} must not exceed {highest:g}, but holds {most}")
    return array


def as_labels(value: object, classes: int, ignore_index: int | None = None) -> Integers:
    """Class numbers from 0 to `classes` − 1, with −1 wherever `ignore_index` stood."""
    labels = as_array("labels", value)
    valid = (labels >= 0) & (labels < classes) & (labels == np.floor(labels))
    if ignore_index is not None:
        ignored = labels == as_integer("ignore_index", ignore_index, lowest=-math.inf)
        labels, valid = np.where(ignored, -1, labels), valid | ignored
    if not valid.all():
        raise ValueError(
            f"labels must be whole numbers in the range of the {classes} classes, "
            f"0 to {classes - 1}, but holds {labels[~valid][0]:g}"
        )
    return labels.astype(np.intp)


def as_mask(value: object, shape: tuple[int, ...]) -> Mask:
    mask = _as_numpy("mask", value)
    if mask.dtype != np.bool_:
        raise TypeError(f"mask must be boolean, with True for a key to keep, not {mask.dtype}")
    require_shape("mask", mask, shape, "(query length, key length)")
    return mask


def as_cotangent(value: object, shape: tuple[int, ...]) -> Real:
    """The cotangent of a result of this shape. A single number stands for every element."""
    cotangent = as_real("cotangent", value)
    if shape and not cotangent.ndim:
        return np.broadcast_to(cotangent, shape)
    require_shape("cotangent", cotangent, shape, "that of the result")
    return cotangent


def as_integer(name: str, value: object, lowest: float = 0) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if value < lowest:
        raise ValueError(f"{name} must be at least {lowest}, not {value}")
    return int(value)


def as_number(name: str, value: object, lowest: float = 0, highest: float = math.inf) -> float:
    array = as_array(name, value)
    if array.ndim:
        raise TypeError(f"{name} must be a single number, not an array of shape {array.shape}")
    number = float(array)
    if not (math.isfinite(number) and lowest <= number <= highest):
        raise ValueError(f"{name} must be a finite number in [{lowest}, {highest}], not {number}")
    return number


def as_axis(axis: object, rank: int) -> int:
    """One axis, counted from the front."""
    index = as_integer("axis", axis, lowest=-math.inf)
    if not -rank <= index < rank:
        raise ValueError(f"axis {index} is out of range for an array of {rank} dimensions")
    return index % rank


def as_axes(axis: Axis, rank: int) -> tuple[int, ...]:
    """The axes that `axis` names, in order. As in NumPy, a 0-d array accepts 0 and −1."""
    if axis is None or (rank == 0 and axis in (0, -1)):
        return tuple(range(rank))
    if not isinstance(axis, tuple | list):
        return (as_axis(axis, rank),)
    axes = sorted(as_axis(one, rank) for one in axis)
    if len(set(axes)) < len(axes):
        raise ValueError(f"axis {axis} names an axis twice")
    return tuple(axes)


def require_choice(name: str, value: object, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def require_shape(name: str, array: NDArray[Any], shape: tuple[int, ...], why: str) -> None:
    if array.shape != shape:
        raise ValueError(f"{name} has shape {array.shape}, but needs shape {shape}, {why}")


@np.errstate(all="ignore")
def require_class_axis(name: str, array: Real, axis: int) -> None:
    """Refuse distributions that lie along another axis than the one named."""
    for other, length in enumerate(array.shape):
        if other == axis or length < 2 or not array.size:
            continue
        # One line of the array nearly always settles it, and saves a pass over the rest.
        line = array[(0,) * other + (slice(None),) + (0,) * (array.ndim - other - 1)]
        if _sums_to_one(line, 0) and _sums_to_one(array, other) and not _sums_to_one(array, axis):
            raise ValueError(
                f"{name} sum to 1 along axis {other} but not along axis {axis}: "
                f"pass axis={other} if the classes lie along it"
            )


def _sums_to_one(array: Real, axis: int) -> bool:
    # Room for rounding to bfloat16, and for entries that underflow in float16.
    tolerance = 2.0**-7 + array.shape[axis] * 2.0**-25
    return bool(
        np.fmax.reduce(np.abs(array.sum(axis, dtype=np.float64) - 1), axis=None) <= tolerance
    )
