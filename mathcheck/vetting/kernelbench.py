"""KernelBench's format: `Model`, `get_inputs` and `get_init_inputs`, and then `ModelNew`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from mathcheck.errors import CannotCheck, located
from mathcheck.vetting.problem import Buffer, NotBuilt, Sizes
from mathcheck.vetting.source import INPUT_FUNCTIONS, Source

_SEED = 42
"""As in KernelBench, both modules are built under one seed, which gives them the same weights."""


@dataclass(frozen=True)
class ModelProblem:
    path: Path
    source: Source
    constants: frozenset[str] = frozenset()

    @property
    def sizes(self) -> Sizes:
        return self.source.sizes

    def instantiate(self, sizes: Sizes) -> tuple[Any, Callable[[], tuple[Any, ...]]]:
        self.source.require_no_kernels()
        module = self.module(sizes)
        return _construct(module.Model, module), lambda: tuple(module.get_inputs())

    def identity(self, sizes: Sizes) -> str:
        return repr(sizes)

    def module(self, sizes: Sizes) -> ModuleType:
        return self.source.run(sizes, needs=["Model", *INPUT_FUNCTIONS])


@dataclass(frozen=True)
class ModelSolution:
    path: Path
    sources: tuple[Source]
    problem: ModelProblem

    @property
    def following(self) -> frozenset[str]:
        return frozenset(dict(self.sources[0].sizes.items() & self.problem.sizes.items()))

    def under(self, problem: ModelProblem) -> "ModelSolution":
        return replace(self, problem=problem)

    def instantiate(self, sizes: Sizes) -> tuple[Any, tuple[Buffer, ...]]:
        copies = {name: sizes[name] for name in self.following}
        module = self.sources[0].run(copies, needs=["ModelNew"])
        try:
            return _construct(module.ModelNew, self.problem.module(sizes)), ()
        except CannotCheck:
            raise
        except Exception as error:
            raise NotBuilt(f"Cannot build ModelNew of {self.path}: {located(error)}") from error


def _construct(model: Any, problem: ModuleType) -> Any:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(_SEED)
        arguments = problem.get_init_inputs()
        torch.default_generator.manual_seed(_SEED)
        return model(*arguments)
