"""A MIL program for the analyses."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import Any

from e5tools.analysis.facts import Facts
from e5tools.analysis.faults import Fault
from e5tools.analysis.kinds import Analysis, Checking
from e5tools.analysis.kinds.mil.blobs import blob_faults
from e5tools.analysis.kinds.mil.facts import mil_facts
from e5tools.analysis.kinds.mil.faults import mil_faults
from e5tools.flatbuffer.nodes import SlotId
from e5tools.mil.listing import program_tree
from e5tools.store.kinds.mil import MilFile


class MilAnalysis(Analysis[MilFile]):
    def facts(self, numbers: Collection[SlotId] = ()) -> Facts:
        return mil_facts(self.file.program)

    def faults(self, checking: Checking) -> Iterator[Fault]:
        yield from mil_faults(self.file.program)
        yield from blob_faults(self.file, checking)

    def raw_tree(self, parser: str) -> tuple[Any, None]:
        return program_tree(self.file.program), None
