"""Losses on the difference d = prediction − target of two arrays of one shape.

They sum along `axis`: an integer, a tuple of them, None for every axis, or () for none.
"""

from collections.abc import Callable

import numpy as np

from .arguments import Array, Axis, as_real, require_shape
from .reduction import reduced, row_cotangents
from .rows import Block, Pieces, Rows
from .scaled import Scaled


def quadratic_cost(
    prediction: object, target: object, axis: Axis = 0, reduction: str = "none"
) -> Array:
    """½ Σ d² along `axis`. Each column is a sample by default.

    >>> quadratic_cost([[1, 2], [3, 4]], [[0, 0], [0, 0]])
    array([ 5., 10.])
    """
    return _distance(prediction, target, axis, reduction, lambda d: (d * d).ldexp(-1))


def l1_loss(
    prediction: object, target: object, axis: Axis = None, reduction: str = "none"
) -> Array:
    """Σ |d| along `axis`.

    >>> float(l1_loss([1, -2], [0, 0])), l1_loss([1, -2], [0, 0], axis=())
    (3.0, array([1., 2.]))
    """
    return _distance(prediction, target, axis, reduction, abs)


def l2_loss(
    prediction: object, target: object, axis: Axis = None, reduction: str = "none"
) -> Array:
    """Σ d² along `axis`. With `axis=()` and `reduction="mean"` it is the mean squared error.

    >>> float(l2_loss([1, -2], [0, 0])), float(l2_loss([1, -2], [0, 0], (), "mean"))
    (5.0, 2.5)
    """
    return _distance(prediction, target, axis, reduction, lambda d: d * d)


def quadratic_cost_vjp(
    prediction: object,
    target: object,
    axis: Axis = 0,
    reduction: str = "none",
    *,
    cotangent: object,
) -> tuple[Array]:
    return _distance_vjp(prediction, target, axis, reduction, cotangent, Scaled.times)


def l1_loss_vjp(
    prediction: object,
    target: object,
    axis: Axis = None,
    reduction: str = "none",
    *,
    cotangent: object,
) -> tuple[Array]:
    return _distance_vjp(
        prediction, target, axis, reduction, cotangent, lambda d, g: np.sign(d.mantissa.head) * g
    )


def l2_loss_vjp(
    prediction: object,
    target: object,
    axis: Axis = None,
    reduction: str = "none",
    *,
    cotangent: object,
) -> tuple[Array]:
    return _distance_vjp(
        prediction, target, axis, reduction, cotangent, lambda d, g: d.ldexp(1).times(g)
    )


def _distance(
    prediction: object, target: object, axis: Axis, reduction: str, term: Callable[[Scaled], Scaled]
) -> Array:
    rows, differences = _differences(prediction, target, axis)
    return reduced(rows, lambda block: differences(block).map(term).sum(), reduction)


def _distance_vjp(
    prediction: object,
    target: object,
    axis: Axis,
    reduction: str,
    cotangent: object,
    gradient: Callable[[Scaled, Array], Array],
) -> tuple[Array]:
    rows, differences = _differences(prediction, target, axis)
    g = row_cotangents(rows, cotangent, reduction)
    return (
        rows.map(lambda block: differences(block).map(lambda d: gradient(d, block.per_row(g)))),
    )


def _differences(
    prediction: object, target: object, axis: Axis
) -> tuple[Rows, Callable[[Block], Pieces[Scaled]]]:
    a, b = as_real("prediction", prediction), as_real("target", target)
    require_shape("target", b, a.shape, "that of prediction")
    return Rows(a.shape, axis), lambda block: block.read(a).map(Scaled.difference, block.read(b))
