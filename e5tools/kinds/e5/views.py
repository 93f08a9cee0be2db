"""Shows an E5 as the text and the JSON of `inspect`, and as a page of a report."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from e5tools.core.terminal import (
    BACKEND_NAMES,
    BACKEND_STYLES,
    SHOWN_ROWS,
    Cell,
    Line,
    Span,
    clip,
    columns,
    fact_lines,
    first_rows,
)
from e5tools.core.text import figure
from e5tools.e5.names import OBSERVED_CHIPS, SOURCE_KEY, SYNTHETIC_KEY, chip_text
from e5tools.e5.program import Function, Operand, Operation, Program
from e5tools.kinds.companions import Companion
from e5tools.kinds.padding import PORT_HEAD, layout_cells, with_padding

if TYPE_CHECKING:
    from e5tools.kinds.graph import Graphs, Labelled

_TOOLS = {"espressoc-version": "espressoc", "espressoc-component-ANECompiler": "ANECompiler"}


def document(program: Program, companions: Iterable[Companion]) -> dict[str, Any]:
    return {
        "operands": [*map(with_padding, program.operands)],
        "companions": [companion._asdict() for companion in companions],
    }


def lines(program: Program) -> Iterator[Line]:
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
    if program.extra:
        yield ""
        yield [Span("other named fields", "bold")]
        yield from first_rows([[path, clip(_value(value), 100)] for path, value in program.extra.items()], SHOWN_ROWS)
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


def figures(program: Program) -> Labelled:
    chip, number = program.platform.chip, program.platform.id
    inferred = ", name inferred" if chip and number not in OBSERVED_CHIPS else ""
    yield f"chip {number:#x}{inferred}", chip or "unknown"
    yield figure(len(program.operations), "operation")
    yield figure(len(program.operands), "tensor")


def details(program: Program) -> Labelled:
    yield from (item for item in program.build_info.items() if item[0] not in (SOURCE_KEY, SYNTHETIC_KEY))
    yield "format version", "{}.{}".format(*program.version)
    yield "slots that the schema lacks", ", ".join(program.new_slots)


def field_groups(program: Program) -> dict[str, str]:
    groups: dict[str, Sequence[Operand | Operation | Function]] = {
        "(operands)": program.operands,
        "(operations)": program.operations,
        "(functions)": program.functions,
    }
    return {name: group for group, items in groups.items() for i in items for name in (i.name, f"{i.name}#{i.id}")}


def draw(program: Program, graphs: Graphs) -> None:
    places = {operand.id: index for index, operand in enumerate(program.operands)}
    for operand in program.operands:
        item = graphs.add_tensor(operand.name, _type(operand), operand, operand.name)
        item["place"] = f"{operand.section} + {operand.offset:#x}" if operand.section else None

    def known(ids: Iterable[int]) -> list[int]:
        return [places[id] for id in ids if id in places]

    operations = {operation.id: operation for operation in program.operations}
    used = {id for function in program.functions for id in function.operations}
    stray = tuple(id for id in operations if id not in used)
    leftover = [Function(-1, "(in no function)", (), (), (), stray, ())] if stray else []
    for function in (*program.functions, *leftover):
        for direction, id in function.ports:
            if id in places:
                graphs.tensors[places[id]] |= {"direction": direction, "function": function.name}
        own = [
            {
                "name": operation.name.removeprefix(f"{function.name}__"),
                "backend": operation.backend,
                "field": operation.name,
                "facts": [("opcode", str(operation.opcode)), ("code", operation.companion)],
                "reads": known(operation.inputs),
                "writes": known(operation.outputs),
                "updates": known(operation.inouts),
            }
            for operation in (operations[id] for id in function.operations if id in operations)
        ]
        ports = known(id for _, id in function.ports)
        graphs.functions.append({"name": function.name, "ports": ports, "operations": own})


def _type(operand: Operand) -> str:
    if operand.kind != "tensor":
        return "surface" if operand.kind == "surface" else "unknown kind"
    return operand.dtype or f"unknown type {operand.dtype_code or ''}".rstrip()
