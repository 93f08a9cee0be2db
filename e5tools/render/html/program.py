"""The data of a program's page."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import PurePath
from typing import Any

from e5tools.analysis.correlate import PortMatch, compiled_ports
from e5tools.analysis.correlate.ports import compiled_side
from e5tools.analysis.report.model import ProgramPage
from e5tools.e5.model import Function, Operand, Operation
from e5tools.e5.names import OBSERVED_CHIPS, SOURCE_KEY, SYNTHETIC_KEY
from e5tools.files import decode_text
from e5tools.mil.model import MilProgram, Variable
from e5tools.render.html.excerpt import Excerpt
from e5tools.render.html.fields import fields_data
from e5tools.render.html.graph import Graphs
from e5tools.render.html.privacy import Gate
from e5tools.render.html.wording import WRITTEN_BY_US, figure
from e5tools.render.marks import BACKEND_NAMES
from e5tools.text import count, shape_text, size_text

_LINE_LENGTH, _MAX_LINES = 600, 100_000
_STATUSES = {"missing": "only in the source", "extra": "not in the source"}


def program_data(page: ProgramPage, excerpt: Excerpt | None, gate: Gate) -> dict[str, Any]:
    program = page.program
    graphs = Graphs(program) if program else None
    backends = Counter(item["backend"] for f in (graphs.functions if graphs else ()) for item in f["operations"])
    kind = program.kind if program else page.bytes.kind if page.bytes else ""
    return {
        "label": page.label,
        "badge": "FlatBuffer" if kind == "flatbuffer" else kind.upper(),
        "mark": f"This file was {WRITTEN_BY_US}." if page.synthetic else None,
        "figures": [(name, value) for name, value in _figures(page) if value],
        "facts": [(name, value) for name, value in _facts(page) if value],
        "notices": [{"severity": severity, "text": text} for severity, text in _notices(page, excerpt)],
        "legend": [
            {"backend": backend, "text": BACKEND_NAMES.get(backend, "operations, without constants"), "count": uses}
            for backend, uses in backends.most_common()
        ],
        "no_source": page.no_source,
        "compared": page.correlation and ("MIL" if page.correlation.source_kind == "mil" else "net.plist"),
        "data": {
            "functions": graphs.functions if graphs else [],
            "tensors": graphs.tensors if graphs else [],
            "pictures": graphs.pictures if graphs else [],
            "ports": list(_ports(page)),
            "source": _source_lines(page.mil, gate) if page.mil else None,
            "bytes": fields_data(excerpt, _records(page), gate) if excerpt else None,
        },
    }


def _figures(page: ProgramPage) -> Iterator[tuple[str, str | None]]:
    program = page.program
    if program is None:
        yield "state", "damaged" if page.findings[0].severity == "error" else None
    elif program.kind == "e5":
        chip, number = program.platform.chip, program.platform.id
        inferred = ", name inferred" if chip and number not in OBSERVED_CHIPS else ""
        yield f"chip {number:#x}{inferred}", chip or "unknown"
        yield figure(len(program.operations), "operation")
        yield figure(len(program.operands), "tensor")
    elif program.kind == "hwx":
        yield "chip", program.target or f"subtype {program.subtype}"
        yield figure(program.task_count, "task")
        yield "weights and tables", size_text(sum(kernel.size for kernel in program.kernels))
    else:
        yield "version", program.version
        yield "operations, with constants", f"{sum(function.operation_count for function in program.functions):,}"
        yield "file", size_text(len(program.data))
    if page.correlation:
        ports = page.correlation.ports
        yield "ports agree with the source", f"{sum(port.ok for port in ports):,} of {len(ports):,}"
    if page.bytes:
        # Rounded down, so that 100% means every byte.
        yield f"of {size_text(len(page.bytes.data))} explained", f"{int(page.bytes.explained * 1000) / 10:g}%"


def _facts(page: ProgramPage) -> Iterator[tuple[str, str | None]]:
    program = page.program
    yield "file", page.path
    if program and program.kind != "mil":
        yield "recorded source", program.source
    if page.correlation:
        yield "compared with", f"{page.correlation.source} ({page.correlation.found})"
    if program and program.kind == "hwx":
        yield "compiler", program.compiler
    elif program and program.kind != "hwx":
        yield from (item for item in program.build_info.items() if item[0] not in (SOURCE_KEY, SYNTHETIC_KEY))
    if program and program.kind == "e5":
        yield "format version", "{}.{}".format(*program.version)
        yield "slots that the schema lacks", ", ".join(program.new_slots)
    for companion in page.companions:
        absent = "not followed" if companion.status == "outside" else "missing"
        yield "companion", f"{companion.path} ({absent if companion.size is None else size_text(companion.size)})"


def _notices(page: ProgramPage, excerpt: Excerpt | None) -> Iterator[tuple[str, str]]:
    damage = excerpt.found.damage if excerpt and page.program is None else ()
    if excerpt and any(excerpt.hides(region.offset, region.offset + region.size) for region in damage):
        # The reader's message would give the bytes that misled it, as a number.
        yield "error", "the file is damaged within bytes that are redacted"
        return
    said = {finding.message for finding in page.findings}
    yield from ((finding.severity, finding.message) for finding in page.findings)
    if page.correlation:
        if wrong := sum(not port.ok for port in page.correlation.ports):
            source = PurePath(page.correlation.source).name
            yield "error", f"{count(wrong, 'port does', 'ports do')} not agree with {source}"
        said.update(page.program.warnings if page.program else ())
        yield from (("warning", warning) for warning in page.correlation.warnings if warning not in said)


def _records(page: ProgramPage) -> dict[str, str]:
    program = page.program
    if program is None or program.kind != "e5":
        return {}
    groups: dict[str, Sequence[Operand | Operation | Function]] = {
        "(operands)": program.operands,
        "(operations)": program.operations,
        "(functions)": program.functions,
    }
    return {name: group for group, items in groups.items() for i in items for name in (i.name, f"{i.name}#{i.id}")}


def _typed(dtype: str | None, shape: Sequence[int | None] | None) -> str:
    return "not a tensor" if shape is None else f"{dtype or 'unknown type'} {shape_text(shape)}"


def _ports(page: ProgramPage) -> Iterator[dict[str, Any]]:
    program = page.program
    if program is None:
        return
    if program.kind == "mil":
        for function in program.functions:
            for direction, variables in (("input", function.inputs), ("output", function.outputs)):
                for item in variables:
                    port = {"function": function.name, "name": item.name, "stated": str(item.type), "line": item.line}
                    yield port | {"direction": "inout" if item.is_state else direction}
        return
    declared = _declarations(page.mil) if page.mil else {}
    for match in page.correlation.ports if page.correlation else _uncompared(page):
        row: dict[str, Any] = {"function": match.function, "name": match.name, "direction": match.direction}
        if match.status != "missing":
            row["compiled"] = _typed(match.dtype, match.shape)
        if match.strides is not None:
            row["layout"] = f"strides {shape_text(match.strides)}, {match.size:,} B"
        if match.source_name is not None:
            variable = declared.get((match.function, match.source_name)) or declared.get((None, match.source_name))
            stated = variable.type if variable else _typed(match.source_dtype, match.source_shape)
            row |= {"stated": f"{stated} {match.source_name}", "line": variable and variable.line}
        how = "matched by position" if match.matched_by == "position" else _STATUSES.get(match.status)
        notes = [note for note in (how, *match.problems, match.padding, *match.notes) if note]
        yield row | {"status": match.status, "notes": notes}


def _uncompared(page: ProgramPage) -> Iterator[PortMatch]:
    assert page.program is not None and page.program.kind != "mil"
    for function, ports in compiled_ports(page.program):
        yield from (compiled_side(function, port, "") for port in ports)


def _declarations(source: MilProgram) -> dict[tuple[str | None, str], Variable]:
    """By function and name. A compiled function may have another name, so a lone source function is under None."""
    only = len(source.functions) == 1
    return {
        (None if only else function.name, variable.name): variable
        for function in source.functions
        for variable in (*function.outputs, *function.inputs)
    }


def _source_lines(source: MilProgram, gate: Gate) -> list[str]:
    lines = decode_text(source.data).rstrip("\n").split("\n")
    shown = [gate.text(line.replace("\t", "    "), _LINE_LENGTH) for line in lines[:_MAX_LINES]]
    return shown + [f"… and {count(len(lines) - _MAX_LINES, 'more line')}"] * (len(lines) > _MAX_LINES)
