"""Rules for an E5. Each fault says how sure the facts behind it are, as `schemas/e5.fbs` has them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from e5tools.analysis.faults import ERROR, INFO, WARNING, Fault, tensor_faults
from e5tools.analysis.kinds import Checking
from e5tools.e5.model import Operand, Program
from e5tools.e5.names import BACKENDS, FLEXIBLE, TESTED_DTYPES
from e5tools.e5.records import Decoded, attributes_symbol, table
from e5tools.e5.references import stray_references
from e5tools.e5.schema import is_reliable, layout_of
from e5tools.errors import E5Error
from e5tools.files import LFS_MESSAGE
from e5tools.standing import INFERRED, OBSERVED, TESTED, UNKNOWN, weakest
from e5tools.store.kinds.e5 import E5File


def e5_faults(file: E5File, checking: Checking) -> Iterator[Fault]:
    program = file.program
    yield from _structure(program, file.decoded)
    for message, standing in stray_references(file.decoded, program.operands, program.operations, program.functions):
        yield Fault(ERROR, message, standing)
    yield from _dataflow(program)
    yield from _buffers(program)
    yield from _companions(file, checking)


def dtype_standing(operand: Operand) -> str:
    return TESTED if operand.dtype_code in TESTED_DTYPES else INFERRED if operand.dtype else UNKNOWN


def layout_standing(operand: Operand) -> str:
    return dtype_standing(operand) if _is_fixed(operand) else UNKNOWN


def _is_fixed(operand: Operand) -> bool:
    """How a scalar or a flexible tensor is stored is unknown. A zero, a gap or a huge number may stand for one."""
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
        # What stands here is unknown for an operation that may have no attributes, such as a Cast.
        of = layout.by_opcode.get(table(record.root).get("opcode", 0))
        standing = TESTED if of and is_reliable(layout.schema.tables[of]) else UNKNOWN
        is_stray = target >= len(decoded.symbols) or (found and found.role != "attributes")
        if is_stray and (target or standing == TESTED):
            name = decoded.symbols[index].get("name")
            yield Fault(ERROR, f"{name} takes symbol {target} for its attributes", standing)


def _dataflow(program: Program) -> Iterator[Fault]:
    """An alias may carry a value from one operand to another, so none of these is sure."""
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
    # The size of a section is in doubt if that of anything in it is.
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


def _companions(file: E5File, checking: Checking) -> Iterator[Fault]:
    stated = {operation.companion for operation in file.program.operations}
    for path, status, size in file.companions:
        standing = TESTED if path in stated else INFERRED  # a string in attributes of an unknown layout
        if status == "outside":
            yield Fault(ERROR, f"the companion {path} leads out of the bundle, and is not followed", standing)
        elif status == "pointer":
            yield Fault(ERROR, f"the companion {path}: {LFS_MESSAGE}", standing)
        elif status == "missing" and checking.omitted.has(file.path, path):
            yield Fault(INFO, f"the companion {path} was left out when the bundle was pulled", standing)
        elif status == "missing" and checking.whole:
            yield Fault(ERROR, f"the companion {path} is missing", standing)
        elif status == "missing":
            yield Fault(WARNING, f"the companion {path} is missing, as the file is not in a bundle", standing)
        elif status == "present" and size == 0:
            yield Fault(WARNING, f"the companion {path} is empty", standing)


def ane_faults(program: Program) -> Iterator[Fault]:
    """Casts and their like may run anywhere. An operation counts as the Neural Engine's only if it surely is."""
    opcodes = layout_of(None).opcodes
    places = {"cpu": "runs on the CPU, not", "gpu": "runs on the GPU, not"}
    for operation in program.operations:
        by_opcode = BACKENDS.get(opcodes.get(operation.opcode, ""))
        backend = by_opcode if by_opcode in places else operation.backend
        if backend not in ("ane", "glue"):
            yield Fault(
                ERROR,
                f"{operation.name} {places.get(backend or '', 'is not known to run')} on the Neural Engine",
                OBSERVED,
            )
    on_ane = {operation.id for operation in program.operations if operation.backend == "ane"}
    for function in program.functions:
        if on_ane.isdisjoint(function.operations):
            yield Fault(ERROR, f"no operation of {function.name} runs on the Neural Engine", OBSERVED)


def analytics_faults(file: E5File) -> Iterator[Fault]:
    """An E5 names only whole runs. The compiler's report beside it names each operation, with the reason."""
    if analytics := file.analytics:
        from e5tools.analysis.placement.faults import placement_faults

        try:
            yield from placement_faults(analytics.program)
        except E5Error as error:
            yield Fault(WARNING, f"no reasons are given, since the compiler's report cannot be read: {error}")
