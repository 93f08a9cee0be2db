"""The property lists that may lie beside an HWX, as XML or binary.

`net.plist` is a source, and states ports and units. `model.hwx.status.plist` is the compiler's account of the ports.
"""

from __future__ import annotations

import plistlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple
from xml.parsers.expat import ExpatError

from e5tools.core.errors import FormatError
from e5tools.core.files import MIB, check_size, decode_text

MAX_SIZE = 64 * MIB
STATUS_NAME = "model.hwx.status.plist"
_LIST = "NetworkStatusList"
_AXES = (("Batches", "Batch"), ("Channels", "Plane"), ("Height", "Row"))
_DTYPES = {"float16": "fp16", "float32": "fp32"}
_KEEP_SHAPE = ("Neuron", "GOC")
_DECLARATION = re.compile(r"\s*<\?xml[^>]*>")

Extents = tuple[int | None, ...]
_UNSTATED: Extents = (None, None, None, None)


@dataclass(frozen=True, slots=True)
class NetPort:
    """Extents and strides are for N, C, H, W. None stands for whatever the source does not state."""

    network: str
    name: str
    direction: str
    dtype: str | None
    shape: Extents
    strides: Extents
    bottom: str | None = None
    """For an output, the unit whose result it is."""


class NetArray(NamedTuple):
    path: str
    offset: int
    dtype: str | None


class NetUnit(NamedTuple):
    network: str
    name: str
    kind: str
    """Its `Type`. For a `Neuron` or an `ElementWise`, this is the `Type` in its parameters."""
    channels: int | None
    kernel: tuple[int, int] | None
    arrays: dict[str, NetArray]
    """Where its `weight` and its `bias` lie."""
    bottoms: list[str]
    """The inputs or units whose results it takes."""
    parameters: dict[str, Any]


def dtype_of(stated: object) -> str | None:
    return _DTYPES.get(stated.lower(), stated.lower()) if isinstance(stated, str) else None


def parse_net_units(data: bytes) -> Iterator[NetUnit]:
    root = load_plist(data)
    for network in _names(root, "Networks"):
        items = _entry(root, network)
        files = items.get("Weights")
        for name in _names(items, "Units"):
            unit = _entry(items, name)
            params = _optional_entry(unit, "Params")
            kind = (params if unit.get("Type") in ("Neuron", "ElementWise") else unit).get("Type")
            height, width = integer_at(params, "KernelHeight"), integer_at(params, "KernelWidth")
            places = ("weight", "Kernel", params), ("bias", "Bias", _optional_entry(params, "BiasScaleGroupData"))
            arrays = {role: array for role, key, entry in places if (array := _array(entry, key, files))}
            kernel = (height, width) if height and width else None
            channels = integer_at(unit, "OutputChannels")
            kind = kind if isinstance(kind, str) else "unknown"
            flat = {key: value for key, value in params.items() if key != "BiasScaleGroupData"} | places[1][2]
            yield NetUnit(network, name, kind, channels, kernel, arrays, _names(unit, "Bottom", repeats=True), flat)


def _optional_entry(parent: dict[str, Any], name: str) -> dict[str, Any]:
    return entry if isinstance(entry := parent.get(name), dict) else {}


def _array(entry: dict[str, Any], key: str, files: object) -> NetArray | None:
    index, offset = integer_at(entry, f"{key}Index") or 0, integer_at(entry, f"{key}Offset")
    if (
        offset is None
        or not isinstance(files, list)
        or not 0 <= index < len(files)
        or not isinstance(files[index], str)
    ):
        return None
    return NetArray(files[index], offset, dtype_of(entry.get(f"{key}Type")))


