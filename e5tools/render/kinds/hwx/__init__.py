"""An HWX for `inspect`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from e5tools.hwx.dataflow import steps_of
from e5tools.hwx.generations import generation_of
from e5tools.render.document import fields_of
from e5tools.render.kinds import PORT_HEAD, SHOWN_ROWS, KindView, fact_lines, layout_cells, with_padding
from e5tools.render.marks import first_rows
from e5tools.render.terminal import Line, Span, columns
from e5tools.store.kinds.hwx import HwxFile
from e5tools.text import count, size_text


class View(KindView[HwxFile]):
    label = "HWX"

    def document(self) -> dict[str, Any]:
        program = self.file.program
        tasks = [
            fields_of(task) | {"registers": task.registers, "fields": task.fields} | step._asdict()
            for task, step in zip(program.tasks, self.file.steps, strict=True)
        ]
        own = {"ports": [*map(with_padding, program.ports)], "tasks": tasks}
        return super().document() | own | {"caveat": generation_of(program.subtype).caveat}

    def body(self) -> Iterator[Line]:
        program = self.file.program
        weights = sum(kernel.size for kernel in program.kernels)
        yield from fact_lines(
            chip=program.target or f"unknown (subtype {program.subtype})",
            compiler=f"zin_ane_compiler {program.compiler}" if program.compiler else "not recorded",
            source=program.source or "not recorded",
            kernels=f"{len(program.kernels):,}, {size_text(weights)}"
            if program.kernels
            else "none that a symbol names",
        )
        yield ""
        rows = [[port.direction, port.name, port.dtype or "unknown", *layout_cells(port)] for port in program.ports]
        yield from columns(rows, head=[*PORT_HEAD[:3], "N, C, H, W", *PORT_HEAD[4:]], right=(5,))
        yield ""
        caveat = generation_of(program.subtype).caveat
        yield [Span(count(program.task_count, "task"), "bold"), Span(f" ({caveat})" if caveat else "", "yellow")]
        shown = zip(program.tasks, steps_of(program.tasks[:SHOWN_ROWS]), strict=False)
        rows = [[str(task.index), f"{task.offset:#x}", step.description] for task, step in shown]
        yield from first_rows(
            rows + [[]] * (len(program.tasks) - SHOWN_ROWS), SHOWN_ROWS, ("task", "offset", "computes")
        )
