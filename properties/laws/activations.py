"""The laws of the activations."""

from collections.abc import Iterator

import numpy as np

from mathcheck import reference
from mathcheck.judging.claims import Claim, at_least, at_most, close
from mathcheck.judging.precision import Array
from mathcheck.properties.laws.law import Broken, Inapplicable, law, occasional
from mathcheck.properties.laws.shared import rising
from mathcheck.properties.laws.trial import Trial

_APART, _TELLING, _NEARLY_ALL = 2, 20, 0.9
"""Rounding alone does not put nine in ten of 20 elements nearer to a formula that is 2 eps away."""


@law(every=3, largest=20000)
def monotonic(f: Trial, x: Array) -> Claim:
    """The result never falls as x rises."""
    return rising(f, x, f(x), None)


@occasional
def symmetric_about_half(f: Trial, x: Array) -> Claim:
    """sigmoid(x) + sigmoid(−x) = 1."""
    return _with_mirror(f, x, sign=1, total=1)


@occasional
def is_rescaled_tanh(f: Trial, x: Array) -> Claim:
    """2·sigmoid(x) − 1 = tanh(x / 2)."""
    return close(2 * f(x) - 1, reference.tanh(x / 2), 2 * f.allowed + f.eps, of="2·result − 1")


@law(largest=20000)
def lies_within_one(f: Trial, x: Array) -> Claim:
    """Every result lies in [−1, 1]."""
    return at_most(np.abs(f(x)), 1, within=4 * f.eps, of="|result|")


@occasional
def odd(f: Trial, x: Array) -> Claim:
    """tanh(−x) = −tanh(x)."""
    return _with_mirror(f, x, sign=1, total=0)


@occasional
def is_rescaled_sigmoid(f: Trial, x: Array) -> Claim:
    """tanh(x) = 2·sigmoid(2x) − 1."""
    return close(f(x), 2 * reference.sigmoid(2 * x) - 1, f.allowed + 2 * f.eps)


@occasional
def differs_from_mirror_by_x(f: Trial, x: Array) -> Claim:
    """f(x) − f(−x) = x."""
    return _with_mirror(f, x, sign=-1, total=x)


@occasional
def lies_between_zero_and_x(f: Trial, x: Array) -> Iterator[Claim]:
    """The result is x times a gate in [0, 1]."""
    yield at_least(f(x), np.minimum(x, 0), f.allowed)
    yield at_most(f(x), np.maximum(x, 0), f.allowed)


@law(group="values", ordinary=True)
def is_not_the_other_gelu(f: Trial, x: Array) -> None:
    """Where the erf and tanh forms differ, the result is nearer to the one declared."""
    name = "none" if f.options["approximate"] == "tanh" else "tanh"
    own, other = f.truth["result"], reference.gelu(x, approximate=name)
    apart = np.abs(own - other) > _APART * (f.eps * np.abs(own) + f.underflow)
    if apart.sum() < _TELLING or f.eps > f.given.precision.eps:
        raise Inapplicable
    nearer = np.abs(f(x) - other) < np.abs(f(x) - own) / 2
    if nearer[apart].mean() > _NEARLY_ALL:
        raise Broken(
            f"result is that of approximate={name!r} at {nearer[apart].sum():,} of the "
            f"{apart.sum():,} elements where the two forms differ"
        )


def _with_mirror(f: Trial, x: Array, sign: int, total: Array | float) -> Claim:
    combined = f(x) + sign * f(-x)
    name = f"(f(x) {'+' if sign > 0 else '−'} f(−x))"
    return close(combined, total, f.allowed + f.on(-x).allowed, of=name)
