"""Whole-number arithmetic over parameters, as in a template's `${2*K}` or in `--dim N=2*M`."""

from __future__ import annotations

import ast
import operator
import re
from collections.abc import Callable, Mapping

from e5tools.core.errors import FormatError
from e5tools.core.frozen import EMPTY

Functions = Mapping[str, Callable[..., int]]

_OPERATORS: dict[type, Callable[[int, int], int]] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv, ast.Mod: operator.mod,
}  # fmt: skip


class Expression:
    def __init__(self, tree: ast.expr, functions: Functions) -> None:
        self._tree, self._functions = tree, functions
        names = (node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and node.id not in functions)
        self.names = tuple(dict.fromkeys(names))

    def value(self, params: Mapping[str, int], line: int | None = None) -> int:
        def of(node: ast.expr) -> int:
            if isinstance(node, ast.Name):
                return params[node.id]
            if isinstance(node, ast.UnaryOp):
                return -of(node.operand)
            try:
                if isinstance(node, ast.Call):
                    return self._functions[ast.unparse(node.func)](*map(of, node.args))
                if not isinstance(node, ast.BinOp):
                    return int(ast.literal_eval(node))
                return _OPERATORS[type(node.op)](of(node.left), of(node.right))
            except ZeroDivisionError:
                raise FormatError(f"{ast.unparse(node)} divides by zero", line=line) from None

        return of(self._tree)


def parse_expression(text: str, functions: Functions = EMPTY) -> Expression | None:
    """None unless `text` has only names, whole numbers, parentheses, `+ - * // %` and calls of `functions`."""
    try:
        tree = ast.parse(text.strip(), mode="eval").body if re.fullmatch(r"[\w\s(),+*/%-]{1,200}", text) else None
    except (SyntaxError, ValueError):
        return None
    return (
        Expression(tree, functions) if tree and all(_is_allowed(node, functions) for node in ast.walk(tree)) else None
    )


def _is_allowed(node: ast.AST, functions: Functions) -> bool:
    if isinstance(node, ast.Call):
        return ast.unparse(node.func) in functions
    if isinstance(node, ast.Constant):
        return type(node.value) is int
    if isinstance(node, ast.Name):
        return node.id.isascii()
    return isinstance(node, (ast.BinOp, ast.UnaryOp, ast.USub, ast.Load, *_OPERATORS))
