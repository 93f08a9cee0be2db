"""The stored tensors of a MIL program."""

from __future__ import annotations

from e5tools.analysis.stored import StoredTensors
from e5tools.store.kinds.mil import MilFile


def mil_tensors(file: MilFile) -> StoredTensors:
    return StoredTensors()
