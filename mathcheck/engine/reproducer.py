"""Python source that shows a failure again, as pasted."""

import functools
import inspect
import keyword
import math
import sys
import sysconfig
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mathcheck.engine.literals import array_source
from mathcheck.engine.results import Input
from mathcheck.engine.target import Settings, Target
from mathcheck.properties.bounds import Axis
from mathcheck.properties.inputs.limits import Limits


def reproducer(
    target: Target, settings: Settings, dtype: str, arrays: Sequence[Input] | None, axis: Axis
) -> str:
    """Source that raises AssertionError while the fault is there.

    It replays the arrays. If they are too long to write, or are not the whole story, it repeats the
    search, which is the same for the same seed.
    """
    script = _Script(target.sources)
    arguments = [script.name_for(target.fn, "fn"), *_op(script, target)]
    sources = [array_source(each.values) for each in arrays or ()]
    keywords: dict[str, Any] = {"axis": target.axis if arrays is None or None in sources else axis}
    keywords |= {"options": dict(target.options) or None, "framework": target.framework}
    keywords |= {
        "device": None if target.device == "cpu" else target.device,
        "strict": bool(settings.strict) or None,
    }
    written = {name: repr(value) for name, value in keywords.items() if value is not None}
    if target.grad:
        written["grad"] = script.name_for(target.grad, "grad")
    if target.laws:
        written["laws"] = f"[{', '.join(script.name_for(law.check, 'law') for law in target.laws)}]"
    if target.limits != Limits():
        written["limits"] = f"mathcheck.{target.limits!r}"
    if arrays is None or None in sources:
        call = "assert_correct"
        written |= {"dtype": repr(dtype), "seed": str(settings.seed)}
        written |= {"effort": str(settings.effort)} if settings.effort != 1 else {}
    else:
        call, cotangents = "replay", []
        for each, source in zip(arrays, sources, strict=True):
            laid_out = (
                source
                if each.layout == "contiguous"
                else f"mathcheck.layouts.{each.layout}({source})"
            )
            name = script.assign(each.name, str(laid_out))
            (cotangents if each.is_cotangent else arguments).append(name)
        if cotangents:
            written["cotangent"] = (
                cotangents[0] if len(cotangents) == 1 else f"({', '.join(cotangents)})"
            )
    inputs = [each for each in arguments if each.startswith("inputs=")]
    arguments = [each for each in arguments if each not in inputs] + inputs
    arguments += [f"{name}={value}" for name, value in written.items()]
    return script.finish(f"mathcheck.{call}({', '.join(arguments)})")


def _op(script: "_Script", target: Target) -> list[str]:
    op = target.op
    if op.definition is None:
        return [repr(op.name)]
    return [script.name_for(op.definition, "definition"), f"inputs={op.signature!r}"]


@dataclass
class _Script:
    sources: Mapping[str, str]
    lines: list[str] = field(default_factory=list)
    taken: set[str] = field(default_factory=lambda: {"np", "mathcheck", "ml_dtypes", "functools"})

    def assign(self, wanted: str, source: str) -> str:
        name = wanted if wanted.isidentifier() and not keyword.iskeyword(wanted) else "value"
        while name in self.taken:
            name += "_"
        self.taken.add(name)
        self.lines.append(f"{name} = {source}")
        return name

    def name_for(self, thing: Any, role: str) -> str:
        """An expression for one of the user's objects, importing or loading it if it has a home."""
        if source := self.sources.get(role):
            return self.assign(role, source)
        if (
            isinstance(thing, functools.partial)
            and not thing.args
            and all(map(_is_literal, thing.keywords.values()))
        ):
            keywords = "".join(f", {name}={value!r}" for name, value in thing.keywords.items())
            return f"functools.partial({self.name_for(thing.func, role)}{keywords})"
        name, module = str(getattr(thing, "__name__", "")), str(getattr(thing, "__module__", ""))
        home = getattr(inspect.unwrap(thing), "__globals__", None) or vars(
            sys.modules.get(module, sys)
        )
        file = home.get("__file__")
        if name.isidentifier() and home.get(name) is thing and file and module != "__main__":
            installed = (
                Path(sysconfig.get_path(kind)) for kind in ("purelib", "platlib", "stdlib")
            )
            spec = (
                module
                if any(map(Path(file).is_relative_to, installed))
                else str(Path(file).resolve())
            )
            return self.assign(role, f"mathcheck.load({f'{spec}:{name}'!r})")
        name = name if name.isidentifier() and not keyword.iskeyword(name) else role
        self.taken.add(name)
        self.lines.append(f"# {name} cannot be imported: paste this where it is defined.")
        return name

    def finish(self, call: str) -> str:
        body = "\n".join([*self.lines, call])
        modules = {
            "functools.": "functools",
            "mathcheck.": "mathcheck",
            "ml_dtypes.": "ml_dtypes",
            "np.": "numpy as np",
        }
        return (
            f"import {', '.join(module for use, module in modules.items() if use in body)}\n{body}"
        )


def _is_literal(value: object) -> bool:
    return (
        value is None
        or isinstance(value, int | str)
        or (isinstance(value, float) and math.isfinite(value))
    )
