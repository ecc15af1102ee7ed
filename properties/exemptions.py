"""Every exemption from a bound, each with its reason. An element that has one is not judged."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mathcheck.judging import masks
from mathcheck.judging.precision import Array, Precision, is_real, widen
from mathcheck.properties.inputs.cases import Case
from mathcheck.properties.inputs.regimes import LARGEST


class Element(NamedTuple):
    """What is known of the elements of one result. `stored` is the dtype that holds it."""

    got: Array
    exact: Array
    allowed: Array
    stored: Precision
    is_pinned: Array | bool
    """No rounding moves it, so none can have carried it past the end of the dtype's range."""
    case: Case


def overflowed(it: Element) -> Array:
    """Near the end of the dtype's range, a result may be an infinity of the right sign."""
    reach = it.stored.max / masks.HEADROOM
    up, down = it.exact + it.allowed > reach, it.exact - it.allowed < -reach
    is_infinite = (up & (it.got == np.inf)) | (down & (it.got == -np.inf))
    return np.asarray(np.isfinite(it.exact) & is_infinite & _may_overflow(it))


def saturated(it: Element) -> Array:
    """Past that end it may stop at the largest number, or be NaN if the dtype has no infinity."""
    stopped = it.got == np.sign(it.exact) * it.stored.max
    lost = np.isnan(it.got) & (not it.stored.has_infinity) & _may_overflow(it)
    return np.asarray((np.abs(it.exact) + it.allowed >= it.stored.max) & (stopped | lost))


def still_masked(it: Element) -> Array:
    """The log-probability of a masked class may be any number that masks it again."""
    return masks.agree(it.got, it.exact, it.stored)


def cotangent_overflowed(it: Element) -> Array:
    """Where a cotangent times an argument overflows, so does any backward pass."""
    if not it.case.cotangents:
        return np.asarray(False)
    sizes = (np.abs(x[np.abs(x) <= LARGEST]) for x in it.case.wide if is_real(x))
    argument = max(each.max(initial=0) for each in sizes)
    cotangent = max(np.abs(widen(g)).max(initial=0) for g in it.case.cotangents.values())
    return np.asarray(~np.isfinite(it.got) & (argument * cotangent > it.stored.max))


def _may_overflow(it: Element) -> Array:
    return np.asarray(np.logical_not(it.is_pinned) | (np.abs(it.exact) > it.stored.max))


EXEMPTIONS: tuple[Callable[[Element], Array], ...] = (
    overflowed,
    saturated,
    still_masked,
    cotangent_overflowed,
)
