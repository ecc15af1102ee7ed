"""Every exemption from a bound, each with its reason. An element that has one is not judged."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mathcheck.properties.inputs.cases import Case
from mathcheck.properties.inputs.regimes import LARGEST
from mathcheck.properties.precision import Array, Precision, is_real, widen

_HEADROOM = 4
"""A sound formula may hold a few times its result on the way, as a sum's partial totals do."""

_MASK = -1e9
"""No logit that users bring is this low unless it is masked."""


class Element(NamedTuple):
    """What is known of the elements of one result. `stored` is the dtype that holds it."""

    got: Array
    exact: Array
    allowed: Array
    stored: Precision
    case: Case


def overflowed(it: Element) -> Array:
    """Near the end of the dtype's range, a result may be an infinity of the right sign."""
    reach = it.stored.max / _HEADROOM
    up, down = it.exact + it.allowed > reach, it.exact - it.allowed < -reach
    return np.asarray(
        np.isfinite(it.exact) & ((up & (it.got == np.inf)) | (down & (it.got == -np.inf)))
    )


def saturated(it: Element) -> Array:
    """Past that end it may stop at the largest number, or be NaN if the dtype has no infinity."""
    stopped = it.got == np.sign(it.exact) * it.stored.max
    lost = np.isnan(it.got) & (not it.stored.has_infinity)
    return np.asarray((np.abs(it.exact) + it.allowed >= it.stored.max) & (stopped | lost))


def still_masked(it: Element) -> Array:
    """The log-probability of a masked class may be any number that masks it again."""
    is_masked = (it.exact < -it.stored.max / _HEADROOM) & (it.exact < _MASK)
    return np.asarray(is_masked & (it.got <= _MASK))


def cotangent_overflowed(it: Element) -> Array:
    """Where a cotangent times an argument overflows, so does any backward pass."""
    if not it.case.cotangents:
        return np.asarray(False)
    sizes = (np.abs(x[np.abs(x) <= LARGEST]) for x in it.case.wide if is_real(x))
    argument = max(each.max(initial=0) for each in sizes)
    cotangent = max(np.abs(widen(g)).max(initial=0) for g in it.case.cotangents.values())
    return np.asarray(~np.isfinite(it.got) & (argument * cotangent > it.stored.max))


EXEMPTIONS: tuple[Callable[[Element], Array], ...] = (
    overflowed,
    saturated,
    still_masked,
    cotangent_overflowed,
)
