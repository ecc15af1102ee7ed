"""Python source that shows a failure again, as pasted."""

import functools
import inspect
import keyword
import re
import sys
import sysconfig
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from mathcheck import frameworks
from mathcheck.engine.literals import PythonSource, array_source, literal_source
from mathcheck.engine.parameters import AXIS_NAMES
from mathcheck.engine.target import Settings, Target
from mathcheck.judging.precision import first_dtype, is_real
from mathcheck.marks import Mark, unmarked
from mathcheck.properties import trees
from mathcheck.properties.causes.signs import KEEPS_STATE
from mathcheck.properties.inputs.arguments import HELD
from mathcheck.properties.inputs.cases import Case
from mathcheck.properties.inputs.forms import Ref
from mathcheck.properties.inputs.limits import Limits
from mathcheck.properties.laws.failure import Failure

_IMPORTS = {
    "functools.": "functools",
    "mathcheck.": "mathcheck",
    "ml_dtypes.": "ml_dtypes",
    "np.": "numpy as np",
    "torch.": "torch",
}


def with_reproducer(
    failure: Failure, target: Target, settings: Settings, framework: str
) -> Failure:
    """The failure, with source that raises AssertionError while the fault is there.

    It replays the arrays. If they are too long to write, or the fault needs the calls before, it
    repeats the search, which is the same for the same seed.
    """
    if framework != "numpy":  # A new process may not have imported it, and so would not try it.
        target = replace(target, framework=target.framework or framework)
    script, op = _Script(target.specs), target.said["op"]
    arguments = [
        script.expression(target.said["fn"], "fn"),
        repr(target.op.name) if isinstance(op, str) else script.expression(op, "definition"),
    ]
    keywords = _keywords(script, target, settings)
    case, is_statistical = (
        failure.case,
        failure.case.recipe and failure.case.recipe.source == "ordinary" and not failure.miss,
    )
    needs_search = failure.cause == KEEPS_STATE.text or case.form.repeats or is_statistical
    if not needs_search and _is_writable(case, target.said["inputs"]):
        arguments += _replayed(script, case, target, keywords)
        return replace(failure, reproducer=script.call("replay", arguments, keywords))
    search: dict[str, object] = {"axis": target.axis, "dtype": target.dtype, "seed": settings.seed}
    search["effort"] = None if settings.effort == 1 else settings.effort
    if (inputs := target.said["inputs"]) is not None:
        keywords["inputs"] = script.whole(inputs, "inputs")
    keywords |= _literals({"gradients": target.gradients})
    return replace(
        failure, reproducer=script.call("assert_correct", arguments, _literals(search) | keywords)
    )


def _is_writable(case: Case, inputs: Any) -> bool:
    if case.form.positional and case.form.keywords and not _is_described(inputs):
        return False  # Examples go in a list or in a dict.
    constants = trees.leaves(
        (case.form.positional, case.form.keywords), opens=trees.nothing
    ).values()
    return all(map(array_source, case.shown.values())) and all(map(literal_source, constants))


def _is_described(inputs: Any) -> bool:
    return inputs is None or all(isinstance(each, str) for each in trees.leaves(inputs).values())


def _replayed(script: "_Script", case: Case, target: Target, keywords: dict[str, str]) -> list[str]:
    """The arrays to pass by position. The rest goes into `keywords`."""
    form, inputs, names = case.form, target.said["inputs"], {}
    for name, values in case.shown.items():
        source = str(array_source(values))
        laid_out = (
            f"mathcheck.layouts.{case.layouts[name]}({source})" if name in case.layouts else source
        )
        names[name] = PythonSource(script.assign(name, laid_out))
    if cotangents := tuple(names[name] for name in case.cotangents):
        keywords["cotangent"] = repr(cotangents if cotangents[1:] else cotangents[0])
    if case.is_hard and target.op.excuses:
        keywords["hard"] = "True"
    if held := form.held(names):
        keywords["parameters"] = repr(held)
    if target.dtype != first_dtype(case.args[name] for name in form.inputs):
        keywords["dtype"] = repr(target.dtype)
    # An axis that was only guessed may be another once the fault is mended.
    is_passed = form.keywords.keys() & AXIS_NAMES
    keywords |= _literals({"axis": form.axis if is_passed else target.axis})
    if _is_described(inputs):
        keywords |= _literals({"inputs": inputs})
        return [names[each.name] for each in form.arguments if not each.is_held]

    def example(path: str, leaf: Any) -> PythonSource:
        if not isinstance(leaf, Ref):
            source = literal_source(leaf)
            return PythonSource(
                f"mathcheck.fixed({source})" if isinstance(leaf, str | int) else source
            )
        argument = form.named[leaf]
        if argument.role == "out":
            return PythonSource(f"mathcheck.out({names[leaf]})")
        is_fixed = is_real(case.args[leaf]) and not argument.domain.varies
        return PythonSource(f"mathcheck.fixed({names[leaf]})") if is_fixed else names[leaf]

    positional, named = trees.mapped(
        example, (list(form.positional), form.keywords), opens=trees.nothing
    )
    keywords["inputs"] = repr(positional or named)
    return []


