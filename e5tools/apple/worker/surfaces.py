"""The IOSurfaces of an in-memory model's ports. Their rows are padded, as the model's attributes state."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from ctypes import c_int, c_ubyte, c_uint32, c_void_p
from pathlib import Path
from typing import Any

from e5tools.apple.worker.native import UNWRITTEN, Port, Refusal, Report
from e5tools.apple.worker.objc import Runtime

LISTS = {"input": "LiveInputList", "output": "LiveOutputList"}
_REQUEST = "requestWithInputs:inputIndices:outputs:outputIndices:weightsBuffer:perfStats:procedureIndex:"
REQUIRED = (
    "+[_ANEIOSurfaceObject objectWithIOSurface:]", f"+[_ANERequest {_REQUEST}]",
    "IOSurfaceCreate", "IOSurfaceLock", "IOSurfaceUnlock", "IOSurfaceGetBaseAddress",
)  # fmt: skip

_STRIDES = {"Batches": "BatchStride", "Depth": "DepthStride", "Channels": "PlaneStride", "Height": "RowStride"}
# No source says where the axes of a tensor of rank 5 go, so the extents decide.
_AXIS_ORDERS = (("Batches", "Depth", "Channels", "Height"), ("Batches", "Channels", "Depth", "Height"))
_ITEM_SIZES = {"Float16": 2, "Float32": 4, "Int8": 1, "UInt8": 1, "Int16": 2, "UInt16": 2, "Int32": 4}
_TO_WRITE, _TO_READ = 0, 1


def dictionaries(parent: Any, key: str) -> list[dict[str, Any]]:
    found = parent.get(key) if isinstance(parent, dict) else None
    return [item for item in (found if isinstance(found, list) else [found]) if isinstance(item, dict)]


class Layout:
    """Where the rows of a port lie, from its entry in `LiveInputList` or `LiveOutputList`."""

    def __init__(self, port: Port, entry: Mapping[str, Any]) -> None:
        name, stated = port["name"], {"Depth": 1, "DepthStride": 0, "Interleave": 1, **entry}
        if lacking := [key for key in ("Width", *_STRIDES, *_STRIDES.values()) if type(stated.get(key)) is not int]:
            raise Refusal(f"the runtime gives {name} no {', '.join(lacking)}")
        if stated["Interleave"] != 1:
            raise Refusal(f"the channels of {name} are interleaved, a layout that e5tools cannot fill")
        if _ITEM_SIZES.get(str(stated.get("Type")), port["item_size"]) != port["item_size"]:
            raise Refusal(f"expected {name} to have the MIL's type, but the runtime gives it {stated['Type']}")
        wanted = [extent for extent in port["shape"] if extent != 1]
        for order in _AXIS_ORDERS:
            if [stated[key] for key in (*order, "Width") if stated[key] != 1] == wanted:
                break
        else:
            found = ", ".join(f"{key} {stated[key]}" for key in (*_STRIDES, "Width"))
            raise Refusal(f"expected {name} to have the MIL's shape {port['shape']}, but the runtime gives it {found}")
        self._axes = [(stated[key], stated[_STRIDES[key]]) for key in order]
        self.row: int = stated["Width"] * port["item_size"]
        self.size: int = stated["BatchStride"] * stated["Batches"]
        if sum((extent - 1) * abs(stride) for extent, stride in self._axes) + self.row > self.size:
            raise Refusal(f"the strides that the runtime gives {name} reach past its {self.size:,} bytes")

    def rows(self) -> Iterator[int]:
        """The offset of each row, in the order of a dense array."""
        return map(sum, itertools.product(*([n * stride for n in range(extent)] for extent, stride in self._axes)))


class _Surface:
    def __init__(self, runtime: Runtime, report: Report, port: Port, layout: Layout) -> None:
        self._runtime, self._file, self._layout = runtime, Path(port["file"]), layout
        sizes = dict.fromkeys(("Width", "BytesPerRow", "AllocSize"), layout.size)
        keys = sizes | {"Height": 1, "BytesPerElement": 1, "PixelFormat": 0}
        properties = runtime.object({runtime.describe(runtime.variable(f"kIOSurface{key}")): keys[key] for key in keys})
        report(call="IOSurfaceCreate")
        self._surface = c_void_p(runtime.c_function("IOSurfaceCreate", c_void_p, c_void_p)(properties))
        if not self._surface:
            raise Refusal(f"cannot create a surface of {layout.size:,} bytes for {port['name']}")
        self.object = runtime.make("_ANEIOSurfaceObject", "objectWithIOSurface:", self._surface)

    @contextmanager
    def _locked(self, mode: int) -> Iterator[memoryview]:
        def call(name: str) -> None:
            if status := self._runtime.c_function(name, c_int, c_void_p, c_uint32, c_void_p)(self._surface, mode, None):
                raise Refusal(f"{name} returned {status & 0xFFFFFFFF:#x}")

        call("IOSurfaceLock")
        address = self._runtime.c_function("IOSurfaceGetBaseAddress", c_void_p, c_void_p)(self._surface)
        yield memoryview((c_ubyte * self._layout.size).from_address(address)).cast("B")
        call("IOSurfaceUnlock")

    def fill(self, byte: int) -> None:
        with self._locked(_TO_WRITE) as memory:
            memory[:] = bytes([byte]) * len(memory)

    def load(self) -> None:
        data, row = memoryview(self._file.read_bytes()), self._layout.row
        self.fill(0)
        with self._locked(_TO_WRITE) as memory:
            for index, at in enumerate(self._layout.rows()):
                memory[at : at + row] = data[index * row : (index + 1) * row]

    def save(self) -> None:
        with self._locked(_TO_READ) as memory, self._file.open("wb") as stream:
            stream.writelines(memory[at : at + self._layout.row] for at in self._layout.rows())


class Request:
    """An `_ANERequest` with the inputs in place."""

    def __init__(self, runtime: Runtime, report: Report, attributes: Any, ports: Sequence[Port]) -> None:
        networks = dictionaries(attributes, "NetworkStatusList")
        if len(networks) != 1:
            raise Refusal(f"expected the model's attributes to describe one network, found {len(networks)}")
        inputs, self._outputs = (
            [_Surface(runtime, report, *pair) for pair in _in_order(networks[0], direction, ports)]
            for direction in LISTS
        )
        for surface in inputs:
            surface.load()
        arrays = [
            runtime.object(items)
            for surfaces in (inputs, self._outputs)
            for items in ([surface.object for surface in surfaces], range(len(surfaces)))
        ]
        self.object = runtime.make("_ANERequest", _REQUEST, *arrays, c_void_p(), c_void_p(), runtime.object(0))

    def clear_outputs(self) -> None:
        for surface in self._outputs:
            surface.fill(UNWRITTEN)

    def save_outputs(self) -> None:
        for surface in self._outputs:
            surface.save()


def _in_order(network: Mapping[str, Any], direction: str, ports: Sequence[Port]) -> list[tuple[Port, Layout]]:
    """Surfaces bind in the order of the runtime's list, which is by name and not as the MIL declares them."""
    ours = {port["name"]: port for port in ports if port["direction"] == direction}
    entries = dictionaries(network, LISTS[direction])
    names = [str(entry.get("Name") or entry.get("Symbol")).removesuffix("@output") for entry in entries]
    # The compiler may drop an input that nothing reads.
    if not set(names) <= ours.keys() or (direction == "output" and len(names) < len(ours)):
        raise Refusal(f"expected the {direction}s {', '.join(sorted(ours))}, but the runtime lists {', '.join(names)}")
    return [(ours[name], Layout(ours[name], entry)) for name, entry in zip(names, entries, strict=True)]
