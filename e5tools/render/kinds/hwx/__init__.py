"""An HWX for `inspect`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from e5tools.hwx.model import Task
from e5tools.render.document import fields_of
from e5tools.render.kinds import PORT_HEAD, SHOWN_ROWS, KindView, fact_lines, layout_cells, with_padding
from e5tools.render.marks import BACKEND_NAMES as BACKEND_NAMES
from e5tools.render.marks import BACKEND_STYLES as BACKEND_STYLES
from e5tools.render.marks import clip as clip
from e5tools.render.marks import first_rows
from e5tools.render.terminal import Cell, Line, Span, columns
from e5tools.store.kinds.hwx import HwxFile
from e5tools.text import count, size_text
from e5tools.text import shape_text as shape_text


class View(KindView[HwxFile]):
    label = "HWX"

    def document(self) -> dict[str, Any]:
        program = self.file.program
        tasks = [fields_of(task) | {"registers": task.registers} for task in program.tasks]
        return super().document() | {"ports": [*map(with_padding, program.ports)], "tasks": tasks}

    def body(self) -> Iterator[Line]:
        program = self.file.program
        weights = sum(kernel.size for kernel in program.kernels)
        yield from fact_lines(
            chip=program.target or f"unknown (subtype {program.subtype})",
            compiler=f"zin_ane_compiler {program.compiler}" if program.compiler else "not recorded",
            source=program.source or "not recorded",
            kernels=f"{len(program.kernels):,}, {size_text(weights)}" if program.kernels else "none",
        )
        yield ""
        rows = [[port.direction, port.name, port.dtype or "unknown", *layout_cells(port)] for port in program.ports]
        yield from columns(rows, head=[*PORT_HEAD[:3], "N, C, H, W", *PORT_HEAD[4:]], right=(5,))
        yield ""
        checked = "" if all(task.verified for task in program.tasks) else " (layout not checked on a real file)"
        yield [Span(count(program.task_count, "task"), "bold"), Span(checked, "yellow")]
        ports = {port.slot: port.name for port in program.ports}
        rows = [_task(task, ports) for task in program.tasks[:SHOWN_ROWS]] + [[]] * (len(program.tasks) - SHOWN_ROWS)
        yield from first_rows(rows, SHOWN_ROWS, head=("task", "offset", "C x H x W", "ports"))


def _task(task: Task, ports: dict[int | None, str]) -> list[Cell]:
    registers = task.registers
    sides = [
        " x ".join(str(registers.get(f"{side}_{axis}", "?")) for axis in ("channels", "height", "width"))
        for side in ("input", "output")
    ]
    reads, writes = (
        ", ".join(ports.get(task.slots[role], "scratch") for role in roles if role in task.slots) or "-"
        for roles in (("source", "second_source"), ("destination",))
    )
    return [str(task.index), f"{task.offset:#x}", " -> ".join(sides), f"{reads} -> {writes}" if task.slots else ""]
