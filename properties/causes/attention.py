"""Wrong formulas for attention."""

from collections.abc import Callable

import numpy as np

from mathcheck import reference
from mathcheck.judging.precision import Array
from mathcheck.properties.bounds import Given
from mathcheck.properties.causes.evidence import inside, mistake
from mathcheck.properties.causes.softmax import PROBABILITIES, softmax
from mathcheck.properties.causes.sums import Step
from mathcheck.properties.laws.attention import visible


def _scale(given: Given, q: Array) -> float:
    return float(given.options["scale"] or q.shape[-1] ** -0.5)


def _attend(weigh: Callable[[Array], Array], scores: Array, seen: Array, v: Array) -> Array:
    return np.asarray(weigh(np.where(seen, scores, -np.inf)) @ v)


def _weighed_by(given: Given, weigh: Step, q: Array, k: Array, v: Array, *mask: Array) -> Array:
    return _attend(
        weigh, q @ k.mT * _scale(given, q), visible(q, k, mask, given.options["causal"]), v
    )


@mistake("Keep the scores in float32.", scaled=(False, True))
def _narrow_scores(given: Given, q: Array, k: Array, v: Array, *mask: Array, scaled: bool) -> Array:
    """It stores the scores in {dtype}, where large ones round badly or overflow."""
    before, after = (_scale(given, q), 1.0) if scaled else (1.0, _scale(given, q))
    scores = (q @ k.mT * before).astype(given.precision.dtype).astype(q.dtype) * after
    return _attend(softmax, scores, visible(q, k, mask, given.options["causal"]), v)


@mistake("Divide by √dim.", by=("dim", "√(key length)"))
def _wrong_scale(given: Given, q: Array, k: Array, v: Array, *mask: Array, by: str) -> Array:
    """It divides the scores by {by}."""
    scores = q @ k.mT / (q.shape[-1] if by == "dim" else k.shape[-2] ** 0.5)
    return _attend(softmax, scores, visible(q, k, mask, given.options["causal"]), v)


@mistake(
    "Give a score of −inf to exactly the keys that are hidden, before the softmax.",
    how=(
        "ignores the mask",
        "inverts the mask",
        "lets a query see one key ahead",
        "hides a query's own key",
    ),
)
def _wrong_keys(given: Given, q: Array, k: Array, v: Array, *mask: Array, how: str) -> Array:
    """It {how}."""
    masks = {"ignores the mask": (), "inverts the mask": tuple(~each for each in mask)}
    seen = visible(q, k, masks.get(how, mask), causal=False)
    diagonal = {"lets a query see one key ahead": 1, "hides a query's own key": -1}.get(how, 0)
    return _attend(
        softmax,
        q @ k.mT * _scale(given, q),
        np.tril(seen, diagonal) if given.options["causal"] else seen,
        v,
    )


@mistake("Mask with −inf.", fill=(0, -1e3, -1e4, -5e4, -1e5), added=(False, True))
def _finite_mask(
    given: Given, q: Array, k: Array, v: Array, *mask: Array, fill: float, added: bool
) -> Array:
    """It masks scores with about {fill:g}, which real scores can fall below."""
    scores, seen = q @ k.mT * _scale(given, q), visible(q, k, mask, given.options["causal"])
    return np.asarray(softmax(np.where(seen, scores, fill + added * scores)) @ v)


@mistake("Mask the scores before the softmax.")
def _masked_afterwards(given: Given, q: Array, k: Array, v: Array, *mask: Array) -> Array:
    """It masks the weights after the softmax, so they no longer sum to 1."""
    return np.asarray(
        softmax(q @ k.mT * _scale(given, q)) * visible(q, k, mask, given.options["causal"]) @ v
    )


def _gradients(given: Given, *arrays: Array) -> list[Array]:
    return list(reference.vjp("attention", *arrays[:-1], cotangent=arrays[-1], **given.options))


@mistake(
    "Multiply dq and dk by the scale that the forward pass uses.",
    of_gradient=True,
    of=("k", "q", "q and k"),
    scale=("the default scale", "no scale"),
)
def _gradient_scale(given: Given, *arrays: Array, of: str, scale: str) -> tuple[Array, ...]:
    """The gradient of {of} uses {scale}."""
    factor = (1 if scale == "no scale" else arrays[0].shape[-1] ** -0.5) / _scale(given, arrays[0])
    return tuple(
        d * factor if name in of.split() else d
        for name, d in zip("qkv", _gradients(given, *arrays), strict=True)
    )


@mistake(
    "Apply the same mask when the backward pass recomputes the weights.",
    of_gradient=True,
    of=("v", "q and k", "q and k and v"),
)
def _unmasked_gradient(given: Given, *arrays: Array, of: str) -> tuple[Array, ...]:
    """The gradient of {of} ignores the mask."""
    unmasked = reference.vjp(
        "attention", *arrays[:3], cotangent=arrays[-1], scale=given.options["scale"]
    )
    pairs = zip("qkv", unmasked, _gradients(given, *arrays), strict=True)
    return tuple(wrong if name in of.split() else right for name, wrong, right in pairs)


ATTENTION = (
    _wrong_scale,
    _wrong_keys,
    _masked_afterwards,
    _narrow_scores,
    _finite_mask,
    *inside(_weighed_by, PROBABILITIES),
    _gradient_scale,
    _unmasked_gradient,
)
