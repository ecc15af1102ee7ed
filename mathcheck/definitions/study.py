"""Makes an op record from a user's definition, by studying a few runs of it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from mathcheck import frameworks
from mathcheck.definitions.bound import Traced
from mathcheck.definitions.declared import (
    Declared,
    describe_argument,
    output_dims,
    small_sizes,
)
from mathcheck.definitions.definition import Definition
from mathcheck.engine.parameters import Parameters
from mathcheck.engine.target import Function, name_of
from mathcheck.errors import CannotCheck, describe, most_telling
from mathcheck.frameworks.noise import Noise
from mathcheck.properties.inputs.cases import Case
from mathcheck.properties.inputs.forms import Argument, Sizes
from mathcheck.properties.inputs.recipes import Recipe
from mathcheck.properties.laws.universal import EVERY_FUNCTION
from mathcheck.properties.ops import Op
from mathcheck.properties.precision import Array

_LARGEST_INTERMEDIATE = 2**22
_MOST_OPERATIONS = 2000
_BLIND_REACH = 1025
"""How long a dimension may be when the definition's cost cannot be seen. It may be quadratic."""


def op_from_definition(fn: Function, inputs: Sequence[Any] | None, framework: str | None) -> Op:
    signature = _declared(fn, inputs)
    with np.errstate(all="ignore"):
        study = _Study.begin(fn, signature, framework)
        if study.is_random:
            raise CannotCheck(
                "The definition gives another result each time. For a module with "
                "dropout, call .eval()."
            )
        signature = replace(study.signature, outputs=study.outputs(), reach=study.reach())
        oracle = Traced(study.definition, study.differentiable, study.is_traceable)
    name = name_of(fn)
    return Op(name, f"as {name} defines it", signature, oracle, common_laws=EVERY_FUNCTION)


def _declared(fn: Function, inputs: Sequence[Any] | None) -> Declared:
    if not isinstance(inputs, list | tuple) or not inputs:
        raise CannotCheck(
            'A definition needs a list of inputs, one for each argument: inputs=["rows n", "n"].'
        )
    described_by = frameworks.framework_named(frameworks.framework_of(fn)).described_by(fn)
    names = [each.name for each in Parameters.of(described_by).open] + [
        f"x{i + 1}" for i in range(len(inputs))
    ]
    arguments: list[Argument] = []
    texts: list[str] = []
    try:
        for name, each in zip(names, inputs, strict=False):
            where = f"Input {len(texts) + 1} ({name})"
            if isinstance(each, int | tuple):
                raise ValueError(
                    "write a shape as a string, and bind a constant with "
                    f"functools.partial, not {each!r}"
                )
            argument, text = describe_argument(
                name, each if isinstance(each, str) else frameworks.as_numpy(each)
            )
            arguments.append(argument)
            texts.append(text)
        where = "Inputs"
        return Declared(tuple(arguments), tuple(texts), small_sizes(arguments))
    except ValueError as error:
        raise CannotCheck(f"{where}: {error}.") from error


