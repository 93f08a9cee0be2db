"""An HWX for the analyses."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from typing import TYPE_CHECKING, Any

from e5tools.analysis.facts import Fact, Facts
from e5tools.analysis.faults import Fault
from e5tools.analysis.kinds import Analysis, Checking, CompiledPort
from e5tools.analysis.kinds.hwx.facts import hwx_facts
from e5tools.analysis.kinds.hwx.faults import hwx_faults, with_whole_batch
from e5tools.flatbuffer.nodes import SlotId
from e5tools.store.kinds.hwx import HwxFile

if TYPE_CHECKING:
    from e5tools.analysis.scalars import Scalar
    from e5tools.analysis.stored import StoredTensors


class HwxAnalysis(Analysis[HwxFile]):
    holds_one_function = True

    def facts(self, numbers: Collection[SlotId] = ()) -> Facts:
        return hwx_facts(self.file)

    def faults(self, checking: Checking) -> Iterator[Fault]:
        return hwx_faults(self.file.program)

    def ane_faults(self) -> Iterator[Fault]:
        """An HWX is the Neural Engine's own program."""
        yield from ()

    def ports(self) -> dict[str, list[CompiledPort]]:
        procedures: dict[str, list[CompiledPort]] = {}
        for port in self.file.program.ports:
            procedures.setdefault(port.procedure, []).append(
                CompiledPort(port.name, port.direction, with_whole_batch(port))
            )
        return procedures

    def operation_kinds(self) -> Iterable[str]:
        return (step.operation.kind for step in self.file.steps)

    def tensors(self) -> StoredTensors:
        from e5tools.analysis.kinds.hwx.tensors import hwx_tensors

        return hwx_tensors(self.file.program)

    def scalar(self, field: str, fact: Fact | None) -> Scalar | None:
        from e5tools.analysis.kinds.hwx.scalars import hwx_scalar

        return hwx_scalar(self.file, field, fact)

    def raw_tree(self, parser: str) -> tuple[Any, None]:
        tree = {region.field: region.value for region in self.file.regions if region.value is not None}
        for task in self.file.program.tasks:
            for name, value in (task.registers | task.fields).items():
                tree.setdefault(f"tasks[{task.index}].{name}", value)
        return tree, None
