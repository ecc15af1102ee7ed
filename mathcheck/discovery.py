"""Makes targets from what the command line names. All of it runs in a worker."""

import functools
import importlib.util
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from mathcheck import contents, reference
from mathcheck.arguments import dtypes_to_check, make_target
from mathcheck.engine.target import Function, Settings, Target
from mathcheck.errors import CannotCheck
from mathcheck.loading import absolute, is_file, load, split
from mathcheck.marks import unmarked
from mathcheck.names import op_named_in
from mathcheck.properties.laws.accuracy import ACCURACY, GRADIENT_ACCURACY
from mathcheck.properties.laws.universal import gradient_matches_reference, matches_reference
from mathcheck.runner.workers import starting_folder, watched

_folders: dict[str, Path] = {}
"""The working folder that the import of each file left, which its functions may rely on."""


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
        return {**self.keywords, "inputs": _load(self.inputs)} if self.inputs else {**self.keywords}

    def __call__(self, dtype: str) -> Target:
        op = _function(self.op) if self.is_definition else self.op
        grad = _function(self.grad) if self.grad else None
        keywords = {"grad": grad, "laws": list(map(_load, self.laws)), **self.all_keywords()}
        # The function is loaded last, so that it runs in its own folder.
        target = make_target(_function(self.fn), op, dtype, self.settings, **keywords)
        specs = {
            "fn": self.fn,
            "grad": self.grad,
            "definition": self.is_definition and self.op,
            "inputs": self.inputs,
        }
        found = {role: absolute(spec, starting_folder()) for role, spec in specs.items() if spec}
        return replace(target, specs=found)


def validate(named: Named, asked: Sequence[str]) -> list[str]:
    """The dtypes to check, once the target is known to load."""
    with watched():
        op = _function(named.op) if named.is_definition else named.op
        dtypes = dtypes_to_check(asked or None, op, named.all_keywords().get("inputs"))
        named(dtypes[0])
    return dtypes


def exists(spec: str) -> None:
    with watched():
        _load(spec)


def functions_in(spec: str) -> contents.Contents:
    with watched():
        module = _load(spec)
        if not is_file(spec):
            return contents.of_module(module)
    source = importlib.util.decode_source((starting_folder() / spec).read_bytes())
    return contents.of_file(module, source)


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


def _load(spec: str) -> Any:
    """`load`, from the folder of the command, and then back to the one that the code chose."""
    os.chdir(starting_folder())
    found = load(spec)
    os.chdir(_folders.setdefault(split(absolute(spec, starting_folder()))[0], Path.cwd()))
    return found


def _function(spec: str) -> Function:
    found: Function = _load(spec)
    if not callable(unmarked(found)):
        raise CannotCheck(f"{spec} is no function. Name one as file.py:name or module:name.")
    return found
