"""A weight file. It is read when the user names it, or through the MIL that names it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from e5tools.core.files import Buffer
from e5tools.core.standing import OBSERVED, READ, TESTED
from e5tools.core.terminal import SHOWN_ROWS, Line, fact_lines, first_rows
from e5tools.kinds.file import File
from e5tools.mil.dtypes import BITS

if TYPE_CHECKING:
    from e5tools.kinds.faults import Checking, Fault
    from e5tools.kinds.stored import StoredTensor, StoredTensors
    from e5tools.mil.arrays import Array
    from e5tools.mil.weight_file import WeightFile, WeightRecord

_NAMELESS = "a weight file has no names, shapes or encodings, so records are listed flat: name the model's folder"


def version_faults(version: int) -> Iterator[Fault]:
    from e5tools.kinds.faults import ERROR, Fault
    from e5tools.mil.weight_file import VERSION, version_message

    if version != VERSION:
        yield Fault(ERROR, version_message(version), OBSERVED)


def type_standing(dtype: str | None) -> str:
    """How far our decoding of a type is tested. No file at hand holds bf16 or fp8, and coremltools writes neither."""
    return READ if dtype in ("bf16", "fp8e4m3fn", "fp8e5m2") else TESTED


class WeightsFile(File["WeightFile"]):
    kind, title = "weights", "a weight file"

    @staticmethod
    def recognises(data: Buffer) -> bool:
        return data[64:68] == b"\xef\xbe\xad\xde" or (len(data) == 64 and data[:8] == b"\0\0\0\0\2\0\0\0")

    @staticmethod
    def resembles(head: bytes) -> bool:
        return head[4:8] == b"\2\0\0\0" and not any(head[8:])

    def parse(self) -> WeightFile:
        from e5tools.mil.weight_file import parse_weights

        return parse_weights(self.content, self.path)

    def raw_tree(self, parser: str) -> tuple[Any, None]:
        return {"version": self.program.version, "records": [asdict(record) for record in self.program.records]}, None

    def faults(self, checking: Checking) -> Iterator[Fault]:
        return version_faults(self.program.version)

    def find_tensors(self) -> StoredTensors:
        from e5tools.kinds.stored import StoredTensors

        return StoredTensors([*map(self._tensor, self.program.records)], warnings=[*self.program.warnings, _NAMELESS])

    def _tensor(self, record: WeightRecord) -> StoredTensor:
        from e5tools.kinds.stored import DENSE, RAW, StoredTensor

        known = record.dtype is not None and record.size % (BITS[record.dtype] // 8 or 1) == 0
        dtype = record.dtype if known and record.dtype else "uint8"
        count = record.size * 8 // BITS[dtype]

        def read() -> Array:
            from e5tools.mil.arrays import stored_array

            return stored_array(self.data, record.data_offset, dtype, count)

        note = None if known else f"its bytes are no whole number of a known type ({record.type_code})"
        encoding, standing = DENSE if known else RAW, type_standing(dtype)
        return StoredTensor(f"record{record.offset}", dtype, (count,), encoding, record.size, read, (), note, standing)

    @property
    def label(self) -> str:
        return "weight file"

    def lines(self) -> Iterator[Line]:
        records = self.program.records
        yield from fact_lines(version=str(self.program.version), records=f"{len(records):,}")
        rows = [[str(item.offset), item.dtype or f"unknown ({item.type_code})", f"{item.size:,}"] for item in records]
        yield from first_rows(rows, SHOWN_ROWS, head=("offset", "type", "bytes"), right=(0, 2))
