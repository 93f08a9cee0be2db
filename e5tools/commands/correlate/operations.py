"""The operations of a source, MIL or `net.plist`, in the terms of an HWX's tasks."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from e5tools.commands.correlate.stated import plist_bytes
from e5tools.core.errors import naming
from e5tools.core.files import confined, is_file
from e5tools.core.frozen import EMPTY
from e5tools.hwx.plists import NetArray, parse_net_units
from e5tools.kinds.file import File
from e5tools.kinds.mil import MilFile
from e5tools.kinds.mil.tensors import mil_tensors
from e5tools.kinds.stored import StoredTensor, Unavailable
from e5tools.mil.program import Function, Operation, Shape, Value

if TYPE_CHECKING:
    from numpy.typing import NDArray

Reader = Callable[[], "NDArray[Any]"]

_SAME_NAME = (
    "conv", "add", "sub", "mul", "maximum", "minimum", "reduce_sum", "reduce_mean", "reduce_max",
    "relu", "sigmoid", "tanh", "silu",
)  # fmt: skip
_WITH_A_CONSTANT = {
    "add": ("add", "bias"), "sub": ("sub", "add", "bias"), "real_div": ("mul",),
    "maximum": ("maximum", "table"), "minimum": ("minimum", "table"),
}  # fmt: skip
_OTHER_UNARY = ("abs", "clip", "elu", "erf", "exp", "gelu", "leaky_relu", "log", "rsqrt", "softplus", "sqrt")
_UNITS = {
    "Conv": "conv", "GOC": "bias", "ReLU": "relu", "Sigmoid": "sigmoid", "Tanh": "tanh",
    "Add": "add", "Mult": "mul", "Max": "maximum", "Min": "minimum",
}  # fmt: skip
_NUMPY_TYPES = {"fp16": "<f2", "fp32": "<f4"}


class StatedOperation(NamedTuple):
    name: str
    kind: str
    becomes: tuple[str, ...]
    """The kinds of task, the activations, or `bias`, that it may be compiled to. Empty where no rule is known."""
    traits: Mapping[str, object] = EMPTY
    """What it states of a task's `kernel`, `stride`, `padding`, `groups` and `bias`."""
    elements: int | None = None
    """Of its result."""
    channels: int | None = None
    """Of a convolution's result."""
    arrays: Mapping[str, tuple[str, Reader]] = EMPTY
    """Its `weight`, with the output channels first, and its `bias`: their names, and what reads them."""
    scalar: float | None = None
    """The constant that it adds, or multiplies by."""


def stated_operations(source: File[Any], function: str) -> list[StatedOperation]:
    if isinstance(source, MilFile):
        return [item for own in source.program.functions if own.name == function for item in _Mil(source, own).all()]
    with naming(source.path):
        units = [unit for unit in parse_net_units(plist_bytes(source)) if unit.network == function]
    return [
        StatedOperation(
            unit.name,
            unit.kind,
            (_UNITS[unit.kind],) if unit.kind in _UNITS else (),
            {"kernel": unit.kernel} if unit.kernel else EMPTY,
            channels=unit.channels if unit.kind == "Conv" else None,
            arrays={
                role: (f"{array.path} at {array.offset}", functools.partial(_read_net_array, source, array))
                for role, array in unit.arrays.items()
            },
        )
        for unit in units
    ]


