"""Weight files (`weight.bin`): the header and the records, without the data.

The meanings of the fields agree with coremltools' `MILBlob` (BSD-3-Clause).
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from construct import Bytes, Int32ul, Int64ul, Struct

from e5tools.errors import FormatError, LimitError
from e5tools.files import LFS_MESSAGE, LFS_POINTER, Buffer

VERSION = 2
SENTINEL = 0xDEADBEEF
ALIGNMENT = 64
MAX_RECORDS = 1_000_000
# The first four are checked on real files.
DTYPES = {
    1: "fp16", 2: "fp32", 3: "uint8", 4: "int8", 5: "bf16", 6: "int16", 7: "uint16", 8: "int4", 9: "uint1",
    10: "uint2", 11: "uint4", 12: "uint3", 13: "uint6", 14: "int32", 15: "uint32", 16: "fp8e4m3fn", 17: "fp8e5m2",
}  # fmt: skip

HEADER = Struct("count" / Int32ul, "version" / Int32ul, "reserved" / Bytes(56))
# Older files have garbage from `padding_bits` on.
RECORD = Struct(
    "sentinel" / Int32ul,
    "type" / Int32ul,
    "size" / Int64ul,
    "data_offset" / Int64ul,
    "padding_bits" / Int64ul,
    "reserved" / Bytes(32),
)


@dataclass(frozen=True, slots=True)
class WeightRecord:
    offset: int
    """What a `BLOBFILE` names: the place of the record, not of its data."""
    dtype: str | None
    type_code: int
    size: int
    data_offset: int


@dataclass(frozen=True, slots=True)
class WeightFile:
    kind: ClassVar[Literal["weights"]] = "weights"

    path: str | None = field(compare=False)
    version: int
    size: int
    records: tuple[WeightRecord, ...]
    warnings: tuple[str, ...]


def _parse(spec: Any, data: Buffer, at: int, what: str) -> Any:
    if data[: len(LFS_POINTER)] == LFS_POINTER:
        raise FormatError(LFS_MESSAGE)
    if at + ALIGNMENT > len(data):
        raise FormatError(f"expected {what}, found the end of the file at {len(data):#x}", offset=at)
    return spec.parse(data[at : at + ALIGNMENT])


def read_record(data: Buffer, at: int) -> WeightRecord:
    record = _parse(RECORD, data, at, "a weight record")
    if record.sentinel != SENTINEL:
        raise FormatError(f"expected a weight record ({SENTINEL:#x}), found {record.sentinel:#x}", offset=at)
    if not at + ALIGNMENT <= record.data_offset <= len(data) - record.size:
        found = f"{record.size} bytes at {record.data_offset:#x}"
        message = f"expected data between its record and the end of the file at {len(data):#x}, found {found}"
        raise FormatError(message, offset=at + 8)
    return WeightRecord(at, DTYPES.get(record.type), record.type, record.size, record.data_offset)


def parse_weights(data: Buffer, path: str | None = None) -> WeightFile:
    header = _parse(HEADER, data, 0, "a header of 64 bytes")
    if header["count"] > MAX_RECORDS:
        raise LimitError(f"{header['count']:,} records is over the limit of {MAX_RECORDS:,}", offset=0)
    records, at = [], ALIGNMENT
    for _ in range(header["count"]):
        records.append(read_record(data, at))
        at = records[-1].data_offset + records[-1].size
        at += -at % ALIGNMENT
    warnings = [f"element type {code} is unknown" for code in sorted({r.type_code for r in records} - DTYPES.keys())]
    if header.version != VERSION:
        warnings.append(f"version {header.version} is not the known {VERSION}")
    return WeightFile(path, header.version, len(data), tuple(records), tuple(warnings))
