"""What the compiler did with a model, as its E5 and its `analytics.mil` state it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from e5tools.commands.placement.assess import Located, with_segments
from e5tools.commands.placement.edges import Link, Work
from e5tools.commands.placement.result import (
    COMPILER,
    CONVERSION,
    ELSEWHERE,
    ON_ANE,
    REFUSED,
    UNDECIDED,
    FunctionPlacement,
    PlacedOperation,
)
from e5tools.core.frozen import FrozenMap
from e5tools.core.standing import OBSERVED, UNKNOWN
from e5tools.e5.names import BACKENDS
from e5tools.e5.program import Operand, Operation
from e5tools.e5.schema import layout_of
from e5tools.kinds.e5 import E5File
from e5tools.kinds.mil import MilFile
from e5tools.mil.analytics import placed
from e5tools.mil.program import Function, is_constant

_LOOKUP_OR_MORE = (
    "it takes only integers, so it may be an embedding lookup, but an E5 does not say what else it computes; "
    "an analytics.mil or a compute plan does"
)


def compiler_answers(report: MilFile) -> list[FunctionPlacement]:
    """The functions of an `analytics.mil` for which the compiler chose backends, without a verdict."""
    return [
        with_segments(FunctionPlacement(function.name, report.path, COMPILER, tuple(reported_operations(function))))
        for function in report.program.functions
        if function.has_answer
    ]


def reported_operations(function: Function) -> Iterator[PlacedOperation]:
    """The compiler's answer for each operation of a function in an `analytics.mil`."""
    for operation in function.all_operations():
        if not is_constant(operation.kind):
            choice, name = placed(operation), operation.outputs[0].name if operation.outputs else None
            standing = OBSERVED if choice.selected or choice.status == REFUSED else UNKNOWN
            yield PlacedOperation(name, operation.kind, line=operation.line, standing=standing, **choice._asdict())


def bundle_answers(file: E5File, reported: Sequence[Located] = ()) -> Iterator[Located]:
    """What an E5 itself says. Each of its operations is a whole run of MIL operations on one backend.

    A function is left out if the compiler's report, in `reported`, accounts for every backend that it uses.
    """
    operations = {operation.id: operation for operation in file.program.operations}
    operands = {operand.id: operand for operand in file.program.operands}
    covered = {item.function.name: {own.backend for own in item.function.operations} for item in reported}
    # An operation that no function lists is not passed over: it is judged with the first function.
    listed = {id for function in file.program.functions for id in function.operations}
    strays = [id for id in operations if id not in listed]
    for function in file.program.functions:
        own, strays = [operations[id] for id in (*function.operations, *strays) if id in operations], []
        places = tuple(map(_placed, own))
        if function.name in covered and {item.backend for item in places if item.is_off} <= covered[function.name]:
            continue
        inputs = [operands[id] for id in function.inputs if id in operands]
        shapes = FrozenMap({operand.name: operand.shape or () for operand in inputs})
        work = tuple(_work(own, places, operands, {operand.id for operand in inputs if _is_integer(operand)}))
        yield Located(FunctionPlacement(function.name, file.path, COMPILER, places, shapes), work)


def backend_of(operation: Operation) -> str:
    """Where an operation runs. That is the Neural Engine only if neither its name nor its opcode says otherwise."""
    by_opcode = BACKENDS.get(layout_of(None).opcodes.get(operation.opcode, ""))
    return by_opcode if by_opcode in ("cpu", "gpu") else operation.backend


def _placed(operation: Operation) -> PlacedOperation:
    backend = backend_of(operation)
    status = {"ane": ON_ANE, "glue": CONVERSION, "unknown": UNDECIDED}.get(backend, ELSEWHERE)
    return PlacedOperation(
        operation.name,
        operation.kind,
        status,
        True if status == ON_ANE else None,
        selected=operation.kind,
        backend="unknown" if backend == "glue" else backend,
        standing=UNKNOWN if status == UNDECIDED else OBSERVED,
    )


def _is_integer(operand: Operand) -> bool:
    return "int" in (operand.dtype or "")


def _work(
    operations: Sequence[Operation],
    places: Sequence[PlacedOperation],
    operands: Mapping[int, Operand],
    integers: set[int],
) -> Iterator[Work]:
    """The flow of data between an E5's operations. `integers` are the function's integer inputs."""
    made_by: dict[int, int] = {}
    uses_ane = any(place.status == ON_ANE for place in places)
    for index, (operation, place) in enumerate(zip(operations, places, strict=True)):
        taken = [operands[id] for id in (*operation.inputs, *operation.inouts) if id in operands]
        links = tuple(Link(made_by[item.id], item.name, item.size) for item in taken if item.id in made_by)
        may_look_up = uses_ane and bool(taken) and all(item.id in integers for item in taken)
        is_run = place.status != CONVERSION
        yield Work(links, None, is_run, _LOOKUP_OR_MORE if may_look_up else None)
        made_by |= dict.fromkeys((*operation.outputs, *operation.inouts), index)
        integers.update(operation.outputs if may_look_up and not is_run else ())
