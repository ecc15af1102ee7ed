"""Hypothesis strategies for recipes, which cross the regimes in ways that no fixed list has.

Every choice is among fewer than 100 values. Hypothesis mixes larger constants from the user's own
modules into its draws, and the same seed would then give another report in another program.
"""

from collections.abc import Sequence
from itertools import product

import hypothesis
from hypothesis import strategies as st

from mathcheck.properties.inputs.forms import Form
from mathcheck.properties.inputs.recipes import Recipe
from mathcheck.properties.inputs.regimes import FILLS, MASKS, PATTERNS, Regime

_SCALES = (1, 0, 1e-8, 1e-4, 1e-2, 0.2, 3, 10, -10, 40, 150, 1e3, 1e4)
_OFFSETS = (0, 0, 0, 1, -1, 8, -12, 50, -100, 300, -800, 5e3, -9e3)
_LENGTHS = sorted(
    {max(1, int(2**k * m) + d) for k in range(14) for m in (1, 1.5) for d in (-1, 0, 1)}
)
_MASKINGS = [("none", "-inf")] * 12 + list(product(MASKS, FILLS))
_ELEMENTS = 16384

regimes = st.builds(
    lambda pattern, scale, offset, masking: Regime(pattern, scale, offset, *masking),
    st.sampled_from(list(PATTERNS)),
    st.sampled_from(_SCALES),
    st.sampled_from(_OFFSETS),
    st.sampled_from(_MASKINGS),
)


@st.composite
def recipes(draw: st.DrawFn, forms: Sequence[Form], layouts: Sequence[str]) -> Recipe:
    """A form, one stretched dimension, up to two regimes, and layouts."""
    form = draw(st.sampled_from(forms))
    sizes = {dim: draw(st.integers(1, usual + 2)) for dim, usual in form.usual.items()}
    along = None
    if form.stresses:
        stress = draw(st.sampled_from(form.stresses))
        rest = form.elements({**sizes, **dict.fromkeys(stress.dims, 1)})
        longest = min(max(stress.lengths), max(2, _ELEMENTS // rest))
        length = _LENGTHS[draw(st.integers(0, sum(n <= longest for n in _LENGTHS) - 1))]
        sizes, along = sizes | dict.fromkeys(stress.dims, length), stress.dims[0]
    layout = draw(st.sampled_from(["contiguous"] * len(layouts) + list(layouts)))
    crossed = (draw(regimes), draw(regimes)) if draw(st.booleans()) else (draw(regimes),)
    return Recipe(form, sizes, crossed, (layout,), along, variant=draw(st.integers(0, 99)))


def drawn(forms: Sequence[Form], layouts: Sequence[str], count: int, seed: int) -> list[Recipe]:
    """About `count` recipes, the same for the same seed."""
    found: list[Recipe] = []

    @hypothesis.seed(seed)
    @hypothesis.settings(
        hypothesis.settings.get_profile("default"),
        max_examples=count,
        phases=[hypothesis.Phase.generate],
        database=None,
        deadline=None,
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(recipes(forms, layouts))
    def collect(recipe: Recipe) -> None:
        found.append(recipe)

    collect()
    return found
