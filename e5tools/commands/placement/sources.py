"""Decides whether the compiled forms of a model are up to date with the source that lies beside them."""

from __future__ import annotations

import hashlib
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

from e5tools.commands.placement.bundles import backend_of
from e5tools.core.errors import E5Error
from e5tools.core.files import is_file, same_file
from e5tools.kinds.e5 import E5File
from e5tools.kinds.file import File
from e5tools.kinds.mil import MilFile
from e5tools.mil.analytics import CONVERSIONS
from e5tools.mil.program import is_constant
from e5tools.models.model import Model
from e5tools.models.sources import Found

_COPYING_SECONDS = 10
"""Files that were copied or checked out together get times that differ by up to about this much."""
_NO_COMPUTE = (*CONVERSIONS, "cast", "identity")


def why_uncompiled(source: MilFile, model: Model) -> str | None:
    """Why the compiled forms of a model do not count as compiled from this source, or None if they do."""
    compiled = [*model.compiled, *model.reports]
    if not compiled:
        return "it is not compiled"
    reasons = [_difference(source, file) for file in compiled]
    return None if None in reasons else reasons[0]


def is_newer(path: str | None, other: str | None) -> bool:
    """Whether a file was written after another, and not just copied together with it."""
    return _lead(path, other) > _COPYING_SECONDS


def _lead(path: str | None, other: str | None) -> float:
    return Path(path or "").stat().st_mtime - Path(other or "").stat().st_mtime


def _difference(source: MilFile, compiled: File[Any]) -> str | None:
    from e5tools.commands.correlate import correlate_with

    name = Path(compiled.path or "").name
    if compiled.source_names:
        if not correlate_with(compiled, Found(Path(source.path or ""), "as given")).ok:
            return f"its ports are not those of {name}"
    elif not {function.name for function in source.program.functions} <= compiled.signatures().keys():
        return f"it has a function of which {name} says nothing"
    lead = _lead(source.path, compiled.path)
    is_same = _is_same_program(source, compiled) if lead > 0 else True
    if is_same is False:
        return f"it is newer than {name}, and is another program"
    if is_same is None and lead > _COPYING_SECONDS:
        return f"it is newer than {name}, and may have changed since"
    return None


def _is_same_program(source: MilFile, compiled: File[Any]) -> bool | None:
    """Whether a program was compiled from this source. An E5 holds no MIL, so often we cannot tell."""
    from e5tools.commands.placement.predict import predict
    from e5tools.commands.placement.rules import chip_named

    report = compiled.analytics or compiled
    with suppress(E5Error):
        if isinstance(report, MilFile):
            return _kinds(report) == _kinds(source)
    if _holds_hash_of(source, compiled):
        return True
    recorded = compiled.recorded_source or ""
    if Path(recorded).is_absolute() and is_file(recorded) and not same_file(recorded, source.path or ""):
        other = source.store.file(recorded)
        if type(other) is type(source) and not other.problem:
            return other.data[:] == source.data[:]
    if isinstance(compiled, E5File) and all(
        backend_of(item) in ("ane", "glue") for item in compiled.program.operations
    ):
        predicted = (predict(function, chip_named(None)) for function in source.program.functions)
        if any(item.ane is False and item.kind != "cast" for function in predicted for item in function.operations):
            return False
    return None


def _holds_hash_of(source: MilFile, compiled: File[Any]) -> bool:
    """Whether a folder above the program is named after the source's hash. Another name proves nothing."""
    return hashlib.sha256(source.data).hexdigest().upper() in Path(compiled.path or "").absolute().parts


def _kinds(file: MilFile) -> Counter[str]:
    operations = (item for function in file.program.functions for item in function.all_operations())
    return Counter(item.kind for item in operations if not is_constant(item.kind) and item.kind not in _NO_COMPUTE)
