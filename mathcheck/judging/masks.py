"""What a mask is: a number so low that a softmax gives it no weight. Each dtype and each library
has its own, so masks are matched with each other and not measured.
"""

import numpy as np

from mathcheck.judging.precision import Array, Precision

CERTAIN = -1e9
"""No logit that users bring is this low, so this masks on any input."""

MILDEST = -9e3
"""This masks on ordinary input. The mildest mask in use is BERT's, −10,000."""

HEADROOM = 4
"""A sound formula may hold a few times its result on the way, as a sum's partial totals do. So a
result this near the end of its dtype's range may have reached the end."""


def usual(precision: Precision) -> float:
    """The finite number with which people mask in a dtype."""
    return CERTAIN if precision.max > -CERTAIN else -1e4


def masks_any_input(values: Array, stored: Precision) -> Array:
    """Which numbers are low enough to stand for a mask. Float16 can do no more than its lowest."""
    return np.asarray(values <= max(CERTAIN, min(-stored.max, MILDEST)))


def is_meant(exact: Array, stored: Precision) -> Array:
    """Which true values are masks, and not just large: −inf, and the dtype's lowest number."""
    return np.asarray(exact < min(CERTAIN, -stored.max / HEADROOM))


def agree(got: Array, exact: Array, stored: Precision, is_final: bool = True) -> Array:
    """Where both are masks.

    A final result must mask whatever comes after it. Inside a model, what comes after is judged
    too, and so the mildest mask will do.
    """
    if is_final:
        return np.asarray(is_meant(exact, stored) & masks_any_input(got, stored))
    return np.asarray((exact < MILDEST) & (got < MILDEST))
