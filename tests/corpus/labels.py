"""The decorators that label a function, and the cases that they collect."""

import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import mathcheck
from corpus import state

_CASES = []


@dataclass(frozen=True)
class Case:
    """A function and its label. `op`, `dtype`, `axis`, `options` and `grad` are as in `check`."""

    fn: Callable
    faulty: bool
    op: str | Callable
    dtype: str = "float32"
    axis: int | None = None
    options: dict = field(default_factory=dict)
    grad: Callable | None = None
    blind: bool = False
    cause: str | None = None
    """A phrase of the reported cause, which is true of the code. None if no cause is reported."""

    def __str__(self):
        return self.fn.__name__

    def check(self, seed=0):
        state.forget()
        if callable(self.op):
            return mathcheck.compare(
                self.fn, self.op, self.op.inputs, self.dtype, gradients=False, seed=seed
            )
        return mathcheck.check(
            self.fn, self.op, self.dtype, self.axis, self.options, self.grad, seed=seed
        )

    def is_explained_by(self, report):
        """Whether the labelled cause is reported, and no other."""
        causes = [failure.cause for failure in report.failures if failure.cause]
        return bool(self.cause and causes) and all(self.cause in cause for cause in causes)


def _label(faulty, *args, **keywords):
    def record(fn):
        _CASES.append(Case(fn, faulty, *args, **keywords))
        return fn

    return record


faulty, sound = partial(_label, True), partial(_label, False)


def takes(*inputs):
    """Give a definition the shapes of its arguments, for the kernels that are compared with it."""

    def record(definition):
        definition.inputs = inputs
        return definition

    return record


def cases(*subpackages):
    """Every case in these subpackages, in an order that does not depend on earlier imports."""
    found = []
    for name in subpackages:
        package = importlib.import_module(f"corpus.{name}")
        for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
            importlib.import_module(module.name)
            found += [case for case in _CASES if case.fn.__module__ == module.name]
    return found
