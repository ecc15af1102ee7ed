"""Runs a user's definition, in any precision, with or without noise."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mathcheck import frameworks
from mathcheck.engine.target import Function
from mathcheck.frameworks.noise import Noise
from mathcheck.properties.precision import Array, Precision, is_real


@dataclass(frozen=True)
class Definition:
    """A definition in its framework. Given cotangents, it returns the gradients for `wrt`."""

    fn: Function
    framework: frameworks.NumPy
    wrt: Sequence[int]
    _prepared: dict[tuple[str, str], Function] = field(default_factory=dict)

    def run(
        self,
        args: Sequence[Array],
        cotangents: Sequence[Array],
        stored: Precision,
        working: Precision,
        noise: Noise | None = None,
    ) -> tuple[tuple[Array, ...], bool]:
        """The results in float64, and whether `noise` was there to the end.

        A module's weights are rounded to `stored`, as the kernel's are, and then used in `working`.
        """
        framework, key = self.framework, (stored.name, working.name)
        if key not in self._prepared:
            self._prepared[key] = framework.prepare(framework.prepare(self.fn, stored), working)

        def flat(*args: Any) -> Sequence[Any]:
            return frameworks.leaves(self._prepared[key](*args))

        arrays = [
            framework.from_numpy(working.round(a) if is_real(a) else a.copy())
            for a in (*args, *cotangents)
        ]
        with (
            framework.session(working),
            framework.computing_in(working),
            framework.tracing(arrays, noise) as arrays,
        ):
            if cotangents:
                results = framework.vjp(flat, arrays[: len(args)], self.wrt, arrays[len(args) :])
            else:
                results = flat(*arrays)
        if any(frameworks.framework_of(each) not in (framework.name, "numpy") for each in results):
            raise TypeError(f"it returns arrays of {frameworks.framework_of(results[0])}")
        values = tuple(framework.to_numpy(each) for each in results)
        if not all(is_real(each) or each.dtype.kind in "iub" for each in values):
            raise TypeError("it returns no array of numbers")
        wide = tuple(each.astype(np.float64) if is_real(each) else each for each in values)
        return wide, all(map(framework.was_traced, results))
