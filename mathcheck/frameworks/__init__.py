"""One small adapter for each array library. An adapter imports its library only when it is used."""

import importlib
import sys
from typing import Any

import numpy as np

from mathcheck.errors import CannotCheck, unknown
from mathcheck.frameworks.numpy import NoBackward, NumPy
from mathcheck.properties.precision import Array

_ADAPTERS = {"numpy": "NumPy", "torch": "Torch", "jax": "Jax"}

__all__ = ["NoBackward", "NumPy", "as_numpy", "framework_named", "framework_of", "leaves", "loaded"]


def framework_named(name: str, device: str = "cpu") -> NumPy:
    name = {"pytorch": "torch"}.get(name.lower(), name.lower())
    if name not in _ADAPTERS:
        raise unknown("framework", name, _ADAPTERS)
    try:
        module = importlib.import_module(f"{__name__}.{name}")
    except ImportError as error:
        raise CannotCheck(f"The framework {name!r} cannot be imported: {error}") from error
    adapter: NumPy = getattr(module, _ADAPTERS[name])(device)
    return adapter


def as_numpy(value: Any) -> Array:
    """Any framework's array, or a list, as a NumPy array of the same dtype."""
    return framework_named(framework_of(value)).to_numpy(value)


def leaves(result: Any) -> list[Any]:
    """The arrays in a result, which may be nested tuples and lists of them."""
    is_list_of_arrays = isinstance(result, list) and any(map(np.ndim, result[:1]))
    if isinstance(result, tuple) or is_list_of_arrays:
        return [leaf for part in result for leaf in leaves(part)]
    return [result]


def loaded() -> list[str]:
    """The frameworks that the user's code has imported, so that trying them costs nothing."""
    return [name for name in _ADAPTERS if name in sys.modules]


def framework_of(value: Any) -> str:
    """The framework that an array, module or compiled function belongs to."""
    packages = {kind.__module__.partition(".")[0] for kind in type(value).__mro__}
    return "torch" if "torch" in packages else "jax" if packages & {"jax", "jaxlib"} else "numpy"
