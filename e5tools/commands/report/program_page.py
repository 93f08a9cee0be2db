"""The data of a program's page."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import PurePath
from typing import Any

from e5tools.commands.correlate.ports import PortMatch, compiled_side
from e5tools.commands.report.excerpt import Excerpt
from e5tools.commands.report.fields import fields_data
from e5tools.commands.report.pages import WRITTEN_BY_US, ProgramPage
from e5tools.commands.report.privacy import Gate
from e5tools.commands.weights import Weights
from e5tools.core.errors import LimitError
from e5tools.core.files import decode_text
from e5tools.core.terminal import BACKEND_NAMES
from e5tools.core.text import count, shape_text, size_text
from e5tools.kinds.companions import PROBLEMS
from e5tools.kinds.facts import Facts
from e5tools.kinds.graph import Graphs, Labelled
from e5tools.mil.listing import program_lines
from e5tools.mil.program import MilProgram, Variable

_MAX_TENSORS, _SHOWN_USERS = 20_000, 3


def weights_data(weights: Weights) -> dict[str, Any]:
    whole, largest = weights.stored_bytes or 1, weights.tensors[0].stored_bytes or 1
    return {
        "total": f"{size_text(weights.stored_bytes)} in {count(len(weights.tensors), 'tensor')}",
        "encodings": [
            {
                "name": total.encoding,
                "about": f"{count(total.count, 'tensor')}, {size_text(total.dense_bytes)} when decompressed",
                "size": size_text(total.stored_bytes),
                "share": round(100 * total.stored_bytes / whole, 1),
            }
            for total in weights.encodings
        ],
        "tensors": [
            {
                "name": tensor.name,
                "type": f"{tensor.dtype or 'unknown type'} {shape_text(tensor.shape[:16])}",
                "encoding": tensor.encoding,
                "size": size_text(tensor.stored_bytes),
                "share": round(100 * tensor.stored_bytes / largest, 1),
                "users": [*tensor.used_by[:_SHOWN_USERS], *["…"] * (len(tensor.used_by) > _SHOWN_USERS)],
                "note": tensor.note,
            }
            for tensor in weights.tensors[:_MAX_TENSORS]
        ],
    }


_STATUSES = {"missing": "only in the source", "extra": "not in the source"}
_LINE_LENGTH, _MAX_LINES = 600, 100_000


def program_data(page: ProgramPage, excerpt: Excerpt | None, gate: Gate) -> dict[str, Any]:
    file, graphs = page.file, Graphs()
    if page.readable:
        file.draw(graphs)
    backends = Counter(item["backend"] for f in graphs.functions for item in f["operations"])
    kind = page.bytes.kind if page.bytes else page.file.kind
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
            "functions": graphs.functions,
            "tensors": graphs.tensors,
            "pictures": graphs.pictures,
            "ports": [
                *(_source_ports(file.program) if page.readable and file.kind == "mil" else _compiled_ports(page))
            ],
            "weights": page.weights and weights_data(page.weights),
            "source": _source_lines(page.mil, gate) if page.mil else None,
            "bytes": fields_data(excerpt, file.field_groups() if page.readable else {}, _diff_facts(page), gate)
            if excerpt
            else None,
        },
    }


def _figures(page: ProgramPage) -> Labelled:
    if page.readable:
        yield from page.file.figures()
    elif page.findings[0].severity == "error":
        yield "state", "damaged"
    if page.weights and page.file.kind == "hwx":
        yield "weights and tables", size_text(page.weights.stored_bytes)
    if page.correlation:
        ports = page.correlation.ports
        yield "ports agree with the source", f"{sum(port.ok for port in ports):,} of {len(ports):,}"
    if page.bytes:
        # Rounded down, so that 100% means every byte.
        yield f"of {size_text(len(page.bytes.data))} explained", f"{int(page.bytes.explained * 1000) / 10:g}%"


def _facts(page: ProgramPage) -> Labelled:
    yield "file", page.path
    if page.readable:
        yield "recorded source", page.file.recorded_source
    if page.correlation:
        yield "compared with", f"{page.correlation.source} ({page.correlation.found})"
    yield from page.file.details() if page.readable else ()
    for path, status, size in page.companions:
        yield "companion", f"{path} ({PROBLEMS.get(status) or size_text(size or 0)})"


def _notices(page: ProgramPage, excerpt: Excerpt | None) -> Iterator[tuple[str, str]]:
    damage = excerpt.found.damage if excerpt and not page.readable else ()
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
        said.update(page.file.program.warnings)
        yield from (("warning", warning) for warning in page.correlation.warnings if warning not in said)


def source_text(source: MilProgram) -> str:
    return decode_text(source.data) if source.form == "text" else "\n".join(program_lines(source))


def _source_lines(source: MilProgram, gate: Gate) -> list[str]:
    lines = source_text(source).rstrip("\n").split("\n")
    shown = [gate.text(line.replace("\t", "    "), _LINE_LENGTH) for line in lines[:_MAX_LINES]]
    return shown + [f"… and {count(len(lines) - _MAX_LINES, 'more line')}"] * (len(lines) > _MAX_LINES)


def _source_ports(program: MilProgram) -> Iterator[dict[str, Any]]:
    for function in program.functions:
        for direction, variables in (("input", function.inputs), ("output", function.outputs)):
            for item in variables:
                port = {"function": function.name, "name": item.name, "stated": str(item.type), "line": item.line}
                yield port | {"direction": "inout" if item.is_state else direction}


def _diff_facts(page: ProgramPage) -> Facts:
    """The names by which `diff` calls the fields of an E5, so that the search finds them too."""
    with suppress(LimitError):  # `diff` refuses such a file, and so prints no paths for it.
        return page.file.facts() if page.readable and page.file.kind == "e5" else Facts()
    return Facts()


def _compiled_ports(page: ProgramPage) -> Iterator[dict[str, Any]]:
    """The ports of a compiled program, beside those of its source."""
    declared = _declarations(page.mil) if page.mil else {}
    for match in page.correlation.ports if page.correlation else _uncompared(page):
        row: dict[str, Any] = {"function": match.function, "name": match.name, "direction": match.direction}
        if match.matched_by or match.source_name is None:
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
    for function, ports in page.file.ports().items() if page.readable else ():
        yield from (compiled_side(function, port, "") for port in ports)


def _typed(dtype: str | None, shape: Sequence[int | None] | None) -> str:
    return "not a tensor" if shape is None else f"{dtype or 'unknown type'} {shape_text(shape)}"


def _declarations(source: MilProgram) -> dict[tuple[str | None, str], Variable]:
    """By function and name. A compiled function may have another name, so a lone source function is under None."""
    only = len(source.functions) == 1
    return {
        (None if only else function.name, variable.name): variable
        for function in source.functions
        for variable in (*function.outputs, *function.inputs)
    }
