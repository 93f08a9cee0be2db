"""Binds an IOSurface to each port of an in-memory model. The model's attributes give its index and its strides."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from ctypes import c_int, c_ubyte, c_uint32, c_void_p
from pathlib import Path
from typing import Any

from e5tools.apple.worker import UNWRITTEN, Port, Refusal
from e5tools.apple.worker.objc import Runtime

LISTS = {
    "inputs": "LiveInputList", "parameters": "LiveInputParamList", "states": "LiveStateList",
    "outputs": "LiveOutputList",
}  # fmt: skip
"""Apple's key for each list of ports. The first three lists share one array of symbols."""
_INPUT_SYMBOLS, _OUTPUT_SYMBOLS = "kANEFModelInputSymbolsArrayKey", "kANEFModelOutputSymbolsArrayKey"
_REQUEST = "requestWithInputs:inputIndices:outputs:outputIndices:weightsBuffer:perfStats:procedureIndex:"
REQUIRED = (
    "+[_ANEIOSurfaceObject objectWithIOSurface:]", f"+[_ANERequest {_REQUEST}]",
    "IOSurfaceCreate", "IOSurfaceLock", "IOSurfaceUnlock", "IOSurfaceGetBaseAddress",
)  # fmt: skip

_STRIDES = {"Batches": "BatchStride", "Depth": "DepthStride", "Channels": "PlaneStride", "Height": "RowStride"}
# No source says where the axes of a tensor of rank 5 go, so the extents decide.
_AXIS_ORDERS = (("Batches", "Depth", "Channels", "Height"), ("Batches", "Channels", "Depth", "Height"))
# A parameter can be a single number, for which the attributes give no extents or strides.
_SINGLE = dict.fromkeys(("Width", *_STRIDES), 1) | dict.fromkeys(_STRIDES.values(), 0)
_ITEM_SIZES = {"Float16": 2, "Float32": 4, "Int8": 1, "UInt8": 1, "Int16": 2, "UInt16": 2, "Int32": 4}
_TO_WRITE, _TO_READ = 0, 1


def dictionaries(parent: Any, key: str) -> list[dict[str, Any]]:
    """The dictionaries under a key of the attributes, whether it holds one, a list of them, or nothing."""
    found = parent.get(key) if isinstance(parent, dict) else None
    return [item for item in (found if isinstance(found, list) else [found]) if isinstance(item, dict)]


class Layout:
    """Where the rows of a port lie in its surface, according to its entry in the model's attributes."""

    def __init__(self, port: Port, entry: Mapping[str, Any]) -> None:
        name, stated = port["name"], {"Depth": 1, "DepthStride": 0, "Interleave": 1, **entry}
        if set(port["shape"]) <= {1}:
            stated = {**_SINGLE, "BatchStride": port["item_size"], **stated}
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
    def __init__(self, runtime: Runtime, port: Port, layout: Layout) -> None:
        self._runtime, self._file, self._layout = runtime, Path(port["file"]), layout
        sizes = dict.fromkeys(("Width", "BytesPerRow", "AllocSize"), layout.size)
        keys = sizes | {"Height": 1, "BytesPerElement": 1, "PixelFormat": 0}
        properties = runtime.object({runtime.describe(runtime.variable(f"kIOSurface{key}")): keys[key] for key in keys})
        runtime.report(call="IOSurfaceCreate")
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
    """An `_ANERequest` with a surface for each port, and with the inputs in place."""

    def __init__(self, runtime: Runtime, attributes: Any, ports: Sequence[Port]) -> None:
        self._surfaces: dict[str, list[_Surface]] = {"input": [], "state": [], "output": []}
        arrays = []
        for are_outputs in (False, True):
            objects = {}
            for index, port, entry in _bindings(attributes, ports, are_outputs):
                surface = _Surface(runtime, port, Layout(port, entry))
                self._surfaces[port["direction"]].append(surface)
                objects[index] = surface.object
            arrays += [runtime.object(objects.values()), runtime.object(objects.keys())]
        for surface in self._surfaces["input"]:
            surface.load()
        self.object = runtime.make("_ANERequest", _REQUEST, *arrays, c_void_p(), c_void_p(), runtime.object(0))

    def reset_states(self) -> None:
        """Give each state its first values again, so that every run computes the same."""
        for surface in self._surfaces["state"]:
            surface.load()

    def clear_outputs(self) -> None:
        for surface in self._surfaces["output"]:
            surface.fill(UNWRITTEN)

    def save(self) -> None:
        for surface in (*self._surfaces["output"], *self._surfaces["state"]):
            surface.save()


def _bindings(attributes: Any, ports: Sequence[Port], are_outputs: bool) -> list[tuple[int, Port, Mapping[str, Any]]]:
    """The index, our port and the runtime's entry for each surface on one side of a request, in order of index."""
    networks = dictionaries(attributes, "NetworkStatusList")
    if len(networks) != 1:
        raise Refusal(f"expected the model's attributes to describe one network, found {len(networks)}")
    groups = ["outputs"] if are_outputs else ["inputs", "parameters", "states"]
    entries = [entry for group in groups for entry in dictionaries(networks[0], LISTS[group])]
    names = [str(entry.get("Name") or entry.get("Symbol")).removesuffix("@output") for entry in entries]
    ours = {port["name"]: port for port in ports if (port["direction"] == "output") == are_outputs}
    # The compiler may drop an input that nothing reads.
    if not set(names) <= ours.keys() or (are_outputs and len(names) < len(ours)):
        raise Refusal(f"expected the {groups[0]} {', '.join(sorted(ours))}, but the runtime lists {', '.join(names)}")
    description = next(iter(dictionaries(attributes, "ANEFModelDescription")), {})
    symbols = description.get(_OUTPUT_SYMBOLS if are_outputs else _INPUT_SYMBOLS) or []
    # A port that the array of symbols lacks takes its position in the lists, as it does in tmc/apple.
    indices = [
        next((symbols.index(entry[key]) for key in ("Symbol", "Name") if entry.get(key) in symbols), position)
        for position, entry in enumerate(entries)
    ]
    if len(set(indices)) < len(indices):
        raise Refusal(f"expected an index for each of {', '.join(names)}, but the runtime's symbols are {symbols}")
    return sorted(zip(indices, (ours[name] for name in names), entries, strict=True))
