"""The laws of softmax, log_softmax and logsumexp."""

from collections.abc import Iterator

import numpy as np

from mathcheck import reference
from mathcheck.judging.claims import Claim, at_least, at_most, close
from mathcheck.judging.precision import MARGIN, Array
from mathcheck.properties.laws.law import Inapplicable, convention, law, occasional
from mathcheck.properties.laws.shared import along, remark, rising
from mathcheck.properties.laws.trial import Trial

_NEGLIGIBLE = -1000
"""A logit this far below the largest has probability 0 in every dtype."""


@law()
def sums_to_one(f: Trial, x: Array) -> Claim:
    """The probabilities along the axis sum to 1."""
    return _total_is_one(f, f(x))


@law(largest=20000)
def lies_in_unit_interval(f: Trial, x: Array) -> Iterator[Claim]:
    """Every result lies in [0, 1]."""
    yield at_least(f(x), 0, within=4 * f.eps)
    yield at_most(f(x), 1, within=4 * f.eps)


@law(largest=300)
def shift_invariant(f: Trial, x: Array, *rest: Array) -> Claim:
    """Adding one number to all the logits of a sample changes nothing."""
    y = f(x - _exact_shift(f, x), *rest)
    within = MARGIN * f.u * (np.abs(y) + f.expected[0].cancelled) + 2 * f.underflow
    return close(f(x, *rest), y, within, of="against the same logits less their maximum, result")


@occasional
def keeps_order(f: Trial, x: Array) -> Claim:
    """A larger logit gets no smaller a result."""
    return rising(f, x, f(x), along(f))


@occasional
def follows_permutation(f: Trial, x: Array) -> Claim:
    """Permuting the logits permutes the result."""
    order = np.random.default_rng(0).permutation(f.n)
    back = f(x.take(order, along(f))).take(order.argsort(), along(f))
    return close(back, f(x), 2 * f.allowed, of="after permuting and back, result")


@occasional
def ignores_masked_entry(f: Trial, x: Array) -> Iterator[Claim]:
    """An added entry of −inf gets 0 and changes nothing else."""
    y = f(np.insert(x, 0, -np.inf, along(f)))
    masked, others = np.split(y, [1], along(f))
    yield close(masked, 0, f.underflow, of="the −inf entry's result")
    yield close(others, f(x), 2 * f.allowed, of="beside a −inf entry, result")


@occasional
def is_sigmoid_of_two_classes(f: Trial, x: Array) -> Claim:
    """Of two logits a and b, the first gets sigmoid(a − b)."""
    a, b = (x.take([i], along(f)) for i in (0, -1))
    pair = np.concatenate([a, b], along(f))
    first = f(pair).take([0], along(f))
    within = f.on(pair).allowed.take([0], along(f))
    return close(first, reference.sigmoid(a - b), within, of="of the first and last logits, result")


@law()
def exp_sums_to_one(f: Trial, x: Array) -> Claim:
    """The exponentials of the results sum to 1 along the axis."""
    return _total_is_one(f, np.exp(f(x)))


@law(largest=20000)
def never_positive(f: Trial, x: Array) -> Claim:
    """No result is above 0."""
    return at_most(f(x), 0, within=4 * f.eps)


@occasional
def is_log_of_softmax(f: Trial, x: Array) -> Claim:
    """exp(log_softmax(x)) = softmax(x)."""
    return _exp_is_softmax(f, x, f(x), f.allowed)


@occasional
def is_near_maximum(f: Trial, x: Array) -> Iterator[Claim]:
    """max(x) ≤ logsumexp(x) ≤ max(x) + log n."""
    yield at_least(f(x), x.max(f.axis), f.allowed)
    yield at_most(f(x), x.max(f.axis) + np.log(x.size / f(x).size), f.allowed)


@occasional
def follows_shift(f: Trial, x: Array) -> Claim:
    """logsumexp(x + c) = logsumexp(x) + c."""
    shift = _exact_shift(f, x)
    y = f(x - shift)
    return close(f(x), y + shift.reshape(y.shape), f.allowed + f.on(x - shift).allowed)


@occasional
def normalises_softmax(f: Trial, x: Array) -> Claim:
    """exp(x − logsumexp(x)) = softmax(x)."""
    return _exp_is_softmax(f, x, x - f.given.unreduced(f(x)), f.given.unreduced(f.allowed))


@law(group="gradients")
def gradient_sums_to_cotangent(f: Trial, x: Array) -> Claim:
    """The gradient of logsumexp sums to the cotangent along the axis."""
    total, (g,) = f.gradients[0].sum(f.axis), f.cotangents
    u = max(f.u, f.dtype.eps)
    within = MARGIN * u * np.abs(g) + (1 + np.abs(g)) * f.n * f.underflow
    return close(
        total, g, np.where(np.isfinite(f.allowed), within, np.inf), of="sum of the gradient"
    )


@convention
def row_of_minus_infinity(f: Trial, x: Array) -> None:
    """What a row that is all −inf gives."""
    remark(f.on(np.full_like(x, -np.inf)), "a row that is all −inf")


def _total_is_one(f: Trial, probabilities: Array) -> Claim:
    within = MARGIN * f.u + f.n * f.underflow
    return close(probabilities.sum(f.axis), 1, within, of="sum of probabilities")


def _exact_shift(f: Trial, x: Array) -> Array:
    """Each sample's maximum where the dtype subtracts it exactly, and 0 elsewhere."""
    top = x.max(f.axis, keepdims=True)
    shifted = x - top
    # Undoing the subtraction both ways shows a rounding in float64 itself.
    exact = f.holds_exactly(shifted) & (shifted + top == x) & (x - shifted == top)
    negligible = (shifted < _NEGLIGIBLE) & (shifted > -f.given.precision.max) | np.isinf(x)
    shift = np.where((exact | negligible).all(f.axis, keepdims=True), top, 0)
    if not shift.any():
        raise Inapplicable
    return shift


def _exp_is_softmax(f: Trial, x: Array, log_probabilities: Array, allowed: Array) -> Claim:
    softmax = reference.softmax(x, axis=f.axis)
    within = softmax * np.expm1(allowed + f.eps * np.abs(log_probabilities)) + f.underflow
    return close(np.exp(log_probabilities), softmax, within, of="the probability that it implies")
