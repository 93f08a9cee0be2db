"""The data of a program's page."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from pathlib import PurePath
from typing import Any

from e5tools.analysis.report.model import ProgramPage
from e5tools.files import decode_text
from e5tools.mil.listing import program_lines
from e5tools.mil.model import MilProgram
from e5tools.render.html.excerpt import Excerpt
from e5tools.render.html.fields import fields_data
from e5tools.render.html.graph import Graphs
from e5tools.render.html.kind import KindPage, Named
from e5tools.render.html.privacy import Gate
from e5tools.render.html.weights import weights_data
from e5tools.render.html.wording import WRITTEN_BY_US
from e5tools.render.kinds import COMPANION_PROBLEMS, page_of
from e5tools.render.marks import BACKEND_NAMES
from e5tools.store.file import File
from e5tools.text import count, size_text

_LINE_LENGTH, _MAX_LINES = 600, 100_000


def program_data(page: ProgramPage, excerpt: Excerpt | None, gate: Gate) -> dict[str, Any]:
    own, graphs = page_of(page) if page.readable else KindPage(page), Graphs()
    own.draw(graphs)
    backends = Counter(item["backend"] for f in graphs.functions for item in f["operations"])
    kind = page.bytes.kind if page.bytes else page.file.kind
    return {
        "label": page.label,
        "badge": "FlatBuffer" if kind == "flatbuffer" else kind.upper(),
        "mark": f"This file was {WRITTEN_BY_US}." if page.synthetic else None,
        "figures": [(name, value) for name, value in (*own.figures(), *_figures(page)) if value],
        "facts": [(name, value) for name, value in _facts(page, own) if value],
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
            "ports": list(own.ports()),
            "weights": page.weights and weights_data(page.weights),
            "source": _source_lines(page.mil, gate) if page.mil else None,
            "bytes": fields_data(excerpt, own.records(), own.diff_facts(), gate) if excerpt else None,
        },
    }


def _figures(page: ProgramPage) -> Named:
    if page.correlation:
        ports = page.correlation.ports
        yield "ports agree with the source", f"{sum(port.ok for port in ports):,} of {len(ports):,}"
    if page.bytes:
        # Rounded down, so that 100% means every byte.
        yield f"of {size_text(len(page.bytes.data))} explained", f"{int(page.bytes.explained * 1000) / 10:g}%"


def _facts(page: ProgramPage, own: KindPage[File[Any]]) -> Named:
    yield "file", page.path
    if page.readable:
        yield "recorded source", page.file.recorded_source
    if page.correlation:
        yield "compared with", f"{page.correlation.source} ({page.correlation.found})"
    yield from own.facts()
    for path, status, size in page.companions:
        yield "companion", f"{path} ({COMPANION_PROBLEMS.get(status) or size_text(size or 0)})"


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