@dataclass(frozen=True)
class _Study:
    """A few runs of the definition, which show its outputs, its cost and whether it traces."""

    definition: Definition
    signature: Declared

    @classmethod
    def begin(cls, fn: Function, signature: Declared, preferred: str | None) -> "_Study":
        errors = []
        for factor in (1, 2, 8):  # It may need even sizes, or a window to fit.
            sized = replace(
                signature, usual={dim: factor * n for dim, n in signature.usual.items()}
            )
            for name in _candidates(fn, preferred):
                study = cls(
                    Definition(fn, frameworks.framework_named(name)),
                    sized,
                )
                try:
                    study.results(sized.usual)
                except Exception as error:
                    errors.append(error)
                    continue
                # NumPy functions take tensors too, but then nothing can be traced.
                if name == "numpy" or study.gradient_runs() or not study._runs_in_numpy():
                    return study
        telling = most_telling(errors)
        raise CannotCheck(
            "The definition must run on NumPy or PyTorch float64 arrays of these inputs, "
            f"but: {describe(telling)}"
        ) from telling

    def _runs_in_numpy(self) -> bool:
        return self._in("numpy").attempt(self.signature.usual) is not None

    def _in(self, framework: str) -> "_Study":
        return replace(
            self,
            definition=Definition(self.definition.fn, frameworks.framework_named(framework)),
        )

    def _case(self, sizes: Sizes) -> Case:
        return Recipe(self.signature.form(), sizes).build()

    def results(self, sizes: Sizes, noise: Noise | None = None) -> tuple[tuple[Array, ...], bool]:
        results, is_traced = self.definition.run(self._case(sizes), noise=noise)
        return tuple(results.values()), is_traced

    def attempt(
        self, sizes: Sizes, noise: Noise | None = None
    ) -> tuple[tuple[Array, ...], bool] | None:
        try:
            return self.results(sizes, noise)
        except Exception:
            return None

    def gradient_runs(self) -> bool:
        usual = self.signature.usual
        try:
            cotangents = {f"{i}": np.ones(y.shape) for i, y in enumerate(self.results(usual)[0])}
            self.definition.run(replace(self._case(usual), cotangents=cotangents))
        except Exception:
            return False
        return True

    def differentiable(self) -> Definition | None:
        """The definition in PyTorch, if PyTorch can differentiate it."""
        study = self._in("torch") if "torch" in frameworks.loaded() else None
        return study.definition if study and study.gradient_runs() else None

    @cached_property
    def is_traceable(self) -> bool:
        run = self.attempt(self.signature.usual, _silence())
        return run is not None and run[1]

    @property
    def is_random(self) -> bool:
        first, *again = (self.results(self.signature.usual)[0] for _ in range(4))
        pairs = (pair for results in again for pair in zip(first, results, strict=True))
        return not all(np.allclose(a, b, rtol=1e-6, atol=1e-9, equal_nan=True) for a, b in pairs)

    def outputs(self) -> tuple[tuple[str | int, ...], ...]:
        usual = self.signature.usual
        runs = [
            (sizes, run[0])
            for sizes in (usual, *({**usual, dim: 2 * n} for dim, n in usual.items()))
            if (run := self.attempt(sizes))
        ]
        first = runs[0][1]
        return tuple(
            output_dims(
                [
                    (sizes, results[i].shape)
                    for sizes, results in runs
                    if results[i].ndim == first[i].ndim
                ]
            )
            for i in range(len(first))
        )

    def reach(self) -> dict[str, int]:
        return {dim: self._reach(dim) for dim in self.signature.usual}

    def _reach(self, dim: str) -> int:
        """Extrapolate the definition's cost from two lengths."""
        short, long, others = (
            _silence(),
            _silence(),
            {name: min(n, 4) for name, n in self.signature.usual.items()},
        )
        ran = [self.attempt({**others, dim: n}, noise) for n, noise in ((32, short), (128, long))]
        if not (all(ran) and self.is_traceable):
            return _BLIND_REACH
        largest = max(long.largest, self.signature.form().elements({**others, dim: 128}))
        power = max(1, math.ceil(math.log(max(long.largest, 1) / max(short.largest, 1), 4) - 0.1))
        reach = 128 * (_LARGEST_INTERMEDIATE / largest) ** (1 / power)
        if long.operations > short.operations:
            reach = min(reach, 128 * _MOST_OPERATIONS / long.operations)
        return max(65, int(min(reach, _BLIND_REACH) if long.opaque else reach))


def _silence() -> Noise:
    return Noise(np.random.default_rng(0), 0.0)


def _candidates(fn: Function, preferred: str | None) -> Iterator[str]:
    if frameworks.framework_of(fn) == "torch" or preferred in ("torch", "pytorch"):
        yield "torch"
    yield "numpy"
    if "torch" in frameworks.loaded():
        yield "torch"
