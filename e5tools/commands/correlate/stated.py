"""The ports that a source states, whether it is MIL, a `net.plist` or a status file."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from e5tools.core.errors import naming
from e5tools.core.files import StrPath, check_size, is_file, is_folder
from e5tools.core.standing import OBSERVED, UNKNOWN
from e5tools.hwx.plists import (
    MAX_SIZE,
    STATUS_NAME,
    Extents,
    Status,
    StatusPort,
    is_status,
    parse_net_plist,
    parse_status,
)
from e5tools.kinds.file import File
from e5tools.kinds.hwx import HwxFile
from e5tools.kinds.mil import MilFile
from e5tools.kinds.ports import CompiledPort
from e5tools.mil.dtypes import item_size
from e5tools.mil.program import Function, Shape, Variable
from e5tools.models.sources import is_plist
from e5tools.models.store import Store

Range = tuple[int, int | None]
"""The least and the greatest extent. The greatest is None if there is no bound."""
ANY: Range = (0, None)


class StatedPort(NamedTuple):
    name: str
    direction: str
    dtype: str | None
    shape: Shape | None
    allowed: tuple[tuple[Range, ...], ...]
    """The forms that its shape may take. Empty where it has no shape."""
    strides: Shape | None = None
    """The strides in bytes, where the source states them."""
    groups: tuple[tuple[int, tuple[Range, ...]], ...] = ()
    """If its shapes are enumerated, the number of each set of shapes that go together, with its form in that set."""


class Stated(NamedTuple):
    kind: str
    """`mil`, `plist` or `status`."""
    functions: dict[str, list[StatedPort]]
    depth: int = 0
    """The number of operations, without constants and casts."""


def read_stated(file: File[Any]) -> Stated:
    if is_plist(file.content[:512]):
        with naming(file.path):
            return _from_plist(plist_bytes(file))
    if not isinstance(file, MilFile):
        raise file.not_one_of("MIL text or a net.plist as the source")
    functions = file.program.functions
    kinds = [operation.kind for function in functions for operation in function.all_operations()]
    depth = sum(not kind.startswith("const") and kind != "cast" for kind in kinds)
    return Stated("mil", {function.name: list(_ports(function)) for function in functions}, depth)


def _from_plist(data: bytes) -> Stated:
    if is_status(data):
        kind = "status"
        # An HWX's port has no depth, and how it shows an interleave is not known.
        found = [(p, None if p.interleaved or p.shape[4:] else p.outer_strides) for p in parse_status(data).ports]
        ports = [
            (p.network, StatedPort(p.name, p.direction, p.dtype, p.shape, (_fixed(p.shape),), s)) for p, s in found
        ]
    else:
        kind = "plist"
        ports = [
            (p.network, StatedPort(p.name, p.direction, p.dtype, p.shape, (_fixed(p.shape),), p.strides))
            for p in parse_net_plist(data)
        ]
    networks: dict[str, list[StatedPort]] = {}
    for network, port in ports:
        networks.setdefault(network, []).append(port)
    return Stated(kind, networks)


def with_strides(stated: Stated, analytics: Stated) -> Stated:
    """A model's source states no strides, so each port takes those of a port with the same name, type and shape."""
    known = {(function, *port[:4]): port.strides for function, ports in analytics.functions.items() for port in ports}
    functions = {
        function: [port._replace(strides=port.strides or known.get((function, *port[:4]))) for port in ports]
        for function, ports in stated.functions.items()
    }
    return stated._replace(functions=functions)


def _fixed(shape: Shape) -> tuple[Range, ...]:
    return tuple(ANY if extent is None else (extent, extent) for extent in shape)


def _ports(function: Function) -> Iterator[StatedPort]:
    for variable in function.inputs:
        yield _port(function, variable, "inout" if variable.is_state else "input")
    for variable in function.outputs:
        yield _port(function, variable, "output")


def _port(function: Function, variable: Variable, direction: str) -> StatedPort:
    name, shape, flexible = variable.name, variable.shape, function.flexibility
    allowed = [_fixed(group[name]) for group in flexible.enumerated if name in group]
    if name in flexible.ranges:
        allowed.append(tuple((low, None if high < 0 else high) for low, high in flexible.ranges[name]))
    if allowed and name in flexible.defaults:
        allowed.append(_fixed(flexible.defaults[name]))
    if shape is not None:
        allowed = [form for form in dict.fromkeys(allowed) if len(form) == len(shape)] or [_fixed(shape)]
    # A pixel buffer names a format where a tensor names a type.
    dtype = None if variable.type.name == "pixel_buffer" else variable.dtype
    sets = (*flexible.enumerated, flexible.defaults) if flexible.enumerated and name not in flexible.ranges else ()
    groups = tuple((number, _fixed(group[name])) for number, group in enumerate(sets) if name in group)
    return StatedPort(
        name, direction, dtype, shape, tuple(allowed) if shape is not None else (), variable.strides, groups
    )


class StatusFile(File[Status]):
    """A `model.hwx.status.plist` in the place of its HWX. No other command reads one, so
    it is not in the table of kinds."""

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
    """The status file at `path`, or the one in that folder if the folder has no compiled program."""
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
    """The ports of each network."""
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
