"""The source of an HWX as a graph that can be run. A `net.plist` is first written out as MIL."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from e5tools.commands.correlate.stated import plist_bytes
from e5tools.core.errors import E5Error, FormatError, naming
from e5tools.core.files import Buffer, confined, is_file
from e5tools.hwx.plists import NetArray, NetUnit, parse_net_plist, parse_net_units
from e5tools.kinds.file import File
from e5tools.kinds.mil import MilFile
from e5tools.kinds.mil.evaluation import weights_of
from e5tools.kinds.stored import Unavailable
from e5tools.mil.arrays import Array
from e5tools.mil.constants import extents, validate
from e5tools.mil.dtypes import FLOATS, array_type, packed_size
from e5tools.mil.evaluate import Evaluation
from e5tools.mil.graph import Graph, Node, Operand
from e5tools.mil.operations.compression import Locator, decompress
from e5tools.mil.parser import parse_mil
from e5tools.mil.program import Blob, Value

_CONSTANT_ROLES = {
    "conv": {"weight": "weight", "bias": "bias"},
    "linear": {"weight": "weight", "bias": "bias"},
    "matmul": {"x": "weight", "y": "weight"},
    "add": {"x": "bias", "y": "bias"},
}
"""For each kind of operation, the parameters that may become a task's `weight` or `bias`."""


@dataclass
class Source:
    graph: Graph
    weights: Locator
    labels: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    """The name and kind by which a `net.plist` knows each value of the graph."""
    ports: Mapping[str, str] = field(default_factory=dict)
    """The graph's name for each port of a `net.plist`."""
    assumptions: list[str] = field(default_factory=list)
    borrowed: dict[Value, bytes] = field(default_factory=dict)
    """The program's own weights, where they stand in for those of the source that are not at hand."""

    @property
    def operations(self) -> list[Node]:
        """Its operations, without the constants."""
        return [node for node in self.graph.nodes if not node.is_constant]

    def label(self, node: Node) -> tuple[str, str]:
        """The name and the kind of an operation, as its author knows them."""
        return self.labels.get(node.name, (node.name, node.kind))

    def constant_name(self, operand: Operand) -> str:
        return self.label(operand.producer)[0] if operand.producer else "a literal"

    def read(self, operand: Operand) -> Array:
        assert operand.constant is not None
        validate(operand.constant)
        return decompress(operand.constant, self._locate)

    def evaluate(self, inputs: Mapping[str, Array], precision: Literal["declared", "fp32"]) -> Evaluation:
        return Evaluation(self.graph, inputs, self._locate, precision=precision)

    def _locate(self, value: Value) -> tuple[Buffer, int]:
        return (self.borrowed[value], 0) if value in self.borrowed else self.weights(value)

    def constants(self, node: Node) -> Iterator[tuple[str, Operand, bool]]:
        """The operation's `weight` and `bias`, each with whether the source has its output channels last."""
        for parameter, role in _CONSTANT_ROLES.get(node.kind, {}).items():
            if (operand := node.argument(parameter)) and operand.constant and operand.type.shape:
                flag = node.argument(f"transpose_{parameter}")
                is_transposed = bool(flag and isinstance(flag.constant, Value) and flag.constant.literal)
                yield role, operand, node.kind == "matmul" and is_transposed == (parameter == "x")

    def why_missing(self, operand: Operand) -> str | None:
        """Why a plain constant cannot be read from its weight file, if it cannot."""
        if isinstance(operand.constant, Value) and isinstance(operand.constant.literal, Blob):
            try:
                self.weights(operand.constant)
            except Unavailable as error:
                return error.detail
        return None

    def borrow(self, operand: Operand, array: Array, *, is_flipped: bool) -> None:
        """Let an array, which has as many elements, stand in for a constant that `why_missing` names."""
        assert isinstance(operand.constant, Value)
        if operand.type.dtype in FLOATS:
            array = array.reshape(len(array), -1).T if is_flipped else array
            self.borrowed[operand.constant] = array.astype(array_type(operand.type.dtype)).tobytes()


def open_source(file: File[Any], function: str) -> Source:
    with naming(file.path):
        if isinstance(file, MilFile):
            return Source(Graph(next(own for own in file.program.functions if own.name == function)), weights_of(file))
        return _Translation(file, function).source()


_ELEMENTWISE = {
    "ReLU": "relu", "Sigmoid": "sigmoid", "Tanh": "tanh", "Add": "add", "Mult": "mul", "Max": "maximum",
    "Min": "minimum",
}  # fmt: skip
_CHECKED_UNITS = ("Conv", "GOC", "ReLU", "Sigmoid", "Concat", "Reshape")
"""The kinds of unit that agree with a real HWX when they are read as they are here."""
_RESHAPED = ("ReshapedBatch", "ReshapedChannel", "ReshapedHeight", "ReshapedWidth")
_READ_PARAMETERS = (
    "Type", "KernelIndex", "KernelOffset", "KernelType", "BiasCount", "BiasIndex", "BiasOffset", "BiasType", *_RESHAPED,
)  # fmt: skip
_PLAIN_PARAMETERS = {
    "KernelHeight": 1, "KernelWidth": 1, "Step": [1, 1], "KernelMode": "Dense", "KernelGroupReuse": False,
    "ReshapedDepth": 1,
}  # fmt: skip
_ANY_SHAPE = "tensor<fp16, [?, ?, ?, ?]>"


