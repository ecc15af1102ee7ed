"""Makes targets from what the command line names. All of it runs in a worker."""

import ast
import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from mathcheck import reference
from mathcheck.arguments import dtypes_to_check, make_target
from mathcheck.engine.target import Function, Settings, Target
from mathcheck.errors import CannotCheck
from mathcheck.loading import absolute, is_file, load, split
from mathcheck.marks import unmarked
from mathcheck.names import op_named_in
from mathcheck.properties.laws.accuracy import ACCURACY, GRADIENT_ACCURACY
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
    settings: Settings = field(default_factory=Settings)
    inputs: str | None = None
    """What builds or lists the arguments, if `keywords` does not describe them."""

    def all_keywords(self) -> dict[str, Any]:
        return {**self.keywords, "inputs": load(self.inputs)} if self.inputs else {**self.keywords}

    def __call__(self, dtype: str) -> Target:
        target = make_target(
            _function(self.fn),
            _function(self.op) if self.is_definition else self.op,
            dtype,
            self.settings,
            grad=_function(self.grad) if self.grad else None,
            laws=[load(spec) for spec in self.laws],
            **self.all_keywords(),
        )
        specs = {
            "fn": self.fn,
            "grad": self.grad,
            "definition": self.is_definition and self.op,
            "inputs": self.inputs,
        }
        return replace(target, specs={role: absolute(spec) for role, spec in specs.items() if spec})


def validate(named: Named, asked: Sequence[str]) -> list[str]:
    """The dtypes to check, once the target is known to load."""
    with watched():
        op = _function(named.op) if named.is_definition else named.op
        dtypes = dtypes_to_check(asked or None, op, named.all_keywords().get("inputs"))
        named(dtypes[0])
    return dtypes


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
    comparing = (matches_reference, gradient_matches_reference, *ACCURACY, *GRADIENT_ACCURACY)
    laws = tuple(law for law in target.op.common_laws if law not in comparing)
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
    if not callable(unmarked(found)):
        raise CannotCheck(f"{spec} is no function. Name one as file.py:name or module:name.")
    return found
