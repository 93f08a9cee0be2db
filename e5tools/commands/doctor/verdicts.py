"""Holds our reading of a compiled case against two witnesses: its MIL, and the runtime's own descriptors."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import dropwhile
from pathlib import Path
from typing import Any

from e5tools.apple.backend import compiled_file
from e5tools.apple.source import MIL_NAME
from e5tools.commands.correlate import PortMatch, correlate
from e5tools.core.errors import E5Error
from e5tools.core.files import read_or_map
from e5tools.core.text import count, shape_text
from e5tools.e5.program import Operand, Program
from e5tools.mil.dtypes import item_size
from e5tools.mil.parser import parse_mil
from e5tools.models.store import load

DISCOVERY = "a discovery"
Port = tuple[str, str, str]
"""A function, a direction and a name."""


@dataclass(frozen=True)
class Check:
    name: str
    status: str
    """`ok`, `warning`, `failed` or `skipped`."""
    detail: str
    items: tuple[str, ...] = ()
    """What it found, where that is a list: symbols, classes or paths."""


def source_ports(folder: Path) -> list[Port]:
    return [
        (function.name, direction, variable.name)
        for function in parse_mil(read_or_map(folder / MIL_NAME)).functions
        for direction, variables in (("input", function.inputs), ("output", function.outputs))
        for variable in variables
    ]


def judge(
    name: str, folder: Path, descriptors: Sequence[Mapping[str, Any]] | None, expects_ane: bool = True
) -> Iterator[Check]:
    """The checks of the case in `folder`. They need no Mac, so a pack can be judged again anywhere."""
    try:
        if (file := compiled_file(folder)) is None:
            raise E5Error("there is none")
        program = load(file)
        if program.kind != "e5" and program.kind != "hwx":
            raise E5Error(f"it is a file of the kind {program.kind}")
    except E5Error as error:
        yield Check(f"read {name}", "failed", f"cannot read the compiled program: {error.detail}")
        return
    if program.kind == "hwx":
        detail = f"an HWX for {program.target} with {count(program.task_count, 'task')}"
        yield Check(f"read {name}", "warning" if program.warnings else "ok", detail, program.warnings)
    else:
        yield _reading(f"read {name}", program, expects_ane)
    try:
        yield _against_mil(f"MIL {name}", correlate(file, folder / MIL_NAME).ports)
    except E5Error as error:
        yield Check(f"MIL {name}", "failed", error.detail)
    if program.kind == "hwx":
        return
    operands = {operand.id: operand for operand in program.operands}
    ports = {
        (function.name, direction, operands[index].name.removesuffix("@output")): operands[index]
        for function in program.functions
        for direction, index in function.ports
        if index in operands
    }
    if descriptors is not None:
        yield _against_runtime(f"descriptors {name}", ports, descriptors)


def _reading(name: str, program: Program, expects_ane: bool) -> Check:
    kinds = ", ".join(operation.kind for operation in program.operations) or "no operation"
    notes = [*program.warnings]
    if expects_ane and not any(operation.backend == "ane" for operation in program.operations):
        notes.append("nothing runs on the Neural Engine")
    chip = program.platform.chip or f"platform {program.platform.id:#x}"
    detail = f"{'a synthetic' if program.synthetic else 'an'} E5 for {chip} with {kinds}"
    if program.new_slots:
        detail += f"; {DISCOVERY}: it has {count(len(program.new_slots), 'slot')} that the schema lacks"
    return Check(name, "warning" if notes else "ok", detail, (*notes, *program.new_slots))


def _bare(shape: Sequence[int | None] | None) -> tuple[int | None, ...]:
    """The compiler may raise a rank with leading ones."""
    return tuple(dropwhile(lambda extent: extent == 1, shape or ()))


def _against_mil(name: str, ports: Sequence[PortMatch]) -> Check:
    def said(port: PortMatch) -> str:
        remarks = port.problems or (*port.notes, *filter(None, [port.padding]))
        return f"{port.name}: {', '.join(remarks) or ('dense' if port.status == 'match' else port.status)}"

    status = "failed" if not all(port.ok for port in ports) else "warning" if any(p.notes for p in ports) else "ok"
    return Check(name, status, "; ".join(map(said, ports)))


def _against_runtime(name: str, ports: Mapping[Port, Operand], descriptors: Sequence[Mapping[str, Any]]) -> Check:
    wrong, units = [], set()
    for theirs in descriptors:
        if (ours := ports.get((theirs["function"], theirs["direction"], theirs["name"]))) is None:
            wrong.append(f"the {theirs['direction']} {theirs['name']} is not in the E5")
            continue
        # No source says whether the runtime's strides count bytes or elements, so either agrees.
        axes, strides = len(_bare(ours.shape)) or 1, list(ours.strides or ())
        widths = {"bytes": 1, "elements": item_size(ours.dtype) or 1}
        fits = [
            key for key, by in widths.items() if [by * step for step in theirs["strides"][-axes:]] == strides[-axes:]
        ]
        units.update(fits[:1])
        for field, agrees in (
            ("shape", _bare(theirs["shape"]) == _bare(ours.shape)),
            ("strides", bool(fits)),
            ("size", theirs["size"] == ours.size),
        ):
            if not agrees:
                read = getattr(ours, field)
                read = shape_text(read) if isinstance(read, tuple) else read
                wrong.append(f"{ours.name}: the runtime gives the {field} {theirs[field]}, and we read {read}")
    if len(units) > 1:
        wrong.append("the runtime's strides fit as bytes for one port, and as elements for another")
    if wrong:
        return Check(name, "failed", "; ".join(wrong))
    return Check(name, "ok", f"shapes, strides and sizes agree; the runtime's strides count {''.join(units)}")
