"""The built-in programs. Each repeats one operation `depth` times, from the input `a` to the output `r`."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

from e5tools.apple.source import Params, Source
from e5tools.core.errors import E5Error
from e5tools.core.frozen import EMPTY
from e5tools.core.text import shape_text
from e5tools.kinds.companions import MODEL_PATH
from e5tools.mil.weight_writer import Weight, next_offset

DEFAULT_EXTENT = 64
MAX_DEPTH = 1024

_WEIGHT_FILE = "weights.bin"
# No coremlc wrote our text. It names a version of coremlc only because MIL that is known to compile does so.
_BUILD_INFO = '{{"coremlc-component-MIL", "3520.4.1"}, {"coremlc-version", "3520.5.1"}}'

_Shape = tuple[int, ...]


def _tensor(shape: _Shape, dtype: str = "fp16") -> str:
    return f"tensor<{dtype}, {shape_text(shape)}>"


class _Graph:
    """Builds the MIL text of one case, line by line."""

    def __init__(self, depth: int) -> None:
        self._depth = depth
        self._inputs: list[str] = []
        self._lines: list[str] = []
        self._weights: list[Weight] = []

    def input(self, name: str, shape: _Shape) -> None:
        self._inputs.append(f"{_tensor(shape)} {name}")

    def constant(self, name: str, of: str, literal: str) -> str:
        self._lines.append(f'{of} {name} = const()[name = string("{name}"), val = {of}({literal})];')
        return name

    def weight(self, name: str, layer: int, shape: _Shape) -> str:
        offset = next_offset(self._weights)
        # Without scaling, the values in a deep chain would vanish or overflow, and could not be checked.
        fan_in = math.prod(shape[1:]) if layer and shape[1:] else 0
        self._weights.append(Weight(offset, "fp16", math.prod(shape), fan_in))
        blob = f'BLOBFILE(path = string("{MODEL_PATH}{_WEIGHT_FILE}"), offset = uint64({offset}))'
        return self.constant(f"{name}{layer or ''}", _tensor(shape), blob)

    def chain(self, kind: str, shape: _Shape, arguments: Callable[[int], dict[str, str]]) -> Source:
        """Repeat an operation. `arguments` gives a layer's arguments other than `x`, and may add constants."""
        last = "a"
        for layer in range(self._depth):
            listed = ", ".join(f"{key} = {value}" for key, value in sorted({"x": last, **arguments(layer)}.items()))
            last = "r" if layer == self._depth - 1 else f"t{layer + 1}"
            self._lines.append(f'{_tensor(shape)} {last} = {kind}({listed})[name = string("{last}")];')
        body = "".join(f"        {line}\n" for line in self._lines)
        text = (
            f"program(1.3)\n[buildInfo = dict<string, string>({_BUILD_INFO})]\n{{\n"
            f"    func main<ios18>({', '.join(self._inputs)}) {{\n{body}    }} -> (r);\n}}\n"
        )
        return Source(text, {_WEIGHT_FILE: self._weights} if self._weights else {})


def _matmul(graph: _Graph, m: int, k: int, n: int) -> Source:
    graph.input("a", (m, k))
    flags = {"transpose_x": "bool(false)", "transpose_y": "bool(true)"}
    return graph.chain("matmul", (m, n), lambda layer: {**flags, "y": graph.weight("w", layer, (n, n if layer else k))})


def _linear(graph: _Graph, m: int, k: int, n: int) -> Source:
    def arguments(layer: int) -> dict[str, str]:
        return {"weight": graph.weight("w", layer, (n, n if layer else k)), "bias": graph.weight("b", layer, (n,))}

    graph.input("a", (m, k))
    return graph.chain("linear", (m, n), arguments)


def _conv1x1(graph: _Graph, c: int, o: int, s: int) -> Source:
    return _conv(graph, c, o, 1, s, 1, 1, 1, padding="valid")


