"""Gradients of a definition that has no autodiff, by finite differences at a sample of elements."""

from collections.abc import Iterator

import numpy as np

from mathcheck.definitions.definition import Definition
from mathcheck.judging.precision import FLOAT64, MARGIN, Array, widen
from mathcheck.properties.inputs.cases import Case
from mathcheck.properties.laws.law import Inapplicable
from mathcheck.properties.oracle import Estimate, Expected

_ELEMENTS = 6
"""Of each argument: the first, the last, and some at random. Each costs four runs."""

_STEP = 1e-5
"""Near the cube root of float64's eps, where a central difference is most accurate."""

_LARGEST, _MOST_ELEMENTS = 30, 20_000
"""Differences of larger values say little, and those of larger arrays take too long."""


def gradients(definition: Definition, case: Case) -> Iterator[Estimate]:
    """The other elements are NaN, and so not judged."""
    if case.size > _MOST_ELEMENTS or max(np.abs(x).max(initial=0) for x in case.wide) > _LARGEST:
        raise Inapplicable
    yield Estimate({name: _gradient(definition, case, name) for name in case.form.differentiable})


def _gradient(definition: Definition, case: Case, name: str) -> Expected:
    x, cotangents = widen(case.args[name]), [widen(g) for g in case.cotangents.values()]

    def terms(index: int, step: float) -> Array:
        moved = x.copy()
        moved.flat[index] += step
        try:
            results = definition.run(case.without_cotangents().with_arrays({name: moved})).returned
        except Exception as error:
            raise Inapplicable from error
        pairs = zip(cotangents, results.values(), strict=True)
        return np.concatenate([np.ravel(g * y) for g, y in pairs])

    exact, allowed = np.full(x.shape, np.nan), np.full(x.shape, np.inf)
    here, u = terms(0, 0), case.form.precision.over(case.size).u
    largest = max(np.abs(g).max() for g in cotangents)
    for index in {0, x.size - 1, *np.random.default_rng(0).integers(x.size, size=_ELEMENTS - 2)}:
        step = _STEP * max(abs(x.flat[index]), 0.01)
        far_down, down, up, far_up = (terms(index, k * step) for k in (-2, -1, 1, 2))
        slopes = (up - down) / (2 * step)
        # This is large at a kink, and elsewhere is the curvature, which amplifies rounding.
        bend = np.abs(up + down - 2 * here).sum() / step
        error = abs(np.sum((far_up - far_down) / (4 * step) - slopes)) + bend
        error += FLOAT64.eps * np.abs(here[up != down]).sum() / step
        moved = bend / step * np.abs(x).max()
        exact.flat[index] = slopes.sum()
        allowed.flat[index] = MARGIN * (error + u * (np.abs(slopes).sum() + moved + largest))
    scale = np.fmax.reduce(np.abs(exact), axis=None)
    return Expected(exact, allowed + MARGIN * u * scale + case.form.precision.underflow)
