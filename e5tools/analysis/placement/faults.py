"""`check --require-ane`, from the compiler's own answer."""

from __future__ import annotations

from collections.abc import Iterator

from e5tools.analysis.faults import ERROR, INFO, WARNING, Fault
from e5tools.analysis.placement.answer import read_answer
from e5tools.analysis.placement.model import CHEAPER, CONVERSION, ON_ANE, REFUSED, PlacedOperation
from e5tools.mil.model import MilProgram, has_answer
from e5tools.standing import OBSERVED, UNKNOWN

_PLACES = {"cpu": "the CPU", "gpu": "the GPU"}


def placement_faults(program: MilProgram) -> Iterator[Fault]:
    """Refusals first, since they are what moves the rest. A cast may run anywhere, as in an E5."""
    for function in program.functions:
        if not has_answer(function):
            yield Fault(WARNING, f"the compiler does not say where {function.name} runs", UNKNOWN)
            continue
        operations = read_answer(function, None).operations
        others = [operation for operation in operations if operation.status not in (ON_ANE, CONVERSION)]
        if not any(operation.status == ON_ANE for operation in operations):
            yield Fault(ERROR, f"no operation of {function.name} runs on the Neural Engine", OBSERVED)
        for operation in sorted(others, key=lambda operation: operation.status != REFUSED):
            name = " ".join(filter(None, (operation.kind, operation.name)))
            message = f"{name} of {function.name} {_whereabouts(operation)}"
            yield Fault(INFO if operation.kind == "cast" else ERROR, message, operation.standing)


def _whereabouts(operation: PlacedOperation) -> str:
    if operation.selected is None:
        where = "has no backend selected"
    else:
        place = _PLACES.get(operation.backend, "another backend")
        where = f"runs on {place} ({operation.selected}), not on the Neural Engine"
    if operation.status == CHEAPER:
        return f"{where}: it could run there, but the compiler found this cheaper"
    return f"{where}: {operation.reason or 'the compiler gives no reason'}"
