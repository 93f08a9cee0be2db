"""The values of `const` and of the `constexpr_*` operations, which hold compressed weights.

Their parameters and shapes are checked by `constants.validate`, which listing a model's weights needs without numpy.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from e5tools.core.errors import FormatError, LimitError
from e5tools.core.files import Buffer
from e5tools.core.text import size_text
from e5tools.mil.arrays import Array, dequantise, gather, look_up, memory_size, scatter, stored_array, unpack
from e5tools.mil.constants import FORMS, PREFIX, Constant, Step, axis, elements, extents, grids
from e5tools.mil.dtypes import array_type
from e5tools.mil.operations.definition import by_name
from e5tools.mil.program import Blob, Value

Locator = Callable[[Value], tuple[Buffer, int]]
"""Gives the weight file of a value that is stored in one, and the offset at which its data starts."""

by_name("const", *(PREFIX + kind for kind in FORMS))


def decompress(constant: Constant, locate: Locator) -> Array:
    """The dense array of a constant that `constants.validate` has passed."""
    shape, dtype = extents(constant), np.dtype(array_type(constant.type.dtype or ""))
    # A palette of vectors lets a small file stand for terabytes.
    if (size := math.prod(extent or 1 for extent in shape) * dtype.itemsize) > memory_size():
        raise LimitError(f"{constant.type} takes {size_text(size)}, which is more than this machine's memory")
    with np.errstate(all="ignore"):
        flat = _value(constant, locate) if isinstance(constant, Value) else _step(constant, locate)
        if flat.size != math.prod(shape):
            raise FormatError(f"expected {math.prod(shape):,} values for {constant.type}, found {flat.size:,}")
        return flat.astype(dtype, copy=False).reshape(shape)


def _value(value: Value, locate: Locator) -> Array:
    dtype, count = value.type.dtype or "", math.prod(extents(value))
    if isinstance(value.literal, Blob):
        return stored_array(*locate(value), dtype, count)
    try:
        return np.fromiter(elements(value.literal), array_type(dtype), count)
    except (ValueError, OverflowError, TypeError):
        raise FormatError(f"expected values that fit {value.type}, found others") from None


def _step(step: Step, locate: Locator) -> Array:
    def operand(key: str) -> Array:
        return decompress(step.operands[key], locate)

    def unpacked(key: str, bits: int) -> Array:
        return unpack(operand(key).reshape(-1), bits)[: math.prod(extents(step))]

    def scaled(data: Array) -> Array:
        parts = {key: operand(key).reshape(grid) for key, grid in grids(step).items()}
        scale = parts.pop("scale")
        offset = next(iter(parts.values()), None)
        return dequantise(data, scale, offset, array_type(step.type.dtype or ""), step.kind == "affine_dequantize")

    def vectors() -> tuple[int, int | None]:
        *grid, _, length = extents(step.operands["lut"])
        return length, axis(step, "vector_axis", len(grid)) if length > 1 else None

    match step.kind, "shape" in step.operands:
        case "cast", _:
            return operand("source_val")
        case "affine_dequantize", _:
            return scaled(operand("quantized_data"))
        case "blockwise_shift_scale", _:
            return scaled(operand("data"))
        case "lut_to_dense", True:
            lut = operand("lut")
            return look_up(unpacked("indices", lut.size.bit_length() - 1), lut.reshape(1, -1, 1), None)
        case "lut_to_dense", False:
            return look_up(operand("indices"), operand("lut"), vectors()[1])
        case "sparse_to_dense", is_packed:
            values = operand("nonzero_data")
            return scatter(unpacked("mask", 1) if is_packed else operand("mask"), values)
        case "sparse_blockwise_shift_scale", _:
            mask = operand("data_mask")
            return gather(mask, scaled(scatter(mask, operand("nonzero_data")))) if step.output else mask
        case "lut_to_sparse", _:
            mask, (length, along) = operand("indices_mask"), vectors()
            wide = mask if along is None else mask.repeat(length, along)
            if not step.output:
                return wide
            return gather(wide, look_up(scatter(mask, operand("indices_nonzero_data")), operand("lut"), along))
    raise AssertionError(step.kind)
