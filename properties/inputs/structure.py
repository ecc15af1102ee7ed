"""What an example has that nobody makes by accident, and that other values must then have too."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mathcheck.judging.precision import Array

FEWEST = 8
"""Fewer elements can look like anything."""

_FEWEST_IN_A_ROW = 2
_SORTED_BY_CHANCE = 12
"""The rises or falls that show an order. Chance makes so many once in thousands."""

_CONDITION = 1e-2
"""The least eigenvalue of a positive definite matrix that is made here, over their mean."""


class Structure(NamedTuple):
    name: str
    impose: Callable[[Array], Array]
    """Gives values that have it, and are like the ones given."""
    is_bounded: bool = False
    """It fixes the size of the values."""


def structures_of(x: Array, eps: float) -> tuple[Structure, ...]:
    """In the order in which to impose them. `eps` is that of the dtype that holds the example."""
    if x.size < FEWEST or not np.isfinite(x).all() or not np.ptp(x):
        return ()
    near = 4 * max(eps, 1e-6)
    if whole := _of_rows(x, near) or _of_matrices(x, near):
        return (whole,)
    found = [Structure("negative", lambda v: -np.abs(v))] if x.max() <= 0 else []
    return (*found, *filter(None, [_order(x), _triangle(x)]))


def _of_rows(x: Array, near: float) -> Structure | None:
    for axis in (axis for axis in reversed(range(x.ndim)) if x.shape[axis] >= _FEWEST_IN_A_ROW):

        def is_one(totals: Array, axis: int = axis) -> bool:
            return bool((np.abs(totals.sum(axis) - 1) <= near).all())

        def log_softmax(v: Array, axis: int = axis) -> Array:
            return np.asarray(v - np.logaddexp.reduce(v, axis, keepdims=True))

        def unit(v: Array, axis: int = axis) -> Array:
            v = np.where(v.any(axis, keepdims=True), v, 1)
            return np.asarray(v / np.linalg.norm(v, axis=axis, keepdims=True))

        if x.min() >= 0 and is_one(x):
            return Structure("rows that sum to 1", lambda v, of=log_softmax: np.exp(of(v)), True)  # type: ignore[misc]
        if x.max() <= 0 and (np.abs(np.exp(x).sum(axis) - 1) <= near * max(1, -x.min())).all():
            return Structure("rows whose exponentials sum to 1", log_softmax)
        if is_one(x * x):
            return Structure("unit rows", unit, True)
    return None


def _of_matrices(x: Array, near: float) -> Structure | None:
    if x.ndim < 2 or x.shape[-1] != x.shape[-2] or x.shape[-1] < 2:
        return None
    if not (np.abs(x - x.mT) <= near * np.abs(x).max()).all() or not np.triu(x, 1).any():
        return None
    if np.linalg.eigvalsh(x).min() > 0:
        return Structure("positive definite", _positive_definite)
    return Structure("symmetric", lambda v: np.triu(v) + np.triu(v, 1).mT)


def _positive_definite(v: Array) -> Array:
    """As large as the values are. Rounding to a half dtype leaves it positive definite."""
    size = np.abs(v).max((-2, -1), keepdims=True)
    size = np.where(size > 0, size, 1)
    gram = (v / size) @ (v / size).mT
    mean = np.trace(gram, axis1=-2, axis2=-1)[..., None, None] / v.shape[-1]
    made = gram + (_CONDITION * v.shape[-1] * mean + (mean == 0)) * np.eye(v.shape[-1])
    return np.asarray(made * (size / np.abs(made).max((-2, -1), keepdims=True)))


def _order(x: Array) -> Structure | None:
    for axis in reversed(range(x.ndim)):
        steps = np.diff(x, axis=axis)
        if np.count_nonzero(steps) >= min(_SORTED_BY_CHANCE, max(x.size, FEWEST) - 1):
            if steps.min() >= 0:
                return Structure("sorted", lambda v, axis=axis: np.sort(v, axis))  # type: ignore[misc]
            if steps.max() <= 0:
                return Structure("sorted", lambda v, axis=axis: -np.sort(-v, axis))  # type: ignore[misc]
    return None


def _triangle(x: Array) -> Structure | None:
    if x.ndim < 2 or min(x.shape[-2:]) < 2:
        return None
    diagonal = np.diagonal(x, axis1=-2, axis2=-1)
    for keep, inwards in ((np.tril, -1), (np.triu, 1)):
        if np.array_equal(keep(x), x) and keep(x, inwards).any():

            def impose(
                v: Array, keep: Callable[..., Array] = keep, inwards: int = inwards
            ) -> Array:
                eye = np.eye(*v.shape[-2:])
                if not np.ptp(diagonal):  # Strictly triangular, or with ones.
                    return np.asarray(keep(v, inwards) + diagonal.flat[0] * eye)
                # A factor's diagonal is positive.
                weight = np.abs(v) if diagonal.min() > 0 else v
                return np.asarray(keep(v, inwards) + weight * eye)

            return Structure(TRIANGULAR, impose)
    return None


TRIANGULAR = "triangular"
