"""Weight files (`weight.bin`): the header and the records, without the data.

The meanings of the fields agree with coremltools' `MILBlob` (BSD-3-Clause).
"""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import ClassVar, Literal

from e5tools.core.display import Result
from e5tools.core.errors import FormatError, LimitError
from e5tools.core.files import LFS_MESSAGE, LFS_POINTER, Buffer, pieces

VERSION = 2
SENTINEL = 0xDEADBEEF
ALIGNMENT = 64
MAX_RECORDS = 1_000_000
_MARK = SENTINEL.to_bytes(4, "little")
_NON_ZERO = re.compile(rb"[^\0]")
_WIDEST_GAP = 1 << 16
# The first four are checked on real files, and the other integers on files that coremltools writes.
DTYPES = {
    1: "fp16", 2: "fp32", 3: "uint8", 4: "int8", 5: "bf16", 6: "int16", 7: "uint16", 8: "int4", 9: "uint1",
    10: "uint2", 11: "uint4", 12: "uint3", 13: "uint6", 14: "int32", 15: "uint32", 16: "fp8e4m3fn", 17: "fp8e5m2",
}  # fmt: skip

HEADER = struct.Struct("<II56x")
"""The number of records, and the version."""
RECORD = struct.Struct("<IIQQQ32x")
"""The sentinel, the type, the size, the data's offset, and a count of padding bits, which older files leave unset."""


@dataclass(frozen=True, slots=True)
class WeightRecord:
    offset: int
    """The offset of the record, which is what a `BLOBFILE` names. The data lies at `data_offset`."""
    dtype: str | None
    type_code: int
    size: int
    data_offset: int


@dataclass(frozen=True, slots=True)
class WeightFile(Result):
    kind: ClassVar[Literal["weights"]] = "weights"

    path: str | None = field(compare=False)
    version: int
    size: int
    records: tuple[WeightRecord, ...]
    warnings: tuple[str, ...]


def _parse(spec: struct.Struct, data: Buffer, at: int, what: str) -> tuple[int, ...]:
    if at + ALIGNMENT > len(data):
        raise FormatError(f"expected {what}, found the end of the file at {len(data):#x}", offset=at)
    return spec.unpack(next(pieces(data, at, at + ALIGNMENT)))


def read_version(data: Buffer) -> int:
    """The version in the header. It is an error if the data is no weight file at all."""
    if data[: len(LFS_POINTER)] == LFS_POINTER:
        raise FormatError(LFS_MESSAGE)
    _, version = _parse(HEADER, data, 0, "a weight file's header of 64 bytes")
    if version != VERSION and data[ALIGNMENT : ALIGNMENT + 4] != _MARK:
        raise FormatError(f"expected a weight file of version {VERSION}, found {version}", offset=4, field="version")
    return version


def version_message(version: int) -> str:
    return f"version: expected {VERSION}, the only one that Apple's reader takes, found {version}"


def read_record(data: Buffer, at: int) -> WeightRecord:
    sentinel, code, size, data_offset, _ = _parse(RECORD, data, at, "a weight record")
    if sentinel != SENTINEL:
        message = f"expected a weight record ({SENTINEL:#x}), found {sentinel:#x}"
        if at >= 2 * ALIGNMENT and data[at - ALIGNMENT : at - ALIGNMENT + 4] == _MARK:
            message += f"; a BLOBFILE names the record, at {at - ALIGNMENT}, and not its data"
        raise FormatError(message, offset=at, field="sentinel")
    if not at + ALIGNMENT <= data_offset <= len(data):
        wanted = f"an offset from {at + ALIGNMENT}, where the record ends, to {len(data)}, where the file does"
        raise FormatError(f"expected {wanted}, found {data_offset}", offset=at + 16, field="data_offset")
    if size > (room := len(data) - data_offset):
        wanted = f"data between its record and the end of the file, {room} bytes at most"
        raise FormatError(f"expected {wanted}, found {size}", offset=at + 8, field="size")
    return WeightRecord(at, DTYPES.get(code), code, size, data_offset)


def _next_record(data: Buffer, end: int) -> int | None:
    """Find the record after `end`. coremltools aligns it to 64 bytes, and other writers leave no gap or a wider one."""
    after_zeros = _NON_ZERO.search(data, end, end + _WIDEST_GAP)
    places = end, end + -end % ALIGNMENT, after_zeros.start() if after_zeros else end
    return next((at for at in places if data[at : at + 4] == _MARK), None)


def _records(data: Buffer, count: int, warnings: list[str]) -> Iterator[WeightRecord]:
    end = ALIGNMENT
    for index in range(MAX_RECORDS + 1):
        at = _next_record(data, end)
        if at is None and index >= count:
            if len(data) - end > _WIDEST_GAP or _NON_ZERO.search(data, end):
                warnings.append(f"the last {len(data) - end:,} bytes, from {end:#x}, are in no record")
            return
        try:
            record = read_record(data, end + -end % ALIGNMENT if at is None else at)
        except FormatError as error:
            error.under(f"records[{index}]")
            if index < count:
                raise
            warnings.append(f"a record past the header's count is not read: {error.detail}")
            return
        yield record
        end = record.data_offset + record.size
    raise LimitError(f"the file has more records than the limit of {MAX_RECORDS:,}", offset=end)


def parse_weights(data: Buffer, path: str | None = None) -> WeightFile:
    version, count = read_version(data), _parse(HEADER, data, 0, "a header")[0]
    if count > MAX_RECORDS:
        raise LimitError(f"{count:,} records is over the limit of {MAX_RECORDS:,}", offset=0, field="count")
    warnings = [version_message(version)] if version != VERSION else []
    records = tuple(_records(data, count, warnings))
    if len(records) > count:
        warnings.append(f"the header's count is {count:,}, but the file holds {len(records):,} records")
    if unaligned := next((record.offset for record in records if record.offset % ALIGNMENT), None):
        warnings.append(f"records are packed end to end: the one at {unaligned} is not at a multiple of {ALIGNMENT}")
    warnings += [f"element type {code} is unknown" for code in sorted({r.type_code for r in records} - DTYPES.keys())]
    return WeightFile(path, version, len(data), records, tuple(warnings))
