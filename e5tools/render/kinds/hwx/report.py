"""An HWX for the report."""

from __future__ import annotations

from e5tools.hwx.generations import generation_of
from e5tools.hwx.operations import operation_text
from e5tools.render.html.graph import Graphs
from e5tools.render.html.kind import KindPage, Named
from e5tools.render.html.wording import figure
from e5tools.store.kinds.hwx import HwxFile
from e5tools.text import size_text


class Page(KindPage[HwxFile]):
    def figures(self) -> Named:
        program = self.file.program
        yield "chip", program.target or f"subtype {program.subtype}"
        yield figure(program.task_count, "task")
        yield "weights and tables", size_text(self.page.weights.stored_bytes) if self.page.weights else None

    def facts(self) -> Named:
        yield "compiler", self.file.program.compiler

    def draw(self, graphs: Graphs) -> None:
        program = self.file.program
        for port in program.ports:
            item = graphs.add_tensor(port.name, port.dtype or "unknown type", port, f"ports[{port.port_name}]")
            item |= {"direction": port.direction, "function": port.procedure}
        places = {port.name: index for index, port in enumerate(program.ports)}
        caveat = generation_of(program.subtype).caveat
        tasks = [
            {
                "name": operation_text(step.operation),
                "label": f"task {task.index}",
                "backend": "ane",
                "field": f"tasks[{task.index}]",
                "facts": [
                    ("computes", step.description),
                    ("bytes", f"{task.size:,} at {task.offset:#x}"),
                    ("layout", caveat),
                ],
                "reads": [places[operand.port] for operand in step.reads if operand.port in places],
                "writes": [places[operand.port] for operand in step.writes if operand.port in places],
                "after": sorted({writer for operand in step.reads if not operand.port for writer in operand.writers}),
            }
            for task, step in zip(program.tasks, self.file.steps, strict=True)
        ]
        graphs.functions.append({"name": "tasks", "ports": list(range(len(program.ports))), "operations": tasks})
