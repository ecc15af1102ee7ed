"""Makes targets from what the command line names. All of it runs in a worker."""

import ast
import functools
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from mathcheck import reference
from mathcheck.arguments import make_target
from mathcheck.engine.target import Function, Target
from mathcheck.errors import CannotCheck
from mathcheck.loading import absolute, is_file, load, split
from mathcheck.names import op_named_in
from mathcheck.properties.laws.universal import gradient_matches_reference, matches_reference
from mathcheck.runner.workers import watched


@dataclass(frozen=True)
class Named:
    """A target with functions given as `file.py:name`. `op` is an op's name or a definition."""

    fn: str
    op: str
    is_definition: bool = False
    grad: str | None = None
    laws: tuple[str, ...] = ()
    keywords: Mapping[str, Any] = field(default_factory=dict)

    def __call__(self, dtype: str) -> Target:
        target = make_target(
            _function(self.fn),
            _function(self.op) if self.is_definition else self.op,
            dtype,
            grad=_function(self.grad) if self.grad else None,
            laws=[load(spec) for spec in self.laws],
            **self.keywords,
        )
        specs = {"fn": self.fn, "grad": self.grad, "definition": self.is_definition and self.op}
        return replace(target, specs={role: absolute(spec) for role, spec in specs.items() if spec})


def validate(named: Named, dtype: str) -> None:
    with watched():
        named(dtype)


def exists(spec: str) -> None:
    with watched():
        load(spec)


def functions_in(spec: str) -> list[str]:
    """The public callables that a file defines, or that a module offers."""
    with watched():
        module = load(spec)
    imported: set[str] = set()
    if is_file(spec):
        aliases = (
            node
            for node in ast.walk(ast.parse(Path(spec).read_bytes()))
            if isinstance(node, ast.alias)
        )
        imported = {alias.asname or alias.name for alias in aliases}
    return [
        name
        for name, value in vars(module).items()
        if callable(value) and not name.startswith("_") and name not in imported
        if "*" not in imported
        or getattr(value, "__module__", None) in (module.__name__, "functools")
    ]


def reference_target(op: str, options: Mapping[str, Any], dtype: str) -> Target:
    """The reference as a function on trial, without the laws that would compare it with itself."""

    def grad(*args: Any, cotangent: Any, axis: Any = None) -> Any:
        along = {"axis": axis} if target.op.signature.axes else {}
        return reference.vjp(op, *args, cotangent=cotangent, **along, **options)

    target = make_target(
        functools.partial(getattr(reference, op), **options), op, dtype, options=options, grad=grad
    )
    laws = tuple(
        law
        for law in target.op.common_laws
        if law not in (matches_reference, gradient_matches_reference)
    )
    return replace(target, op=replace(target.op, common_laws=laws))


def op_of(spec: str) -> str:
    name = split(spec)[1].rpartition(".")[2]
    op = op_named_in(name, loosely=True)
    if op is None:
        raise CannotCheck(
            f"The name {name!r} does not say which op it is. Add --as OP; `mathcheck ops` "
            "lists them."
        )
    return op.name


def _function(spec: str) -> Function:
    found: Function = load(spec)
    if not callable(found):
        raise CannotCheck(f"{spec} is no function. Name one as file.py:name or module:name.")
    return found
