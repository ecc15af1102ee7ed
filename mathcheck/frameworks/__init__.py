"""One small adapter for each array library. An adapter imports its library only when it is used."""

import importlib
import sys
from typing import Any

import numpy as np

from mathcheck.errors import CannotCheck, unknown
from mathcheck.frameworks.base import Framework, NoBackward
from mathcheck.properties import trees
from mathcheck.properties.precision import Array

_ADAPTERS = {"numpy": ("base", "Framework"), "torch": ("torch", "Torch"), "jax": ("jax", "Jax")}

__all__ = [
    "Framework",
    "NoBackward",
    "as_numpy",
    "framework_named",
    "framework_of",
    "loaded",
    "results_in",
]


def framework_named(name: str, device: str = "cpu") -> Framework:
    name = {"pytorch": "torch"}.get(name.lower(), name.lower())
    if name not in _ADAPTERS:
        raise unknown("framework", name, _ADAPTERS)
    try:
        module = importlib.import_module(f"{__name__}.{_ADAPTERS[name][0]}")
    except ImportError as error:
        raise CannotCheck(f"The framework {name!r} cannot be imported: {error}") from error
    adapter: Framework = getattr(module, _ADAPTERS[name][1])(device)
    return adapter


def as_numpy(value: Any) -> Array:
    """Any framework's array, or a list, as a NumPy array of the same dtype."""
    return framework_named(framework_of(value)).to_numpy(value)


def results_in(result: Any) -> dict[str, Any]:
    """The arrays in what a function returns, under the names that reports use."""
    is_numbers = isinstance(result, list) and not any(map(np.ndim, result[:1]))
    arrays = [result] if is_numbers else list(trees.leaves(result).values())
    return {f"result {i + 1}" if arrays[1:] else "result": each for i, each in enumerate(arrays)}


def loaded() -> list[str]:
    """The frameworks that the user's code has imported, so that trying them costs nothing."""
    return [name for name in _ADAPTERS if name in sys.modules]


def framework_of(value: Any) -> str:
    """The framework that an array, module or compiled function belongs to."""
    packages = {kind.__module__.partition(".")[0] for kind in type(value).__mro__}
    return "torch" if "torch" in packages else "jax" if packages & {"jax", "jaxlib"} else "numpy"
