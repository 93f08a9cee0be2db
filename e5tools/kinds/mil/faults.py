"""The rules of `check` for MIL's text: a name is defined once and before its use, and a literal fits its type."""

from __future__ import annotations

from collections import ChainMap, Counter
from collections.abc import Iterator, Sequence

from e5tools.kinds.faults import ERROR, WARNING, Fault
from e5tools.mil.constants import literal_length
from e5tools.mil.program import Blob, MilProgram, Operation, Value, Variable, element_count


def mil_faults(program: MilProgram) -> Iterator[Fault]:
    for name, uses in Counter(function.name for function in program.functions).items():
        if uses > 1:
            yield Fault(ERROR, f"{uses} functions are named {name}")
    for function in program.functions:
        yield from _scope_faults(function.inputs, function.operations, (), ChainMap(), function.line)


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
        for block in operation.blocks:
            yield from _scope_faults(block.inputs, block.operations, block.outputs, scope, operation.line)
        yield from define(operation.outputs)
    for name in outputs:
        if name not in scope:
            yield Fault(ERROR, f"line {line}: a block returns {name}, which is not defined")


def _literal_faults(operation: Operation, value: Value) -> Iterator[Fault]:
    if value.type.name == "tensor" and not isinstance(value.literal, Blob):
        wanted, found = element_count(value.type), literal_length(value.literal)
        if wanted is not None and wanted != found:
            yield Fault(
                WARNING, f"line {operation.line}: {value.type} has {wanted} elements, but its literal has {found}"
            )
