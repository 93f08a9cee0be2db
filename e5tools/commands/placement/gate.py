"""`check --require-ane`: the compute that the compiler put off the Neural Engine."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from e5tools.commands.placement.answers import backend_of, why_uncompiled
from e5tools.core.errors import E5Error
from e5tools.core.standing import OBSERVED, UNKNOWN
from e5tools.e5.program import Program
from e5tools.kinds.companions import ANALYTICS
from e5tools.kinds.e5 import E5File
from e5tools.kinds.faults import ERROR, INFO, WARNING, Fault
from e5tools.kinds.file import File
from e5tools.kinds.mil import MilFile
from e5tools.mil.analytics import CHEAPER, CONVERSION, ON_ANE, REFUSED, PlacedOperation, read_answer
from e5tools.mil.program import MilProgram
from e5tools.models.model import Model

_PLACES = {"cpu": "the CPU", "gpu": "the GPU"}


def ane_faults(model: Model) -> Iterator[tuple[str, Fault]]:
    """Each fault with the path of its file. A form that does not say where it runs is not judged."""
    for file in model.programs:
        try:
            yield from ((file.path or "", fault) for fault in _file_faults(file, model))
        except E5Error as error:
            yield file.path or "", Fault(ERROR, error.detail, unreadable=error.path or file.path)


def _file_faults(file: File[Any], model: Model) -> Iterator[Fault]:
    if isinstance(file, E5File):
        yield from _bundle_faults(file.program)
        try:
            if isinstance(file.analytics, MilFile):
                yield from _report_faults(file.analytics.program, {item.name for item in file.program.functions})
        except E5Error as error:
            yield Fault(WARNING, f"no reasons are given, since the compiler's report cannot be read: {error}")
    elif isinstance(file, MilFile) and file.has_answer:
        yield from _report_faults(file.program, set())
    elif isinstance(file, MilFile):
        if reason := "it is not compiled" if file.is_analytics else why_uncompiled(file, model):
            needs = f"--require-ane needs a compiled program or its {ANALYTICS}"
            raise E5Error(
                f"{needs}: this MIL does not say where it will run, as {reason}; `e5dump placement` predicts that"
            )
    elif file.kind != "hwx":  # An HWX is the Neural Engine's own program.
        raise E5Error(f"--require-ane needs a compiled program: {file.title} does not say where it will run")


def _bundle_faults(program: Program) -> Iterator[Fault]:
    """Casts and their like may run anywhere."""
    for operation in program.operations:
        if (backend := backend_of(operation)) not in ("ane", "glue"):
            where = f"runs on {_PLACES[backend]}, not" if backend in _PLACES else "is not known to run"
            yield Fault(ERROR, f"{operation.name} {where} on the Neural Engine", OBSERVED)
    on_ane = {operation.id for operation in program.operations if operation.backend == "ane"}
    for function in program.functions:
        if on_ane.isdisjoint(function.operations):
            yield Fault(ERROR, f"no operation of {function.name} runs on the Neural Engine", OBSERVED)


def _report_faults(program: MilProgram, in_bundle: set[str]) -> Iterator[Fault]:
    """Refusals come first, since they are what moves the rest. The E5 has judged the functions `in_bundle`."""
    for function in program.functions:
        is_open = function.name not in in_bundle
        if not function.has_answer:
            yield Fault(WARNING, f"the compiler does not say where {function.name} runs", UNKNOWN, undecided=is_open)
            continue
        operations = read_answer(function, None).operations
        others = [operation for operation in operations if operation.status not in (ON_ANE, CONVERSION)]
        if not any(operation.status == ON_ANE for operation in operations):
            yield Fault(ERROR, f"no operation of {function.name} runs on the Neural Engine", OBSERVED)
        for operation in sorted(others, key=lambda operation: operation.status != REFUSED):
            name = " ".join(filter(None, (operation.kind, operation.name)))
            message, is_cast = f"{name} of {function.name} {_whereabouts(operation)}", operation.kind == "cast"
            undecided = is_open and operation.standing == UNKNOWN and not is_cast
            yield Fault(INFO if is_cast else ERROR, message, operation.standing, undecided=undecided)


def _whereabouts(operation: PlacedOperation) -> str:
    if operation.selected is None:
        where = "has no backend selected"
    else:
        place = _PLACES.get(operation.backend, "another backend")
        where = f"runs on {place} ({operation.selected}), not on the Neural Engine"
    if operation.status == CHEAPER:
        return f"{where}: it could run there, but the compiler found this cheaper"
    return f"{where}: {operation.reason or 'the compiler gives no reason'}"