def _conv(
    graph: _Graph, c: int, o: int, h: int, w: int, kernel: int, stride: int, groups: int, padding: str = "same"
) -> Source:
    if c % groups or o % groups:
        raise E5Error(f"expected groups to divide both C and O, found groups={groups} with C={c} and O={o}")
    graph.input("a", (1, c, h, w))
    constants = {
        "strides": (_tensor((2,), "int32"), f"[{stride}, {stride}]"),
        "dilations": (_tensor((2,), "int32"), "[1, 1]"),
        "pad": (_tensor((4,), "int32"), "[0, 0, 0, 0]"),
        "groups": ("int32", str(groups)),
        "pad_type": ("string", f'"{padding}"'),
    }
    shared = {key: graph.constant(f"c_{key}", *value) for key, value in constants.items()}

    def arguments(layer: int) -> dict[str, str]:
        if layer == 1 and stride > 1:  # Only the first layer strides, so that all have one output shape.
            shared["strides"] = graph.constant("c_later_strides", _tensor((2,), "int32"), "[1, 1]")
        return {**shared, "weight": graph.weight("w", layer, (o, (o if layer else c) // groups, kernel, kernel))}

    return graph.chain("conv", (1, o, -(-h // stride), -(-w // stride)), arguments)


def _gemm(graph: _Graph, m: int, k: int, n: int, conv: int) -> Source:
    """A matrix product, written as a matmul or as a 1x1 convolution, so that one sweep can compare the two."""
    if conv > 1:
        raise E5Error(f"expected conv to be 0 or 1, found {conv}")
    return _conv1x1(graph, k, n, m) if conv else _matmul(graph, m, k, n)


def _unary(kind: str, graph: _Graph, c: int, s: int) -> Source:
    graph.input("a", (1, c, 1, s))
    return graph.chain(kind, (1, c, 1, s), lambda layer: {})


def _binary(kind: str, graph: _Graph, c: int, s: int) -> Source:
    graph.input("a", (1, c, 1, s))
    graph.input("b", (1, c, 1, s))
    return graph.chain(kind, (1, c, 1, s), lambda layer: {"y": "b"})


def _softmax(graph: _Graph, c: int, s: int) -> Source:
    graph.input("a", (1, c, 1, s))
    axis = graph.constant("c_axis", "int32", "-1")
    return graph.chain("softmax", (1, c, 1, s), lambda layer: {"axis": axis})


@dataclass(frozen=True)
class BuiltIn:
    name: str
    extents: str
    """The parameters that give its shapes. Each letter is the name of one."""
    build: Callable[..., Source]
    others: Mapping[str, int] = EMPTY
    """Its further parameters, with their defaults."""

    @property
    def identity(self) -> Mapping[str, str]:
        return {"op": self.name}

    @property
    def defaults(self) -> Mapping[str, int | None]:
        return {**dict.fromkeys(self.extents, DEFAULT_EXTENT), **self.others, "depth": 1}

    def source(self, params: Params) -> Source:
        if empty := [name for name, value in params.items() if value < min(self.others.get(name, 1), 1)]:
            raise E5Error(f"expected {empty[0]} to be at least 1, found {params[empty[0]]}")
        if params["depth"] > MAX_DEPTH:
            raise E5Error(f"expected a depth of at most {MAX_DEPTH:,}, found {params['depth']:,}")
        return self.build(_Graph(params["depth"]), *(params[name] for name in (*self.extents, *self.others)))


OPERATIONS = {
    operation.name: operation
    for operation in (
        BuiltIn("matmul", "MKN", _matmul),
        BuiltIn("linear", "MKN", _linear),
        BuiltIn("conv1x1", "COS", _conv1x1),
        *(BuiltIn(kind, "CS", partial(_binary, kind)) for kind in ("add", "sub", "mul")),
        *(BuiltIn(kind, "CS", partial(_unary, kind)) for kind in ("relu", "sigmoid", "tanh")),
        BuiltIn("softmax", "CS", _softmax),
        BuiltIn("conv", "COHW", _conv, {"kernel": 3, "stride": 1, "groups": 1}),
        BuiltIn("gemm", "MKN", _gemm, {"conv": 0}),
    )
}
