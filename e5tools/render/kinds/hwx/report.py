"""An HWX for the report."""

from __future__ import annotations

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
        yield "weights and tables", size_text(sum(kernel.size for kernel in program.kernels))

    def facts(self) -> Named:
        yield "compiler", self.file.program.compiler

    def draw(self, graphs: Graphs) -> None:
        program = self.file.program
        for port in program.ports:
            item = graphs.add_tensor(port.name, port.dtype or "unknown type", port, f"ports[{port.port_name}]")
            item |= {"direction": port.direction, "function": port.procedure}
        slots = {port.slot: index for index, port in enumerate(program.ports)}
        tasks = []
        for task in program.tasks:
            reads, writes = (
                [slots[task.slots[role]] for role in roles if role in task.slots and task.slots[role] in slots]
                for roles in (("source", "second_source"), ("destination",))
            )
            layout = None if task.verified else "not checked on a real file"
            tasks.append(
                {
                    "name": f"task {task.index}",
                    "backend": "ane",
                    "field": f"tasks[{task.index}]",
                    "facts": [("bytes", f"{task.size:,} at {task.offset:#x}"), ("layout", layout)],
                    "reads": reads,
                    "writes": writes,
                }
            )
        # What tasks pass through scratch memory is not known, so only their order joins them.
        ports = list(range(len(program.ports)))
        graphs.functions.append({"name": "tasks", "ports": ports, "operations": tasks, "in_order": True})
