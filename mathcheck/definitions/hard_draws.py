"""Makes a builder's normal draws hard. Its own code then maps them into the kernel's domain."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import count
from typing import Any

import numpy as np

from mathcheck.definitions.notation import SMALLEST
from mathcheck.judging.precision import Array
from mathcheck.properties.inputs.space import Draws

_LARGEST = 1000
"""As far as an example of normal values grows."""

_NORMAL_DRAWS = {"numpy.random": ("randn", "standard_normal"), "torch": ("randn", "randn_like")}


@contextmanager
def hardened(draws: Draws) -> Iterator[None]:
    """Uniform and integer draws stay as they are, and so do the generators' streams."""
    numbers, rng = count(), np.random.default_rng(draws.seed)

    def values(shape: tuple[int, ...]) -> Array:
        matrix = np.empty((int(np.prod(shape[:-1])), shape[-1]))
        for first, regime in enumerate(draws.regimes[: len(matrix)]):
            rows = matrix[first :: len(draws.regimes)]
            rows[...] = regime.rows(rng, *rows.shape)
        matrix[np.abs(matrix) < SMALLEST] = 0
        return matrix.reshape(shape) * min(1, _LARGEST / (np.abs(matrix).max() or 1))

    def draw(original: Callable[..., Any], *args: Any, **keywords: Any) -> Any:
        drawn, number = original(*args, **keywords), next(numbers)
        shape = tuple(getattr(drawn, "shape", ()))
        if not (shape and all(shape)) or draws.focus not in (None, number):
            return drawn
        if isinstance(drawn, np.ndarray):
            return values(shape)
        return drawn.new_tensor(values(shape)).requires_grad_(drawn.requires_grad)

    patched = [
        (sys.modules[module], name, getattr(sys.modules[module], name))
        for module, names in _NORMAL_DRAWS.items()
        for name in names
        if draws.regimes and module in sys.modules
    ]
    try:
        for module, name, original in patched:
            setattr(module, name, partial(draw, original))
        yield
    finally:
        for module, name, original in patched:
            setattr(module, name, original)
