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
from e5tools.mil.dtypes import BITS, array_type
from e5tools.mil.operations.definition import by_name
from e5tools.mil.program import Blob, Extents, Value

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


def decompress_rows(constant: Constant, locate: Locator, rows: Array) -> Array:
    """`decompress(constant, locate)[rows]`, reading only those rows where the encoding allows it.

    An embedding table is often most of a model, and a call needs only a few of its rows.
    """
    shape, dtype = extents(constant), array_type(constant.type.dtype or "")
    if isinstance(constant, Value) and isinstance(constant.literal, Blob):
        return _stored_rows(constant, locate, rows, shape, constant.type.dtype or "")
    if isinstance(constant, Step) and constant.kind in ("affine_dequantize", "blockwise_shift_scale"):
        parts = {
            key: _block_rows(constant.operands[key], locate, rows, shape, grid) for key, grid in grids(constant).items()
        }
        data = decompress_rows(constant.operands[FORMS[constant.kind].required[0]], locate, rows)
        return _scaled(constant, data, parts)
    if isinstance(constant, Step) and constant.kind == "lut_to_dense":
        indices, lut = constant.operands["indices"], constant.operands["lut"]
        if "shape" not in constant.operands and extents(lut)[-1] == 1:
            tables = _block_rows(lut, locate, rows, shape, extents(lut))
            return look_up(decompress_rows(indices, locate, rows), tables, None).astype(dtype, copy=False)
        if "shape" in constant.operands and isinstance(indices, Value) and isinstance(indices.literal, Blob):
            table = decompress(lut, locate)
            if (packed := f"uint{table.size.bit_length() - 1}") in BITS:
                return table[_stored_rows(indices, locate, rows, shape, packed)].astype(dtype, copy=False)
    return decompress(constant, locate)[rows]


def _stored_rows(value: Value, locate: Locator, rows: Array, shape: Extents, dtype: str) -> Array:
    (data, start), width = locate(value), math.prod(shape[1:])
    result = np.empty((len(rows), width), array_type(dtype))
    for into, row in zip(result, rows.tolist(), strict=True):
        groups, skipped = divmod(row * width, 8)  # Eight elements of any type take a whole number of bytes.
        into[:] = stored_array(data, start + groups * BITS[dtype], dtype, skipped + width)[skipped:]
    return result.reshape(len(rows), *shape[1:])


def _block_rows(part: Constant, locate: Locator, rows: Array, shape: Extents, grid: Extents) -> Array:
    """The scales, offsets or tables that apply to some rows of a tensor. `grid` counts the blocks along each axis."""
    blocks = decompress(part, locate).reshape(grid)
    return blocks if grid[0] == 1 else blocks[rows // (shape[0] // grid[0])]


def _scaled(step: Step, data: Array, parts: dict[str, Array]) -> Array:
    offset = parts.get("offset", parts.get("zero_point"))
    with np.errstate(all="ignore"):
        return dequantise(
            data, parts["scale"], offset, array_type(step.type.dtype or ""), step.kind == "affine_dequantize"
        )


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
        return _scaled(step, data, {key: operand(key).reshape(grid) for key, grid in grids(step).items()})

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