def _keywords(script: "_Script", target: Target, settings: Settings) -> dict[str, str]:
    """The source of each setting that differs from its default."""
    keywords = _literals(
        {
            "options": dict(target.options) or None,
            "framework": target.framework,
            "device": None if target.device == "cpu" else target.device,
            "strict": bool(settings.strict) or None,
        }
    )
    if target.grad:
        keywords["grad"] = script.expression(target.grad, "grad")
    if target.laws:
        keywords["laws"] = (
            f"[{', '.join(script.expression(law.check, 'law') for law in target.laws)}]"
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
    local: dict[str, object] = field(default_factory=dict)
    """What it expects to find defined."""
    taken: set[str] = field(default_factory=lambda: {use.rstrip(".") for use in _IMPORTS})

    def assign(self, name: str, source: str) -> str:
        name = re.sub(r"\W+", "_", name.removeprefix(HELD)).strip("_")
        name = name if name.isidentifier() and not keyword.iskeyword(name) else f"_{name}"
        while name in self.taken:
            name += "_"
        self.taken.add(name)
        self.lines.append(f"{name} = {source}")
        return name

    def whole(self, tree: Any, role: str) -> str:
        """An expression for descriptions, examples and constants, or for what builds them."""

        def written(path: str, leaf: Any) -> PythonSource:
            value = unmarked(leaf)
            source = (
                array_source(frameworks.as_numpy(value))
                if frameworks.is_array(value)
                else literal_source(value)
            )
            return PythonSource(
                f"mathcheck.{leaf.kind}({source})" if source and value is not leaf else source or ""
            )

        parts = trees.mapped(written, tree, opens=trees.nothing)
        is_written = role not in self.specs and all(trees.leaves(parts).values())
        return repr(parts) if is_written else self.expression(tree, role)

    def expression(self, thing: Any, role: str) -> str:
        """An expression for one of the user's objects, which loads it if it has a home."""
        if isinstance(thing, Mark) and role not in self.specs:
            return f"mathcheck.fixed({self.expression(thing.value, role)})"
        if spec := self.specs.get(role):
            return self.assign(role, f"mathcheck.load({spec!r})")
        if (
            isinstance(thing, functools.partial)
            and not thing.args
            and all(map(literal_source, thing.keywords.values()))
        ):
            keywords = "".join(
                f", {name}={literal_source(value)}" for name, value in thing.keywords.items()
            )
            return f"functools.partial({self.expression(thing.func, role)}{keywords})"
        name = str(getattr(thing, "__name__", ""))
        if not name.isidentifier() or keyword.iskeyword(name):
            name = role
        elif home := _home(thing, name):
            return self.assign(role, f"mathcheck.load({f'{home}:{name}'!r})")
        if self.local.setdefault(name, thing) is not thing:  # Two closures may have one name.
            name = role
        self.taken.add(name)
        self.lines.append(
            f"# {name} cannot be imported: paste this where it is defined."
            if callable(thing)
            else f"# Set {name} to what you passed: it is too large to write here."
        )
        return name

    def call(self, function: str, arguments: Sequence[str], keywords: Mapping[str, str]) -> str:
        written = ", ".join([*arguments, *(f"{name}={value}" for name, value in keywords.items())])
        body = "\n".join([*self.lines, f"mathcheck.{function}({written})"])
        used = (
            module
            for use, module in _IMPORTS.items()
            if re.search(rf"(?<![\w./']){re.escape(use)}", body)
        )
        return f"import {', '.join(used)}\n{body}"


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
