"""The laws of sums, means, variances and distances."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from mathcheck.judging.claims import Claim, at_least, at_most, close
from mathcheck.judging.precision import Array
from mathcheck.properties.inputs.shapes import shape_of
from mathcheck.properties.laws.law import Broken, Inapplicable, Law, law, occasional
from mathcheck.properties.laws.shared import remark
from mathcheck.properties.laws.trial import Trial

_STEP, _STEPS = 1e-6, 1_000_000


@occasional
def order_changes_nothing(f: Trial, x: Array) -> Claim:
    """The order of the terms changes nothing beyond rounding."""
    return close(f(np.flip(x, f.axis)), f(x), 2 * f.allowed, of="with the terms reversed, result")


@law(group="values", every=0, note="drift")
def does_not_drift(f: Trial, x: Array) -> None:
    """1e9 plus a million terms of 1e-6 is 1e9 + 1."""
    precision, form = f.dtype, f.case.form
    # Narrower dtypes cannot hold 1e9 + 1. The spacing of float32 at 1 is that of float64 at 1e9.
    start = 1e9 if precision.name == "float64" else 1.0
    step = float(precision.round(_STEP))
    terms = np.full(_STEPS + 1, step)
    terms[0] = start
    sizes = dict.fromkeys(form.space.usual, 1) | {"length": terms.size}
    got = float(f(terms.reshape(shape_of(form.arguments[0].dims, sizes))).flat[0])
    drift = got - (start + step * _STEPS)
    if not abs(drift) <= f.given.precision.spacing(np.array(start + 1)):
        raise Broken(
            f"{start:g} plus a million terms of 1e-6 gives {got!r}: it drifts by {drift:.3g}"
        )


@occasional
def lies_between_extremes(f: Trial, x: Array) -> Iterator[Claim]:
    """min(x) ≤ mean(x) ≤ max(x)."""
    yield at_least(f(x), x.min(f.axis), f.allowed)
    yield at_most(f(x), x.max(f.axis), f.allowed)


@occasional
def ignores_offset(f: Trial, x: Array, *rest: Array) -> Claim:
    """Adding one number to every element of a sample changes nothing."""
    moved = x - x.min(f.axis, keepdims=True)
    within = f.allowed + 2 * f.on(moved, *rest).allowed
    return close(f(moved, *rest), f(x, *rest), within, of="with the minimum subtracted, result")


@occasional
def zero_at_equality(f: Trial, prediction: Array, target: Array) -> Claim:
    """The loss of a prediction against itself is 0."""
    return close(f(prediction, prediction), 0, f.underflow, of="against itself, result")


@occasional
def symmetric(f: Trial, prediction: Array, target: Array) -> Claim:
    """Swapping prediction and target changes nothing."""
    return close(f(target, prediction), f(prediction, target), 2 * f.allowed, of="swapped, result")


@law(group="gradients", every=0, note="convention")
def gradient_at_equality(f: Trial, prediction: Array, target: Array) -> None:
    """Which slope in [−1, 1] the absolute value has at 0."""
    remark(f.on(target, target), "the gradient where prediction equals target", gradient=True)


def scales(power: int) -> Law:
    def scales_with_inputs(f: Trial, *args: Array) -> Claim:
        halves = [values / 2 for values in args]
        if not all(f.holds_exactly(values).all() for values in halves):
            raise Inapplicable
        factor = math.ldexp(1, power)
        within = f.allowed + factor * f.on(*halves).allowed
        return close(factor * f(*halves), f(*args), within, of=f"{factor:g} × result on the halves")

    check: Callable[..., Claim] = scales_with_inputs
    check.__doc__ = f"Halving the inputs divides the result by {2**power}."
    return occasional(check)