def _read_net_array(plist: File[Any], array: NetArray) -> NDArray[Any]:
    """From its offset to the end of its file, which is looked for only in the plist's folder."""
    import numpy as np

    folder = Path(plist.path or "").parent
    places = (confined(folder, name) for name in (array.path, Path(array.path).name))
    if (path := next((place for place in places if place and is_file(place)), None)) is None:
        raise Unavailable(f"{array.path} is not in the folder of the net.plist")
    if array.dtype not in _NUMPY_TYPES:
        raise Unavailable(f"weights of the type {array.dtype} are not read")
    data, of = plist.store.file(path).content, np.dtype(_NUMPY_TYPES[array.dtype])
    offset = min(max(array.offset, 0), len(data))
    return np.frombuffer(data, of, (len(data) - offset) // of.itemsize, offset)


class _Mil:
    def __init__(self, file: MilFile, function: Function) -> None:
        self._file, self._function = file, function
        self._shapes = {variable.name: variable.shape for variable in function.inputs}
        self._constants: dict[str, Any] = {}

    def all(self) -> Iterator[StatedOperation]:
        for operation in self._function.all_operations():
            self._shapes |= {variable.name: variable.shape for variable in operation.outputs}
            if operation.kind.startswith("const"):
                value = operation.attributes.get("val") or operation.arguments.get("val")
                self._constants |= {
                    v.name: value.literal if isinstance(value, Value) else None for v in operation.outputs
                }
            elif operation.outputs:
                yield self._stated(operation)

    def _literal(self, operation: Operation, key: str, default: Any = None) -> Any:
        argument = operation.arguments.get(key)
        if isinstance(argument, Value):
            return argument.literal
        return default if argument is None else self._constants.get(argument) if isinstance(argument, str) else None

    def _shape(self, operation: Operation, key: str) -> Shape:
        argument = operation.arguments.get(key)
        if isinstance(argument, Value):
            return argument.type.shape or ()
        return (self._shapes.get(argument) or ()) if isinstance(argument, str) else ()

    def _is_constant(self, operation: Operation, key: str) -> bool:
        argument = operation.arguments.get(key)
        return isinstance(argument, Value) or (isinstance(argument, str) and argument in self._constants)

    def _stated(self, operation: Operation) -> StatedOperation:
        kind, shape = operation.kind, operation.outputs[0].shape or ()
        elements = math.prod(extent or 0 for extent in shape[:8]) or None
        becomes = (kind,) if kind in _SAME_NAME else ("table",) if kind in _OTHER_UNARY else ()
        stated = StatedOperation(operation.outputs[0].name, kind, becomes, elements=elements)
        stated = stated._replace(scalar=self._scalar(operation))
        if kind in _WITH_A_CONSTANT and (constant := [key for key in "xy" if self._is_constant(operation, key)]):
            arrays = self._arrays(operation, bias=constant[0]) if kind == "add" else EMPTY
            return stated._replace(becomes=_WITH_A_CONSTANT[kind], arrays=arrays)
        if kind == "conv" and len(shape) > 2:
            if self._literal(operation, "dilations", (1,)) not in ((1,), (1, 1), (1, 1, 1)):
                return stated._replace(becomes=())
            arrays = self._arrays(operation, weight="weight", bias="bias")
            return stated._replace(traits=self._convolution(operation, shape), channels=shape[1], arrays=arrays)
        if kind == "linear" or (
            kind == "matmul" and self._is_constant(operation, "y") and len(self._shape(operation, "y")) == 2
        ):
            flip = kind == "matmul" and not self._literal(operation, "transpose_y")
            arrays = self._arrays(operation, flip, weight="y" if kind == "matmul" else "weight", bias="bias")
            return stated._replace(
                becomes=("conv",), traits={"kernel": (1, 1)}, channels=shape[-1] if shape else None, arrays=arrays
            )
        return stated

    def _scalar(self, operation: Operation) -> float | None:
        keys = {"add": "xy", "mul": "xy", "sub": "y"}.get(operation.kind, "")
        found = next((value for key in keys if isinstance(value := self._literal(operation, key), float)), None)
        return -found if found and operation.kind == "sub" else found

    def _convolution(self, operation: Operation, result: Shape) -> dict[str, object]:
        traits = {"groups": self._literal(operation, "groups", 1), "bias": "bias" in operation.arguments or None}
        kernel, given = self._shape(operation, "weight")[2:], self._shape(operation, "x")[2:]
        stride, pad = self._literal(operation, "strides", (1, 1)), self._literal(operation, "pad", (0, 0, 0, 0))
        if _are_integers(kernel, 2) and _are_integers(stride, 2):
            traits |= {"kernel": kernel, "stride": stride}
            how = self._literal(operation, "pad_type", "valid")
            if how == "valid":
                traits["padding"] = 0, 0
            elif how == "custom" and _are_integers(pad, 4):
                traits["padding"] = pad[::2]
            elif how in ("same", "same_lower") and _are_integers(given, 2) and _are_integers(result[2:], 2):
                axes: Any = zip(given, result[2:], kernel, stride, strict=True)
                totals = (max((out - 1) * step + side - extent, 0) for extent, out, side, step in axes)
                traits["padding"] = tuple((total + (how == "same_lower")) // 2 for total in totals)
        return {key: value for key, value in traits.items() if value is not None}

    def _arrays(self, operation: Operation, flip: bool = False, **keys: str) -> dict[str, tuple[str, Reader]]:
        arrays: dict[str, tuple[str, Reader]] = {}
        for role, key in keys.items():
            if self._is_constant(operation, key):
                argument = operation.arguments[key]
                name = argument if isinstance(argument, str) else f"{operation.outputs[0].name}.{key}"
                arrays[role] = name, functools.partial(self._read, name, flip and role == "weight")
        return arrays

    @functools.cached_property
    def _tensors(self) -> dict[str, StoredTensor]:
        found = mil_tensors(self._file)
        return {tensor.name: tensor for tensor in (*found.tensors, *found.small)}

    def _read(self, name: str, flip: bool) -> NDArray[Any]:
        if (tensor := self._tensors.get(f"{self._function.name}/{name}") or self._tensors.get(name)) is None:
            raise Unavailable(f"{name} is not a stored tensor")
        return tensor.read().T if flip else tensor.read()


def _are_integers(value: object, count: int) -> bool:
    return isinstance(value, tuple) and len(value) == count and all(type(item) is int for item in value)
