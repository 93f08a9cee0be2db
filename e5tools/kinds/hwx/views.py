"""How an HWX is shown: as the text and JSON of `inspect`, and in a report."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from e5tools.core.document import fields_of
from e5tools.core.terminal import SHOWN_ROWS, Line, Span, columns, fact_lines, first_rows
from e5tools.core.text import count, figure, size_text
from e5tools.hwx.dataflow import Flow, flows_of
from e5tools.hwx.formulas import operation_text
from e5tools.hwx.program import HwxProgram
from e5tools.hwx.specs import generation_of
from e5tools.kinds.padding import PORT_HEAD, layout_cells, with_padding

if TYPE_CHECKING:
    from e5tools.kinds.graph import Graphs, Labelled


def document(program: HwxProgram, flows: Sequence[Flow]) -> dict[str, Any]:
    tasks = [
        fields_of(task) | {"registers": task.registers, "fields": task.fields} | flow._asdict()
        for task, flow in zip(program.tasks, flows, strict=True)
    ]
    own = {"ports": [*map(with_padding, program.ports)], "tasks": tasks}
    return own | {"caveat": generation_of(program.subtype).caveat}


def lines(program: HwxProgram) -> Iterator[Line]:
    weights = sum(kernel.size for kernel in program.kernels)
    yield from fact_lines(
        chip=program.target or f"unknown (subtype {program.subtype})",
        compiler=f"zin_ane_compiler {program.compiler}" if program.compiler else "not recorded",
        source=program.source or "not recorded",
        kernels=f"{len(program.kernels):,}, {size_text(weights)}" if program.kernels else "none that a symbol names",
    )
    yield ""
    rows = [[port.direction, port.name, port.dtype or "unknown", *layout_cells(port)] for port in program.ports]
    yield from columns(rows, head=[*PORT_HEAD[:3], "N, C, H, W", *PORT_HEAD[4:]], right=(5,))
    yield ""
    caveat = generation_of(program.subtype).caveat
    yield [Span(count(program.task_count, "task"), "bold"), Span(f" ({caveat})" if caveat else "", "yellow")]
    shown = zip(program.tasks, flows_of(program.tasks[:SHOWN_ROWS]), strict=False)
    rows = [[str(task.index), f"{task.offset:#x}", flow.formula, flow.description] for task, flow in shown]
    yield from first_rows(
        rows + [[]] * (len(program.tasks) - SHOWN_ROWS), SHOWN_ROWS, ("task", "offset", "formula", "description")
    )


def figures(program: HwxProgram) -> Labelled:
    yield "chip", program.target or f"subtype {program.subtype}"
    yield figure(program.task_count, "task")


def draw(program: HwxProgram, flows: Sequence[Flow], graphs: Graphs) -> None:
    for port in program.ports:
        item = graphs.add_tensor(port.name, port.dtype or "unknown type", port, f"ports[{port.port_name}]")
        item |= {"direction": port.direction, "function": port.procedure}
    places = {port.name: index for index, port in enumerate(program.ports)}
    caveat = generation_of(program.subtype).caveat
    tasks = [
        {
            "name": operation_text(flow.operation),
            "label": f"task {task.index}",
            "backend": "ane",
            "field": f"tasks[{task.index}]",
            "facts": [
                ("computes", flow.description),
                ("formula", flow.formula),
                ("bytes", f"{task.size:,} at {task.offset:#x}"),
                ("layout", caveat),
            ],
            "reads": [places[operand.port] for operand in flow.reads if operand.port in places],
            "writes": [places[operand.port] for operand in flow.writes if operand.port in places],
            "after": sorted({writer for operand in flow.reads for writer in operand.writers}),
        }
        for task, flow in zip(program.tasks, flows, strict=True)
    ]
    graphs.functions.append({"name": "tasks", "ports": list(range(len(program.ports))), "operations": tasks})
