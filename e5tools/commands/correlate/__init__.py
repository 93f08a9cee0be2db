"""`correlate` compares a compiled program with its source: its ports, and for an HWX what it computes.

stated.py      the ports that a source states
ports.py       compares them with those of the compiled program
execution.py   runs an HWX and its source on the same inputs, and judges the results
source.py      the source as a graph that can be run; stand_ins.py replaces its weights that are not at hand
ties.py        finds the tasks that compute each operation
weights.py     compares the weights of those tasks with the source's
"""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from e5tools.commands.correlate.ports import PortMatch, match_ports
from e5tools.commands.correlate.result import DIFFERS, EQUIVALENT, UNDECIDED, Correlation, ExecutionMatch
from e5tools.commands.correlate.stated import Stated, StatusFile, read_stated, status_file, status_ports, with_strides
from e5tools.core.errors import E5Error
from e5tools.core.files import StrPath, is_file, is_folder
from e5tools.core.verdict import judge
from e5tools.hwx.plists import STATUS_NAME
from e5tools.kinds.file import File
from e5tools.kinds.hwx import HwxFile
from e5tools.models.sources import NEARBY, Found, find_source
from e5tools.models.store import SchemaSource, Store

__all__ = ["Correlation", "PortMatch", "correlate"]


def correlate(path: StrPath, source: StrPath | None = None, *, schema: SchemaSource = None) -> Correlation:
    """Match an E5 or HWX to its MIL, or an HWX to its `net.plist`. Without `source`, that is looked for.

    An HWX and its source are also run on the same inputs. A `model.hwx.status.plist` may stand for either side.
    """
    with Store(schema) as store:
        path, source = store.locate(path), source and store.locate(source)
        file = status_file(store, path) or store.main(path)
        if not file.source_names:
            raise file.not_one_of("an E5 or an HWX to correlate")
        recorded = file.recorded_source
        if source is not None and is_folder(source):
            inside = (Path(source, name) for name in ("model.mil", "net.plist"))
            source = next(filter(is_file, inside), None) or _only_source(store, source)
        found = find_source(file, path) if source is None else Found(Path(source), "as given")
        if found is None and file.analytics:
            found = Found(Path(os.path.abspath(file.analytics.path or "")), NEARBY[0])  # noqa: PTH100 - keeps links
        if (
            found is None
            and isinstance(file, HwxFile)
            and is_file(status := Path(file.path or "").with_name(STATUS_NAME))
        ):
            found = Found(Path(os.path.abspath(status)), NEARBY[0])  # noqa: PTH100 - keeps links
        if found is None:
            nor = f", nor at the recorded {recorded}" if recorded else ""
            message = f"its source is not beside it or in its case's folder{nor}; name one with --source"
            raise E5Error(message, path=file.path)
        result = correlate_with(file, found, tasks=True)
        return store.shown(replace(result, warnings=(*result.warnings, *store.passed_over(path))))


def _only_source(store: Store, folder: StrPath) -> str | None:
    """The source of the one model in a folder, which may hold its compiled form too."""
    model = store.folder(folder).only_model()
    return (model.sources[0] if model.compiled and model.sources else store.main(folder)).path


