"""`check --require-ane`: the faults in where the compiler put a model, by the rules of `placement`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from e5tools.commands.placement.assess import Located, assess, conclude
from e5tools.commands.placement.bundles import bundle_answers
from e5tools.commands.placement.result import (
    CHEAPER,
    EDGE,
    ELSEWHERE,
    FAILS,
    ON_ANE,
    REFUSED,
    UNDECIDED,
    PlacedOperation,
)
from e5tools.commands.placement.rules import chip_named
from e5tools.commands.placement.sources import why_uncompiled
from e5tools.core.errors import E5Error
from e5tools.core.standing import OBSERVED, UNKNOWN
from e5tools.core.verdict import FAILED, NOT_JUDGED
from e5tools.kinds.companions import ANALYTICS
from e5tools.kinds.e5 import E5File
from e5tools.kinds.faults import ERROR, INFO, WARNING, Fault
from e5tools.kinds.file import File
from e5tools.kinds.mil import MilFile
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
    located: list[Located] = []
    if isinstance(file, E5File):
        try:
            located = _reported(file.analytics) if isinstance(file.analytics, MilFile) else []
        except E5Error as error:
            yield Fault(WARNING, f"no reasons are given, since the compiler's report cannot be read: {error}")
        located = [*located, *bundle_answers(file, located)]
        if not located:
            yield Fault(WARNING, "it has no function, so nothing is known to run there", UNKNOWN, undecided=True)
    elif isinstance(file, MilFile) and file.has_answer:
        located = _reported(file)
        for function in (function for function in file.program.functions if not function.has_answer):
            yield Fault(WARNING, f"the compiler does not say where {function.name} runs", UNKNOWN, undecided=True)
    elif isinstance(file, MilFile):
        if reason := "it is not compiled" if file.is_analytics else why_uncompiled(file, model):
            needs = f"--require-ane needs a compiled program or its {ANALYTICS}"
            cure = "`e5dump placement` predicts that, and gives a verdict by the same rules"
            raise E5Error(f"{needs}: this model does not say where it will run, as {reason}; {cure}")
    elif file.kind != "hwx":  # An HWX is the Neural Engine's own program.
        raise E5Error(f"--require-ane needs a compiled program: {file.title} does not say where it will run")
    for item in located:
        yield from _function_faults(item)


def _reported(report: MilFile) -> list[Located]:
    from e5tools.commands.placement.answers import report_answers  # This imports numpy, which an E5 does not need.

    return report_answers(report, chip_named(None))


def _function_faults(located: Located) -> Iterator[Fault]:
    function = conclude(assess(located), located.work, {})
    if function.verdict == NOT_JUDGED:
        yield Fault(WARNING, f"{function.name}: {function.why}", UNKNOWN, undecided=True)
    if function.verdict == FAILED and not any(operation.outcome == ON_ANE for operation in function.operations):
        yield Fault(ERROR, f"no operation of {function.name} runs on the Neural Engine", OBSERVED)
    severities = {FAILS: ERROR, EDGE: INFO, UNDECIDED: WARNING}
    # Refusals come first, since they are what moves the rest.
    for operation in sorted(function.operations, key=lambda operation: operation.status != REFUSED):
        if severity := severities.get(operation.outcome):
            yield Fault(severity, _message(operation, function.name), operation.standing)


def _message(operation: PlacedOperation, function: str) -> str:
    if operation.status == ELSEWHERE:  # An E5 gives no reason, and the name holds the function and the kind.
        return f"{operation.name} runs on {_PLACES[operation.backend]}, not on the Neural Engine"
    return f"{' '.join(filter(None, (operation.kind, operation.name)))} of {function} {_whereabouts(operation)}"


def _whereabouts(operation: PlacedOperation) -> str:
    if operation.selected is None:
        where = "has no backend selected"
    elif not operation.is_off:
        return "is not known to run on the Neural Engine"
    else:
        place = _PLACES.get(operation.backend, "another backend")
        where = f"runs on {place} ({operation.selected}), not on the Neural Engine"
    if operation.edge:
        return f"{where}, which does no harm at the model's edge ({operation.role})"
    if operation.status == CHEAPER:
        return f"{where}: it could run there, but the compiler found this cheaper"
    return f"{where}: {operation.reason or 'the compiler gives no reason'}"
