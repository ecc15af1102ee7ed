"""Rewrites a Triton kernel so that Python gives its syntax the meaning that the compiler does.

To the compiler, `and`, `or` and `not` act on each element of a block, and a number becomes a
tensor once it is assigned. The rewritten code leaves these to functions in its namespace.
"""

import ast
import inspect
from collections.abc import Callable, Iterable
from itertools import pairwise
from types import FrameType
from typing import Any

AS_TENSOR, TRUTH, AND, OR, NOT = "__as_tensor__", "__truth__", "__and__", "__or__", "__not__"
"""The names that the namespace must define. `AND` and `OR` get their operands as thunks."""


def rewritten(fn: Callable[..., Any], namespace: dict[str, Any]) -> Any:
    """The function with `namespace` for its globals, and with its own file and line numbers."""
    lines, first_line = inspect.getsourcelines(fn)
    # Unlike dedenting, this copes with a string or comment that starts at the margin.
    opening = "if True:\n" if lines[0][0].isspace() else "\n"
    tree = ast.increment_lineno(ast.parse(opening + "".join(lines)), first_line - 2)
    definition = next(node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef))
    # What these name may be out of scope by now. `fn` has the defaults' values.
    definition.decorator_list, definition.returns, definition.args.defaults = [], None, []
    definition.args.kw_defaults = [None] * len(definition.args.kwonlyargs)
    for argument in ast.walk(definition.args):
        if isinstance(argument, ast.arg):
            argument.annotation = None
    tree = ast.fix_missing_locations(_AsCompiled().visit(tree))
    defined: dict[str, Any] = {}
    exec(compile(tree, fn.__code__.co_filename, "exec", dont_inherit=True), namespace, defined)
    function = defined[definition.name]
    function.__defaults__, function.__kwdefaults__ = fn.__defaults__, fn.__kwdefaults__
    return function


def place(frames: Iterable[tuple[FrameType, int]], kernel: Any = None) -> tuple[str, int]:
    """The innermost line of the user's kernels among frames that run from the outermost in."""
    places = [
        (frame.f_code.co_filename, line)
        for frame, line in frames
        if AS_TENSOR in frame.f_globals and not frame.f_globals["__name__"].startswith("triton.")
    ]
    return places[-1] if places else (kernel.__code__.co_filename, kernel.__code__.co_firstlineno)


def _call(name: str, *arguments: ast.expr) -> ast.expr:
    return ast.copy_location(ast.Call(ast.Name(name, ast.Load()), [*arguments], []), arguments[0])


def _thunk(value: ast.expr) -> ast.expr:
    return ast.copy_location(
        ast.Lambda(ast.arguments([], [], None, [], [], None, []), value), value
    )


class _AsCompiled(ast.NodeTransformer):
    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        node.value = _call(AS_TENSOR, self.visit(node.value))
        return node

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        self.generic_visit(node)
        if node.value and "constexpr" not in ast.unparse(node.annotation):
            node.value = _call(AS_TENSOR, node.value)
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        self.generic_visit(node)
        if node.attr == "to":
            node.value = _call(AS_TENSOR, node.value)
        return node

    def _visit_branch(self, node: ast.If | ast.IfExp | ast.While) -> ast.AST:
        self.generic_visit(node)
        node.test = _call(TRUTH, node.test)
        return node

    visit_If = visit_IfExp = visit_While = _visit_branch

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        operands = [_thunk(self.visit(value)) for value in node.values]
        return _call(AND if isinstance(node.op, ast.And) else OR, *operands)

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        if len(node.ops) == 1:
            return node
        pairs = zip(node.ops, pairwise([node.left, *node.comparators]), strict=True)
        links = [ast.copy_location(ast.Compare(a, [op], [b]), node) for op, (a, b) in pairs]
        return _call(AND, *map(_thunk, links))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        self.generic_visit(node)
        return _call(NOT, node.operand) if isinstance(node.op, ast.Not) else node

    def visit_Assert(self, node: ast.Assert) -> ast.AST:
        """A GPU checks assertions only in debug mode."""
        return ast.copy_location(ast.Pass(), node)
