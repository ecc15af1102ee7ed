"""Arguments and results that nest in tuples, lists, dicts, dataclasses and other objects."""

import copy
import dataclasses
from collections.abc import Callable, Mapping, MutableMapping
from typing import Any

Opens = Callable[[Any], bool]
"""Says whether an object's attributes are parts of a tree. If not, the object is a leaf."""


def records(value: Any) -> bool:
    return dataclasses.is_dataclass(value) and not isinstance(value, type)


def nothing(value: Any) -> bool:
    return False


def leaves(tree: Any, path: str = "", opens: Opens = records) -> dict[str, Any]:
    """Each leaf under the Python that reaches it, such as `[0]['y']`."""
    found: dict[str, Any] = {}

    def note(at: str, leaf: Any) -> Any:
        return found.setdefault(at, leaf)

    replaced(note, tree, path, opens)
    return found


def mapped(
    change: Callable[[str, Any], Any], tree: Any, path: str = "", opens: Opens = records
) -> Any:
    """A tree of the same structure, with `change(path, leaf)` for each leaf.

    Its lists and dicts are always new, and plain, so that the caller may change them.
    """
    parts = _parts(tree, opens)
    if parts is None:
        return change(path, tree)
    new = {key: mapped(change, part, _at(path, tree, key), opens) for key, part in parts.items()}
    if isinstance(tree, list):
        return list(new.values())
    is_same = not isinstance(tree, dict) and all(new[key] is parts[key] for key in parts)
    if is_same or isinstance(tree, Mapping):
        return tree if is_same else new
    is_plain = isinstance(tree, tuple) and not hasattr(tree, "_fields")
    return tuple(new.values()) if is_plain else _with(tree, new, in_place=False)


def replaced(
    change: Callable[[str, Any], Any],
    tree: Any,
    path: str = "",
    opens: Opens = records,
    in_place: bool = False,
    _around: tuple[int, ...] = (),
) -> Any:
    """The tree with `change(path, leaf)` for each leaf, and with every container in its own class.

    `in_place` keeps their identity too: a list that a module is given may be a cache that it
    appends to. An object that holds what it lies in has that as a leaf.
    """
    parts = None if id(tree) in _around else _parts(tree, opens)
    if parts is None:
        return change(path, tree)
    around = (*_around, id(tree))
    changed = {
        key: new
        for key, part in parts.items()
        if (new := replaced(change, part, _at(path, tree, key), opens, in_place, around))
        is not part
    }
    return _with(tree, changed, in_place) if changed else tree


def _parts(tree: Any, opens: Opens) -> dict[Any, Any] | None:
    if isinstance(tree, Mapping):
        return dict(tree)
    if isinstance(tree, tuple | list):
        return dict(enumerate(tree))
    if not opens(tree):
        return None
    if records(tree):
        return {field.name: getattr(tree, field.name) for field in dataclasses.fields(tree)}
    return dict(vars(tree))


def _with(tree: Any, changed: Mapping[Any, Any], in_place: bool) -> Any:
    if isinstance(tree, tuple):
        parts = [changed.get(position, part) for position, part in enumerate(tree)]
        return type(tree)(*parts) if hasattr(tree, "_fields") else type(tree)(parts)
    if isinstance(tree, Mapping) and not isinstance(tree, MutableMapping):
        return {**tree, **changed}
    tree = tree if in_place else copy.copy(tree)
    for key, part in changed.items():
        if isinstance(tree, list | MutableMapping):
            tree[key] = part
        else:
            object.__setattr__(tree, key, part)  # It may be frozen.
    return tree


def _at(path: str, tree: Any, key: Any) -> str:
    """A record's fields are written as keys, so that it can stand for a dict."""
    is_keyed = isinstance(tree, Mapping | tuple | list) or records(tree)
    return f"{path}[{key!r}]" if is_keyed else f"{path}.{key}"
