"""The Ports section of a program's page: as `inspect` gives them for MIL, and as `correlate` does for the rest."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress

from e5tools.commands.correlate.ports import PortMatch, compiled_side
from e5tools.commands.report.pages import ProgramPage
from e5tools.core.errors import E5Error
from e5tools.core.text import shape_text
from e5tools.kinds.graph import Item
from e5tools.kinds.mil import MilFile
from e5tools.kinds.mil.views import port_layout, port_remarks
from e5tools.kinds.padding import padding_of
from e5tools.mil.program import MilProgram, Variable

_STATUSES = {"missing": "only in the source", "extra": "not in the source"}


def ports_data(page: ProgramPage) -> list[Item]:
    return [*(_source_ports(page.file) if page.readable and isinstance(page.file, MilFile) else _compiled_ports(page))]


def _source_ports(file: MilFile) -> Iterator[Item]:
    signatures = {}
    with suppress(E5Error):  # A description that cannot be read is among the page's warnings.
        signatures = file.signatures()
    for function in file.program.functions:
        ports = [("state" if item.is_state else "input", item) for item in function.inputs]
        for direction, item in (*ports, *(("output", item) for item in function.outputs)):
            row: Item = {"function": function.name, "name": item.name, "direction": direction}
            notes = [port_remarks(function, signatures.get(function.name), direction, item)]
            if layout := port_layout(item):
                row["layout"] = f"strides {shape_text(layout.strides)}, {layout.size:,} B"
                if (padding := padding_of(layout)) and padding.advice:
                    row["status"], notes = "padded", [padding.advice, *notes]
            yield row | {"stated": str(item.type), "line": item.line, "notes": [note for note in notes if note]}


def _compiled_ports(page: ProgramPage) -> Iterator[Item]:
    """The ports of a compiled program, beside those of its source."""
    declared = _declarations(page.mil) if page.mil else {}
    for match in page.correlation.ports if page.correlation else _uncompared(page):
        row: Item = {"function": match.function, "name": match.name, "direction": match.direction}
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
    """The source's ports by function and name.

    A compiled function may have another name than its source, so a source's only function is entered as None.
    """
    only = len(source.functions) == 1
    return {
        (None if only else function.name, variable.name): variable
        for function in source.functions
        for variable in (*function.outputs, *function.inputs)
    }
