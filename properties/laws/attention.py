"""The laws of attention."""

from collections.abc import Iterator

import numpy as np

from mathcheck.judging.claims import Claim, at_least, at_most, close
from mathcheck.judging.precision import Array
from mathcheck.properties.laws.law import Inapplicable, convention, occasional
from mathcheck.properties.laws.shared import remark
from mathcheck.properties.laws.trial import Trial


def visible(q: Array, k: Array, mask: tuple[Array, ...], causal: bool) -> Array:
    """Which keys each query sees."""
    seen = mask[0] if mask else np.ones((q.shape[-2], k.shape[-2]), bool)
    return np.tril(seen) if causal else seen


@occasional
def averages_values(f: Trial, q: Array, k: Array, v: Array, *mask: Array) -> Iterator[Claim]:
    """Each result lies between the least and the greatest of the values."""
    y = f(q, k, v, *mask)
    yield at_least(y, v.min(-2, keepdims=True), f.allowed)
    yield at_most(y, v.max(-2, keepdims=True), f.allowed)


@occasional
def ignores_order_of_keys(f: Trial, q: Array, k: Array, v: Array, *mask: Array) -> Claim:
    """Without causality, reordering the keys along with their values changes nothing."""
    if f.options["causal"]:
        raise Inapplicable
    y = f(q, np.flip(k, -2), np.flip(v, -2), *(np.flip(each, -1) for each in mask))
    return close(y, f(q, k, v, *mask), 2 * f.allowed, of="with the keys reversed, result")


@occasional
def ignores_hidden_keys(f: Trial, q: Array, k: Array, v: Array, *mask: Array) -> Claim:
    """A key that is masked, or in the future, has no effect on a query."""
    hidden = ~visible(q, k, mask, f.options["causal"])[0, :, None]
    if not hidden.any():
        raise Inapplicable
    y = f(q, k, np.where(hidden, -v, v), *mask)[..., :1, :]
    first = (..., slice(1), slice(None))
    return close(
        y, f(q, k, v, *mask)[first], 2 * f.allowed[first], of="with hidden values negated, result"
    )


@convention
def nan_in_a_masked_key(f: Trial, q: Array, k: Array, v: Array, *mask: Array) -> None:
    """What NaN in the value of a key that no query sees gives."""
    if not mask:
        raise Inapplicable
    first = np.arange(k.shape[-2]) == 0
    values = np.where(first[:, None], np.ones_like(v), np.nan)
    remark(
        f.on(q, k, values, np.broadcast_to(first, mask[0].shape)),
        "with the visible values 1, NaN in a masked one",
    )


@convention
def fully_masked_row(f: Trial, q: Array, k: Array, v: Array, *mask: Array) -> None:
    """What a query that sees no key gives."""
    if not mask:
        raise Inapplicable
    remark(
        f.on(q, k, np.ones_like(v), np.zeros_like(mask[0])), "with all values 1, a fully masked row"
    )
