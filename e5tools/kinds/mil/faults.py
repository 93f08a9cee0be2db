"""The rules of `check` for MIL: names are defined once and before use, and literals and shapes fit their types."""

from __future__ import annotations

import functools
import math
import tomllib
from collections import ChainMap, Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import Any

from e5tools.core.files import packaged
from e5tools.core.standing import READ
from e5tools.core.text import shape_text
from e5tools.kinds.faults import ERROR, WARNING, Fault
from e5tools.mil.program import Blob, MilProgram, Operation, Shape, Type, Value, Variable
from e5tools.mil.scanner import Numbers

_MAX_RANK = 64


def mil_faults(program: MilProgram) -> Iterator[Fault]:
    for name, uses in Counter(function.name for function in program.functions).items():
        if uses > 1:
            yield Fault(ERROR, f"{uses} functions are named {name}")
    for function in program.functions:
        yield from _scope_faults(function.inputs, function.operations, (), ChainMap(), function.line)
    yield from kind_faults(program)


def _scope_faults(
    inputs: Sequence[Variable],
    operations: Sequence[Operation],
    outputs: Sequence[str],
    outer: ChainMap[str, Variable],
    line: int,
) -> Iterator[Fault]:
    scope = outer.new_child()

    def define(variables: Sequence[Variable]) -> Iterator[Fault]:
        for variable in variables:
            first = scope.maps[0].setdefault(variable.name, variable)
            if first is not variable:
                yield Fault(ERROR, f"line {variable.line}: {variable.name} is defined on line {first.line} already")

    yield from define(inputs)
    for operation in operations:
        for operand in operation.operands():
            if isinstance(operand, Value):
                yield from _literal_faults(operation, operand)
            elif operand not in scope:
                yield Fault(
                    ERROR, f"line {operation.line}: {operation.kind} uses {operand}, which is not defined before it"
                )
        yield from shape_faults(operation, scope)
        for block in operation.blocks:
            yield from _scope_faults(block.inputs, block.operations, block.outputs, scope, operation.line)
        yield from define(operation.outputs)
    for name in outputs:
        if name not in scope:
            yield Fault(ERROR, f"line {line}: a block returns {name}, which is not defined")


def element_count(of: Type) -> int | None:
    shape = of.shape
    if shape is None or None in shape or len(shape) > _MAX_RANK:
        return None
    return math.prod(extent or 0 for extent in shape)


def _count(literal: Any) -> int:
    if isinstance(literal, Numbers):
        return len(literal)
    return sum(map(_count, literal)) if isinstance(literal, tuple) else 1


def _literal_faults(operation: Operation, value: Value) -> Iterator[Fault]:
    if value.type.name == "tensor" and not isinstance(value.literal, Blob):
        wanted, found = element_count(value.type), _count(value.literal)
        if wanted is not None and wanted != found:
            yield Fault(
                WARNING, f"line {operation.line}: {value.type} has {wanted} elements, but its literal has {found}"
            )


_MAX_SUGGESTIONS, _SHOWN_AXES = 20, 16


@functools.cache
def known_operations() -> Mapping[str, Sequence[str]]:
    """Every known kind of operation. An elementwise kind maps to the operands that broadcast to its result."""
    data = tomllib.loads((packaged("schemas") / "mil_operations.toml").read_text(encoding="utf-8"))
    elementwise = {kind: group["operands"] for group in data["elementwise"] for kind in group["operations"]}
    return dict.fromkeys(data["other"], ()) | elementwise


def kind_faults(program: MilProgram) -> Iterator[Fault]:
    known = known_operations()
    unknown = [item for function in program.functions for item in function.all_operations() if item.kind not in known]
    first = {operation.kind: operation for operation in reversed(unknown)}
    for index, (kind, uses) in enumerate(Counter(operation.kind for operation in unknown).items()):
        from difflib import get_close_matches

        close = get_close_matches(kind[:64].lower(), known, n=1) if index < _MAX_SUGGESTIONS else []
        users = [output.name for output in first[kind].outputs[:1]] + [f"{uses - 1:,} more"] * (uses > 1)
        message = f"line {first[kind].line}: MIL has no operation {kind} that we know of"
        message += f" (for {' and '.join(users)})" * bool(users) + "".join(f"; did you mean {name}?" for name in close)
        yield Fault(WARNING, message, READ)


def shape_faults(operation: Operation, scope: Mapping[str, Variable]) -> Iterator[Fault]:
    shapes: list[Shape] = []
    for key in known_operations().get(operation.kind, ()):
        argument = operation.arguments.get(key)
        operand = scope.get(argument) if isinstance(argument, str) else argument
        if not isinstance(operand, Variable | Value) or operand.type.shape is None:
            return
        shapes.append(operand.type.shape)
    if not shapes or len(operation.outputs) != 1 or (declared := operation.outputs[0].shape) is None:
        return
    result, output = _broadcast(shapes), operation.outputs[0].name
    if result is None or not _fits(result, declared):
        start = f"line {operation.line}: {operation.kind} of {' and '.join(map(_text, shapes))}"
        if result is None:
            yield Fault(WARNING, f"{start} cannot give {output}: the shapes do not broadcast", READ)
        else:
            yield Fault(WARNING, f"{start} gives {_text(result)}, but {output} is declared as {_text(declared)}", READ)


def _broadcast(shapes: Sequence[Shape]) -> Shape | None:
    """The broadcast shape, or None if the shapes conflict. An unknown extent conflicts with nothing."""
    result = []
    for extents in zip_longest(*map(reversed, shapes), fillvalue=1):
        stated = set(extents) - {1, None}
        if len(stated) > 1:
            return None
        result.append(stated.pop() if stated else None if None in extents else 1)
    return tuple(reversed(result))


def _fits(result: Shape, declared: Shape) -> bool:
    return len(result) == len(declared) and all(
        None in pair or pair[0] == pair[1] for pair in zip(result, declared, strict=True)
    )


def _text(shape: Shape) -> str:
    return shape_text(shape[:_SHOWN_AXES])
