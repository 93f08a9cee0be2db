"""Array arithmetic for stored weights and for fp16. It works a tile at a time, so that only its results are large."""

from __future__ import annotations

import functools
import math
import mmap
import os
import platform
import sys
import weakref
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from e5tools.core.errors import FormatError
from e5tools.core.files import Buffer, pieces
from e5tools.mil.dtypes import BITS, array_type, packed_size
from e5tools.mil.program import Extents

Array = NDArray[Any]

TILE = 1 << 16
"""The number of elements in a tile. Its temporaries are small enough to stay in the processor's cache."""
_PIECE = 3 << 18
"""How many bytes of a file are read at a time. This is a whole number of elements of any width."""
_HUGE_PAGE = 2 << 20
"""The system may map this much of a file along with the page that is read."""
_LEAST_NORMAL = np.full(TILE, 113 << 23, np.int32)
"""The bits of the least normal fp16 number as float32. `np.maximum` is far quicker with an array than with a scalar."""
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")
_ROUNDS_IN_SOFTWARE = platform.machine().lower() in ("x86_64", "amd64")


def runs(array: Array) -> Iterator[Array]:
    """The elements in order, a tile at a time."""
    flat = array.reshape(-1)
    return (flat[at : at + TILE] for at in range(0, flat.size, TILE))


@functools.cache
def memory_size() -> int:
    """The bytes of memory that this process may use: the machine's, unless `ulimit -v` or a container allows less."""
    if sys.platform == "win32":
        return 1 << 40
    import resource

    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), resource.getrlimit(resource.RLIMIT_AS)[0]]
    with suppress(OSError, ValueError):  # The file is absent outside a container, and says `max` without a limit.
        limits.append(int(_CONTAINER_LIMIT.read_bytes()))
    return min(limit for limit in limits if limit > 0)


def by_tiles(function: Callable[[Array], Array], values: Array) -> Array:
    """Apply an elementwise function that gives float32 a tile at a time, which keeps its temporaries in the cache."""
    result = np.empty(values.shape, np.float32)
    for tile, into in zip(runs(values), runs(result), strict=True):
        into[:] = function(tile)
    return result


def widen(values: Array) -> Array:
    """float16 as float32, several times faster than numpy's own conversion on x86. Other types stay as they are."""
    if values.dtype != np.float16:
        return values
    if values.size < 1024 or not _ROUNDS_IN_SOFTWARE:
        return values.astype(np.float32)
    result = np.empty(values.shape, np.float32)
    for tile, into in zip(runs(values), runs(result), strict=True):
        if tile.view(np.int16).max() >= 0x7C00 or tile.view(np.uint16).max() >= 0xFC00:  # infinity or NaN
            into[:] = tile
            continue
        bits = into.view(np.int32)
        bits[:] = tile.view(np.int16)
        bits <<= 13
        bits &= ~0x70000000  # These are copies of the sign.
        into *= np.float32(2.0**112)  # This is the difference between the two exponents' biases.
    return result


def round_to_half(values: Array, may_overwrite: bool = False) -> Array:
    """The nearest fp16 values, as float32. The method is that of `to_half`.

    `may_overwrite` saves the memory of a second array. Even then a value of 32,768 or more is not overwritten, so that
    the caller can still see what has overflowed.
    """
    if values.dtype != np.float32 or values.size < 1024:
        return values.astype(np.float16).astype(np.float32)
    is_reusable = may_overwrite and values.flags.c_contiguous and values.flags.writeable
    result = values if is_reusable else np.empty(values.shape, np.float32)
    for tile, into in zip(runs(values), runs(result), strict=True):
        powers = tile.view(np.int32) & 0x7F800000
        has_large = powers.max() >= 142 << 23  # A value may overflow, or is not finite.
        if has_large and result is values and (np.isfinite(tile) & (powers >= 142 << 23)).any():
            return round_to_half(values)
        if has_large or not _ROUNDS_IN_SOFTWARE:
            into[:] = tile.astype(np.float16)
            continue
        np.maximum(powers, _LEAST_NORMAL[: tile.size], out=powers)
        powers += 13 << 23 | 1 << 22  # One and a half times the power serves for negative values too.
        signs = tile.view(np.int32) & (-1 << 31)
        np.add(tile, powers.view(np.float32), out=into)
        into -= powers.view(np.float32)
        bits = into.view(np.int32)
        bits |= signs  # A zero keeps its sign.
    return result


