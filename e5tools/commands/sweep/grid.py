"""Turns the values of the parameters, and the expressions that tie them together, into a list of cases."""

from __future__ import annotations

import ast
import hashlib
import itertools
import math
import operator
import random
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

from e5tools.apple.source import TARGET, Params
from e5tools.core.errors import E5Error, FormatError, LimitError
from e5tools.core.frozen import EMPTY

MAX_VALUE = (1 << 31) - 1
"""The largest value of a parameter, since MIL holds shapes as int32."""
MAX_VALUES = 1_000_000
MAX_CASES = 100_000

Values = str | int | Iterable[int]

_ITEM = re.compile(r"([0-9]+)(?:\s*\.\.\s*([0-9]+)(?:\s*:\s*([xX]?)([0-9]+))?)?")
_LONGEST_NAME = 100
Functions = Mapping[str, Callable[..., int]]

_OPERATORS: dict[type, Callable[[int, int], int]] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv, ast.Mod: operator.mod,
}  # fmt: skip


class Expression:
    """Whole-number arithmetic over parameters, as in `--dim N=2*M` or a template's `${2*K}`."""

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
    """Parse names, whole numbers, parentheses, `+ - * // %` and calls of `functions`. Any other text gives None."""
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


def parse_values(name: str, values: Values) -> list[int]:
    """List the values in order, without repeats. Text may be `64,128`, `1..64`, `32..256:32` or `16..4096:x2`."""
    try:
        given: Iterable[int]
        if isinstance(values, str):
            given = itertools.chain.from_iterable(_item(item.strip()) for item in values.split(","))
        else:
            given = values if isinstance(values, Iterable) else [values]
        found = [_checked(value) for value in itertools.islice(given, MAX_VALUES + 1)]
        if len(found) > MAX_VALUES:
            raise LimitError(f"expected at most {MAX_VALUES:,} values; give the range a step, as in 1..4096:x2")
        if not found:
            raise E5Error("expected at least one value")
    except E5Error as error:
        raise error.under(name) from None
    return list(dict.fromkeys(found))


def _checked(value: int) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise E5Error(f"expected a whole number, found {str(value)[:40]!r}")
    if not 0 <= value <= MAX_VALUE:
        raise E5Error(f"expected a number from 0 to {MAX_VALUE:,}")
    return operator.index(value)


def _item(text: str) -> Sequence[int]:
    match = _ITEM.fullmatch(text) if len(text) < 200 else None
    if not match:
        raise E5Error(f"expected values such as 64,128 or 1..64 or 32..256:32 or 16..4096:x2, found {text[:40]!r}")
    start, stop, step = (_checked(int(number)) for number in (match[1], match[2] or match[1], match[4] or 1))
    if stop < start:
        raise E5Error(f"expected a range that rises, found {text!r}")
    if not match[3]:
        if step < 1:
            raise E5Error(f"expected a step of at least 1, found {text!r}")
        return range(start, stop + 1, step)
    if start < 1 or step < 2:
        raise E5Error(f"expected a start of at least 1 and a factor of at least 2, found {text!r}")
    return list(itertools.takewhile(lambda value: value <= stop, (start * step**n for n in itertools.count())))


class Grid:
    """The parameters of a program. Each has values of its own, or is tied to others, as in `N=2*M`."""

    def __init__(self, defaults: Mapping[str, int | None], dims: Mapping[str, Values]) -> None:
        self._names = list(defaults)
        parsed = {name: parse_expression(text) for name, text in dims.items() if isinstance(text, str)}
        ties = {name: tie for name, tie in parsed.items() if tie and tie.names}
        if unknown := [
            name for name in (*dims, *(n for tie in ties.values() for n in tie.names)) if name not in defaults
        ]:
            known = f"one of {', '.join(defaults)}" if defaults else "no parameter, since the template has no $NAME"
            raise E5Error(f"expected {known}, found the parameter {str(unknown[0])[:40]!r}")
        try:
            order = TopologicalSorter({name: tie.names for name, tie in ties.items()}).static_order()
            self._ties = {name: ties[name] for name in order if name in ties}
        except CycleError as error:
            circle = " = ".join(error.args[1])
            raise E5Error(f"expected tied parameters to lead to one with values, found the circle {circle}") from None
        self.axes: dict[str, list[int]] = {}
        """The values of each parameter that is not tied, in the order that the program lists them."""
        for name, default in defaults.items():
            if name in ties:
                continue
            if name not in dims and default is None:
                raise E5Error(f"expected values for the template's ${name}, as in --dim {name}=64")
            self.axes[name] = parse_values(name, dims.get(name, default or 0))

    def complete(self, point: Params) -> Params:
        """Add the values of the tied parameters to a point."""
        params = dict(point)
        for name, tie in self._ties.items():
            try:
                params[name] = _checked(tie.value(params))
            except E5Error as error:
                error.message += f" (with {', '.join(f'{other}={params[other]}' for other in tie.names)})"
                raise error.under(name) from None
        return {name: params[name] for name in self._names}


def choose(axes: Mapping[str, Sequence[int]], *, one_at_a_time: bool, sample: int | None, seed: int) -> list[Params]:
    """Choose the points to compile: the whole grid, a sample, or the first values with one changed at a time."""
    if sample is not None and one_at_a_time:
        raise E5Error("expected a sample or one parameter at a time, not both")
    if sample is not None and sample < 1:
        raise E5Error(f"expected a sample of at least 1 case, found {sample}")
    lengths = [len(values) for values in axes.values()]
    whole = math.prod(lengths)
    total = 1 + sum(lengths) - len(lengths) if one_at_a_time else min(whole, sample or whole)
    if total > MAX_CASES:
        raise LimitError(f"{total:,} cases is over the limit of {MAX_CASES:,}; use fewer values, or --sample")
    if one_at_a_time:
        base = {name: values[0] for name, values in axes.items()}
        return [base, *(base | {name: value} for name, values in axes.items() for value in values[1:])]
    indexes: Iterable[int] = range(whole)
    if total < whole:
        # Points are drawn one by one, so that a larger sample with the same seed contains a smaller one.
        generator, drawn = random.Random(f"sample/{seed}"), set[int]()
        while len(drawn) < total:
            drawn.add(generator.randrange(whole))
        indexes = sorted(drawn)
    return [_point(axes, index) for index in indexes]


def _point(axes: Mapping[str, Sequence[int]], index: int) -> Params:
    values = []
    for axis in reversed(list(axes.values())):
        index, place = divmod(index, len(axis))
        values.append(axis[place])
    return dict(zip(axes, reversed(values), strict=True))


def case_name(params: Params) -> str:
    """The name of a case and of its folder, such as `M64_K77_N64`."""
    parts = (
        value if key == TARGET and isinstance(value, str) else f"{key}{value}"
        for key, value in params.items()
        if (key, value) != ("depth", 1)
    )
    name = "_".join(parts) or "case"
    if len(name) > _LONGEST_NAME:
        return f"{name[: _LONGEST_NAME - 17]}_{hashlib.sha256(name.encode()).hexdigest()[:16]}"
    return name
