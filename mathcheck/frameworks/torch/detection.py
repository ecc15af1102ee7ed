"""Whether a function was written for PyTorch. One that uses only methods, or wraps an
`autograd.Function`, runs on NumPy's arrays too, and there its backward pass never does.
"""

import functools
import sys
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

_MOST_OBJECTS = 300
"""How many of the things that it can reach are looked at, the nearest first."""

_ARRAY_LIBRARIES = {"numpy", "scipy", "jax", "jaxlib", "mathcheck"}
"""Their functions may accept tensors, but were not written for them."""


def refers_to_torch(fn: Any) -> bool:
    """Whether its code, or the code that it names, names anything of PyTorch's."""
    queue, seen = deque[tuple[Any, Sequence[str]]]([(fn, ())]), set[int]()
    while queue and len(seen) < _MOST_OBJECTS and "torch" in sys.modules:
        thing, names = queue.popleft()
        packages = _packages(thing)
        if "torch" in packages:
            return True
        if id(thing) not in seen and not packages & _ARRAY_LIBRARIES:
            seen.add(id(thing))
            queue.extend(_reached_from(thing, names))
    return False


def _packages(thing: Any) -> set[str]:
    """Where a module or a function is from, or a class or an instance and its bases."""
    if isinstance(thing, ModuleType):
        homes = [thing.__name__]
    else:
        kind = thing if isinstance(thing, type) else type(thing)
        homes = [each.__module__ for each in kind.__mro__]
        if isinstance(thing, FunctionType | type(len)):
            homes.append(thing.__module__ or "")
    return {str(home).partition(".")[0] for home in homes}


def _reached_from(thing: Any, names: Sequence[str]) -> Iterator[tuple[Any, Sequence[str]]]:
    """Each with the names that the nearest code uses, which pick among an object's attributes."""
    if isinstance(thing, FunctionType):
        names = [*_names_in(thing.__code__)]
        parts = [thing.__globals__.get(name) for name in names] + [*(thing.__defaults__ or ())]
        for cell in thing.__closure__ or ():
            with suppress(ValueError):  # It is empty.
                parts.append(cell.cell_contents)
    elif isinstance(thing, MethodType):
        parts = [thing.__func__, thing.__self__]
        names = [*_names_in(code)] if (code := getattr(thing, "__code__", None)) else names
    elif isinstance(thing, functools.partial):
        parts = [thing.func, *thing.args, *thing.keywords.values()]
    elif isinstance(thing, staticmethod | classmethod):
        parts = [thing.__func__]
    elif isinstance(thing, dict | list | tuple):
        parts = [*(thing.values() if isinstance(thing, dict) else thing)][:_MOST_OBJECTS]
    else:
        attributes = {**vars(type(thing)), **getattr(thing, "__dict__", {})}
        parts = [attributes.get(name) for name in names]
        if isinstance(call := attributes.get("__call__"), FunctionType):
            parts.append(MethodType(call, thing))
            parts += [attributes.get(name) for name in _names_in(call.__code__)]
    return ((part, names) for part in parts if part is not None)


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in (each for each in code.co_consts if isinstance(each, CodeType)):
        yield from _names_in(inner)
