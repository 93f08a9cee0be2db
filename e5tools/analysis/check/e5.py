"""Rules for an E5. What rests on a guess about the format is a warning, but for the width of an inferred type."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from e5tools.analysis.check.omitted import Omitted
from e5tools.analysis.check.tensors import ERROR, INFO, WARNING, Fault, tensor_faults
from e5tools.e5.model import Block, Function, Operation, Program
from e5tools.e5.names import BACKENDS
from e5tools.e5.records import attributes_symbol, decode
from e5tools.e5.schema import layout_of
from e5tools.flatbuffer.schema import Schema
from e5tools.store.companions import companions_of


def e5_faults(program: Program, whole: bool, omitted: Omitted, schema: Schema | None = None) -> Iterator[Fault]:
    """`whole` says that the E5 came with its bundle, so that its companions should be there."""
    yield from _structure(program, schema)
    yield from _references(program)
    sizes = {section.name: section.size for section in program.sections}
    for operand in program.operands:
        yield from tensor_faults(operand.name, operand)
        if operand.section is None:
            yield ERROR, f"{operand.name} lies in a section that does not exist"
        elif operand.offset + (operand.size or 0) > sizes[operand.section]:
            end, size = operand.offset + (operand.size or 0), sizes[operand.section]
            severity = ERROR if operand.section.startswith(("__extern_in_", "__extern_out_")) else WARNING
            yield severity, f"{operand.name} ends at byte {end} of {operand.section}, whose size is {size}"
    for companion in companions_of(program):
        if companion.status == "outside":
            yield ERROR, f"the companion {companion.path} leads out of the bundle, and is not followed"
        elif companion.status == "missing" and omitted.has(program.path, companion.path):
            yield INFO, f"the companion {companion.path} was left out when the bundle was pulled"
        elif companion.status == "missing":
            alone = "" if whole else ", as the file is not in a bundle"
            yield ERROR if whole else WARNING, f"the companion {companion.path} is missing{alone}"
        elif companion.status == "present" and companion.size == 0:
            yield WARNING, f"the companion {companion.path} is empty"


def _structure(program: Program, schema: Schema | None) -> Iterator[Fault]:
    decoded = decode(program.data, layout_of(schema))
    for index, (start, end) in decoded.extents.items():
        name, size = (decoded.sections[index].get(key, 0) for key in ("name", "size"))
        if size != end - start:
            yield ERROR, f"section {name} has a size of {size}, but {end - start} bytes are stored"
    for name, uses in Counter(section.name for section in program.sections).items():
        if uses > 1:
            yield ERROR, f"{uses} sections are named {name}"
    if not program.functions:
        yield ERROR, "it has no function"
    for index, record in decoded.records.items():
        target = attributes_symbol(record) if record.role == "operation" else 0
        found = decoded.records.get(target)
        if target and (target >= len(decoded.symbols) or (found and found.role != "attributes")):
            yield ERROR, f"{decoded.symbols[index].get('name')} takes symbol {target} for its attributes"


def _references(program: Program) -> Iterator[Fault]:
    operands = {operand.id: operand for operand in program.operands}
    operations = {operation.id: operation for operation in program.operations}
    users: list[tuple[str, Operation | Function | Block]] = [(item.name, item) for item in program.operations]
    for function in program.functions:
        users += [(function.name, function), *((function.name, block) for block in function.blocks)]
    for name, user in users:
        for target in user.inputs + user.outputs + user.inouts:
            if target not in operands:
                yield ERROR, f"{name[:200]} refers to symbol {target}, which is no operand"
    for function in program.functions:
        ready = {*function.inputs, *function.inouts}
        for target in function.operations:
            if target not in operations:
                yield ERROR, f"{function.name[:200]} refers to symbol {target}, which is no operation"
                continue
            for needed in operations[target].inputs:
                if needed in operands and needed not in ready:
                    yield WARNING, f"{operations[target].name} reads {operands[needed].name}, which nothing has written"
            ready.update(operations[target].outputs + operations[target].inouts)
        for output in function.outputs:
            if output in operands and output not in ready:
                yield WARNING, f"no operation of {function.name} writes its output {operands[output].name}"
    for unused in operations.keys() - {target for function in program.functions for target in function.operations}:
        yield WARNING, f"{operations[unused].name} is in no function"


def ane_faults(program: Program) -> Iterator[Fault]:
    """Casts and their like may run anywhere. An operation counts as the Neural Engine's only if it surely is."""
    opcodes = layout_of(None).opcodes
    places = {"cpu": "runs on the CPU, not", "gpu": "runs on the GPU, not"}
    for operation in program.operations:
        by_opcode = BACKENDS.get(opcodes.get(operation.opcode, ""))
        backend = by_opcode if by_opcode in places else operation.backend
        if backend not in ("ane", "glue"):
            yield ERROR, f"{operation.name} {places.get(backend or '', 'is not known to run')} on the Neural Engine"
    on_ane = {operation.id for operation in program.operations if operation.backend == "ane"}
    for function in program.functions:
        if on_ane.isdisjoint(function.operations):
            yield ERROR, f"no operation of {function.name} runs on the Neural Engine"
