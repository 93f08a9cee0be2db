"""Gathers the data of a program's page from its sections."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from pathlib import PurePath

from e5tools.commands.correlate.result import DIFFERS
from e5tools.commands.report.excerpt import Excerpt
from e5tools.commands.report.fields import fields_data
from e5tools.commands.report.pages import WRITTEN_BY_US, ProgramPage
from e5tools.commands.report.placement_section import placement_data, placement_figures, placement_notices
from e5tools.commands.report.ports_section import ports_data
from e5tools.commands.report.privacy import Gate
from e5tools.commands.report.tasks_section import tasks_data
from e5tools.commands.weights import Weights
from e5tools.commands.weights.command import doubt_text, encoding_text
from e5tools.core.errors import LimitError
from e5tools.core.files import decode_text
from e5tools.core.text import count, shape_text, size_text
from e5tools.kinds.companions import PROBLEMS
from e5tools.kinds.facts import Facts
from e5tools.kinds.graph import Graphs, Item, Labelled
from e5tools.mil.listing import program_lines
from e5tools.mil.program import MilProgram

_MAX_TENSORS, _MAX_LINES, _LINE_LENGTH = 20_000, 100_000, 600


def program_data(page: ProgramPage, excerpt: Excerpt | None, gate: Gate) -> Item:
    file, graphs = page.file, Graphs()
    if page.readable:
        file.draw(graphs)
    data: Item = {
        "functions": graphs.functions,
        "tensors": graphs.tensors,
        "pictures": graphs.pictures,
        "placement": placement_data(page.placement, graphs, gate) if page.placement else [],
        "simulation": None,
        "tasks": tasks_data(page.tasks, page.correlation, graphs, excerpt) if page.tasks and excerpt else None,
        "ports": ports_data(page),
        "weights": page.weights and _weights_data(page.weights),
        "source": _source_lines(page.mil, gate) if page.mil else None,
        "bytes": None,
    }
    if page.simulation:
        from e5tools.commands.report.simulation_section import simulation_data

        data["simulation"] = simulation_data(page.simulation, graphs, file.kind == "hwx")
    if excerpt:
        groups = file.field_groups() if page.readable else {}
        data["bytes"] = fields_data(excerpt, groups, _diff_facts(page), page.tasks, gate)
    kind = page.bytes.kind if page.bytes else page.file.kind
    return {
        "label": page.label,
        "badge": "FlatBuffer" if kind == "flatbuffer" else kind.upper(),
        "mark": f"This file was {WRITTEN_BY_US}." if page.synthetic else None,
        "figures": [(name, value) for name, value in _figures(page) if value],
        "facts": [(name, value) for name, value in _facts(page) if value],
        "notices": [{"severity": severity, "text": text} for severity, text in _notices(page, excerpt)],
        "placement_notices": placement_notices(page.placement, page.path, _said(page)) if page.placement else [],
        "no_source": page.no_source,
        "compared": page.correlation and ("MIL" if page.correlation.source_kind == "mil" else "net.plist"),
        "data": data,
    }


def _figures(page: ProgramPage) -> Labelled:
    if page.readable:
        yield from page.file.figures()
    elif page.findings[0].severity == "error":
        yield "state", "damaged"
    if page.placement:
        yield from placement_figures(page.placement)
    if page.weights and page.file.kind == "hwx":
        yield "weights and tables", size_text(page.weights.stored_bytes)
    if page.correlation:
        ports = page.correlation.ports
        yield "ports agree with the source", f"{sum(port.ok for port in ports):,} of {len(ports):,}"
    if page.bytes:
        # The share is rounded down, so that 100% means every byte.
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
    yield from ((finding.severity, finding.message) for finding in page.findings)
    if page.correlation and (wrong := sum(not port.ok for port in page.correlation.ports)):
        source = PurePath(page.correlation.source).name
        yield "error", f"{count(wrong, 'port does', 'ports do')} not agree with {source}"
    if page.correlation and page.correlation.execution and page.correlation.execution.status == DIFFERS:
        yield "error", f"the tasks do not compute what {PurePath(page.correlation.source).name} says"
    yield from (("not judged", doubt) for doubt in (page.simulation.not_judged if page.simulation else ()))
    said, results = _said(page), (result for result in (page.correlation, page.simulation) if result)
    warnings = dict.fromkeys(warning for result in results for warning in result.warnings)
    yield from (("warning", warning) for warning in warnings if warning not in said)


def _said(page: ProgramPage) -> set[str]:
    """The findings and the reader's warnings, which are at the top of the page. Each command repeats the latter."""
    return {*(finding.message for finding in page.findings), *(page.file.program.warnings if page.readable else ())}


def _weights_data(weights: Weights) -> Item:
    whole, largest = weights.stored_bytes or 1, weights.tensors[0].stored_bytes or 1
    cut = f", of which the largest {_MAX_TENSORS:,} are listed" if weights.tensors[_MAX_TENSORS:] else ""
    return {
        "total": f"{size_text(weights.stored_bytes)} in {count(len(weights.tensors), 'tensor')}{cut}",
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
                "encoding": encoding_text(tensor),
                "size": size_text(tensor.stored_bytes),
                "share": round(100 * tensor.stored_bytes / largest, 1),
                "users": tensor.used_by,
                "note": doubt_text(tensor),
            }
            for tensor in weights.tensors[:_MAX_TENSORS]
        ],
    }


def source_text(source: MilProgram) -> str:
    return decode_text(source.data) if source.form == "text" else "\n".join(program_lines(source))


def _source_lines(source: MilProgram, gate: Gate) -> list[str]:
    lines = source_text(source).rstrip("\n").split("\n")
    shown = [gate.text(line.replace("\t", "    "), _LINE_LENGTH) for line in lines[:_MAX_LINES]]
    return [*shown, f"… and {count(len(lines) - _MAX_LINES, 'more line')}"] if len(lines) > _MAX_LINES else shown


def _diff_facts(page: ProgramPage) -> Facts:
    """The names by which `diff` calls the fields of an E5, so that the search finds them too."""
    with suppress(LimitError):  # `diff` refuses such a file, and so prints no paths for it.
        return page.file.facts() if page.readable and page.file.kind == "e5" else Facts()
    return Facts()
