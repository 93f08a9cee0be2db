"""The rules that `check` applies to an E5, and its ports. Each fault has the standing of the facts behind it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator

from e5tools.core.files import LFS_MESSAGE
from e5tools.core.standing import INFERRED, OBSERVED, TESTED, UNKNOWN, weakest
from e5tools.e5.names import FLEXIBLE, TESTED_DTYPES
from e5tools.e5.program import Operand, Program, stray_references
from e5tools.e5.records import Decoded, attributes_symbol, table
from e5tools.e5.schema import is_reliable
from e5tools.kinds.companions import Companion
from e5tools.kinds.faults import ERROR, INFO, WARNING, Checking, Fault, tensor_faults
from e5tools.kinds.ports import CompiledPort


def e5_faults(
    program: Program, decoded: Decoded, companions: Iterable[Companion], checking: Checking
) -> Iterator[Fault]:
    yield from _structure(program, decoded)
    for message, standing in stray_references(decoded, program.operands, program.operations, program.functions):
        yield Fault(ERROR, message, standing)
    yield from _dataflow(program)
    yield from _buffers(program)
    yield from _companions(program, companions, checking)


def e5_ports(program: Program, decoded: Decoded) -> dict[str, list[CompiledPort]]:
    """The ports of each function, each with the standings of what the file says about it."""
    operands = {operand.id: operand for operand in program.operands}
    found: dict[str, list[CompiledPort]] = {}
    for function in program.functions:
        ports = found[function.name] = []
        for direction, id in function.ports:
            if operand := operands.get(id):
                # No file is known to have had a state, so how one is listed is unknown.
                standing = UNKNOWN if id in function.inouts or operand.kind == "unknown" else TESTED
                standings = standing, dtype_standing(operand), layout_standing(operand)
                ports.append(CompiledPort(operand.name, direction, operand, *standings))
            elif id < len(decoded.symbols) and id not in decoded.records:  # The symbol may be an alias.
                name = str(decoded.symbols[id].get("name", ""))
                ports.append(CompiledPort(name, direction, Operand(id, name, "unknown", None, 0), UNKNOWN))
    return found


def dtype_standing(operand: Operand) -> str:
    return TESTED if operand.dtype_code in TESTED_DTYPES else INFERRED if operand.dtype else UNKNOWN


def layout_standing(operand: Operand) -> str:
    return dtype_standing(operand) if _is_fixed(operand) else UNKNOWN


def _is_fixed(operand: Operand) -> bool:
    """Whether a tensor plainly has a fixed shape. A zero or a huge number may mean a scalar or a flexible one."""
    shape, strides = operand.shape or (), operand.strides or ()
    is_plain = shape and all(shape) and strides and operand.size
    return bool(is_plain) and FLEXIBLE.isdisjoint(number % (1 << 64) for number in (*strides, operand.size or 0))


def _structure(program: Program, decoded: Decoded) -> Iterator[Fault]:
    for index, (start, end) in decoded.extents.items():
        name, size = (decoded.sections[index].get(key, 0) for key in ("name", "size"))
        if size != end - start:
            yield Fault(ERROR, f"section {name} has a size of {size}, but {end - start} bytes are stored")
    for name, uses in Counter(section.name for section in program.sections).items():
        if uses > 1:
            yield Fault(ERROR, f"{uses} sections are named {name}")
    if not program.functions:
        yield Fault(ERROR, "it has no function")
    layout = decoded.layout
    for index, record in decoded.records.items():
        if record.role != "operation":
            continue
        target = attributes_symbol(record)
        found = decoded.records.get(target)
        # An operation such as a Cast may have no attributes, and what this field then holds is unknown.
        name = decoded.symbols[index].get("name")
        of = layout.attributes_table(table(record.root).get("opcode", 0), name)
        standing = TESTED if of and is_reliable(layout.schema.tables[of]) else UNKNOWN
        is_stray = target >= len(decoded.symbols) or (found and found.role != "attributes")
        if is_stray and (target or standing == TESTED):
            yield Fault(ERROR, f"{name} takes symbol {target} for its attributes", standing)


def _dataflow(program: Program) -> Iterator[Fault]:
    """Warn of operands that nothing writes. It is never certain, since an alias may carry a value to them."""
    operands = {operand.id: operand.name for operand in program.operands}
    operations = {operation.id: operation for operation in program.operations}
    for function in program.functions:
        ready = {*function.inputs, *function.inouts}
        for operation in (operations[id] for id in function.operations if id in operations):
            for name in (operands[id] for id in operation.inputs if id in operands and id not in ready):
                yield Fault(WARNING, f"{operation.name} reads {name}, which nothing has written", INFERRED)
            ready.update(operation.outputs + operation.inouts)
        for name in (operands[id] for id in function.outputs if id in operands and id not in ready):
            yield Fault(WARNING, f"no operation of {function.name} writes its output {name}", INFERRED)
    for unused in operations.keys() - {id for function in program.functions for id in function.operations}:
        yield Fault(WARNING, f"{operations[unused].name} is in no function")


def _buffers(program: Program) -> Iterator[Fault]:
    sizes = {section.name: section.size for section in program.sections}
    states = {id for function in program.functions for id in function.inouts}
    states |= {id for operation in program.operations for id in operation.inouts}
    # A state may also be listed among the inputs and again among the outputs.
    states |= {id for function in program.functions for id in set(function.inputs).intersection(function.outputs)}
    ports = {id for function in program.functions for id in function.inputs + function.outputs} - states
    # The size of a section is in doubt if the size of any operand in it is.
    unsure = {item.section for item in program.operands if item.id in states or layout_standing(item) == UNKNOWN}
    for operand in program.operands:
        yield from tensor_faults(operand.name, operand, layout_standing(operand))
        # Only the sections of inputs and outputs have been seen.
        standing = OBSERVED if operand.id in ports else UNKNOWN if operand.id in states else INFERRED
        standing = standing if _is_fixed(operand) else UNKNOWN
        if operand.section is None:
            yield Fault(ERROR, f"{operand.name} lies in a section that does not exist", standing)
        elif (end := operand.offset + (operand.size or 0)) > (size := sizes[operand.section]):
            is_known = operand.section.startswith(("__extern_in_", "__extern_out_")) and operand.section not in unsure
            message = f"{operand.name} ends at byte {end} of {operand.section}, whose size is {size}"
            yield Fault(ERROR, message, weakest(standing, OBSERVED if is_known and size else UNKNOWN))


def _companions(program: Program, companions: Iterable[Companion], checking: Checking) -> Iterator[Fault]:
    stated = {operation.companion for operation in program.operations}
    for path, status, size in companions:
        # Any other path is a string that was found in attributes whose layout is unknown.
        standing = TESTED if path in stated else INFERRED
        if status == "outside":
            yield Fault(ERROR, f"the companion {path} leads out of the bundle, and is not followed", standing)
        elif status == "pointer":
            yield Fault(ERROR, f"the companion {path}: {LFS_MESSAGE}", standing)
        elif status == "missing" and checking.was_omitted(path):
            yield Fault(INFO, f"the companion {path} was left out when the bundle was pulled", standing)
        elif status == "missing" and checking.whole:
            yield Fault(ERROR, f"the companion {path} is missing", standing)
        elif status == "missing":
            yield Fault(WARNING, f"the companion {path} is missing, as the file is not in a bundle", standing)
        elif status == "present" and size == 0:
            yield Fault(WARNING, f"the companion {path} is empty", standing)
