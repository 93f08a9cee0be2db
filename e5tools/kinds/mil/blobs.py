"""A MIL program's references to its weight files, and the rules for them."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import Any

from e5tools.core.errors import E5Error, FormatError
from e5tools.core.files import Buffer
from e5tools.core.standing import TESTED, UNKNOWN
from e5tools.kinds.companions import MODEL_PATH, locate
from e5tools.kinds.faults import ERROR, INFO, WARNING, Checking, Fault
from e5tools.kinds.file import File
from e5tools.kinds.stored import DamagedFile, Unavailable
from e5tools.kinds.weights import version_faults
from e5tools.mil.dtypes import BITS, packed_size
from e5tools.mil.program import Blob, MilProgram, Operation, Type, element_count
from e5tools.mil.weight_file import WeightRecord, read_record, read_version, version_message


def weight_file(file: File[MilProgram], stored: str) -> File[Any]:
    """Open the weight file that a program names. It raises `Unavailable` if that cannot be done."""
    if file.path is None:
        raise Unavailable(f"the weight file {stored} cannot be found from a program's bytes alone")
    if (path := locate(file.path, stored)) is None:
        raise Unavailable(_outside(stored), path=file.path)
    if not os.path.lexists(path):
        raise Unavailable(f"the weight file {stored} is missing", path=file.path)
    weights = file.store.file(path)
    try:
        read_version(weights.content)
    except E5Error as error:
        is_damaged = isinstance(error, FormatError) and not weights.is_lfs_pointer
        raise (DamagedFile if is_damaged else Unavailable)(error.detail, path=str(path)) from None
    return weights


def _outside(stored: str) -> str:
    if os.path.normpath(stored.removeprefix(MODEL_PATH)).startswith(("..", "/")):
        return f"the weight file {stored} lies outside the model's folder, and is not followed"
    return (
        f"the weight file {stored} is a link that leads outside the model's folder, and is not followed; copy the model"
        " with `cp -RL`"
    )


def record_for(data: Buffer, of: Type, blob: Blob) -> WeightRecord:
    """The record that a reference names. It is an error if its type or size is not what the reference says."""
    record, elements = read_record(data, blob.offset), element_count(of)
    if record.dtype not in (None, of.dtype) and (record.dtype, of.dtype) != ("uint8", "bool"):
        message = f"the record at {blob.offset} holds {record.dtype}, but the MIL says {of}"
        raise FormatError(message, offset=blob.offset + 4, field="type")
    if elements is not None and of.dtype in BITS and record.size != (size := packed_size(of.dtype, elements)):
        message = f"the record at {blob.offset} has {record.size} bytes, but {of} needs {size}"
        raise FormatError(message, offset=blob.offset + 8, field="size")
    return record


def layout_warnings(weights: File[Any]) -> tuple[str, ...]:
    """Warnings about the order of a weight file's records. They are no errors, since MIL names a record by its
    offset."""
    try:
        warnings: tuple[str, ...] = weights.program.warnings
    except E5Error as error:
        return (f"its records cannot be listed in order: {error.detail}",)
    return warnings


def blob_faults(file: File[MilProgram], checking: Checking) -> Iterator[Fault]:
    references: dict[str, list[tuple[Operation, Type, Blob]]] = {}
    for reference in file.program.blobs():
        references.setdefault(reference[2].path, []).append(reference)
    for stored, status, _ in file.companions:
        if stored not in references:
            continue
        if status == "outside":
            yield Fault(WARNING, _outside(stored), undecided=True)
        elif status == "missing" and checking.was_omitted(stored):
            yield Fault(INFO, f"the weight file {stored} was left out when the bundle was pulled")
        elif status == "missing":
            yield Fault(ERROR, f"the weight file {stored} is missing")
        else:
            yield from _file_faults(file, stored, references[stored])


def _file_faults(
    file: File[MilProgram], stored: str, references: list[tuple[Operation, Type, Blob]]
) -> Iterator[Fault]:
    try:
        weights = weight_file(file, stored)
    except Unavailable as error:
        yield Fault(ERROR, error.detail, unreadable=error.path)
        return
    version, sound = read_version(weights.data), True
    yield from (fault._replace(message=f"{stored}: {fault.message}") for fault in version_faults(version))
    for operation, of, blob in references:
        try:
            record_for(weights.data, of, blob)
        except E5Error as error:
            sound = False
            # What the size of a record means is known only for the types that are.
            standing = UNKNOWN if _has_unknown_type(weights.data, blob) else TESTED
            yield Fault(ERROR, f"line {operation.line}: {stored}: {error.detail}", standing)
    for warning in layout_warnings(weights) if sound else ():
        if warning != version_message(version):
            yield Fault(WARNING, f"{stored}: {warning}")


def _has_unknown_type(data: Buffer, blob: Blob) -> bool:
    try:
        return read_record(data, blob.offset).dtype is None
    except E5Error:
        return False
