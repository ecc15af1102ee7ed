"""Where a failure starts: at which length, and at which magnitude."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from mathcheck.engine.budget import Budget
from mathcheck.engine.minimise import Minimiser
from mathcheck.properties.causes.evidence import Threshold
from mathcheck.properties.causes.signs import at_length
from mathcheck.properties.inputs.cases import Case
from mathcheck.properties.inputs.domains import Real
from mathcheck.properties.inputs.limits import Limits
from mathcheck.properties.inputs.recipes import Recipe
from mathcheck.properties.inputs.shapes import Sizes

_SHORTEST = 9
"""That it takes a few elements to show a fault is no boundary."""

_NOTABLE = 50
"""Beside a length or a mask, a smaller magnitude says only how large the error must be to show."""

_FRESH, _WIDE = 3, 32
"""A boundary is stated only if so many fresh inputs, of up to so many rows, fail to refute it."""

_DIGITS = 2e-4
"""A magnitude is bisected to this share, so that its three printed digits are right."""


def lengths_from(
    case: Case, fails: Callable[[Case], bool], limits: Limits, budget: Budget
) -> dict[str, int]:
    """The length at which the failure starts, for each dimension that has one."""
    lengths = {}
    for dim, size in case.sizes.items():
        if size >= _SHORTEST:
            minimiser = Minimiser(case, fails, limits, budget)
            is_exact, shortest = minimiser.shorten(dim), minimiser.case.sizes[dim]
            if is_exact and shortest >= max(_SHORTEST, limits.fit(case.form, {dim: 1})[dim] + 1):
                lengths[dim] = shortest
    return lengths


def holds_below_length(
    case: Case,
    dim: str,
    length: int,
    failing: Sequence[Case],
    fails: Callable[[Case], bool],
    limits: Limits,
) -> bool:
    """Whether no shorter input fails: none that the search tried, and no fresh one."""
    if any(each.sizes.get(dim, length) < length for each in failing):
        return False
    shorter, recipe = limits.fit(case.form, {dim: length - 1})[dim], _recipe(failing)
    if recipe is None or shorter >= length:
        return True
    # Wide in the other dimensions, so that a fault which needs a rare value gets its chance.
    widest = _WIDE if length < _WIDE**2 else 2
    wide = {name: min(recipe.sizes.get(name, n), widest) for name, n in case.sizes.items()}
    sizes = limits.fit(case.form, wide | {dim: shorter})
    return not any(fails(_redrawn(recipe, case, sizes, 1 + turn)) for turn in range(_FRESH))


def further_on(case: Case, lengths: Sizes, failing: Sequence[Case], limits: Limits) -> list[Case]:
    """Fresh inputs of nearly twice each boundary's length, where guesses at a block part ways."""
    sizes = (limits.fit(case.form, {**case.sizes, dim: 2 * n - 3}) for dim, n in lengths.items())
    recipe = _recipe(failing)
    return [_redrawn(recipe, case, each, 1) for each in sizes] if recipe else []


def _recipe(failing: Sequence[Case]) -> Recipe | None:
    return next((each.recipe for each in failing if each.recipe), None)


def _redrawn(recipe: Recipe, like: Case, sizes: Sizes, turn: int) -> Case:
    return replace(recipe, form=like.form, sizes=sizes, redraw=turn).build(bool(like.cotangents))


def holds_short_of(case: Case, threshold: Threshold, fails: Callable[[Case], bool]) -> bool:
    """Whether fresh values well on the near side of a magnitude pass."""
    x, rng = case.wide[0], np.random.default_rng(0)
    ends = sorted((1, threshold.magnitude * (0.5 if threshold.above else 2)))
    sizes = (
        np.exp(rng.uniform(math.log(ends[0]), math.log(ends[1]), x.shape))
        for _ in range(_FRESH * 2)
    )
    # A cancellation needs values that are nearly equal, and comes and goes as they grow.
    alike = (
        np.abs(x)
        / np.abs(x[np.isfinite(x)]).max()
        * rng.uniform(ends[1] / 4, ends[1])
        * (1 + _DIGITS * rng.standard_normal(x.shape))
        for _ in range(_FRESH * 4 * threshold.above)
    )
    fresh = (np.where(np.isfinite(x), np.sign(x) * size, x) for size in chain(sizes, alike))
    return not any(fails(case.with_array(case.first, each)) for each in fresh)


def where_it_starts(case: Case, lengths: Sizes, threshold: Threshold | None) -> str | None:
    parts = [f"from {at_length(dim, n)}" for dim, n in lengths.items()]
    has_other = lengths or np.isinf(case.wide[0]).any()
    if threshold and not (has_other and threshold.magnitude < _NOTABLE):
        parts.append(_in_words(case, threshold))
    return ", ".join(parts) or None


def magnitude_from(case: Case, fails: Callable[[Case], bool]) -> Threshold | None:
    """Scale the first argument towards ordinary size, and bisect if that mends the result."""
    x = case.wide[0]
    bad = float(np.abs(x[np.isfinite(x)]).max(initial=0))
    domain = case.form.arguments[0].domain
    if not (isinstance(domain, Real) and domain.holds_anything) or bad in (0, 1):
        return None

    def fails_at(peak: float, scale: float = bad) -> bool:
        return fails(case.with_array(case.first, x / scale * peak))

    good = 1.0
    # A fault that shows at most sizes can hide at one.
    if fails_at(good) or fails_at(1.3 if bad < 1 else 0.7):
        return None
    while abs(math.log(bad / good)) > _DIGITS:
        middle = math.sqrt(good) * math.sqrt(bad)
        good, bad = (good, middle) if fails_at(middle) else (middle, bad)
    sides = set(np.sign(x[np.isfinite(x)])) - {0}
    mirrored = case.with_array(case.first, np.where(np.isfinite(x), -x, x))
    is_one_sided = len(sides) == 1 and not fails(mirrored)
    return Threshold(bad, above=bad > 1, side=int(sides.pop()) * is_one_sided)


def _in_words(case: Case, threshold: Threshold) -> str:
    name, size, x = case.first, float(f"{threshold.magnitude:.3g}"), case.wide[0]
    if not threshold.above:
        return f"for |{name}| < {size:g}"
    if (x[np.isfinite(x)] >= 0).all():
        return f"from {name} > {size:g}"
    return f"from {name} < {-size:g}" if (x <= 0).all() else f"from |{name}| > {size:g}"