def parse_net_plist(data: bytes) -> tuple[NetPort, ...]:
    root = load_plist(data)
    networks = _names(root, "Networks")
    if not networks:
        raise FormatError("expected a net.plist with a list of Networks")
    ports = []
    for network in networks:
        items = _entry(root, network)
        for name in _names(items, "Inputs"):
            ports.append(_port(network, name, "Input", _entry(items, name), _input_shape(_entry(items, name))))
        shapes: dict[str, Extents] = {port.name: port.shape for port in ports if port.network == network}
        for name in _names(items, "Units"):
            shapes[name] = _unit_shape(_entry(items, name), shapes)
        for name in _names(items, "Outputs"):
            output = _entry(items, name)
            bottom = next(iter(_names(output, "Bottom")), "")
            ports.append(_port(network, name, "Output", output, shapes.get(bottom, _UNSTATED)))
    return tuple(ports)


def load_plist(data: bytes) -> dict[str, Any]:
    check_size(len(data), MAX_SIZE, "a net.plist")
    form = plistlib.FMT_BINARY
    if not data.startswith(b"bplist"):
        # An editor may save in another encoding than the declaration names, or put a blank line before it.
        text = decode_text(data)
        found = _DECLARATION.match(text)
        data, form = (
            ("\n" * found[0].count("\n") + text[found.end() :] if found else text).encode(),
            plistlib.FMT_XML,
        )
    try:
        root = plistlib.loads(data, fmt=form)
    except ExpatError as error:
        message = f"expected a property list: {str(error).partition(':')[0]}"
        raise FormatError(message, line=error.lineno, column=error.offset + 1) from None
    # plistlib lets each of these out on a malformed file.
    except (
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        OverflowError,
        RecursionError,
        MemoryError,
    ) as error:
        raise FormatError(f"expected a property list: {error}") from None
    if not isinstance(root, dict):
        raise FormatError("expected a property list that holds a dictionary")
    return root


def _names(entry: dict[str, Any], key: str, *, repeats: bool = False) -> list[str]:
    value = entry.get(key, [])
    names = [value] if isinstance(value, str) else value
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise FormatError("expected a name or a list of names", field=key)
    return names if repeats else list(dict.fromkeys(names))


def _entry(parent: dict[str, Any], name: str) -> dict[str, Any]:
    entry = parent.get(name)
    if not isinstance(entry, dict):
        raise FormatError("expected a dictionary for this name, since a list has it", field=name)
    return entry


def integer_at(entry: dict[str, Any], key: str) -> int | None:
    value = entry.get(key)
    if value is not None and (type(value) is not int or abs(value) >> 64):
        raise FormatError(f"expected an integer of at most 64 bits, found a {type(value).__name__}", field=key)
    return value


def _input_shape(entry: dict[str, Any]) -> Extents:
    return tuple(integer_at(entry, key) for key in ("BatchSize", "InputChannels", "InputHeight", "InputWidth"))


def _unit_shape(unit: dict[str, Any], shapes: dict[str, Extents]) -> Extents:
    """The extents that are stated outright, or that pass unchanged through an elementwise unit."""
    bottoms = _names(unit, "Bottom")
    keeps = unit.get("Type") in _KEEP_SHAPE and len(bottoms) == 1
    batch, channels, height, width = shapes.get(bottoms[0], _UNSTATED) if keeps else _UNSTATED
    return batch, integer_at(unit, "OutputChannels") or channels, height, width


def _port(network: str, name: str, side: str, entry: dict[str, Any], shape: Extents) -> NetPort:
    strides = (*(integer_at(entry, f"{side}{axis}Stride") for axis in ("Batch", "Plane", "Row")), None)
    bottom = next(iter(_names(entry, "Bottom")), None) if side == "Output" else None
    return NetPort(network, name, side.lower(), dtype_of(entry.get(f"{side}Type")), shape, strides, bottom)


@dataclass(frozen=True, slots=True)
class StatusPort:
    network: str
    name: str
    direction: str
    dtype: str | None
    shape: Extents
    """N, C, H, W; with a depth, N, D, C, H, W."""
    outer_strides: Extents
    """The strides in bytes of all axes but W."""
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
