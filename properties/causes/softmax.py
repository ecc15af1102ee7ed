"""Wrong ways to normalise logits, and wrong gradients of the softmax family.

A normaliser gives the shift that it subtracts and the sum of the exponentials after it.
"""

from collections.abc import Callable

import numpy as np

from mathcheck.judging.precision import Array
from mathcheck.properties.bounds import Given
from mathcheck.properties.causes.evidence import (
    BLOCKS,
    SMALL_CONSTANTS,
    Causes,
    afford,
    blocks,
    inside,
    mistake,
    padded,
)
from mathcheck.properties.causes.signs import LOST_AXIS
from mathcheck.properties.causes.sums import SUM, Step

Normaliser = tuple[Array, Array]

_OWN_MAXIMUM = "Subtract each sample's own maximum before exponentiating."
_TILES = BLOCKS[1:12]


def _top(x: Array) -> Array:
    return np.asarray(x.max(-1, keepdims=True))


def _shifted_by(shift: Array, x: Array) -> Normaliser:
    """The sum is sound in any dtype, so that a formula is wrong only in the way that it names."""
    return shift, np.exp(x - shift).sum(
        -1, keepdims=True, dtype=np.promote_types(np.float32, x.dtype)
    )


def softmax(x: Array) -> Array:
    return np.asarray(np.exp(log_softmax(x)))


def log_softmax(x: Array) -> Array:
    shift, total = _shifted_by(_top(x), x)
    return np.asarray(x - shift - np.log(total))


@mistake(_OWN_MAXIMUM, in_dtype=True)
def _unshifted(given: Given, x: Array) -> Normaliser:
    """It does not subtract the maximum before exponentiating, so exp overflows or underflows."""
    return _shifted_by(np.zeros_like(_top(x)), x)


@mistake(_OWN_MAXIMUM, in_dtype=True)
def _global_maximum(given: Given, x: Array) -> Normaliser:
    """It subtracts the maximum of the whole array, so a sample far below it underflows."""
    return _shifted_by(np.full_like(_top(x), x.max()), x)


@mistake(
    "Start the maximum at −inf or at the first element.",
    start=(0, -1, -100, -1e3, -1e4, -3e4, -5e4, -65504, -1e5, -1e6),
    in_dtype=True,
)
def _finite_start(given: Given, x: Array, start: float) -> Normaliser:
    """Its maximum starts at about {start:g}, so a sample far below that underflows."""
    return _shifted_by(np.maximum(_top(x), start), x)


@mistake(
    _OWN_MAXIMUM, which=("mean", "minimum", "first element", "largest magnitude"), in_dtype=True
)
def _other_shift(given: Given, x: Array, which: str) -> Normaliser:
    """It subtracts the {which} and not the maximum, so exp can overflow or underflow."""
    shifts = {"mean": x.mean(-1), "minimum": x.min(-1), "first element": x[..., 0]}
    return _shifted_by(shifts.get(which, np.abs(x).max(-1))[..., None], x)


@mistake("Take the maximum over the whole row.", block=BLOCKS, in_dtype=True)
def _first_block_maximum(given: Given, x: Array, block: int) -> Normaliser:
    """It takes the maximum of the first {block:,} elements only."""
    return _shifted_by(_top(x[..., :block]), x)


@mistake("Subtract the maximum first, and the logarithm of the sum after it.", in_dtype=True)
def _logsumexp_at_once(given: Given, x: Array) -> Normaliser:
    """It adds the maximum to the log of the sum before subtracting, which rounds the log away."""
    shift, total = _shifted_by(_top(x), x)
    return (shift + np.log(total)).astype(x.dtype), np.ones_like(total)


@mistake("Drop it: after subtracting the maximum, the sum is at least 1.", eps=SMALL_CONSTANTS[:11])
def _eps_in_denominator(given: Given, x: Array, eps: float) -> Normaliser:
    """It adds {eps:g} to the sum of exponentials."""
    shift, total = _shifted_by(_top(x), x)
    return shift, total + eps


@mistake("Pad with −inf.", fill=(0, -100, -1000, -10000), block=(*_TILES, 4, 0))
def _finite_padding(given: Given, x: Array, fill: int, block: int) -> Normaliser:
    """It pads the last block of a row with {fill}, and that joins the sum of exponentials."""
    return _shifted_by(_top(padded(x, block, fill)), padded(x, block, fill))


@mistake("Pad with −inf.", block=(*_TILES, 0), in_dtype=True)
def _padding_in_maximum(given: Given, x: Array, block: int) -> Normaliser:
    """It pads the last block of a row with 0, and the padding joins the maximum."""
    return _shifted_by(_top(padded(x, block)), x)


def _online(
    x: Array, block: int, update: Callable[[Array, Array, Array, Array], Array]
) -> Normaliser:
    top, total = np.full_like(_top(x), -np.inf), np.zeros_like(_top(x))
    for part in blocks(x, block):
        old, top = top, np.maximum(top, _top(part))
        total = update(total, old, top, part)
    return top, total


@mistake("Multiply the running sum by exp(old maximum − new maximum).", block=_TILES)
def _online_without_rescaling(given: Given, x: Array, block: int) -> Normaliser:
    """It does not rescale the running sum when a later block of {block:,} raises the maximum."""
    return _online(
        x,
        block,
        lambda total, old, top, part: total + _shifted_by(np.where(np.isinf(top), 0, top), part)[1],
    )


@mistake("Subtract 0 while the running maximum is still −inf.", block=(1, *_TILES))
def _online_masked_block(given: Given, x: Array, block: int) -> Normaliser:
    """When a row's first block of {block:,} is wholly masked, it computes −inf − (−inf)."""
    shift, total = _shifted_by(_top(x), x)
    return shift, np.where(np.isinf(_top(x[..., :block])), np.nan, total)


