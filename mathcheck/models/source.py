"""Loads the two models and their inputs from a user's file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mathcheck.errors import CannotCheck, located
from mathcheck.loading import absolute, load, split


@dataclass(frozen=True)
class Setup:
    model: Any
    definition: Any
    args: Any
    kwargs: Any
    origin: str
    """Source that defines `model` and `definition` again."""


def load_setup(spec: str) -> Setup:
    """From a file that defines the four names, or a function that returns the four things."""
    loading = f"mathcheck.load({absolute(spec, Path.cwd())!r})"  # The file may change folder.
    found = load(spec)
    if split(spec)[1]:
        return Setup(*_built(found, spec), f"model, definition, *_ = {loading}()")
    names = vars(found)
    # A misspelt `definition` must not pass for none, which would be a far weaker check.
    if missing := [name for name in ("model", "definition") if name not in names]:
        raise CannotCheck(
            f"{spec} does not define {' or '.join(missing)}. It needs model, definition (which may "
            f"be None), and args or kwargs. Or name a function that returns those: {spec}:NAME."
        )
    origin = f"source = {loading}\nmodel, definition = source.model, source.definition"
    return Setup(found.model, found.definition, names.get("args", ()), names.get("kwargs"), origin)


def _built(build: Any, spec: str) -> tuple[Any, Any, Any, Any]:
    advice = "It must be a function of no arguments that returns (model, definition, args, kwargs)."
    try:
        built = build()
    except Exception as error:
        raise CannotCheck(f"{spec} raised {located(error)}. {advice}") from error
    if not (isinstance(built, tuple | list) and len(built) in (3, 4)):
        raise CannotCheck(f"{spec} returned a {type(built).__name__}. {advice}")
    return built[0], built[1], built[2], built[3] if built[3:] else None
