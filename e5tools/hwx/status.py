"""`model.hwx.status.plist`: the compiler's own account of the ports of the HWX that it wrote."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from e5tools.core.errors import FormatError
from e5tools.hwx.netplist import Extents, dtype_of, integer_at, load_plist

STATUS_NAME = "model.hwx.status.plist"
_LIST = "NetworkStatusList"
_AXES = (("Batches", "Batch"), ("Channels", "Plane"), ("Height", "Row"))


@dataclass(frozen=True, slots=True)
class StatusPort:
    network: str
    name: str
    direction: str
    dtype: str | None
    shape: Extents
    """N, C, H, W; with a depth, N, D, C, H, W."""
    outer_strides: Extents
    """In bytes, for all but W."""
    interleaved: bool


class Status(NamedTuple):
    source: str | None
    ports: tuple[StatusPort, ...]
    errors: tuple[str, ...]


def is_status(data: bytes) -> bool:
    return _LIST in load_plist(data)


def parse_status(data: bytes) -> Status:
    root = load_plist(data)
    if _LIST not in root:
        raise FormatError("expected a status file with a NetworkStatusList")
    source, errors = root.get("CompiledInputSourceFileName"), root.get("ErrorList")
    ports = tuple(port for network in _entries(root, _LIST) for port in _ports(network))
    listed = (
        error if isinstance(error, str) else "(not text)" for error in (errors if isinstance(errors, list) else ())
    )
    return Status(source if isinstance(source, str) else None, ports, tuple(listed))


def _entries(parent: dict[str, Any], key: str) -> list[dict[str, Any]]:
    entries = parent.get(key, [])
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise FormatError("expected a list of dictionaries", field=key)
    return entries


def _name(entry: dict[str, Any], where: str) -> str:
    if not isinstance(name := entry.get("Name", entry.get("Symbol")), str):
        raise FormatError("expected a Name in each entry", field=where)
    return name


def _ports(network: dict[str, Any]) -> Iterator[StatusPort]:
    for direction, key in (("input", "LiveInputList"), ("output", "LiveOutputList")):
        for entry in _entries(network, key):
            axes = _AXES if integer_at(entry, "Depth") in (None, 1) else (_AXES[0], ("Depth", "Depth"), *_AXES[1:])
            yield StatusPort(
                _name(network, _LIST),
                _name(entry, key),
                direction,
                dtype_of(entry.get("Type")),
                (*(integer_at(entry, extent) for extent, _ in axes), integer_at(entry, "Width")),
                tuple(integer_at(entry, f"{stride}Stride") for _, stride in axes),
                integer_at(entry, "Interleave") not in (None, 1),
            )
