"""Ties a change in a port's layout to the change in the source that made it."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from e5tools.commands.correlate import PortMatch, correlate_with
from e5tools.commands.diff.result import Change
from e5tools.core.errors import E5Error
from e5tools.core.files import StrPath
from e5tools.core.text import shape_text
from e5tools.kinds.file import File
from e5tools.models.sources import find_source

_FIELD = re.compile(r"\.(shape|strides|size|used_size|dtype)(?:\[([0-9]+)\])?$")
Ports = dict[tuple[str, str], PortMatch]


def with_causes(
    changes: list[Change], files: Iterable[tuple[File[Any], StrPath | None]], warnings: list[str]
) -> list[Change]:
    if not any(change.port and _FIELD.search(change.field) for change in changes):
        return changes
    old, new = (_ports(file, given, warnings) for file, given in files)
    return [
        replace(change, cause=_cause(change, old[change.port], new[change.port]))
        if change.port is not None and change.port in old and change.port in new
        else change
        for change in changes
    ]


def _ports(file: File[Any], given: StrPath | None, warnings: list[str]) -> Ports:
    found = find_source(file, given)
    if found is None:
        return {}
    try:
        result = correlate_with(file, found)
    except E5Error as error:
        warnings.append(f"no causes are given, since a source cannot be read: {error}")
        return {}
    if not result.ok:
        warnings.append(f"{result.source} does not match its program, so causes may be missing")
    return {(port.function, port.name): port for port in result.ports if port.ok}


def _cause(change: Change, old: PortMatch, new: PortMatch) -> str | None:
    field = _FIELD.search(change.field)
    if field is None or old.source_shape is None or new.source_shape is None:
        return None
    name, axis = new.source_name, None if field[2] is None else int(field[2])
    parts = []
    if field[1] != "shape" and old.source_dtype != new.source_dtype and old.source_dtype and new.source_dtype:
        parts.append(f"{name} type: {old.source_dtype} -> {new.source_dtype}")
    if field[1] != "dtype" and len(old.source_shape) != len(new.source_shape):
        parts.append(f"{name} shape: {shape_text(old.source_shape)} -> {shape_text(new.source_shape)}")
    elif field[1] != "dtype":
        axes: Iterable[int | None] = range(len(new.source_shape))
        if axis is not None and axis < len(new.axes):
            axes = [new.axes[axis].source_axis] if field[1] == "shape" else new.axes[axis].stride_from
        for index in (index for index in axes if index is not None):
            before, after = old.source_shape[index], new.source_shape[index]
            if before != after and before is not None and after is not None:
                parts.append(f"{name} axis {index}: {before} -> {after}")
    return f"from {'; '.join(parts)}" if parts else None
