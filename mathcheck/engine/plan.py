"""Which cases a verdict tries: the fixed probes, and then what Hypothesis draws."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mathcheck.engine.kernel import BoundKernel
from mathcheck.engine.target import Settings
from mathcheck.properties.inputs.cases import Case
from mathcheck.properties.inputs.probes import probes

_DRAWS = 16
"""For each unit of effort. Hypothesis takes a millisecond for each."""

_SMALL = 20000
"""Up to this many elements, a compiled shape is cheap to use again."""


def cases(kernel: BoundKernel, settings: Settings) -> Iterator[Case]:
    from mathcheck.properties.inputs.draws import drawn  # Only a worker needs Hypothesis.

    compiles = kernel.framework.compiles_each_shape
    fixed = probes(kernel.forms, kernel.layouts, compiles)
    recipes = [
        replace(recipe, variant=recipe.variant + again)
        for again in range(settings.effort)
        for recipe in fixed
    ]
    random = drawn(kernel.forms, kernel.layouts, _DRAWS * settings.effort, settings.seed)
    if compiles:  # New values on the shapes that are compiled already.
        known = [recipe for recipe in fixed if recipe.form.elements(recipe.sizes) < _SMALL]
        shapes = np.random.default_rng(settings.seed).integers(len(known), size=len(random))
        random = [
            replace(each, form=known[i].form, sizes=known[i].sizes)
            for each, i in zip(random, shapes, strict=True)
        ]
    for turn, recipe in enumerate(recipes + random):
        sizes = kernel.limits.afford(recipe.form, recipe.sizes)
        yield replace(recipe, sizes=sizes, seed=(settings.seed << 32) + turn).build(
            kernel.differentiates
        )
