"""Operations that read or write parts of a tensor: slices, gathers and scatters."""

from __future__ import annotations

from typing import Any

import numpy as np

from e5tools.mil.arrays import Array
from e5tools.mil.operations.definition import Stored, operation
from e5tools.mil.operations.shapes import (
    UNKNOWN,
    Ints,
    Tensor,
    agree,
    at_least,
    axis_of,
    has_length,
    has_rank,
    has_shape,
    known,
    like_x,
    one_of,
    require,
)


def _index(
    rank: int,
    begin: Ints,
    end: Ints,
    stride: Ints | None,
    begin_mask: Ints | None,
    end_mask: Ints | None,
    squeeze_mask: Ints | None,
) -> tuple[Any, ...]:
    """What Python would write between brackets: a slice for each axis, or an integer for one that is squeezed."""
    masks = {"begin_mask": begin_mask, "end_mask": end_mask, "squeeze_mask": squeeze_mask}
    has_length(rank, begin=begin, end=end, stride=stride, **masks)
    parts = zip(begin, end, stride or (1,) * rank, *(mask or (0,) * rank for mask in masks.values()), strict=True)
    return tuple(
        (0 if from_edge else first)
        if squeezed
        else slice(None if from_edge else first, None if to_edge else last, step)
        for first, last, step, from_edge, to_edge, squeezed in parts
    )


def _sliced(a: Any) -> Tensor:
    shape = []
    index = _index(len(a.x.shape), a.begin, a.end, a.stride, a.begin_mask, a.end_mask, a.squeeze_mask)
    for extent, part in zip(a.x.shape, index, strict=True):
        if type(part) is not slice:
            require(not known(extent, part) or -extent <= part < extent, f"a `begin` within {a.x}", a.begin)
        elif known(extent, part.start, part.stop, part.step):
            require(part.step, "a `stride` without 0", a.stride)
            shape.append(len(range(extent)[part]))
        else:
            shape.append(UNKNOWN)
    return a.x.shaped(*shape)


@operation(_sliced, selects=True)
def slice_by_index(
    x: Stored,
    begin: Ints,
    end: Ints,
    stride: Ints | None = None,
    begin_mask: Ints | None = None,
    end_mask: Ints | None = None,
    squeeze_mask: Ints | None = None,
) -> Array:
    return x[_index(x.ndim, begin, end, stride, begin_mask, end_mask, squeeze_mask)]


def _slice_update(a: Any) -> Tensor:
    has_shape(_sliced(a).shape, update=a.update)
    return like_x(a)


@operation(_slice_update, selects=True, one_type=("x", "update"))
def slice_update(
    x: Array,
    update: Array,
    begin: Ints,
    end: Ints,
    stride: Ints | None = None,
    begin_mask: Ints | None = None,
    end_mask: Ints | None = None,
    squeeze_mask: Ints | None = None,
) -> Array:
    result = x.copy()
    result[_index(x.ndim, begin, end, stride, begin_mask, end_mask, squeeze_mask)] = update
    return result


def _slice_by_size(a: Any) -> Tensor:
    has_length(len(a.x.shape), begin=a.begin, size=a.size)
    at_least(-1, "size", *a.size)
    shape = []
    for extent, first, size in zip(a.x.shape, a.begin, a.size, strict=True):
        left = UNKNOWN if not known(first) else -first if first < 0 else extent - first
        if known(extent, left, size) and not max(size, 0) <= left <= extent:
            require(False, f"a slice within {a.x}", f"{size} elements from {first} on an axis of {extent}")
        shape.append(left if known(size) and size == -1 else size)
    return a.x.shaped(*shape)


@operation(_slice_by_size, selects=True)
def slice_by_size(extents: Ints, x: Stored, begin: Ints, size: Ints) -> Array:
    return x[tuple(slice(first, None) for first in begin)][tuple(map(slice, extents))]


def _within(indices: Array, extent: int, validate: bool = False) -> Array:
    """Refuse an index that lies outside an axis, for which Core ML's result is undefined.

    A negative index counts from the end, except that `validate_indices` makes it an error.
    """
    require(indices.dtype.kind in "iu", "integers as `indices`", indices.dtype)
    if indices.size:
        for index in (int(indices.min()), int(indices.max())):
            is_inside = (0 if validate else -extent) <= index < extent
            require(is_inside, f"`indices` into an axis of {extent:,} elements", f"the index {index:,}")
    return indices.astype(np.intp)


def _gather(a: Any) -> Tensor:
    axis = axis_of(a.axis, len(a.x.shape))
    require(0 <= a.batch_dims <= axis, f"`batch_dims` from 0 to the axis, {axis}", a.batch_dims)
    has_shape((*a.x.shape[: a.batch_dims], *a.indices.shape[a.batch_dims :]), indices=a.indices)
    return a.x.along(axis, *a.indices.shape[a.batch_dims :])


