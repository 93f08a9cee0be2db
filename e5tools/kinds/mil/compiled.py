"""Rules for the files that Core ML's compiler puts beside a `model.mil`. A failed download spoils them most often."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from e5tools.core.errors import E5Error
from e5tools.core.files import absolute
from e5tools.core.standing import OBSERVED, UNKNOWN
from e5tools.kinds.faults import ERROR, WARNING, Fault
from e5tools.kinds.file import File
from e5tools.kinds.strangers import found_text
from e5tools.mil.package.wire import MODEL_TYPES, PROGRAM

_HEADER = "coremldata.bin"


def compiled_model_faults(file: File[Any]) -> Iterator[Fault]:
    path = Path(file.path or "")
    if path.name.lower() != "model.mil":
        return
    names = [_HEADER, f"analytics/{_HEADER}"]
    if absolute(path).parent.parent.suffix == ".mlmodelc":  # This is a member of a pipeline.
        names.append(f"../{_HEADER}")
    for name in names:
        if os.path.lexists(place := os.path.normpath(path.parent / name)):
            yield from _header_faults(name, file.store.file(place))
        elif name == _HEADER and absolute(path).parent.suffix == ".mlmodelc":
            yield Fault(WARNING, f"it has no {_HEADER}, without which Core ML does not load a compiled model", OBSERVED)
    try:
        _ = file.description
    except E5Error as error:
        yield Fault(WARNING, f"the model's description cannot be read: {error}", UNKNOWN)


def _header_faults(name: str, header: File[Any]) -> Iterator[Fault]:
    """Check how a `coremldata.bin` starts: with the model's type, or under `analytics` with a short length."""
    try:
        data = header.data
    except E5Error as error:
        yield Fault(ERROR, error.detail, unreadable=header.path)
        return
    word = int.from_bytes(data[:4], "little")
    is_sound = word < 1 << 16 if name.startswith("analytics") else word in MODEL_TYPES
    if len(data) < 4 or not is_sound:
        found = "a Git LFS pointer; fetch it with `git lfs pull`" if header.is_lfs_pointer else found_text(data)
        expected = f"expected Core ML's own data, which starts with a number such as {PROGRAM}"
        yield Fault(ERROR, f"{name}: {expected}, found {found if data else 'an empty file'}", OBSERVED, is_damage=True)
