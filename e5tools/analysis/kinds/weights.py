"""A weight file for the analyses."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from e5tools.analysis.faults import ERROR, Fault
from e5tools.analysis.kinds import Analysis, Checking
from e5tools.analysis.stored import DENSE, RAW, StoredTensor, StoredTensors
from e5tools.mil.dtypes import BITS
from e5tools.mil.weights import VERSION, WeightRecord, version_message
from e5tools.standing import OBSERVED, READ, TESTED
from e5tools.store.kinds.weights import WeightsFile

if TYPE_CHECKING:
    from e5tools.mil.arrays import Array

_NAMELESS = "a weight file has no names, shapes or encodings, so records are listed flat: name the model's folder"


def version_faults(version: int) -> Iterator[Fault]:
    if version != VERSION:
        yield Fault(ERROR, version_message(version), OBSERVED)


def type_standing(dtype: str | None) -> str:
    """No file at hand holds the floats that numpy lacks, and coremltools writes none."""
    return READ if dtype in ("bf16", "fp8e4m3fn", "fp8e5m2") else TESTED


class WeightsAnalysis(Analysis[WeightsFile]):
    def faults(self, checking: Checking) -> Iterator[Fault]:
        return version_faults(self.file.program.version)

    def tensors(self) -> StoredTensors:
        weights = self.file.program
        return StoredTensors([*map(self._tensor, weights.records)], warnings=[*weights.warnings, _NAMELESS])

    def _tensor(self, record: WeightRecord) -> StoredTensor:
        known = record.dtype is not None and record.size % (BITS[record.dtype] // 8 or 1) == 0
        dtype = record.dtype if known and record.dtype else "uint8"
        count = record.size * 8 // BITS[dtype]

        def read() -> Array:
            from e5tools.mil.arrays import stored_array

            return stored_array(self.file.data, record.data_offset, dtype, count)

        note = None if known else f"its bytes are no whole number of a known type ({record.type_code})"
        encoding, standing = DENSE if known else RAW, type_standing(dtype)
        return StoredTensor(f"record{record.offset}", dtype, (count,), encoding, record.size, read, (), note, standing)

    def raw_tree(self, parser: str) -> tuple[Any, None]:
        weights = self.file.program
        return {"version": weights.version, "records": [asdict(record) for record in weights.records]}, None