def correlate_with(file: File[Any], found: Found, *, tasks: bool = False) -> Correlation:
    """Compare a file with a source that was found. With `tasks`, an HWX is also executed, which may take a while."""
    if isinstance(file, StatusFile):
        compiled, is_part = status_ports(file.program), True
        warnings = [f"the compiler reports: {error}" for error in file.program.errors]
    else:
        compiled, is_part = file.ports(), file.holds_one_function
        warnings = list(file.program.warnings)
    stated = read_stated(file.store.file(found.path))
    if stated.kind != "mil" and "net.plist" not in file.source_names:
        message = f"expected MIL text: a net.plist or a status file belongs to an HWX, not to {file.title}"
        raise E5Error(message, path=str(found.path))
    ports: list[PortMatch] = []
    if file.analytics:
        try:
            stated = with_strides(stated, read_stated(file.analytics))
        except E5Error as error:
            warnings.append(f"the strides that the compiler states are not compared: {error}")
    partners: dict[str, str | None] = {}
    for name, own in compiled.items():
        other = _source_function(name, stated, len(compiled), Path(file.path or "").parts[-3:-1] if is_part else ())
        partners[name] = other
        if other not in (None, name) and not is_part:
            warnings.append(f"function {name} is compared with the source's {other}")
        ports += match_ports(name, own, stated.functions.get(other or "", ()))
    used = set(partners.values())
    if not is_part or stated.kind != "mil" or used <= {None}:
        for name, unused in stated.functions.items():
            ports += match_ports(name, (), unused) if name not in used else ()
    source = _near(found.path, file.path) if found.how in NEARBY else str(found.path)
    result = Correlation(
        file.path, file.kind, file.synthetic, source, stated.kind, found.how, tuple(ports), tuple(warnings)
    )
    if tasks and isinstance(file, HwxFile) and stated.kind != "status":
        result = _with_tasks(result, file, file.store.file(found.path), partners)
    return replace(result, verdict=judge(failed=not result.ok, undecided=result.not_judged))


def _with_tasks(result: Correlation, file: HwxFile, source: File[Any], partners: dict[str, str | None]) -> Correlation:
    """Add the comparison of an HWX's tasks to the result. `partners` has the source's function for each procedure."""
    from e5tools.commands.correlate.execution import compare_tasks
    from e5tools.kinds.hwx.tensors import hwx_tensors

    procedures = file.procedures
    stored = hwx_tensors(file.program)
    by_name = {tensor.name: tensor for tensor in stored.tensors}
    outcomes = []
    for procedure, tasks in procedures.items():
        names = (f"task{task.index}.{role}" for task in tasks for role in ("weight", "bias", "raw"))
        tensors = {name: by_name[name] for name in names if name in by_name}
        ports = [port for port in result.ports if port.function == procedure]
        # Tasks belong to no procedure where the program's thread cannot be read.
        function = partners.get(procedure) or (next(iter(partners.values())) if len(partners) == 1 else None)
        execution, operations, weights = compare_tasks(file, tasks, tensors, source, function, ports)
        outcomes.append(
            replace(execution, reason=f"{procedure}: {execution.reason}")
            if partners.keys() - {procedure}
            else execution
        )
        result = replace(result, operations=(*result.operations, *operations), weights=(*result.weights, *weights))
    if idle := sorted(partners.keys() - procedures.keys()) or ([] if procedures else ["the program"]):
        outcomes.append(ExecutionMatch(UNDECIDED, None, f"no task of {idle[0]} could be read"))
    worst = max(outcomes, key=lambda item: ((EQUIVALENT, UNDECIDED, DIFFERS).index(item.status), item.error or 0))
    doubts = tuple(item.reason for item in outcomes if item.status == UNDECIDED)
    return replace(result, execution=worst, not_judged=doubts)


def _near(source: Path, program: str | None) -> str:
    """The source's path, relative if the program's is."""
    return str(source) if Path(program or "").is_absolute() else os.path.relpath(source)


def _source_function(name: str, stated: Stated, functions: int, folders: tuple[str, ...]) -> str | None:
    """The source's function for a compiled one. In a bundle, the `folders` above an HWX are named after it."""
    if name in stated.functions:
        return name
    # Enumerated shapes seem to compile to one function each, with names made from the source's.
    if stems := [other for other in stated.functions if name.startswith(f"{other}_")]:
        return max(stems, key=len)
    if named := stated.functions.keys() & folders:
        return min(named)
    if len(stated.functions) != 1:
        return None
    ((only, ports),) = stated.functions.items()
    return only if functions == 1 or any(None in (port.shape or ()) for port in ports) else None
