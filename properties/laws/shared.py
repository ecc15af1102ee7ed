"""Laws and parts of laws that several families use."""

from typing import NoReturn

import numpy as np

from mathcheck.judging.claims import Claim, at_least, close
from mathcheck.judging.precision import MARGIN, Array
from mathcheck.properties.laws.law import Broken, Inapplicable, law, occasional
from mathcheck.properties.laws.trial import Trial


@occasional
def samples_are_independent(f: Trial, x: Array, *rest: Array) -> Claim:
    """Each column, or sample, depends on itself alone."""
    if x.size == f.n or f.given.reduction != "none":
        raise Inapplicable
    first = np.zeros(x.sum(along(f), keepdims=True).shape, bool)
    first.flat[0] = True
    y = f(np.where(first, x, np.flip(x, along(f)) / 2), *rest)
    watched = first if y.ndim == x.ndim else first.squeeze(along(f))
    within = np.where(watched, 2 * f.allowed, np.inf)
    return close(y, f(x, *rest), within, of="with the other samples changed, result")


@law(largest=20000)
def never_negative(f: Trial, *args: Array) -> Claim:
    """No result is below 0."""
    samples = args[0].size if f.given.reduction == "sum" else 1
    return at_least(f(*args), 0, within=4 * f.eps * samples)


def along(f: Trial) -> int:
    """The axis, for a law that needs a single one."""
    if not isinstance(f.axis, int):
        raise Inapplicable
    return f.axis


def rising(f: Trial, x: Array, y: Array, axis: int | None) -> Claim:
    """The claim that y does not fall as x rises along an axis, or over the whole array."""
    if axis is None:
        x, y, axis = x.ravel(), y.ravel(), 0
    ordered = np.moveaxis(np.take_along_axis(y, x.argsort(axis), axis), axis, 0)
    lower, upper = ordered[:-1], ordered[1:]
    within = MARGIN * f.eps * np.maximum(1, np.abs(lower))
    return at_least(upper, lower, within, of="in order of the input, result")


def remark(f: Trial, situation: str, gradient: bool = False) -> NoReturn:
    """Report the first element of what the function gives where there is no right answer."""
    try:
        outcome = f"gives {(f.gradients if gradient else f.results)[0].flat[0] + 0:.4g}"
    except Broken as error:
        outcome = f"is refused: {error}"
    raise Broken(f"{situation} {outcome}")
