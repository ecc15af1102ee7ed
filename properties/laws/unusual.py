"""Laws on input that users do not bring. Breaking one is a note, unless the check is strict."""

import math
from contextlib import suppress
from dataclasses import replace

import numpy as np

from mathcheck.judging.claims import Claim
from mathcheck.judging.precision import FIRST_ORDER, MARGIN, Array, Precision, is_real, widen
from mathcheck.properties.inputs.domains import Real
from mathcheck.properties.inputs.layouts import can_lie_far
from mathcheck.properties.inputs.regimes import LARGEST
from mathcheck.properties.laws.law import Broken, Inapplicable, convention, law
from mathcheck.properties.laws.trial import Trial
from mathcheck.properties.oracle import exact

_TWO_DIGITS = 1.05
"""Where overflow starts is bisected to this ratio."""

_FEW_DIGITS, _DRAWS = 0.01, 4
"""A result this far off, relative to itself, has its conditioning measured by so many draws."""


@law(group="values", every=0, note="overflow")
def survives_huge_inputs(f: Trial, x: Array, *rest: Array) -> None:
    """Past 1e4, too, the result is right where the dtype can hold it."""
    argument = f.case.form.arguments[0]
    if not (isinstance(argument.domain, Real) and x.any() and np.isfinite(x).all()):
        raise Inapplicable

    def scaled(peak: float) -> Trial:
        return f.on(x / np.abs(x).max() * peak, *rest)

    top = min(Precision.of(f.case.form.dtype_of(argument)).max, f.given.precision.max) / 2
    peaks = sorted(peak for peak in (1e9, 4 * math.sqrt(top), top) if LARGEST < peak <= top)
    bad = next((peak for peak in peaks if _is_wrong(scaled(peak))), None)
    if bad is None or _is_wrong(scaled(LARGEST)):
        return
    good, shown = LARGEST, scaled(bad).case
    while bad > _TWO_DIGITS * good:
        middle = math.sqrt(good) * math.sqrt(bad)
        good, bad = (good, middle) if _is_wrong(scaled(middle)) else (middle, bad)
    raise Broken(f"overflows from |{f.case.first}| ≈ {bad:.2g}", shown)


@convention
def survives_infinities(f: Trial, x: Array, *rest: Array) -> None:
    """An infinite element gives the result that the op has for it, if it has one."""
    domain = f.case.form.arguments[0].domain
    if not (isinstance(domain, Real) and domain.holds_anything and x.size):
        raise Inapplicable
    for value in (np.inf, -np.inf):
        spoilt = (
            f
            if np.isinf(x).any()
            else f.on(np.where(np.arange(x.size).reshape(x.shape), x, value), *rest)
        )
        with suppress(Inapplicable, ValueError):
            true = next(iter(spoilt.truth.values()))
            if (np.isnan(spoilt.called().results[0]) & ~np.isnan(true)).any():
                raise Broken(
                    f"gives NaN for {value} in {f.case.first}, where there is an answer",
                    spoilt.case,
                )


@law(group="values", every=0, note="overflow")
def survives_huge_offsets(f: Trial, *args: Array) -> None:
    """The result is right when an element lies more than 2³¹ places from the first."""
    form, arrays = f.case.form, f.case.args
    names = [name for name in (*form.inputs, *form.buffers) if is_real(arrays[name])]
    if not (
        names := [name for name in names if f.kernel.takes_far_arrays and can_lie_far(arrays[name])]
    ):
        raise Inapplicable
    for name in names:
        far = f.of(replace(f.case.without_cotangents(), layouts={name: "far"}))
        try:
            is_right = all(far.called().value_claims)
        except Inapplicable:  # It may refuse such strides.
            continue
        if not is_right:
            raise Broken(f"wrong when the rows of {name} lie past an offset of 2³¹", far.case)


@law(group="values", every=0, note="nan")
def passes_nan_on(f: Trial, *args: Array) -> None:
    """NaN in an element reaches each result that depends on it."""
    has_nan = any(np.isnan(x).any() for x in args if is_real(x))
    for position, x in enumerate(args):
        name = f.case.form.inputs[position]
        if not (is_real(x) and x.size and f.case.form.named[name].domain.varies):
            continue
        for index in dict.fromkeys((0, x.size - 1)):
            spoilt = x.copy()
            spoilt.flat[index] = np.nan
            case = (
                f.case
                if has_nan
                else f.case.with_arrays({name: spoilt.astype(f.case.args[name].dtype)})
            )
            if words := _dropped_nan(f.of(case.without_cotangents())):
                raise Broken(f"with NaN in {name}, {words}", case)


@law(group="values", every=5, largest=2000, note="tail")
def is_as_accurate_as_its_inputs_allow(f: Trial, *args: Array) -> Claim:
    """A result near 0 has as many right digits as a rounding of the inputs leaves it."""
    claim, case, rng = f.value_claims[0], f.case.without_cotangents(), np.random.default_rng(0)
    least = _FEW_DIGITS * np.abs(claim.expected) + MARGIN * f.underflow
    if not (claim.holds and is_real(next(iter(f.truth.values())))):
        raise Inapplicable
    if not (np.abs(claim.got - claim.expected) > least).any():
        return claim
    moves = np.abs(claim.expected)
    for _ in range(_DRAWS):
        reals = ((name, widen(x)) for name, x in case.args.items() if is_real(x))
        shaken = {name: x * (1 + FIRST_ORDER * rng.standard_normal(x.shape)) for name, x in reals}
        moved = exact(f.kernel.oracle.values(case.with_arrays(shaken)))[0]
        moves = np.maximum(moves, np.abs(moved - claim.expected) / FIRST_ORDER)
    allowed = least + MARGIN**2 * f.given.precision.over(case.size).u * moves
    return replace(claim, allowed=np.where(claim.judged, allowed, np.inf))


UNUSUAL = (survives_huge_inputs, survives_infinities, survives_huge_offsets, passes_nan_on)


def _is_wrong(f: Trial) -> bool:
    try:
        claim = f.value_claims[0]
    except Broken:
        return True
    representable = np.abs(claim.expected) < f.given.precision.max / 4
    return not claim.holds or bool((representable & ~np.isfinite(claim.got)).any())


def _dropped_nan(f: Trial) -> str | None:
    try:
        pairs = list(zip(f.truth.items(), f.results, strict=False))
    except Broken as error:
        return str(error)
    except (Inapplicable, ValueError):  # The op itself refuses NaN.
        return None
    for (name, true), got in pairs:
        # A formula can spread NaN further than it need, as 0 · NaN does. Some must come through.
        if is_real(true) and np.isnan(true).any() and np.isfinite(got).all():
            return f"{name} holds none"
    return None