def stored_array(data: Buffer, start: int, dtype: str, count: int) -> Array:
    """Read `count` elements from a weight file into a flat array."""
    result, at = np.empty(count, array_type(dtype)), 0
    for piece in pieces(data, start, start + packed_size(dtype, count), _PIECE):
        values = _decode(np.frombuffer(piece, np.uint8), dtype)[: count - at]
        result[at : at + values.size] = values
        at += values.size
    return result


def mapped_array(data: Buffer, start: int, dtype: str, count: int) -> Array:
    """Like `stored_array`, but a read-only view of the file where possible. Its pages are given back when it dies."""
    if dtype not in ("fp16", "fp32") or start % 4 or not isinstance(data, mmap.mmap) or sys.byteorder != "little":
        return stored_array(data, start, dtype, count)
    view = np.frombuffer(data, array_type(dtype), count, start)
    if view.nbytes >= _PIECE and hasattr(mmap, "MADV_DONTNEED"):
        first = start - start % _HUGE_PAGE
        weakref.finalize(view, data.madvise, mmap.MADV_DONTNEED, first, start + view.nbytes - first).atexit = False
    return view


def _decode(raw: Array, dtype: str) -> Array:
    if BITS[dtype] < 8:
        values = unpack(raw, BITS[dtype])
        return (values ^ 8).view(np.int8) - np.int8(8) if dtype == "int4" else values
    if dtype == "bf16":
        return (raw.view("<u2").astype(np.uint32) << 16).view(np.float32)
    if dtype == "fp8e5m2":
        return (raw.astype(np.uint16) << 8).view(np.float16)
    if dtype == "fp8e4m3fn":  # as fp16 with an exponent that is 8 too small; it has no infinity
        wide = raw.astype(np.uint16)
        return np.where(raw & 127 == 127, np.nan, ((wide & 128) << 8 | (wide & 127) << 7).view(np.float16) * 256)
    return raw != 0 if dtype == "bool" else raw.view(np.dtype(array_type(dtype)).newbyteorder("<"))


