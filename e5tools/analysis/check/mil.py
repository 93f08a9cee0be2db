"""Rules for MIL text: names, the lengths of literals, and blob references against their weight files."""

from __future__ import annotations

import math
from collections import ChainMap, Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from e5tools.analysis.check.omitted import Omitted
from e5tools.analysis.check.tensors import ERROR, INFO, WARNING, Fault
from e5tools.errors import E5Error
from e5tools.files import Buffer, read_or_map
from e5tools.mil.dtypes import BITS
from e5tools.mil.model import Blob, MilProgram, Operation, Type, Value, Variable
from e5tools.mil.scanner import Numbers
from e5tools.mil.weights import read_record
from e5tools.store.companions import companions_of, locate

_MAX_RANK = 64


def mil_faults(program: MilProgram, omitted: Omitted) -> Iterator[Fault]:
    for name, uses in Counter(function.name for function in program.functions).items():
        if uses > 1:
            yield ERROR, f"{uses} functions are named {name}"
    for function in program.functions:
        yield from _scope_faults(function.inputs, function.operations, (), ChainMap(), function.line)
    references: dict[str, list[tuple[Operation, Type, Blob]]] = {}
    for reference in program.blobs():
        references.setdefault(reference[2].path, []).append(reference)
    for companion in companions_of(program):
        place = locate(program.path or "", companion.path)
        if place is None:
            # The members of a pipeline share weights through `@model_path/../`, so this need not be a fault.
            yield WARNING, f"the weight file {companion.path} lies outside the model's folder, and is not followed"
        elif companion.status == "present":
            yield from _file_faults(place, companion.path, references[companion.path])
        elif omitted.has(program.path, companion.path):
            yield INFO, f"the weight file {companion.path} was left out when the bundle was pulled"
        else:
            yield ERROR, f"the weight file {companion.path} is missing"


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
                yield ERROR, f"line {variable.line}: {variable.name} is defined on line {first.line} already"

    yield from define(inputs)
    for operation in operations:
        for operand in operation.operands():
            if isinstance(operand, Value):
                yield from _literal_faults(operation, operand)
            elif operand not in scope:
                yield ERROR, f"line {operation.line}: {operation.kind} uses {operand}, which is not defined before it"
        for block in operation.blocks:
            yield from _scope_faults(block.inputs, block.operations, block.outputs, scope, operation.line)
        yield from define(operation.outputs)
    for name in outputs:
        if name not in scope:
            yield ERROR, f"line {line}: a block returns {name}, which is not defined"


def _elements(of: Type) -> int | None:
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
        wanted, found = _elements(value.type), _count(value.literal)
        if wanted is not None and wanted != found:
            yield WARNING, f"line {operation.line}: {value.type} has {wanted} elements, but its literal has {found}"


def _file_faults(place: Path, stored: str, references: list[tuple[Operation, Type, Blob]]) -> Iterator[Fault]:
    try:
        data = read_or_map(place)
    except E5Error as error:
        yield ERROR, f"{stored}: {error.detail}"
        return
    for operation, of, blob in references:
        yield from _blob_faults(data, f"line {operation.line}: {stored}", of, blob)


def _blob_faults(data: Buffer, where: str, of: Type, blob: Blob) -> Iterator[Fault]:
    try:
        record = read_record(data, blob.offset)
    except E5Error as error:
        # An error without an offset is about the whole file, and is then listed once.
        yield ERROR, f"{where if error.offset is not None else blob.path}: {error.detail}"
        return
    elements, bits = _elements(of), BITS.get(of.dtype or "")
    if record.dtype is None:
        yield WARNING, f"{where}: the record at {blob.offset} has the unknown type {record.type_code}"
    elif record.dtype != of.dtype and (record.dtype, of.dtype) != ("uint8", "bool"):
        yield ERROR, f"{where}: the record at {blob.offset} holds {record.dtype}, but the MIL says {of}"
    elif elements is not None and bits and record.size != (size := (elements * bits + 7) // 8):
        yield ERROR, f"{where}: the record at {blob.offset} has {record.size} bytes, but {of} needs {size}"
