"""Which functions a file offers to be checked, and which it holds that it does not offer."""

import ast
import symtable
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from types import ModuleType

from mathcheck.names import op_named_in

_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef


@dataclass(frozen=True)
class Contents:
    functions: list[str]
    """The names of the public callables."""
    left_out: dict[str, str]
    """Anything else that is named after an op, with the reason."""


def of_module(module: ModuleType) -> Contents:
    """A module offers what it imports too, and what it loads on demand."""
    names = dict.fromkeys([*vars(module), *getattr(module, "__all__", ())])
    public = (name for name in names if not name.startswith("_"))
    return Contents([name for name in public if callable(getattr(module, name, None))], {})


def of_file(module: ModuleType, source: str) -> Contents:
    statements, held = list(_statements(ast.parse(source))), vars(module)
    symbols = symtable.symtable(source, module.__name__, "exec")
    assigned = {each.get_name() for each in symbols.get_symbols() if each.is_assigned()}
    imports = [each.asname or each.name for each in statements if isinstance(each, ast.alias)]
    definitions = [each for each in statements if isinstance(each, _Definition)]

    def is_imported(name: str) -> bool:
        is_foreign = getattr(held[name], "__module__", None) != module.__name__
        return name not in assigned and (name in imports or ("*" in imports and is_foreign))

    functions, left_out = [], {}
    for name in (name for name, value in held.items() if callable(value)):
        if is_imported(name):
            left_out[name] = "imported from elsewhere"
        elif name.startswith("_"):
            left_out[name] = "private"
        else:
            functions.append(name)
    for name, count in Counter(each.name for each in definitions).items():
        if not callable(held.get(name)):
            left_out[name] = "no function once the file is imported"
        elif count + imports.count(name) > 1:
            left_out[f"another {name}"] = "not the definition that is in force after the import"
    for owner in (each for each in definitions if isinstance(each, ast.ClassDef)):
        methods = (each.name for each in owner.body if isinstance(each, ast.FunctionDef))
        left_out |= {f"{owner.name}.{name}": "inside a class" for name in methods}
    return Contents(functions, {name: why for name, why in left_out.items() if _names_an_op(name)})


def _statements(node: ast.AST) -> Iterator[ast.AST]:
    """What runs at the top of a file, under `if` and `try` too."""
    for child in ast.iter_child_nodes(node):
        yield child
        if not isinstance(child, _Definition | ast.expr):
            yield from _statements(child)


def _names_an_op(name: str) -> bool:
    return op_named_in(name.rpartition(".")[2], loosely=True) is not None
