"""An E5 for `inspect`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from e5tools.e5.model import Function, Operand
from e5tools.e5.names import chip_text
from e5tools.errors import E5Error
from e5tools.render.kinds import PORT_HEAD, SHOWN_ROWS, KindView, fact_lines, layout_cells, with_padding
from e5tools.render.marks import BACKEND_NAMES, BACKEND_STYLES, clip, first_rows, warning_lines
from e5tools.render.terminal import Cell, Line, Span, columns
from e5tools.store.kinds.e5 import E5File

_TOOLS = {"espressoc-version": "espressoc", "espressoc-component-ANECompiler": "ANECompiler"}
_UNREAD = "the compiler's report of the placement cannot be read"


class View(KindView[E5File]):
    label = "E5"

    def document(self) -> dict[str, Any]:
        companions = [companion._asdict() for companion in self.file.companions]
        document = super().document() | {
            "operands": [*map(with_padding, self.file.program.operands)],
            "companions": companions,
            "placement": [],
        }
        if analytics := self.file.analytics:
            from e5tools.render.placement import summary_document

            try:
                document["placement"] = summary_document(analytics.program)
            except E5Error as error:
                document["warnings"] = (*document["warnings"], f"{_UNREAD}: {error}")
        return document

    def body(self) -> Iterator[Line]:
        program = self.file.program
        info = program.build_info
        yield from fact_lines(
            chip=chip_text(program.platform.id),
            compiler=", ".join(f"{tool} {info[key]}" for key, tool in _TOOLS.items() if key in info) or "not recorded",
            source=program.source or "not recorded",
        )
        operands = {operand.id: operand for operand in program.operands}
        operations = {operation.id: operation for operation in program.operations}

        def names(ids: Sequence[int]) -> str:
            return ", ".join(operands[id].name if id in operands else f"#{id}?" for id in ids)

        for function in program.functions:
            yield ""
            yield [Span(f"function {function.name}", "bold")]
            yield from columns(_ports(function, operands), head=PORT_HEAD, right=(5,))
            rows: list[list[Cell]] = []
            for operation in (operations[id] for id in function.operations if id in operations):
                flow = f"{names(operation.inputs)} -> {names(operation.outputs)}"
                flow += f"; updates {names(operation.inouts)}" if operation.inouts else ""
                backend = Span(BACKEND_NAMES[operation.backend], BACKEND_STYLES[operation.backend])
                rows.append([operation.name.removeprefix(f"{function.name}__"), backend, flow])
            yield from columns(rows, head=("operation", "runs on", "operands"))
        if analytics := self.file.analytics:
            from e5tools.render.placement import summary_lines

            try:
                yield from summary_lines(analytics.program)
            except E5Error as error:
                yield from warning_lines([f"{_UNREAD}: {error}"])
        if program.extra:
            yield ""
            yield [Span("other named fields", "bold")]
            yield from first_rows(
                [[path, clip(_value(value), 100)] for path, value in program.extra.items()], SHOWN_ROWS
            )
        if program.new_slots:
            yield ""
            yield [Span(f"slots that the schema lacks (see --raw): {_grouped(program.new_slots)}", "dim")]


def _value(value: object) -> str:
    return value.hex(" ") if isinstance(value, bytes) else str(list(value) if isinstance(value, tuple) else value)


def _grouped(slots: Sequence[str]) -> str:
    by_table: dict[str, list[int]] = {}
    for table, _, number in (slot.rpartition(".slot_") for slot in slots):
        by_table.setdefault(table, []).append(int(number))
    return clip("; ".join(f"{table} {', '.join(map(str, sorted(ids)))}" for table, ids in by_table.items()), 400)


def _ports(function: Function, operands: dict[int, Operand]) -> Iterator[list[Cell]]:
    for direction, id in function.ports:
        operand = operands.get(id)
        if operand is None:
            yield [direction, f"#{id}?"]
        elif operand.kind != "tensor":
            yield [direction, operand.name, operand.kind]
        else:
            yield [direction, operand.name, operand.dtype or f"unknown {operand.dtype_code}", *layout_cells(operand)]
