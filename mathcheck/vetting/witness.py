"""A definition's answers on a few inputs, which show whether it can judge a solution."""

from dataclasses import dataclass

import numpy as np

from mathcheck import frameworks
from mathcheck.definitions.definition import Definition
from mathcheck.frameworks.state import seeded
from mathcheck.properties.inputs.regimes import PLAIN, Regime
from mathcheck.properties.precision import FLOAT32, Array
from mathcheck.vetting.task import Task

_INPUTS = (None, PLAIN, Regime(scale=100))
"""The problem's own values, both signs, and values that reach the end of a deep network."""

_ROUNDING_OF_ZERO = 1e-11
"""What float64 leaves of terms that cancel exactly, as in the mean of a normalised row."""


@dataclass(frozen=True)
class Witness:
    answers: tuple[Array, ...]
    """In float64, with all results in one row. One is empty where the definition raises."""

    @classmethod
    def of(cls, task: Task) -> "Witness":
        adapter, answers = frameworks.framework_named("torch"), []
        definition = Definition(adapter.prepare(task.definition, task.dtype), adapter)
        for seed, regime in enumerate(_INPUTS):
            with seeded(seed):
                inputs = task.inputs()
                case = task.case(inputs() if callable(inputs) else inputs, regime)
                try:
                    results = [*definition.run(case).results.values()]
                except Exception:
                    results = []
            answers.append(np.concatenate([[], *(each.ravel() for each in results)]))
        return cls(tuple(answers))

    @property
    def is_constant(self) -> bool:
        first, *others = self.answers
        return bool(first.size) and all(_are_alike(first, each) for each in others)

    def agrees_with(self, other: "Witness") -> bool:
        return all(map(_are_alike, self.answers, other.answers))


def _are_alike(first: Array, second: Array) -> bool:
    """So alike that float32 could not tell them apart."""
    return first.shape == second.shape and np.allclose(
        first, second, FLOAT32.eps, _ROUNDING_OF_ZERO, equal_nan=True
    )
