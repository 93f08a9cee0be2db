"""`correlate`: each port of a compiled program beside what its source says."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from e5tools.analysis.correlate.ports import CompiledPort, PortMatch, match_ports
from e5tools.analysis.correlate.stated import Stated, read_stated
from e5tools.e5.model import Program
from e5tools.errors import E5Error
from e5tools.files import StrPath, is_file, is_folder
from e5tools.store.loading import SchemaSource, load
from e5tools.store.sources import NEARBY, Found, find_source

if TYPE_CHECKING:
    from e5tools.hwx.model import HwxProgram

__all__ = ["Correlation", "PortMatch", "correlate"]


@dataclass(frozen=True)
class Correlation:
    path: str | None
    kind: str
    synthetic: bool
    source: str
    source_kind: str
    """`mil` or `plist`."""
    found: str
    """How the source was found."""
    ports: tuple[PortMatch, ...]
    warnings: tuple[str, ...]

    @property
    def ok(self) -> bool:
        return all(port.ok for port in self.ports)


def correlate(path: StrPath, source: StrPath | None = None, *, schema: SchemaSource = None) -> Correlation:
    """Match an E5 or HWX to its MIL, or an HWX to its `net.plist`. Without `source`, that is looked for."""
    program = load(path, schema=schema)
    if program.kind != "e5" and program.kind != "hwx":
        raise E5Error(f"expected an E5 or an HWX to correlate, found {program.kind.upper()}", path=program.path)
    if source is None:
        found = find_source(program.path or path, program.kind, program.source, path)
    elif is_folder(source):
        inside = (Path(source, name) for name in ("model.mil", "net.plist"))
        found = Found(next(filter(is_file, inside), Path(source)), "as given")
    else:
        found = Found(Path(source), "as given")
    if found is None:
        recorded = f", nor at the recorded {program.source}" if program.source else ""
        message = f"its source is not beside it or in its case's folder{recorded}; name one with --source"
        raise E5Error(message, path=program.path)
    return correlate_with(program, found)


def correlate_with(program: Program | HwxProgram, found: Found) -> Correlation:
    stated = read_stated(found.path)
    if program.kind == "e5" and stated.kind == "plist":
        raise E5Error("expected MIL text: a net.plist is the source of an HWX, not of an E5", path=str(found.path))
    ports: list[PortMatch] = []
    warnings = list(program.warnings)
    compiled = dict(compiled_ports(program))
    used = set()
    for name, own in compiled.items():
        other = _source_function(name, program, stated, len(compiled))
        used.add(other)
        if other not in (None, name) and program.kind == "e5":
            warnings.append(f"function {name} is compared with the source's {other}")
        ports += match_ports(name, own, stated.functions.get(other or "", ()))
    # An HWX holds the code of one function, so the source's others are not missing from it.
    if program.kind == "e5" or stated.kind == "plist" or used <= {None}:
        for name, unused in stated.functions.items():
            ports += match_ports(name, (), unused) if name not in used else ()
    synthetic = program.kind == "e5" and program.synthetic
    source = _near(found.path, program.path) if found.how in NEARBY else str(found.path)
    return Correlation(
        program.path, program.kind, synthetic, source, stated.kind, found.how, tuple(ports), tuple(warnings)
    )


def _near(source: Path, program: str | None) -> str:
    """The source's path, relative if the program's is."""
    return str(source) if Path(program or "").is_absolute() else os.path.relpath(source)


def compiled_ports(program: Program | HwxProgram) -> Iterator[tuple[str, list[CompiledPort]]]:
    if program.kind == "e5":
        operands = {operand.id: operand for operand in program.operands}
        for function in program.functions:
            ports = [(direction, operands[id]) for direction, id in function.ports if id in operands]
            yield function.name, [CompiledPort(operand.name, direction, operand) for direction, operand in ports]
    else:
        procedures: dict[str, list[CompiledPort]] = {}
        for port in program.ports:
            procedures.setdefault(port.procedure, []).append(CompiledPort(port.name, port.direction, port))
        yield from procedures.items()


def _source_function(name: str, program: Program | HwxProgram, stated: Stated, functions: int) -> str | None:
    if name in stated.functions:
        return name
    # Enumerated shapes seem to compile to one function each, with names made from the source's.
    if stems := [other for other in stated.functions if name.startswith(f"{other}_")]:
        return max(stems, key=len)
    if program.kind == "hwx" and (folders := stated.functions.keys() & Path(program.path or "").parts[-3:-1]):
        return min(folders)
    if len(stated.functions) != 1:
        return None
    ((only, ports),) = stated.functions.items()
    return only if functions == 1 or any(None in (port.shape or ()) for port in ports) else None