@operation(_gather, selects=True)
def gather(
    extents: Ints, x: Stored, indices: Array, axis: int = 0, batch_dims: int = 0, validate_indices: bool = False
) -> Array:
    indices, result = _within(indices, x.shape[axis], validate_indices), np.empty(extents, x.dtype)
    for batch in np.ndindex(*x.shape[:batch_dims]):
        result[batch] = x[batch].take(indices[batch], axis % x.ndim - batch_dims)
    return result


def _along_axis(x: Tensor, a: Any) -> Tensor:
    has_rank("indices", a.indices, len(x.shape), len(x.shape))
    has_shape(x.along(a.axis, UNKNOWN).shape, indices=a.indices)
    return x.shaped(*a.indices.shape)


@operation(lambda a: _along_axis(a.x, a), selects=True)
def gather_along_axis(x: Stored, indices: Array, axis: int = 0, validate_indices: bool = False) -> Array:
    return np.take_along_axis(x, _within(indices, x.shape[axis], validate_indices), axis)


def _addressed(x: Tensor, indices: Tensor, batch_dims: int = 0) -> Tensor:
    """The type of the parts of `x` that the last axis of `indices` addresses."""
    at_least(0, "batch_dims", batch_dims)
    has_rank("indices", indices, batch_dims + 1)
    used = batch_dims + indices.shape[-1]
    fits = used <= len(x.shape) and agree(x.shape[:batch_dims], indices.shape[:batch_dims])
    require(fits, f"`indices` that address {x}", indices)
    return x.shaped(*indices.shape[:-1], *x.shape[used:])


def _addresses(x: Array, indices: Array, validate: bool, batch_dims: int = 0) -> tuple[Array, ...]:
    batches = np.indices(indices.shape[:-1], sparse=True)[:batch_dims]
    return (*batches, *(_within(indices[..., n], x.shape[batch_dims + n], validate) for n in range(indices.shape[-1])))


@operation(lambda a: _addressed(a.x, a.indices, a.batch_dims), selects=True)
def gather_nd(x: Stored, indices: Array, batch_dims: int = 0, validate_indices: bool = False) -> Array:
    return x[_addresses(x, indices, validate_indices, batch_dims)]


_SCATTER_MODES: dict[str, np.ufunc | None] = {
    "update": None, "add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide, "max": np.maximum,
    "min": np.minimum,
}  # fmt: skip


def _scatter_into(a: Any, updates: Tensor) -> Tensor:
    one_of("mode", a.mode, _SCATTER_MODES)
    has_shape(updates.shape, updates=a.updates)
    return a.data.shaped(*a.data.shape)


def _scattered(data: Array, index: tuple[Any, ...], updates: Array, mode: str) -> Array:
    result = data.astype(np.float64 if mode == "div" else data.dtype)
    if combine := _SCATTER_MODES[mode]:
        combine.at(result, index, updates)
    else:
        result[index] = updates
    return result


@operation(lambda a: _scatter_into(a, a.data.along(a.axis, *a.indices.shape)), one_type=("data", "updates"))
def scatter(
    data: Array, indices: Array, updates: Array, axis: int = 0, mode: str = "add", validate_indices: bool = False
) -> Array:
    return _scattered(
        data, (*[slice(None)] * (axis % data.ndim), _within(indices, data.shape[axis], validate_indices)), updates, mode
    )


def _scatter_along_axis(a: Any) -> Tensor:
    has_rank("indices", a.indices, len(a.data.shape), len(a.data.shape))
    axis_of(a.axis, len(a.data.shape))
    return _scatter_into(a, a.indices)


@operation(_scatter_along_axis, one_type=("data", "updates"))
def scatter_along_axis(
    data: Array, indices: Array, updates: Array, axis: int = 0, mode: str = "add", validate_indices: bool = False
) -> Array:
    index: list[Array] = [*np.indices(indices.shape, sparse=True)]
    index[axis] = _within(indices, data.shape[axis], validate_indices)
    return _scattered(data, tuple(map(_within, index, data.shape)), updates, mode)


@operation(lambda a: _scatter_into(a, _addressed(a.data, a.indices)), one_type=("data", "updates"))
def scatter_nd(data: Array, indices: Array, updates: Array, mode: str = "add", validate_indices: bool = False) -> Array:
    return _scattered(data, _addresses(data, indices, validate_indices), updates, mode)


def _band_part(a: Any) -> Tensor:
    has_rank("x", a.x, 2)
    return like_x(a)


@operation(_band_part, selects=True)
def band_part(x: Array, lower: int = -1, upper: int = -1) -> Array:
    x = x if lower < 0 else np.triu(x, -lower)
    return x if upper < 0 else np.tril(x, upper)
