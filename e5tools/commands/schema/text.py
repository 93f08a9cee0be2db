"""Text for an inferred schema and for drift."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from e5tools.core.terminal import Line, Span, columns, synthetic_lines
from e5tools.core.text import count

if TYPE_CHECKING:
    from e5tools.commands.schema.drift import DriftReport
    from e5tools.commands.schema.infer import InferredSchema


def inferred_lines(result: InferredSchema) -> Iterator[Line]:
    yield [
        Span(result.output or "", "bold"),
        f": {count(result.tables, 'table')} from {count(len(result.files), 'file')}",
    ]
    yield from synthetic_lines(result.synthetic)
    if not result.has_base:
        yield "Every type in it is a guess from the bytes."
    elif not result.additions:
        yield "The files add nothing to the base schema."
    else:
        yield "Guessed from the bytes, and new to the base schema:"
        rows = ((item.field, item.type, f"{item.occurrences:,}") for item in result.additions)
        yield from columns(rows, head=("field", "type", "seen"), right=(2,))


def drift_lines(report: DriftReport) -> Iterator[Line]:
    for group in report.groups:
        chip = f"{group.chip or 'unknown chip'} ({group.platform:#x})"
        yield [Span(f"OS build {group.os_build or 'unknown'}, {chip}", "bold"), f": {count(len(group.files), 'file')}"]
        yield from synthetic_lines(group.synthetic)
        rows = (
            (Span(item.kind, "yellow"), item.field, item.found, str(item.files), item.samples) for item in group.drift
        )
        yield from columns(rows, head=("drift", "field", "found", "files", "values"), right=(3,))
        if group.drift and group.widths:
            yield ""
        widths = ((item.field, str(item.width), str(item.files)) for item in group.widths)
        yield from columns(widths, head=("open width", "bytes", "files"), right=(1, 2))
        yield ""
    if total := sum(len(group.drift) for group in report.groups):
        yield f"{count(total, 'difference')} from the schema. The types of new slots are guesses."
    elif report.groups:
        yield "No drift" + (" in the files that could be read." if report.errors else ".")