def unpack(packed: Array, bits: int) -> Array:
    """Unpack values of `bits` bits each, which are stored lowest bit first. The last few may be padding."""
    if bits in (1, 8):
        return packed if bits == 8 else np.unpackbits(packed, bitorder="little")
    width = bits // math.gcd(bits, 8)
    result = np.empty((-(-packed.size // width), 8 * width // bits), np.uint8)
    for row in range(0, len(result), TILE):
        words = packed[row * width : (row + TILE) * width]
        if width > 1:
            wide = np.zeros((-(-words.size // width), 4 if width <= 4 else 8), np.uint8)
            wide[:, :width] = np.pad(words, (0, -words.size % width)).reshape(-1, width)
            words = wide.view(f"<u{wide.shape[1]}")[:, 0]
        for column in range(result.shape[1]):
            result[row : row + TILE, column] = (words >> column * bits) & ((1 << bits) - 1)
    return result.reshape(-1)


def _tiles(shape: Extents) -> Iterator[tuple[Any, ...]]:
    if 0 in shape:
        return
    axis = next(axis for axis in range(len(shape)) if math.prod(shape[axis + 1 :]) <= TILE)
    step = TILE // math.prod(shape[axis + 1 :])
    for outer in np.ndindex(*shape[:axis]):
        for at in range(0, shape[axis], step):
            yield (*outer, slice(at, at + step))


def _split(shape: Extents, grid: Extents) -> Extents:
    """Split each axis into the number of blocks and the size of one. A leading 1 keeps a scalar an array."""
    return (1, *(part for extent, blocks in zip(shape, grid, strict=True) for part in (blocks, extent // blocks)))


def _spread(values: Array, split: Extents) -> Array:
    """A view that has a block's value at each of its elements."""
    return np.broadcast_to(values.reshape(_split(values.shape, values.shape)), split)


def to_half(values: Array) -> Array:
    """float32 as float16, without the branches that make numpy's own conversion slow on x86.

    Adding a power of two that is 2**13 times a value makes the processor round it to fp16's 11 bits.
    """
    sizes = np.abs(values)
    if not sizes.max() < 65520:  # NaN, or too large
        return values.astype(np.float16)
    powers = np.maximum(sizes.view(np.int32) & 0x7F800000, 113 << 23)  # no smaller than fp16's least normal number
    powers += 13 << 23
    sizes += powers.view(np.float32)
    bits = sizes.view(np.int32) - powers
    bits += (powers >> 13) - (126 << 10)
    bits |= (values.view(np.int32) >> 16) & 0x8000
    return np.asarray(bits, np.uint16).view(np.float16)


def dequantise(data: Array, scale: Array, offset: Array | None, dtype: DTypeLike, exact: bool) -> Array:
    """`scale * (data - offset)`, by blocks.

    Unless `exact`, it rounds as coremltools does: the data to `dtype`, and the difference to the wider of `dtype` and
    the offset's type.
    """
    offset = np.zeros((1,) * data.ndim, np.int8) if offset is None else offset
    grid = np.broadcast_shapes(scale.shape, offset.shape)
    if data.dtype.itemsize == 1 and data.size >= 1024 * math.prod(grid):
        # Rounding to fp16 is the slow step. With large blocks it is done once for each value that a byte can have.
        levels = np.broadcast_to(np.arange(256, dtype=np.uint8).view(data.dtype), (*grid, 256))
        table = dequantise(levels, scale[..., None], offset[..., None], dtype, exact)
        return look_up(data.view(np.uint8), table[..., None], None)
    split = _split(data.shape, grid)
    result = np.empty(split, dtype)
    has_offset = offset.any()
    rounds = not exact and "f" in (data.dtype.kind, offset.dtype.kind)
    blocks, scales, offsets = data.reshape(split), *(_spread(part.astype("f4"), split) for part in (scale, offset))
    for tile in _tiles(split):
        values = (blocks[tile].astype(dtype) if rounds else blocks[tile]).astype(np.float32)
        if has_offset:
            values -= offsets[tile]
        values = (values.astype(np.result_type(dtype, offset.dtype)) if rounds else values) * scales[tile]
        result[tile] = to_half(values) if _ROUNDS_IN_SOFTWARE and result.dtype == np.float16 else values
    return result.reshape(data.shape)


def look_up(indices: Array, lut: Array, vector_axis: int | None) -> Array:
    """Replace each index with its entry. `lut` has a table for each block of `indices`, and each entry is a vector."""
    grid, (entries, length) = lut.shape[:-2], lut.shape[-2:]
    if indices.size and (highest := int(indices.max())) >= entries:
        raise FormatError(f"expected indices into a table of {entries} entries, found {highest}")
    split = _split(indices.shape, grid)
    place = len(split) if vector_axis is None else 2 * vector_axis + 3
    result = np.empty((*split[:place], length, *split[place:]), lut.dtype)
    vectors, blocks, table = np.moveaxis(result, place, -1), indices.reshape(split), lut.reshape(-1, length)
    starts = _spread(np.arange(math.prod(grid)).reshape(grid) * entries, split)
    for tile in _tiles(split):
        vectors[tile] = table.take(np.add(blocks[tile], starts[tile], dtype=np.intp, casting="unsafe"), axis=0)
    return result.reshape(
        [extent * (length if axis == vector_axis else 1) for axis, extent in enumerate(indices.shape)]
    )


def scatter(mask: Array, values: Array) -> Array:
    """An array that has `values` in order where `mask` is set, and zeros elsewhere."""
    if (marked := np.count_nonzero(mask)) != values.size:
        raise FormatError(f"expected {marked:,} values, one for each that the mask marks, found {values.size:,}")
    result, flat, at = np.zeros(mask.shape, values.dtype), values.reshape(-1), 0
    for marks, into in zip(runs(mask), runs(result), strict=True):
        places = np.flatnonzero(marks != 0)
        into[places] = flat[at : at + places.size]
        at += places.size
    return result


def gather(mask: Array, dense: Array) -> Array:
    """The elements of `dense` where `mask` is set, in order."""
    result, at = np.empty(np.count_nonzero(mask), dense.dtype), 0
    for marks, values in zip(runs(mask), runs(dense), strict=True):
        kept = values.compress(marks != 0)
        result[at : at + kept.size] = kept
        at += kept.size
    return result


def difference(old: Array, new: Array) -> tuple[int, float, float]:
    """How many values differ, the largest difference, and the norm of the difference over that of `old`.

    NaN equals NaN, and is infinitely far from anything else.
    """
    differing, largest, squares, norm = 0, 0.0, 0.0, 0.0
    with np.errstate(all="ignore"):
        for ours, theirs in zip(runs(old), runs(new), strict=True):
            before, after = ours.astype(np.float64), theirs.astype(np.float64)
            gaps = np.abs(after - before)
            if not np.isfinite(gaps).all():
                same = (before == after) | (np.isnan(before) & np.isnan(after))
                gaps = np.where(same, 0, np.where(np.isnan(gaps), np.inf, gaps))
                before[~np.isfinite(before)] = 0
            differing += int(np.count_nonzero(gaps))
            largest = max(largest, float(gaps.max()))
            squares, norm = squares + float(np.square(gaps).sum()), norm + float(np.square(before).sum())
    return differing, largest, math.sqrt(squares / norm) if 0 < norm < math.inf else math.inf if differing else 0.0
