"""A `model.hwx.status.plist` in the place of the HWX that it describes."""

from __future__ import annotations

from pathlib import Path
from typing import Any, NamedTuple

from e5tools.core.errors import naming
from e5tools.core.files import StrPath, check_size, is_file, is_folder
from e5tools.core.standing import OBSERVED, UNKNOWN
from e5tools.hwx.netplist import MAX_SIZE, Extents
from e5tools.hwx.status import STATUS_NAME, Status, StatusPort, is_status, parse_status
from e5tools.kinds.file import File
from e5tools.kinds.hwx import HwxFile
from e5tools.kinds.ports import CompiledPort
from e5tools.mil.dtypes import item_size
from e5tools.models.sources import is_plist
from e5tools.models.store import Store


class StatusFile(File[Status]):
    """No other command reads one, so it is not in the table of kinds."""

    kind, title, source_names = "status", "a status file", HwxFile.source_names

    def parse(self) -> Status:
        return parse_status(plist_bytes(self))

    @property
    def recorded_source(self) -> str | None:
        return self.program.source


class _Layout(NamedTuple):
    dtype: str | None
    shape: Extents
    strides: tuple[int, ...] | None
    size: int | None


def plist_bytes(file: File[Any]) -> bytes:
    check_size(len(file.content), MAX_SIZE, "a property list")
    return file.content[:]


def status_file(store: Store, path: StrPath) -> StatusFile | None:
    """`path` if it is one, or the one in a folder that has no compiled program."""
    if is_folder(path):
        if not is_file(inside := Path(path, STATUS_NAME)) or any(f.source_names for f in store.folder(path).programs):
            return None
        path = inside
    file = store.file(path)
    with naming(file.path):
        if file.problem or not is_plist(file.data[:512]) or not is_status(plist_bytes(file)):
            return None
    status = StatusFile(store, file.path, "content", None)
    status.results["data"] = file.data
    return status


def status_ports(status: Status) -> dict[str, list[CompiledPort]]:
    """By network."""
    networks: dict[str, list[CompiledPort]] = {}
    for port in status.ports:
        layout = _layout(port)
        # Only a layout without depth or interleave has been seen.
        standing = OBSERVED if len(port.shape) == 4 and not port.interleaved and layout.strides else UNKNOWN
        networks.setdefault(port.network, []).append(
            CompiledPort(port.name, port.direction, layout, OBSERVED, OBSERVED, standing)
        )
    return networks


def _layout(port: StatusPort) -> _Layout:
    strides = tuple(stride for stride in (*port.outer_strides, item_size(port.dtype)) if stride is not None)
    if len(strides) < len(port.shape) or port.shape[0] is None:
        return _Layout(port.dtype, port.shape, None, None)
    return _Layout(port.dtype, port.shape, strides, port.shape[0] * strides[0])
