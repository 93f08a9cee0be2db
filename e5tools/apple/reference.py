"""What a program of the built-in operations should give, by numpy, and how much work that is."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from e5tools.core.files import read_or_map
from e5tools.kinds.companions import MODEL_PATH
from e5tools.mil.program import Blob, Function, Operation, Type, Value, Variable
from e5tools.mil.weight_file import read_record

Array = NDArray[Any]
DTYPES = {
    "fp16": "<f2", "fp32": "<f4", "bool": "?", "int8": "i1", "int16": "<i2", "int32": "<i4",
    "uint8": "u1", "uint16": "<u2", "uint32": "<u4",
}  # fmt: skip

_ELEMENTWISE = ("add", "sub", "mul")
_NO_ARITHMETIC = ("cast", "concat", "expand_dims", "identity", "reshape", "squeeze", "transpose")


class Unknown(Exception):
    """The program has something that is not computed here."""


def extents(of: Variable | Type) -> tuple[int, ...]:
    """An unknown one is 0."""
    return tuple(extent or 0 for extent in of.shape or ())


def _matmul(x: Array, y: Array, transpose_x: Any = False, transpose_y: Any = False) -> Any:
    return (x.swapaxes(-1, -2) if transpose_x else x) @ (y.swapaxes(-1, -2) if transpose_y else y)


def _softmax(x: Array, axis: Any = -1) -> Any:
    powers = np.exp(x - x.max(int(axis), keepdims=True))
    return powers / powers.sum(int(axis), keepdims=True)


def _conv(
    x: Array, weight: Array, bias: Any = 0, strides: Any = (1, 1), dilations: Any = (1, 1), groups: Any = 1,
    pad_type: Any = "valid", pad: Any = (0, 0, 0, 0),
) -> Any:  # fmt: skip
    if x.ndim != 4 or list(dilations) != [1, 1] or str(pad_type) not in ("valid", "same", "custom"):
        raise Unknown("this form of conv")
    margins = np.reshape(pad, (2, 2)) * (str(pad_type) == "custom")
    if str(pad_type) == "same":  # an odd margin is larger at the end
        sizes = zip(x.shape[2:], weight.shape[2:], strides, strict=True)
        totals = [max((-(-extent // step) - 1) * step + kernel - extent, 0) for extent, kernel, step in sizes]
        margins = np.array([(total // 2, total - total // 2) for total in totals])
    padded = np.pad(x, [(0, 0), (0, 0), *margins])
    windows = np.lib.stride_tricks.sliding_window_view(padded, weight.shape[2:], (2, 3))
    windows = windows[:, :, :: strides[0], :: strides[1]]
    batch, _, height, width = windows.shape[:4]
    kernels = weight.reshape(int(groups), -1, *weight.shape[1:])
    total = sum(
        kernels[..., row, column] @ windows[..., row, column].reshape(batch, int(groups), -1, height * width)
        for row, column in np.ndindex(weight.shape[2:])
    )
    return np.reshape(total, (batch, -1, height, width)) + np.reshape(bias, (-1, 1, 1))


_OPERATIONS: dict[str, Callable[..., Any]] = {
    "const": lambda val: val,
    "matmul": _matmul,
    "linear": lambda x, weight, bias=0: x @ weight.T + bias,
    "conv": _conv,
    "add": lambda x, y: x + y,
    "sub": lambda x, y: x - y,
    "mul": lambda x, y: x * y,
    "relu": lambda x: np.maximum(x, 0),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "tanh": lambda x: np.tanh(x),
    "softmax": _softmax,
}


def expected_outputs(function: Function, folder: Path, inputs: Mapping[str, Array]) -> dict[str, Array]:
    """Each operation is computed in fp32, and rounded to its own type. Raises `Unknown`."""
    if others := sorted({item.kind for item in function.operations} - _OPERATIONS.keys()):
        raise Unknown(", ".join(others[:3]) + (", ..." if others[3:] else ""))
    values = dict(inputs)
    last_use = {name: item for item in function.operations for name in item.operands() if isinstance(name, str)}
    for operation in function.operations:
        try:
            (output,) = operation.outputs
            given = {**operation.arguments, **{key: item for key, item in operation.attributes.items() if key == "val"}}
            arguments = {key: _operand(item, values, folder) for key, item in given.items()}
            with np.errstate(all="ignore"):
                result = np.asarray(_OPERATIONS[operation.kind](**arguments), DTYPES.get(output.dtype or ""))
            values[output.name] = result.reshape(extents(output))
        except (ValueError, TypeError, KeyError, IndexError, AttributeError, ZeroDivisionError):
            raise Unknown(f"the {operation.kind} of line {operation.line}") from None
        for name in operation.operands():  # the weights of a deep chain need not be held all at once
            if isinstance(name, str) and last_use[name] is operation and all(name != o.name for o in function.outputs):
                values.pop(name, None)
    return {output.name: values[output.name] for output in function.outputs}


def _operand(item: Any, values: Mapping[str, Array], folder: Path) -> Array:
    if not isinstance(item, Value):
        array = values[item]
    elif isinstance(item.literal, Blob):
        data = read_or_map(folder / item.literal.path.removeprefix(MODEL_PATH))
        record = read_record(data, item.literal.offset)
        array = np.frombuffer(
            data[record.data_offset : record.data_offset + record.size], DTYPES[item.type.dtype or ""]
        )
    else:
        array = np.array(item.literal)
    array = array.reshape(extents(item.type)) if isinstance(item, Value) else array
    return array.astype(np.float32) if array.dtype.kind == "f" else array


def operation_count(function: Function) -> int | None:
    """Two for each multiply-add, and one for each element of an add, sub or mul. None unless that is all the work."""
    shapes = {item.name: item.shape for item in function.inputs}
    total = 0
    for operation in function.operations:
        shapes |= {item.name: item.shape for item in operation.outputs}
        kind = operation.kind
        if kind in ("matmul", "linear", "conv", *_ELEMENTWISE):
            try:
                total += math.prod(operation.outputs[0].shape) * _work_per_element(operation, shapes)  # type: ignore[arg-type]
            except (TypeError, KeyError, IndexError, ZeroDivisionError):  # an unknown extent, or an odd argument
                return None
        elif kind not in (*_OPERATIONS, *_NO_ARITHMETIC) and not kind.startswith("const"):
            return None
    return total or None


def _work_per_element(operation: Operation, shapes: Mapping[str, Any]) -> int:
    def shape(key: str) -> Any:
        item: Any = operation.arguments[key]
        return item.type.shape if isinstance(item, Value) else shapes[item]

    if operation.kind in _ELEMENTWISE:
        return 1
    if operation.kind != "matmul":
        return 2 * int(math.prod(shape("weight")[1:]))
    # Whichever way x is transposed, the result's rows are one of its last two axes, and the sum runs over the other.
    x, result = shape("x"), operation.outputs[0].shape or ()
    rows = 1 if len(x) == 1 else result[-1] if len(shape("y")) == 1 else result[-2]
    return 2 * int(math.prod(x[-2:]) // rows)  # type: ignore[operator]
