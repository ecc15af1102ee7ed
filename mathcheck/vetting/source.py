"""Python source whose sizes are written as integers, and can be rewritten before it runs."""

import ast
import io
import linecache
import re
import sys
import tokenize
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from mathcheck.errors import CannotCheck, describe

INPUT_FUNCTIONS = ("get_inputs", "get_init_inputs")

_NOT_A_SIZE = re.compile("kernel|stride|pad|dilation|seed", re.IGNORECASE)
"""These say what is computed rather than how much, and solutions are specialised to them."""

_BLOCK_NAME = re.compile("(?i:block|tile|chunk|warps|stages)|^B[A-Z]$")

_GROUP_NAME = re.compile(r"GROUP(_SIZE)?_?[MN]\b")

_ARITHMETIC = (ast.Add, ast.Sub, ast.Mult, ast.Pow, ast.LShift)

_module_numbers = count()


class Literal(NamedTuple):
    value: int | float
    file: str
    line: int
    is_block: bool
    """It is named as the size of a block."""
    is_group: bool = False
    """It is named as how many blocks are ordered together, as `GROUP_M` is."""


def read_text(path: Path) -> str:
    """A text file's contents, whatever its line ends, and without a byte order mark."""
    try:
        if path.suffix != ".py":
            return path.read_text(encoding="utf-8-sig")
        with tokenize.open(path) as file:
            return file.read()
    except (OSError, SyntaxError, UnicodeError) as error:
        raise CannotCheck(f"Cannot read {path}: {describe(error)}") from error


@dataclass(frozen=True)
class Source:
    """Code that parses, and the file name under which tracebacks show it."""

    name: str
    text: str

    def __post_init__(self) -> None:
        try:
            ast.parse(self.text, self.name)
        except (SyntaxError, ValueError, RecursionError) as error:
            raise CannotCheck(f"{self.name} is not valid Python: {describe(error)}") from error

    @cached_property
    def sizes(self) -> dict[str, int]:
        """The integers in top-level assignments and in the functions that make the inputs."""
        return {name: _value(node) for name, node in _size_nodes(ast.parse(self.text)).items()}

    def run(self, sizes: Mapping[str, int], needs: Collection[str]) -> ModuleType:
        """A new module, run with these sizes, that defines each function or class in `needs`."""
        tree = ast.parse(self.text)
        values = {node: sizes[name] for name, node in _size_nodes(tree).items() if name in sizes}
        _Replace(values).visit(tree)
        code = compile(tree, self.name, "exec", dont_inherit=True)
        # Triton reads a kernel's source back, and dataclasses look their module up.
        lines = io.StringIO(self.text).readlines()
        linecache.cache[self.name] = (len(self.text), None, lines, self.name)
        module = ModuleType(f"vetted_{next(_module_numbers)}")
        module.__file__, sys.modules[module.__name__] = self.name, module
        try:
            exec(code, vars(module))
        except CannotCheck:
            raise
        except (Exception, SystemExit) as error:
            raise CannotCheck(f"Cannot import {self.name}: {describe(error)}") from error
        if lacking := [name for name in needs if not callable(getattr(module, name, None))]:
            raise CannotCheck(f"{self.name} does not define {' or '.join(lacking)}.")
        return module

    def require_no_kernels(self) -> None:
        """A definition must run in float64 and on the meta device, which a kernel cannot."""
        if re.search(r"^\s*@triton\.jit", self.text, re.MULTILINE):
            raise CannotCheck(
                f"{self.name} has a Triton kernel. A definition must be PyTorch, and its file "
                "comes before those of the solutions."
            )

    def literals(self, rewritten: Collection[str]) -> Iterator[Literal]:
        """Each number that a call may use, but for the sizes that are rewritten."""
        tree = ast.parse(self.text)
        skipped = {node for node in ast.walk(tree) if _is_no_part_of_the_call(node)}
        skipped |= {node for name, node in _size_nodes(tree).items() if name in rewritten}
        blocks = {inner for part in _block_settings(tree) for inner in ast.walk(part)}
        groups = {*_group_settings(tree)}
        for node in _numbers(tree, skipped):
            yield Literal(_value(node), self.name, node.lineno, node in blocks, node in groups)


def _is_no_part_of_the_call(node: ast.AST) -> bool:
    """Example inputs, and a script's own test."""
    match node:
        case ast.FunctionDef(name=name):
            return name in INPUT_FUNCTIONS
        case ast.If(test=ast.Compare(left=ast.Name("__name__"))):
            return True
    return False


