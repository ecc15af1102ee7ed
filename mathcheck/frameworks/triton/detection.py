"""Which code needs the interpreter. Asking imports neither Triton nor PyTorch."""

import functools
import importlib.util
import re
import sys
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from types import BuiltinMethodType, CellType, FunctionType, MethodType, ModuleType
from typing import Any

IMPORTS_TRITON = re.compile(r"^[ \t]*(from|import(.*,)?)[ \t]*\btriton\b", re.MULTILINE)

_NOT_SEARCHED = {*sys.stdlib_module_names, "jax", "mathcheck", "numpy", "scipy", "torch"}
"""PyTorch imports Triton for its compiler, which does not make its callers kernels."""


def reaches_triton(fn: Any) -> bool:
    """Whether the function's module, or one that this refers to, has imported Triton.

    Other code must not be told that it has a GPU, just because the process also holds a kernel.
    """
    waiting, seen = [fn] if "triton" in sys.modules else [], set()
    while waiting:
        value = waiting.pop()
        if id(value) not in seen:
            seen.add(id(value))
            if issubclass(type(value), ModuleType) and _package(value) == "triton":
                return True
            waiting += _referred_to(value)
    return False


def importing(file: Path) -> AbstractContextManager[object]:
    """What must hold while a file is imported. One with kernels may ask for its GPU at once."""
    has_kernels = file.is_file() and IMPORTS_TRITON.search(file.read_text("utf-8-sig", "replace"))
    if not (has_kernels and importlib.util.find_spec("triton")):
        return nullcontext()
    import torch

    if torch.cuda.is_available():
        return nullcontext()
    from mathcheck.frameworks.triton.interpreter import feigning_gpu

    return feigning_gpu()


def _referred_to(value: Any) -> list[Any]:
    """The code behind a value. Only its type is asked, since it may be a lazy proxy."""
    kind = type(value)
    if issubclass(kind, ModuleType):
        return [] if _package(value) in _NOT_SEARCHED else [*vars(value).values()]
    if issubclass(kind, type):
        return [sys.modules.get(each.__module__) for each in value.__mro__]
    if kind is FunctionType:
        cells = (cell.cell_contents for cell in value.__closure__ or () if cell != CellType())
        return [sys.modules.get(value.__module__), *cells]
    if kind is functools.partial:
        return [value.func]
    if kind in (MethodType, BuiltinMethodType):
        return [value.__self__]
    is_layer = hasattr(kind, "named_modules")
    return [kind, *(value.children() if is_layer else ())] if callable(value) else []


def _package(module: ModuleType) -> str:
    return str(vars(module).get("__name__")).partition(".")[0]
