"""Arguments and results that nest in tuples, lists, dicts and dataclasses."""

import copy
import dataclasses
from collections.abc import Callable, Mapping
from typing import Any


def leaves(tree: Any, path: str = "", records: bool = True) -> dict[str, Any]:
    """Each leaf under the Python that reaches it, such as `[0]['y']`.

    Without `records`, a dataclass is a leaf.
    """
    parts = _parts(tree, records)
    if parts is None:
        return {path: tree}
    return {
        at: leaf
        for key, part in parts.items()
        for at, leaf in leaves(part, _at(path, key), records).items()
    }


def mapped(
    change: Callable[[str, Any], Any], tree: Any, path: str = "", records: bool = True
) -> Any:
    """A tree of the same structure, with `change(path, leaf)` for each leaf."""
    parts = _parts(tree, records)
    if parts is None:
        return change(path, tree)
    new = {key: mapped(change, part, _at(path, key), records) for key, part in parts.items()}
    if all(new[key] is part for key, part in parts.items()) and not isinstance(tree, list | dict):
        return tree
    if isinstance(tree, Mapping):
        return new
    if hasattr(tree, "_fields"):
        return type(tree)(*new.values())
    if isinstance(tree, tuple | list):
        return (list if isinstance(tree, list) else tuple)(new.values())
    record = copy.copy(tree)
    for name, part in new.items():
        object.__setattr__(record, name, part)  # It may be frozen.
    return record


def _parts(tree: Any, records: bool) -> Mapping[Any, Any] | None:
    if isinstance(tree, Mapping):
        return tree
    if isinstance(tree, tuple | list):
        return dict(enumerate(tree))
    if records and dataclasses.is_dataclass(tree) and not isinstance(tree, type):
        return {field.name: getattr(tree, field.name) for field in dataclasses.fields(tree)}
    return None


def _at(path: str, key: Any) -> str:
    return f"{path}[{key!r}]"
