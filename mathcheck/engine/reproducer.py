"""Python source that shows a failure again, as pasted."""

import functools
import inspect
import keyword
import math
import sys
import sysconfig
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from mathcheck.engine.literals import array_source
from mathcheck.engine.target import Settings, Target
from mathcheck.properties.causes.signs import KEEPS_STATE
from mathcheck.properties.inputs.limits import Limits
from mathcheck.properties.laws.failure import Failure

_IMPORTS = {
    "functools.": "functools",
    "mathcheck.": "mathcheck",
    "ml_dtypes.": "ml_dtypes",
    "np.": "numpy as np",
}


def with_reproducer(failure: Failure, target: Target, settings: Settings) -> Failure:
    """The failure, with source that raises AssertionError while the fault is there.

    It replays the arrays. If they are too long to write, or the fault needs the calls before, it
    repeats the search, which is the same for the same seed.
    """
    script, case, op = _Script(target.specs), failure.case, target.said["op"]
    arguments = [
        script.name_for(target.fn, "fn"),
        repr(target.op.name) if isinstance(op, str) else script.name_for(op, "definition"),
    ]
    keywords = _keywords(script, target, settings)
    sources = {name: array_source(values) for name, values in case.arrays.items()}
    if failure.cause == KEEPS_STATE.text or not all(sources.values()):
        search = {"axis": target.axis, "dtype": target.dtype, "seed": settings.seed}
        search["effort"] = settings.effort if settings.effort > 1 else None
        source = script.call("assert_correct", arguments, _literals(search) | keywords)
        return replace(failure, reproducer=source)
    cotangents: list[str] = []
    for name, each in sources.items():
        laid_out = (
            f"mathcheck.layouts.{case.layouts[name]}({each})" if name in case.layouts else each
        )
        (arguments if name in case.args else cotangents).append(script.assign(name, str(laid_out)))
    if cotangents:
        keywords["cotangent"] = f"({', '.join(cotangents)})" if cotangents[1:] else cotangents[0]
    source = script.call("replay", arguments, _literals({"axis": case.form.axis}) | keywords)
    return replace(failure, reproducer=source)


def _keywords(script: "_Script", target: Target, settings: Settings) -> dict[str, str]:
    """The source of each setting that differs from its default."""
    keywords = _literals(
        {
            "inputs": target.said.get("inputs"),
            "options": dict(target.options) or None,
            "framework": target.framework,
            "device": None if target.device == "cpu" else target.device,
            "strict": bool(settings.strict) or None,
        }
    )
    if target.grad:
        keywords["grad"] = script.name_for(target.grad, "grad")
    if target.laws:
        keywords["laws"] = (
            f"[{', '.join(script.name_for(law.check, 'law') for law in target.laws)}]"
        )
    if target.limits != Limits():
        keywords["limits"] = f"mathcheck.{target.limits!r}"
    return keywords


def _literals(values: Mapping[str, object]) -> dict[str, str]:
    return {name: repr(value) for name, value in values.items() if value is not None}


@dataclass
class _Script:
    specs: Mapping[str, str]
    lines: list[str] = field(default_factory=list)
    taken: set[str] = field(default_factory=lambda: {use.rstrip(".") for use in _IMPORTS})

    def assign(self, name: str, source: str) -> str:
        while name in self.taken:
            name += "_"
        self.taken.add(name)
        self.lines.append(f"{name} = {source}")
        return name

    def name_for(self, thing: Any, role: str) -> str:
        """An expression for one of the user's objects, which loads it if it has a home."""
        if spec := self.specs.get(role):
            return self.assign(role, f"mathcheck.load({spec!r})")
        if (
            isinstance(thing, functools.partial)
            and not thing.args
            and all(map(_is_literal, thing.keywords.values()))
        ):
            keywords = "".join(f", {name}={value!r}" for name, value in thing.keywords.items())
            return f"functools.partial({self.name_for(thing.func, role)}{keywords})"
        name = str(getattr(thing, "__name__", ""))
        if not name.isidentifier() or keyword.iskeyword(name):
            name = role
        elif home := _home(thing, name):
            return self.assign(role, f"mathcheck.load({f'{home}:{name}'!r})")
        self.taken.add(name)
        self.lines.append(f"# {name} cannot be imported: paste this where it is defined.")
        return name

    def call(self, function: str, arguments: Sequence[str], keywords: Mapping[str, str]) -> str:
        written = ", ".join([*arguments, *(f"{name}={value}" for name, value in keywords.items())])
        body = "\n".join([*self.lines, f"mathcheck.{function}({written})"])
        return (
            f"import {', '.join(module for use, module in _IMPORTS.items() if use in body)}\n{body}"
        )


def _home(thing: Any, name: str) -> str | None:
    """The installed module or the file that has the object under its own name."""
    module = str(getattr(thing, "__module__", ""))
    names = getattr(inspect.unwrap(thing), "__globals__", None) or vars(
        sys.modules.get(module, sys)
    )
    # Loading the main script again would run it again.
    if (
        getattr(names.get(name), "check", names.get(name)) is not thing
        or "__file__" not in names
        or module == "__main__"
    ):
        return None
    file = Path(names["__file__"]).resolve()
    installed = (
        Path(sysconfig.get_path(kind)).resolve() for kind in ("purelib", "platlib", "stdlib")
    )
    return module if any(map(file.is_relative_to, installed)) else str(file)


def _is_literal(value: object) -> bool:
    return (
        value is None
        or isinstance(value, int | str)
        or (isinstance(value, float) and math.isfinite(value))
    )
