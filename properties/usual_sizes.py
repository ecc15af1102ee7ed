"""How large the true results are on ordinary input: the scale by which an error is of any use."""

from dataclasses import dataclass, field

import numpy as np

from mathcheck.properties.inputs.cases import Case
from mathcheck.properties.inputs.forms import Form
from mathcheck.properties.inputs.recipes import Recipe
from mathcheck.properties.inputs.regimes import PLAIN
from mathcheck.properties.laws.law import Inapplicable
from mathcheck.properties.oracle import Oracle

DUST = 1e-12
"""Times its usual size, a result that float64 cannot tell from 0."""


@dataclass
class UsualSizes:
    oracle: Oracle
    main: Form
    _known: dict[object, dict[str, float]] = field(default_factory=dict)

    def of(self, case: Case, name: str) -> float:
        """The RMS of a result, or with cotangents of a gradient, at the shapes of the case.

        Where it vanishes at those, as attention's gradient does for one key, it is that at the
        usual shapes.
        """
        here = self._at(case, _ordinary_like(case)).get(name, 0.0)
        if here > DUST:
            return here
        usual = Recipe(self.main, self.main.space.usual, source="given", cotangent=PLAIN)
        elsewhere = self._at(case, usual).get(name, 0.0)
        return here if here > DUST * elsewhere else elsewhere

    def _at(self, like: Case, recipe: Recipe) -> dict[str, float]:
        shapes = tuple(each.dims for each in recipe.form.arguments)
        key = shapes, tuple(recipe.sizes.items()), tuple(like.cotangents)
        if key not in self._known:
            try:
                self._known[key] = self._measured(like, recipe.build(bool(like.cotangents)))
            except Inapplicable:
                self._known[key] = {}
        return self._known[key]

    def _measured(self, like: Case, case: Case) -> dict[str, float]:
        fitted = {
            name: np.resize(g, like.cotangents[name].shape)
            for name, g in case.cotangents.items()
            if "?" in case.form.named[name].dims
        }
        estimate = self.oracle.gradients if case.cotangents else self.oracle.values
        expected = next(estimate(case.with_arrays(fitted))).expected
        finite = {name: it.exact[np.isfinite(it.exact)] for name, it in expected.items()}
        return {
            name: float(np.sqrt(np.mean(np.square(x, dtype=float))))
            for name, x in finite.items()
            if x.size
        }


def _ordinary_like(case: Case) -> Recipe:
    if case.recipe is None:  # Its shapes may be other than the examples'.
        return Recipe(case.form, case.sizes, source="ordinary", cotangent=PLAIN)
    # The form of a case that a builder has made holds hard draws.
    source = case.recipe if case.recipe.form.space.builder else case
    return Recipe(source.form, source.sizes, source="given", cotangent=PLAIN)