def _summed_by(given: Given, total: Step, x: Array) -> Normaliser:
    return _top(x), total(np.exp(x - _top(x)))[..., None]


_NORMALISERS = (
    _unshifted,
    _global_maximum,
    _finite_start,
    _other_shift,
    _logsumexp_at_once,
    _eps_in_denominator,
    _finite_padding,
    _padding_in_maximum,
    _first_block_maximum,
    _online_without_rescaling,
    _online_masked_block,
    *inside(_summed_by, SUM),
)


def _probabilities(given: Given, normalise: Callable[[Array], Normaliser], x: Array) -> Array:
    shift, total = normalise(x)
    return np.asarray(np.exp(x - shift) / total)


def _log_probabilities(given: Given, normalise: Callable[[Array], Normaliser], x: Array) -> Array:
    shift, total = normalise(x)
    return np.asarray(x - shift - np.log(total))


def _log_total(given: Given, normalise: Callable[[Array], Normaliser], x: Array) -> Array:
    shift, total = normalise(x)
    return np.asarray((shift + np.log(total))[..., 0])


@mistake(LOST_AXIS.fix, lost=("sum", "max", "both"))
def _without_keepdims(given: Given, x: Array, lost: str) -> Array:
    """A maximum or a sum has lost its axis, and broadcasts along the wrong one."""
    afford(x.size <= 2000)  # A column would broadcast to a square.
    weights = np.exp(x - (_top(x) if lost == "sum" else x.max(-1)))
    return np.asarray(
        weights / (weights.sum(-1, keepdims=True) if lost == "max" else weights.sum(-1))
    )


@mistake("Normalise over the whole row.", block=BLOCKS)
def _each_block_alone(given: Given, x: Array, block: int) -> Array:
    """It normalises each block of {block:,} on its own."""
    return np.concatenate([softmax(part) for part in blocks(x, block)], -1)


@mistake("Apply it once.")
def _softmax_twice(given: Given, x: Array) -> Array:
    """It applies softmax twice: to the logits, and again to the probabilities."""
    return log_softmax(softmax(x))


_FROM_LOGITS = "Compute x − max − log Σ exp(x − max), without forming the probabilities."


@mistake(_FROM_LOGITS, in_dtype=True, flushes=(False, True))
def _log_of_softmax(given: Given, x: Array, flushes: bool) -> Array:
    """It takes the logarithm of probabilities, which underflow to 0."""
    probabilities = softmax(x).astype(x.dtype)
    return np.asarray(np.log(probabilities * (probabilities >= flushes * given.precision.tiny)))


@mistake(_FROM_LOGITS, eps=SMALL_CONSTANTS, guard=(np.add, np.maximum))
def _guarded_log(given: Given, x: Array, eps: float, guard: np.ufunc) -> Array:
    """It keeps probabilities above {eps:g} before the logarithm, so the result has a floor."""
    return np.asarray(np.log(guard(softmax(x), eps)))


@mistake("Add the maximum back.")
def _maximum_not_restored(given: Given, x: Array) -> Array:
    """It subtracts the maximum and does not add it back."""
    return np.asarray(np.log(_shifted_by(_top(x), x)[1])[..., 0])


@mistake("Use y · (g − Σ g·y).", of_gradient=True)
def _diagonal_jacobian(given: Given, x: Array, g: Array) -> Array:
    """The gradient keeps only the diagonal of the Jacobian, y · (1 − y)."""
    return np.asarray(g * softmax(x) * (1 - softmax(x)))


@mistake("Use y · (g − Σ g·y).", of_gradient=True)
def _unweighted_sum(given: Given, x: Array, g: Array) -> Array:
    """The gradient subtracts Σ g where it needs Σ g·y."""
    return np.asarray(softmax(x) * (g - g.sum(-1, keepdims=True)))


@mistake("Use g − softmax(x) · Σ g.", of_gradient=True, term=("g", "Σ g·y", "mean(g)"))
def _wrong_sum(given: Given, x: Array, g: Array, term: str) -> Array:
    """The gradient multiplies the softmax by {term} where it needs Σ g."""
    terms = {"Σ g·y": (g * softmax(x)).sum(-1, keepdims=True), "mean(g)": g.mean(-1, keepdims=True)}
    return np.asarray(g - softmax(x) * terms.get(term, g))


@mistake("Recompute the softmax from x − max, not from the rounded logsumexp.", of_gradient=True)
def _from_rounded_logsumexp(given: Given, x: Array, g: Array) -> Array:
    """The gradient is exp(x − logsumexp), and rounding the logsumexp of large logits spoils it."""
    shift, total = _shifted_by(_top(x), x)
    return np.asarray(g * np.exp(x - (shift + np.log(total)).astype(given.precision.dtype)))


PROBABILITIES = (*inside(_probabilities, _NORMALISERS), _each_block_alone)
LOG_PROBABILITIES = (
    _log_of_softmax,
    _softmax_twice,
    *inside(_log_probabilities, _NORMALISERS),
    _guarded_log,
)

SOFTMAX: Causes = (
    *PROBABILITIES,
    _without_keepdims,
    _softmax_twice.inside(lambda given, step, x: np.exp(step(x))),
    _diagonal_jacobian,
    _unweighted_sum,
)
LOG_SOFTMAX: Causes = (*LOG_PROBABILITIES, _wrong_sum)
LOGSUMEXP: Causes = (
    *inside(_log_total, _NORMALISERS),
    _maximum_not_restored,
    _from_rounded_logsumexp,
)