class _Translation:
    """Writes one network of a `net.plist` as MIL. No text of the file goes into that MIL, only numbers."""

    def __init__(self, file: File[Any], network: str) -> None:
        self._file, self._network = file, network
        self._names: dict[str, str] = {}
        self._channels: dict[str, int] = {}
        self._lines: list[str] = []
        self._arrays: list[NetArray] = []
        self._labels: dict[str, tuple[str, str]] = {}
        self._assumptions: list[str] = []

    def source(self) -> Source:
        data, inputs = plist_bytes(self._file), []
        ports = [port for port in parse_net_plist(data) if port.network == self._network]
        for port in (port for port in ports if port.direction == "input"):
            shape = [extent or 1 for extent in port.shape]
            inputs.append(f"tensor<fp16, {shape}> {self._define(port.name, shape[1])}")
        for unit in parse_net_units(data):
            if unit.network == self._network:
                self._add(unit)
        outputs = {port.name: self._name(port.bottom or "") for port in ports if port.direction == "output"}
        body = f"({', '.join(inputs)}) {{ {' '.join(self._lines)} }} -> ({', '.join(outputs.values())});"
        try:
            (function,) = parse_mil(f"program(1.3) {{ func main<ios18>{body} }}".encode()).functions
        except FormatError as error:
            raise E5Error(f"its units do not make a program: {error.message}") from None
        return Source(Graph(function), self._locate, self._labels, self._names | outputs, self._assumptions)

    def _define(self, name: str, channels: int) -> str:
        self._names[name], self._channels[name] = f"v{len(self._labels)}_{len(self._names)}", channels
        return self._names[name]

    def _name(self, name: str) -> str:
        if name not in self._names:
            raise E5Error(f"no input or earlier unit is named {name!r}")
        return self._names[name]

    def _constant(self, unit: NetUnit, role: str, shape: list[int]) -> str:
        array = unit.arrays.get(role)
        if array is None or array.dtype not in ("fp16", "fp32"):
            raise E5Error(f"the unit {unit.name} has no {role} of a type that can be read")
        name, of = f"c{len(self._arrays)}", f"tensor<{array.dtype}, {shape}>"
        blob = f'BLOBFILE(path = string("w"), offset = uint64({len(self._arrays)}))'
        self._lines.append(f"{of} {name} = const()[val = {of}({blob})];")
        self._labels[name] = f"{array.path} at {array.offset}", "const"
        self._arrays.append(array)
        return name

    def _add(self, unit: NetUnit) -> None:
        given = [self._name(name) for name in unit.bottoms or [""]]
        channels = inputs = self._channels[unit.bottoms[0]]
        if unit.kind == "Conv" and unit.channels:
            channels = unit.channels
            weight = self._constant(unit, "weight", [channels, inputs, *(unit.kernel or (1, 1))])
            call = f"conv(x = {given[0]}, weight = {weight})"
        elif unit.kind == "GOC":
            call = f"add(x = {given[0]}, y = {self._constant(unit, 'bias', [1, channels, 1, 1])})"
        elif unit.kind == "Concat":
            channels = sum(self._channels[name] for name in unit.bottoms)
            call = f"concat(values = ({', '.join(given)}), axis = int32(1))"
        elif unit.kind == "Reshape" and all(type(unit.parameters.get(key)) is int for key in _RESHAPED):
            shape = [unit.parameters[key] for key in _RESHAPED]
            channels, call = shape[1], f"reshape(x = {given[0]}, shape = tensor<int32, [4]>({shape}))"
        elif unit.kind in _ELEMENTWISE and len(given) <= 2:
            call = f"{_ELEMENTWISE[unit.kind]}({', '.join(map(' = '.join, zip('xy', given, strict=False)))})"
        else:
            raise E5Error(f"what the {unit.kind} unit {unit.name} computes is not known")
        name = self._define(unit.name, channels)
        self._lines.append(f"{_ANY_SHAPE} {name} = {call};")
        self._labels[name] = unit.name, unit.kind
        others = unit.parameters.keys() - _READ_PARAMETERS
        if unit.kind not in _CHECKED_UNITS or any(unit.parameters[key] != _PLAIN_PARAMETERS.get(key) for key in others):
            self._assumptions.append(f"what the {unit.kind} unit {unit.name} computes")

    def _locate(self, value: Value) -> tuple[Buffer, int]:
        """A weight file is looked for only in the plist's folder."""
        array, folder = self._arrays[value.literal.offset], Path(self._file.path or "").parent
        places = (confined(folder, name) for name in (array.path, Path(array.path).name))
        if (path := next((place for place in places if place and is_file(place)), None)) is None:
            raise Unavailable(f"{array.path} is not in the folder of the net.plist")
        data, size = self._file.store.file(path).content, packed_size(array.dtype or "", math.prod(extents(value)))
        if not 0 <= array.offset <= len(data) - size:
            raise Unavailable(f"{array.path} does not have {size:,} bytes at {array.offset}")
        return data, array.offset
