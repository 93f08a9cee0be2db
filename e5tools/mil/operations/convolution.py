"""Operations that slide a window over the axes after the batch and the channels: convolutions and pools."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from e5tools.mil.arrays import Array
from e5tools.mil.operations.definition import Context, by_name, operation
from e5tools.mil.operations.elementwise import along
from e5tools.mil.operations.shapes import (
    UNKNOWN,
    Ints,
    Tensor,
    at_least,
    divided,
    has_length,
    has_rank,
    has_shape,
    known,
    one_of,
    require,
)

_PAD_TYPES = ("valid", "same", "same_lower", "custom")
_COLUMNS_AT_ONCE = 1 << 19
"""How many elements of unfolded windows a convolution aims to hold at a time."""


class _Axis(NamedTuple):
    """How a window moves along one axis."""

    extent: int
    kernel: int
    stride: int
    dilation: int
    before: int
    after: int

    @property
    def span(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    def positions(self, ceil_mode: bool = False) -> int:
        room = self.extent + self.before + self.after - self.span
        if not ceil_mode or not known(room):
            return room // self.stride + 1
        count = -(-room // self.stride) + 1
        starts_in_padding = self.before + self.after and (count - 1) * self.stride >= self.extent + self.before
        return count - 1 if starts_in_padding else count


def _axes(
    extents: Ints, kernel: Ints, strides: Ints | None, dilations: Ints | None, pad_type: str, pad: Ints | None
) -> list[_Axis]:
    rank, pad_type = len(extents), pad_type.lower()
    strides, dilations = strides or (1,) * rank, dilations or (1,) * rank
    pad = pad if pad and pad_type == "custom" else (0, 0) * rank
    one_of("pad_type", pad_type, _PAD_TYPES)
    has_length(rank, kernel_sizes=kernel, strides=strides, dilations=dilations)
    has_length(2 * rank, pad=pad)
    for name, numbers in (("kernel_sizes", kernel), ("strides", strides), ("dilations", dilations)):
        at_least(1, name, *numbers)
    at_least(0, "pad", *pad)
    axes = [_Axis(*parts) for parts in zip(extents, kernel, strides, dilations, pad[::2], pad[1::2], strict=True)]
    if pad_type.startswith("same"):
        for index, axis in enumerate(axes):
            total = -axis.extent % axis.stride + axis.span - axis.stride
            total = max(0, total) if known(total) else UNKNOWN
            before = (total + (pad_type == "same_lower")) // 2
            axes[index] = axis._replace(before=before, after=total - before)
    return axes


def _positions(axes: list[_Axis], ceil_mode: bool = False) -> Ints:
    counts = tuple(axis.positions(ceil_mode) for axis in axes)
    for axis, count in zip(axes, counts, strict=True):
        if known(count) and count < 1:
            require(
                False, f"a padded extent of at least the window's {axis.span}", axis.extent + axis.before + axis.after
            )
    return counts


def _unpadded(axes: list[_Axis]) -> tuple[Any, ...]:
    """The index of the tensor within its padding."""
    return (..., *(slice(axis.before, axis.before + axis.extent) for axis in axes))


def _padded(context: Context, x: Array, axes: list[_Axis], counts: Ints, filler: float) -> Array:
    """`x` with as much padding as that many windows reach into."""
    ends = [
        max(axis.before + axis.extent, (n - 1) * axis.stride + axis.span) for axis, n in zip(axes, counts, strict=True)
    ]
    if tuple(ends) == x.shape[2:]:
        return x
    context.reserve(*x.shape[:2], *ends)
    result = np.full((*x.shape[:2], *ends), filler, x.dtype)
    result[_unpadded(axes)] = x
    return result


def _conv(a: Any) -> Tensor:
    has_rank("x", a.x, 3, 5)
    has_rank("weight", a.weight, len(a.x.shape), len(a.x.shape))
    outputs, _, *kernel = a.weight.shape
    divided(outputs, a.groups, "the number of output channels")
    has_shape((outputs, divided(a.x.shape[1], a.groups, "the number of input channels"), *kernel), weight=a.weight)
    has_shape((outputs,), bias=a.bias)
    axes = _axes(a.x.shape[2:], tuple(kernel), a.strides, a.dilations, a.pad_type, a.pad)
    return a.x.shaped(a.x.shape[0], outputs, *_positions(axes))


@operation(
    _conv,
    flops=lambda a, result: 2 * math.prod((*result.shape, *a.weight.shape[1:])),
    loader_needs=("pad", "dilations"),
)
def conv(
    context: Context,
    extents: Ints,
    x: Array,
    weight: Array,
    bias: Array | None = None,
    strides: Ints | None = None,
    pad_type: str = "valid",
    pad: Ints | None = None,
    dilations: Ints | None = None,
    groups: int = 1,
) -> Array:
    """The weights times the unfolded windows. Each sum runs over the channels, and within a channel over the kernel."""
    axes, counts = _axes(x.shape[2:], weight.shape[2:], strides, dilations, pad_type, pad), extents[2:]
    rank, depth = len(axes), math.prod(weight.shape[1:])
    spatial = tuple(range(2, 2 + rank))
    windows = sliding_window_view(_padded(context, x, axes, counts, 0), [axis.span for axis in axes], spatial)
    steps: Any = (..., *(slice(None, None, n.stride) for n in axes), *(slice(None, None, n.dilation) for n in axes))
    windows = np.moveaxis(windows[steps], spatial, range(-rank, 0))
    matrix, row = weight.reshape(groups, extents[1] // groups, depth), math.prod(counts[1:])
    step = max(-(-512 // row), _COLUMNS_AT_ONCE // max(1, groups * depth * row))
    step = counts[0] if windows.flags.c_contiguous else min(step, counts[0])
    context.reserve(groups, depth, step, row)
    result = np.empty(extents, np.result_type(x, weight, np.float32))
    for image, into in zip(windows, result, strict=True):
        for at in range(0, counts[0], step):
            part = into[:, at : at + step]
            columns = image[(slice(None),) * (1 + rank) + (slice(at, at + step),)]
            product = context.multiply(matrix, columns.reshape(groups, depth, part.shape[1] * row)).reshape(part.shape)
            np.add(product, 0 if bias is None else along(bias, 0, 1 + rank), out=part)
    return result


# coremltools calls this operation experimental, and never writes it into an ML program.
by_name("conv_quantized")


def _conv_transpose(a: Any) -> Tensor:
    has_rank("x", a.x, 3, 5)
    has_rank("weight", a.weight, len(a.x.shape), len(a.x.shape))
    has_shape((a.x.shape[1], *a.weight.shape[1:]), weight=a.weight)
    divided(a.weight.shape[0], a.groups, "the number of input channels")
    front = a.x.shape[0], a.weight.shape[1] * a.groups
    has_shape(front[1:], bias=a.bias)
    axes = _axes(a.x.shape[2:], a.weight.shape[2:], a.strides, a.dilations, a.pad_type, a.pad)
    if a.output_shape is not None:
        has_length(len(a.x.shape), output_shape=a.output_shape)
        return a.x.shaped(*front, *a.output_shape[2:])
    if a.pad_type.lower().startswith("same"):
        return a.x.shaped(*front, *(axis.extent * axis.stride for axis in axes))
    return a.x.shaped(*front, *((n.extent - 1) * n.stride + n.span - n.before - n.after for n in axes))


@operation(_conv_transpose, flops=lambda a, _: 2 * math.prod((*a.x.shape, *a.weight.shape[1:])))
def conv_transpose(
    context: Context,
    extents: Ints,
    x: Array,
    weight: Array,
    bias: Array | None = None,
    pad: Ints | None = None,
    output_shape: Ints | None = None,
    pad_type: str = "valid",
    strides: Ints | None = None,
    dilations: Ints | None = None,
    groups: int = 1,
) -> Array:
    """The gradient of the convolution that would take the result's shape to that of `x`, one kernel tap at a time."""
    axes = _axes(extents[2:], weight.shape[2:], strides, dilations, pad_type, pad)
    ends = [
        max(n.before + n.extent, (count - 1) * n.stride + n.span) for n, count in zip(axes, x.shape[2:], strict=True)
    ]
    context.reserve(*extents[:2], *ends)
    result = np.zeros((*extents[:2], *ends), np.result_type(x, weight, np.float32))
    columns = x.reshape(len(x), groups, x.shape[1] // groups, math.prod(x.shape[2:]))
    for tap, place in _taps(axes, x.shape[2:]):
        matrix = weight[tap].reshape(groups, len(weight) // groups, weight.shape[1]).swapaxes(1, 2)
        result[place] += context.multiply(np.ascontiguousarray(matrix), columns).reshape(*extents[:2], *x.shape[2:])
    result = result[_unpadded(axes)]
    return result if bias is None else result + along(bias, 1, x.ndim)


def _taps(axes: list[_Axis], counts: Ints) -> Iterator[tuple[Any, Any]]:
    """For each place in the kernel: its index in the weights, and the index of what it meets in the padded tensor."""
    for tap in np.ndindex(*(axis.kernel for axis in axes)):
        parts = zip(tap, axes, counts, strict=True)
        yield (
            (..., *tap),
            (..., *(slice(at * n.dilation, at * n.dilation + count * n.stride, n.stride) for at, n, count in parts)),
        )


def _pool(a: Any) -> Tensor:
    has_rank("x", a.x, 3, 5)
    axes = _axes(a.x.shape[2:], a.kernel_sizes, a.strides, None, a.pad_type, a.pad)
    return a.x.shaped(*a.x.shape[:2], *_positions(axes, a.ceil_mode))


def _pooled(context: Context, combine: np.ufunc, x: Array, axes: list[_Axis], counts: Ints, filler: float) -> Array:
    """Combine the elements of each window, along one axis after the other."""
    x = _padded(context, x, axes, counts, filler)
    for index, (axis, count) in enumerate(zip(axes, counts, strict=True), 2):
        windows = np.moveaxis(sliding_window_view(x, axis.kernel, index), index, 0)[:: axis.stride][:count]
        # numpy is slow at reducing a short axis, and quick at combining whole arrays.
        combined = (
            functools.reduce(combine, np.moveaxis(windows, -1, 0)) if axis.kernel < 16 else combine.reduce(windows, -1)
        )
        x = np.moveaxis(combined, 0, index)
    return x


@operation(_pool, selects=True)
def max_pool(
    context: Context,
    extents: Ints,
    x: Array,
    kernel_sizes: Ints,
    pad_type: str,
    strides: Ints | None = None,
    pad: Ints | None = None,
    ceil_mode: bool = False,
) -> Array:
    axes = _axes(x.shape[2:], kernel_sizes, strides, None, pad_type, pad)
    return _pooled(context, np.maximum, x, axes, extents[2:], -np.inf)


@operation(_pool)
def l2_pool(
    context: Context,
    extents: Ints,
    x: Array,
    kernel_sizes: Ints,
    pad_type: str,
    strides: Ints | None = None,
    pad: Ints | None = None,
    ceil_mode: bool = False,
) -> Array:
    axes = _axes(x.shape[2:], kernel_sizes, strides, None, pad_type, pad)
    return np.sqrt(_pooled(context, np.add, x * x, axes, extents[2:], 0))


@operation(_pool)
def avg_pool(
    context: Context,
    extents: Ints,
    x: Array,
    kernel_sizes: Ints,
    pad_type: str,
    strides: Ints | None = None,
    pad: Ints | None = None,
    ceil_mode: bool = False,
    exclude_padding_from_average: bool = False,
) -> Array:
    """What a window covers beyond the stated padding, as `ceil_mode` allows, never counts towards its average."""
    axes = _axes(x.shape[2:], kernel_sizes, strides, None, pad_type, pad)
    result = _pooled(context, np.add, x, axes, extents[2:], 0)
    for index, axis in enumerate(axes, 2):
        starts = np.arange(extents[index]) * axis.stride - axis.before
        low, high = (0, axis.extent) if exclude_padding_from_average else (-axis.before, axis.extent + axis.after)
        covered = np.minimum(starts + axis.kernel, high) - np.maximum(starts, low)
        result = result / along(np.maximum(covered, 1).astype(np.float32), index, x.ndim)
    return result
