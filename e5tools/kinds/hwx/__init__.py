"""An HWX, the Neural Engine's own program."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from e5tools.core.errors import FormatError
from e5tools.core.files import Buffer
from e5tools.kinds.file import File, derived

if TYPE_CHECKING:
    from e5tools.core.regions import Region
    from e5tools.core.terminal import Line
    from e5tools.flatbuffer.nodes import SlotId
    from e5tools.hwx.container import Container
    from e5tools.hwx.dataflow import Flow
    from e5tools.hwx.program import HwxProgram, Task
    from e5tools.kinds.facts import Fact, Facts
    from e5tools.kinds.faults import Checking, Fault
    from e5tools.kinds.graph import Graphs, Labelled
    from e5tools.kinds.ports import CompiledPort
    from e5tools.kinds.scalars import Scalar
    from e5tools.kinds.stored import StoredTensors

UNUSED_REGISTERS = "the schema given describes the registers of an HWX, and is not used for other files"
UNUSED_SCHEMA = (
    "the schema given describes a FlatBuffer, and is not used for an HWX; "
    "`e5dump schema export -o my.toml` writes the registers to edit"
)


class HwxFile(File["HwxProgram"]):
    kind, title, suffixes, source_names = "hwx", "an HWX", (".hwx",), ("net.plist", "model.mil")
    holds_program = holds_one_function = True

    @staticmethod
    def recognises(data: Buffer) -> bool:
        return data[:4] == b"\xce\xfa\xef\xbe"

    @derived
    def container(self) -> Container:
        from e5tools.hwx.container import Container

        return Container(self.content)

    def parse(self) -> HwxProgram:
        from e5tools.hwx.reader import build_hwx

        program = build_hwx(self.container, self.path, self.store.registers)
        return replace(program, warnings=(*program.warnings, UNUSED_SCHEMA)) if self.store.schema else program

    @derived
    def flows(self) -> list[Flow]:
        """What each task computes, reads and writes."""
        from e5tools.hwx.dataflow import flows_of

        return flows_of(self.program.tasks)

    @property
    def procedures(self) -> dict[str, list[Task]]:
        """The tasks of each procedure that has some."""
        found: dict[str, list[Task]] = {}
        for task in self.program.tasks:
            found.setdefault(task.procedure.name, []).append(task)
        return found

    @property
    def recorded_source(self) -> str | None:
        return self.program.source

    def find_regions(self) -> list[Region]:
        from e5tools.hwx.container import Container
        from e5tools.hwx.reader import build_hwx
        from e5tools.hwx.regions import hwx_regions

        try:
            return hwx_regions(self.container, self.program)
        except FormatError:
            container = Container(self.content, tolerant=True)
            return hwx_regions(container, build_hwx(container, None, self.store.registers))

    def raw_tree(self, parser: str) -> tuple[Any, None]:
        tree = {region.field: region.value for region in self.regions if region.value is not None}
        for task in self.program.tasks:
            for name, value in (task.registers | task.fields).items():
                tree.setdefault(f"tasks[{task.index}].{name}", value)
        return tree, None

    def facts(self, numbers: Collection[SlotId] = ()) -> Facts:
        from e5tools.kinds.hwx.facts import hwx_facts

        return hwx_facts(self, self.container, self.flows)

    def faults(self, checking: Checking) -> Iterator[Fault]:
        from e5tools.kinds.hwx.faults import hwx_faults

        return hwx_faults(self.program)

    def ports(self) -> dict[str, list[CompiledPort]]:
        from e5tools.kinds.hwx.faults import with_whole_batch
        from e5tools.kinds.ports import CompiledPort

        procedures: dict[str, list[CompiledPort]] = {}
        for port in self.program.ports:
            own = CompiledPort(port.name, port.direction, with_whole_batch(port))
            procedures.setdefault(port.procedure, []).append(own)
        return procedures

    def operation_kinds(self) -> Iterable[str]:
        return (flow.operation.kind for flow in self.flows)

    def find_tensors(self) -> StoredTensors:
        from e5tools.kinds.hwx.tensors import hwx_tensors

        return hwx_tensors(self.program)

    def scalar(self, field: str, fact: Fact | None) -> Scalar | None:
        from e5tools.kinds.hwx.scalars import hwx_scalar

        return hwx_scalar(self.program, field, fact)

    def lines(self) -> Iterator[Line]:
        from e5tools.kinds.hwx.views import lines

        return lines(self.program)

    def document(self) -> dict[str, Any]:
        from e5tools.kinds.hwx.views import document

        return super().document() | document(self.program, self.flows)

    def figures(self) -> Labelled:
        from e5tools.kinds.hwx.views import figures

        return figures(self.program)

    def details(self) -> Labelled:
        yield "compiler", self.program.compiler

    def draw(self, graphs: Graphs) -> None:
        from e5tools.kinds.hwx.views import draw

        draw(self.program, self.flows, graphs)
