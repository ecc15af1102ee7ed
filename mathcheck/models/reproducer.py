"""Saves a faulty module's inputs, and writes the source that judges it alone on them."""

import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

import torch

from mathcheck.models.driver import Inputs
from mathcheck.models.lockstep import Lockstep
from mathcheck.models.tensors import is_real, tensors_in
from mathcheck.properties import trees
from mathcheck.properties.laws.failure import Failure

_UNNAMED = "# Paste this where `model` and `definition` are defined."
_UNSAVED = "# Its inputs could not be saved. To see the fault again, run locate again."
_CONSTANTS = (bool, int, float, str, type(None), torch.Tensor)


def with_reproducers(
    failures: Sequence[Failure],
    turns: Mapping[str, int],
    lockstep: Lockstep,
    origin: str | None,
    folder: Path | None,
) -> list[Failure]:
    """`origin` is source that defines the two models. `turns` has the call in which each failed."""
    if not failures:
        return []
    ours, theirs = lockstep.capture(turns)
    folder = (folder or Path(tempfile.mkdtemp(prefix="mathcheck-"))).resolve()

    def source(failure: Failure) -> str:
        name = str(failure.module)
        if name not in ours.inputs:
            return _UNSAVED
        saved = {
            "calls": (ours.inputs[name], theirs.inputs.get(name, ours.inputs[name])),
            "is_whole": not name,
            "gradients": failure.group == "gradients",
            "autocast": lockstep.autocast,
            "examples": _examples(ours.inputs[name], lockstep.model.signatures[name]),
        }
        if not (path := _saved(saved, folder)):
            return _UNSAVED
        # An object such as a cache needs pickle, which runs code from the file.
        is_plain = not torch.serialization.get_unsafe_globals_in_checkpoint(path)
        plain = "None" if lockstep.is_alone else f"definition.get_submodule({name!r})"
        lines = [
            "import mathcheck, torch",
            origin or _UNNAMED,
            f"module, plain = model.get_submodule({name!r}), {plain}",
            f"saved = torch.load({str(path)!r}, weights_only={is_plain})",
            "mathcheck.replay_module(module, plain, saved)",
        ]
        if saved["examples"]:
            other = "module" if lockstep.is_alone else "plain"
            lines.append(
                f"# To search it further: mathcheck.compare(module, {other}, saved['examples'])"
            )
        return "\n".join(lines)

    return [replace(each, reproducer=source(each)) for each in failures]


def _saved(contents: Mapping[str, Any], folder: Path) -> Path | None:
    """In a new file: an earlier report's reproducer may still need any that is there."""
    for number in count(1):
        with suppress(FileExistsError):
            (path := folder / f"inputs-{number}.pt").touch(exist_ok=False)
            break
    try:
        torch.save(contents, path)
    except Exception:  # An argument may be anything, such as a local function.
        path.unlink()
        return None
    return path


def _examples(calls: Inputs, names: Sequence[str]) -> list[Any] | dict[str, Any] | None:
    """The first call's arguments as `compare` takes them. It cannot vary a cache, so has none."""
    args, kwargs = trees.mapped(lambda _, x: x if isinstance(x, _CONSTANTS) else None, calls[0])
    if not any(map(is_real, tensors_in((args, kwargs)).values())):
        return None
    if not kwargs:
        return list(args)
    return dict(zip(names, args, strict=False)) | kwargs if len(args) <= len(names) else None
