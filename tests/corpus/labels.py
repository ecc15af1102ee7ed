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
    cause: str | tuple[str, ...] = ()
    """Phrases that are true of the fault. A reported cause must hold one, and may be missing."""
    gradients: bool = False
    """Whether to compare them with a definition's."""
    inputs: list | Callable | None = None
    """If the definition does not say what it takes."""
    twin: Callable | None = None
    """The same function with the fault mended."""

    def __str__(self):
        return self.fn.__name__

    def check(self, seed=0, **settings):
        state.forget()
        settings |= {"seed": seed}
        if callable(self.op):
            inputs = self.inputs or self.op.inputs
            return mathcheck.compare(
                self.fn, self.op, inputs, self.dtype, gradients=self.gradients, **settings
            )
        return mathcheck.check(
            self.fn, self.op, self.dtype, self.axis, self.options, self.grad, **settings
        )

    def wrong_causes(self, report):
        phrases = (self.cause,) if isinstance(self.cause, str) else self.cause
        causes = [failure.cause for failure in report.failures if failure.cause]
        return [cause for cause in causes if not any(phrase in cause for phrase in phrases)]

    def is_explained_by(self, report):
        """Whether a right cause is reported, and no wrong one."""
        return any(each.cause for each in report.failures) and not self.wrong_causes(report)


def _label(faulty, *args, **keywords):
    def record(fn):
        _CASES.append(Case(fn, faulty, *args, **keywords))
        return fn

    return record


faulty, sound = partial(_label, True), partial(_label, False)


def takes(*inputs, **sizes):
    """Give a definition the shapes of its arguments, and realistic sizes for other ways of
    testing."""

    def record(definition):
        definition.inputs = inputs
        definition.sizes = sizes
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
