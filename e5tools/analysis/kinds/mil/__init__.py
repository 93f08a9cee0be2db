"""A MIL program for the analyses."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from typing import Any

from e5tools.analysis.facts import Facts
from e5tools.analysis.faults import INFO, Fault
from e5tools.analysis.kinds import Analysis, Checking
from e5tools.analysis.kinds.mil.blobs import blob_faults
from e5tools.analysis.kinds.mil.facts import mil_facts
from e5tools.analysis.kinds.mil.faults import mil_faults
from e5tools.analysis.kinds.mil.signatures import mil_operation_kinds, mil_signatures
from e5tools.analysis.kinds.mil.tensors import mil_tensors
from e5tools.analysis.placement.facts import with_placement
from e5tools.analysis.placement.faults import placement_faults
from e5tools.analysis.signatures import Signature
from e5tools.analysis.stored import StoredTensors
from e5tools.errors import E5Error
from e5tools.flatbuffer.nodes import SlotId
from e5tools.mil.listing import program_tree
from e5tools.mil.model import has_answer
from e5tools.store.kinds.mil import ANALYTICS, MilFile


class MilAnalysis(Analysis[MilFile]):
    def facts(self, numbers: Collection[SlotId] = ()) -> Facts:
        return with_placement(mil_facts(self.file.program), self.file.program)

    def faults(self, checking: Checking) -> Iterator[Fault]:
        yield from mil_faults(self.file.program)
        companions = self.file.companions
        # The compiler's report names the weight files of its model, and is written somewhere else.
        if self._has_answer() and all(companion.status == "missing" for companion in companions):
            for companion in companions:
                yield Fault(INFO, f"the weight file {companion.path} is not checked: it lies with the model")
        else:
            yield from blob_faults(self.file, checking)

    def ane_faults(self) -> Iterator[Fault]:
        if not self._has_answer():
            message = (
                f"--require-ane needs a compiled program or its {ANALYTICS}: this MIL does not say where it will run"
            )
            raise E5Error(f"{message}; `e5dump placement` predicts that", path=self.file.path)
        return placement_faults(self.file.program)

    def _has_answer(self) -> bool:
        return any(map(has_answer, self.file.program.functions))

    def signatures(self) -> dict[str, Signature]:
        return mil_signatures(self.file.program)

    def operation_kinds(self) -> Iterable[str]:
        return mil_operation_kinds(self.file.program)

    def tensors(self) -> StoredTensors:
        return mil_tensors(self.file)

    def raw_tree(self, parser: str) -> tuple[Any, None]:
        return program_tree(self.file.program), None
