"""Runs a user's definition, in any precision, with or without noise."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from mathcheck import frameworks
from mathcheck.engine.target import Function
from mathcheck.frameworks.noise import Noise
from mathcheck.properties.inputs.cases import Case
from mathcheck.properties.precision import FLOAT64, Array, Precision, is_real, widen


@dataclass(frozen=True)
class Definition:
    """A definition in its framework. Given cotangents, it returns gradients."""

    fn: Function
    framework: frameworks.Framework
    _prepared: dict[tuple[str, str], Function] = field(default_factory=dict)

    def run(
        self, case: Case, working: Precision = FLOAT64, noise: Noise | None = None
    ) -> tuple[dict[str, Array], bool]:
        """The results in float64, and whether `noise` was there to the end.

        A module's weights are rounded as the kernel's are, and then used in `working`.
        """
        framework, form = self.framework, case.form
        key = form.dtype.name, working.name
        if key not in self._prepared:
            self._prepared[key] = framework.prepare(framework.prepare(self.fn, key[0]), key[1])

        def forward(args: Mapping[str, Any]) -> dict[str, Any]:
            return frameworks.results_in(form.call(self._prepared[key], args))

        arrays = [
            framework.from_numpy(working.round(a) if is_real(a) else a.copy())
            for a in case.arrays.values()
        ]
        with (
            framework.session(form),
            framework.computing_in(working),
            framework.tracing(arrays, noise) as arrays,
        ):
            args, cotangents = dict(zip(case.args, arrays, strict=False)), arrays[len(case.args) :]
            results = (
                framework.vjp(
                    lambda args: [*forward(args).values()], args, form.differentiable, cotangents
                )
                if cotangents
                else forward(args)
            )
        if others := set(map(frameworks.framework_of, results.values())) - {
            framework.name,
            "numpy",
        }:
            raise TypeError(f"it returns arrays of {others.pop()}")
        values = {name: widen(framework.to_numpy(each)) for name, each in results.items()}
        if not all(each.dtype.kind in "fiub" for each in values.values()):
            raise TypeError("it returns no array of numbers")
        return values, all(map(framework.was_traced, results.values()))
