"""An opened HWX. Its reader is imported only when a file needs it."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from e5tools.errors import FormatError
from e5tools.files import Buffer
from e5tools.store.file import File, derived

if TYPE_CHECKING:
    from e5tools.hwx.container import Container
    from e5tools.hwx.dataflow import Step
    from e5tools.hwx.model import HwxProgram
    from e5tools.regions import Region

UNUSED_REGISTERS = "the schema given describes the registers of an HWX, and is not used for other files"
UNUSED_SCHEMA = (
    "the schema given describes a FlatBuffer, and is not used for an HWX; "
    "`e5dump schema export -o my.toml` writes the registers to edit"
)


class HwxFile(File["HwxProgram"]):
    kind, title, suffixes, source_names = "hwx", "an HWX", (".hwx",), ("net.plist", "model.mil")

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
    def steps(self) -> list[Step]:
        """For each task: what it computes, reads and writes."""
        from e5tools.hwx.dataflow import steps_of

        return steps_of(self.program.tasks)

    def find_regions(self) -> list[Region]:
        from e5tools.hwx.container import Container
        from e5tools.hwx.reader import build_hwx
        from e5tools.hwx.task_regions import hwx_regions

        try:
            return hwx_regions(self.container, self.program)
        except FormatError:
            container = Container(self.content, tolerant=True)
            return hwx_regions(container, build_hwx(container, None, self.store.registers))

    @property
    def recorded_source(self) -> str | None:
        return self.program.source