def _block_settings(tree: ast.Module) -> Iterator[ast.AST]:
    """What an autotuner tries, and the values given to names such as `BLOCK_SIZE`."""
    for node in ast.walk(tree):
        match node:
            case ast.Call(func=ast.Attribute(attr="autotune" | "Config") | ast.Name("Config")):
                yield node
            case ast.keyword(str() as name, value) if _BLOCK_NAME.search(name):
                yield value
            case ast.Assign([target, *_], value) | ast.AnnAssign(target, _, ast.expr() as value):
                yield from [value] * bool(_BLOCK_NAME.search(ast.unparse(target)))
            case ast.arguments(args=args, defaults=defaults):
                pairs = zip(reversed(args), reversed(defaults), strict=False)
                yield from (value for arg, value in pairs if _BLOCK_NAME.search(arg.arg))


def _group_settings(tree: ast.Module) -> Iterator[ast.AST]:
    for node in ast.walk(tree):
        match node:
            case ast.Dict(keys, values):
                named = [
                    (ast.unparse(key), value)
                    for key, value in zip(keys, values, strict=True)
                    if key
                ]
            case ast.keyword(str() as name, value) | ast.Assign([ast.Name(name)], value):
                named = [(name, value)]
            case _:
                named = []
        yield from (value for name, value in named if _GROUP_NAME.search(name))


def _is_integer(node: ast.AST) -> bool:
    """A literal, or arithmetic on literals such as `2048 * 2`, which is one size."""
    if isinstance(node, ast.BinOp) and isinstance(node.op, _ARITHMETIC):
        return _is_integer(node.left) and _is_integer(node.right)
    return isinstance(node, ast.Constant) and type(node.value) is int


def _value(node: ast.expr) -> Any:
    return eval(compile(ast.Expression(node), "<size>", "eval"))


def _numbers(node: ast.AST, skipped: Collection[ast.AST] = ()) -> Iterator[ast.expr]:
    if node in skipped:
        return
    is_float = isinstance(node, ast.Constant) and type(node.value) is float
    if isinstance(node, ast.expr) and (is_float or _is_integer(node)):
        yield node
    else:
        for child in ast.iter_child_nodes(node):
            yield from _numbers(child, skipped)


def _size_nodes(tree: ast.Module) -> dict[str, ast.expr]:
    """Each size by its name. Where a name is assigned twice, the last assignment counts."""
    named: list[tuple[str, list[ast.expr]]] = []
    for statement in tree.body:
        if isinstance(statement, ast.FunctionDef) and statement.name in INPUT_FUNCTIONS:
            named += [pair for inner in statement.body for pair in _assigned(inner, statement.name)]
            shapes = [node for inner in statement.body for node in _literal_shapes(inner)]
            named.append((f"{statement.name}()", shapes))
        else:
            named += _assigned(statement)
    return {
        name if len(nodes) == 1 else f"{name}[{position}]": node
        for name, nodes in dict(named).items()
        if not _NOT_A_SIZE.search(name)
        for position, node in enumerate(nodes)
    }


def _assigned(statement: ast.stmt, scope: str = "") -> list[tuple[str, list[ast.expr]]]:
    match statement:
        case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)):
            pairs = list(zip(targets, values, strict=False))
            names = [ast.unparse(target) for target, _ in pairs]
        case ast.Assign(targets, value):
            pairs, names = [(targets[0], value)], ["=".join(map(ast.unparse, targets))]
        case ast.AnnAssign(target, _, ast.expr() as value):
            pairs, names = [(target, value)], [ast.unparse(target)]
        case _:
            return []
    return [
        (f"{scope}.{name}" if scope else name, _plain_integers(value))
        for name, (_, value) in zip(names, pairs, strict=True)
    ]


def _plain_integers(node: ast.expr) -> list[ast.expr]:
    """The integers that a value is or lists. The 4 of `4 * width` is a ratio, not a size."""
    match node:
        case ast.Tuple(items) | ast.List(items) | ast.BinOp(ast.List(items), ast.Mult()):
            return [integer for item in items for integer in _plain_integers(item)]
    return [node] if _is_integer(node) else []


def _literal_shapes(statement: ast.stmt) -> list[ast.expr]:
    """The integers in `torch.rand(2, 3, 224, 224)`, or in `return [48, 32]`."""
    calls = [node for node in ast.walk(statement) if isinstance(node, ast.Call)]
    values = [argument for call in calls for argument in call.args]
    if isinstance(statement, ast.Return) and statement.value:
        values.append(statement.value)
    return [integer for value in values for integer in _plain_integers(value)]


class _Replace(ast.NodeTransformer):
    def __init__(self, values: Mapping[ast.expr, int]) -> None:
        self.values = values

    def visit(self, node: ast.AST) -> ast.AST:
        if isinstance(node, ast.expr) and node in self.values:
            return ast.copy_location(ast.Constant(self.values[node]), node)
        return self.generic_visit(node)
