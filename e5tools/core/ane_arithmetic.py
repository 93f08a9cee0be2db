"""The Neural Engine's sums of products and its rounding, for whole arrays.

1. Each exact product is rounded to a multiple of 2^-16, with ties away from zero.
2. The products are added in channel order, without rounding. A bias is the sum's first value.
3. Once the sum's magnitude reaches 32768 it is infinite, and stays so.
4. The result is rounded to fp16, with ties away from zero: 2048 + 1 gives 2050.

These rules give all 108 results that were measured on an M4 for 751K/Apple-Neural-Engine-Microarchitecture-Study-M6.
The place of the bias comes from that study's notes on an M6. No other chip has been measured, and neither have
infinities and NaNs among the operands, which follow IEEE 754 here.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

ACCUMULATOR_LIMIT = 32768.0
_UNITS = 2.0**16
"""The accumulator counts in units of 2^-16."""
_NUDGE = 1 + 2.0**-45
"""numpy rounds ties to even. This factor moves a tie just away from zero, and is too small to affect anything else."""
_TILE = 1 << 16
"""The number of products that are held at once, chosen to fit in the processor's cache."""
_LEAST_COLUMNS = 64


def round_to_fp16(values: ArrayLike) -> NDArray[np.float16]:
    """Round to the nearest fp16, with ties away from zero. Subnormals and the whole range of fp16 are kept."""
    with np.errstate(over="ignore", invalid="ignore"):
        return np.asarray(np.multiply(values, _NUDGE, dtype=np.float64), np.float16)


def accumulate(a: ArrayLike, b: ArrayLike, bias: ArrayLike = 0) -> NDArray[np.float64]:
    """The accumulator's exact value for `a @ b + bias`, before any scale, activation or rounding to fp16.

    The operands should hold fp16 values, in any floating type. Shapes broadcast as for `numpy.matmul`, and the bias
    broadcasts to the result.
    """
    a, b, bias = np.asarray(a), np.asarray(b), np.asarray(bias)
    if a.ndim == 1:
        return accumulate(a[None], b, np.expand_dims(bias, -2) if bias.ndim > 1 else bias).squeeze(-min(b.ndim, 2))
    if b.ndim == 1:
        return accumulate(a, b[:, None], bias[..., None])[..., 0]
    if a.shape[-1] != b.shape[-2]:
        raise ValueError(f"cannot multiply matrices of the shapes {a.shape} and {b.shape}")
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    sums = np.empty((*batch, a.shape[-2], b.shape[-1]))
    with np.errstate(over="ignore", invalid="ignore"):
        sums[...] = np.rint(np.multiply(bias, _UNITS * _NUDGE, dtype=np.float64))
        if sums.size and a.shape[-1]:
            flat = sums.reshape(-1, *sums.shape[-2:])
            if a.shape[-2] > b.shape[-1]:  # numpy is fastest when the last axis is the long one.
                a, b, flat = b.swapaxes(-1, -2), a.swapaxes(-1, -2), flat.swapaxes(-1, -2)
            _add_products(flat, a, b, batch)
    return np.divide(sums, _UNITS, out=sums)


def _add_products(sums: NDArray[np.float64], a: NDArray[Any], b: NDArray[Any], batch: tuple[int, ...]) -> None:
    """Add `a @ b` to `sums`, whose batch axes are flattened, a tile at a time."""
    height, depth, width = *a.shape[-2:], b.shape[-1]
    columns = min(width, max(_LEAST_COLUMNS, _TILE // depth))
    rows = min(height, max(1, _TILE // (depth * columns)))
    matrices = max(1, _TILE // (depth * columns * rows))
    a, b = (np.broadcast_to(side, (*(batch or (1,)), *side.shape[-2:])) for side in (a, b))
    for first in range(0, len(sums), matrices):
        which = np.unravel_index(np.arange(first, min(first + matrices, math.prod(batch))), batch or (1,))
        left = np.multiply(a[which], _UNITS * _NUDGE, dtype=np.float64, order="C")
        magnitudes = np.abs(left)
        for column in range(0, width, columns):
            right = np.ascontiguousarray(b[..., column : column + columns][which], np.float64)
            strip = sums[first : first + matrices, :, column : column + columns]
            # The order of the sum matters only where it could reach the limit, which is rare.
            is_safe = np.abs(strip) + magnitudes @ np.abs(right) + depth < ACCUMULATOR_LIMIT * _UNITS
            for row in range(0, height, rows):
                products = left[:, row : row + rows, :, None] * right[:, None]
                np.rint(products, out=products)
                tile = strip[:, row : row + rows]
                if is_safe[:, row : row + rows].all():
                    tile += products.sum(axis=2)
                else:
                    tile[...] = _sum_in_order(np.concatenate([tile[:, :, None], products], axis=2))


def _sum_in_order(terms: NDArray[np.float64]) -> NDArray[np.float64]:
    """Sum along axis 2. The first partial sum that reaches the limit gives the sign of the infinite result."""
    partial = terms.cumsum(axis=2)
    is_over = np.abs(partial) >= ACCUMULATOR_LIMIT * _UNITS
    first = np.take_along_axis(partial, is_over.argmax(axis=2, keepdims=True), axis=2)[:, :, 0]
    total = partial[:, :, -1]
    return np.where(is_over.any(axis=2) & ~np.isnan(total), np.copysign(np.inf, first), total)
