"""Rules for a MIL program's references to its weight files."""

from __future__ import annotations

from collections.abc import Iterator

from e5tools.analysis.faults import ERROR, INFO, WARNING, Fault
from e5tools.analysis.kinds import Checking
from e5tools.analysis.kinds.mil.faults import element_count
from e5tools.errors import E5Error
from e5tools.files import Buffer
from e5tools.mil.dtypes import BITS
from e5tools.mil.model import Blob, Operation, Type
from e5tools.mil.weights import read_record
from e5tools.store.companions import locate
from e5tools.store.kinds.mil import MilFile


def blob_faults(file: MilFile, checking: Checking) -> Iterator[Fault]:
    references: dict[str, list[tuple[Operation, Type, Blob]]] = {}
    for reference in file.program.blobs():
        references.setdefault(reference[2].path, []).append(reference)
    for stored, status, _ in file.companions:
        place = locate(file.path or "", stored)
        if place is None:
            # The members of a pipeline share weights through `@model_path/../`, so this need not be a fault.
            yield Fault(WARNING, f"the weight file {stored} lies outside the model's folder, and is not followed")
        elif status == "missing" and checking.omitted.has(file.path, stored):
            yield Fault(INFO, f"the weight file {stored} was left out when the bundle was pulled")
        elif status == "missing":
            yield Fault(ERROR, f"the weight file {stored} is missing")
        elif (weights := file.store.file(place)).problem:
            yield Fault(ERROR, weights.problem.detail, unreadable=str(place))
        else:
            for operation, of, blob in references[stored]:
                yield from _record_faults(weights.data, f"line {operation.line}: {stored}", of, blob)


def _record_faults(data: Buffer, where: str, of: Type, blob: Blob) -> Iterator[Fault]:
    try:
        record = read_record(data, blob.offset)
    except E5Error as error:
        yield Fault(ERROR, f"{where}: {error.detail}")
        return
    elements, bits = element_count(of), BITS.get(of.dtype or "")
    if record.dtype is None:
        yield Fault(WARNING, f"{where}: the record at {blob.offset} has the unknown type {record.type_code}")
    elif record.dtype != of.dtype and (record.dtype, of.dtype) != ("uint8", "bool"):
        yield Fault(ERROR, f"{where}: the record at {blob.offset} holds {record.dtype}, but the MIL says {of}")
    elif elements is not None and bits and record.size != (size := (elements * bits + 7) // 8):
        yield Fault(ERROR, f"{where}: the record at {blob.offset} has {record.size} bytes, but {of} needs {size}")
