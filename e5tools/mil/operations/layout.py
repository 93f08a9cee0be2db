"""Operations that rearrange, join, split or pad tensors."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from e5tools.mil.arrays import Array
from e5tools.mil.operations.definition import Arrays, by_name, operation
from e5tools.mil.operations.shapes import (
    UNKNOWN,
    Ints,
    Tensor,
    agree,
    at_least,
    axes_of,
    axis_of,
    divided,
    has_length,
    has_rank,
    has_shape,
    known,
    like_x,
    one_of,
    require,
    text,
)


@operation(like_x, selects=True)
def identity(x: Any) -> Any:
    return x


@operation(lambda a: a.input, "tensor_buffer_to_tensor", "tensor_to_tensor_buffer", selects=True)
def _same_values(input: Array, interleave_factors: Ints | None = None, strides: Ints | None = None) -> Array:
    """Apple's compiler adds these at a function's ports. They change only how the values lie in memory."""
    return input


by_name("pixel_buffer_to_tensor", "tensor_to_pixel_buffer", "circular_buffer_to_tensor", "tensor_to_circular_buffer")


def _reshaped(x: Tensor, shape: Ints) -> Tensor:
    if not agree([math.prod(x.shape)], [math.prod(shape)]):
        require(False, f"a shape for the {math.prod(x.shape):,} elements of {x}", shape)
    return x.shaped(*shape)


def _reshape(a: Any) -> Tensor:
    """A 0 stands for the extent of `x` at the same place from the end, and -1 for whatever is left."""
    own = ((1,) * len(a.shape) + a.x.shape)[-len(a.shape) :]
    shape = [old if known(new) and new == 0 else new for old, new in zip(own, a.shape, strict=False)]
    at_least(-1, "shape", *shape)
    free = [axis for axis, extent in enumerate(shape) if known(extent) and extent == -1]
    require(len(free) <= 1, "at most one -1 in `shape`", a.shape)
    if free:
        rest = -math.prod(shape)
        shape[free[0]] = 0 if known(rest) and not rest else divided(math.prod(a.x.shape), rest, f"the size of {a.x}")
    return _reshaped(a.x, tuple(shape))


@operation(_reshape, selects=True)
def reshape(extents: Ints, x: Array, shape: Ints) -> Array:
    return x.reshape(extents)


def _reshape_like(a: Any) -> Tensor:
    has_length(len(a.ref_tensors), begins=a.begins, ends=a.ends, end_masks=a.end_masks)
    parts = zip(a.ref_tensors, a.begins, a.ends, a.end_masks, strict=True)
    return _reshaped(a.x, sum((ref.shape[begin : None if mask else end] for ref, begin, end, mask in parts), ()))


@operation(_reshape_like, selects=True)
def reshape_like(extents: Ints, x: Array, ref_tensors: Arrays, begins: Ints, ends: Ints, end_masks: Ints) -> Array:
    return x.reshape(extents)


def _expand_dims(a: Any) -> Tensor:
    shape = [*a.x.shape]
    for axis in sorted(axes_of(a.axes, len(shape) + len(a.axes))):
        shape.insert(axis, 1)
    return a.x.shaped(*shape)


@operation(_expand_dims, selects=True)
def expand_dims(extents: Ints, x: Array, axes: Ints) -> Array:
    return x.reshape(extents)


def _squeeze(a: Any) -> Tensor:
    """A named axis whose extent is not 1 stays, as in PyTorch."""
    axes = axes_of(a.axes, len(a.x.shape))
    return a.x.shaped(*(extent for axis, extent in enumerate(a.x.shape) if axis not in axes or extent != 1))


@operation(_squeeze, selects=True)
def squeeze(extents: Ints, x: Array, axes: Ints | None = None) -> Array:
    return x.reshape(extents)


@operation(lambda a: a.x.shaped(math.prod(a.x.shape[: a.axis]), math.prod(a.x.shape[a.axis :])), selects=True)
def flatten2d(extents: Ints, x: Array, axis: int = 1) -> Array:
    return x.reshape(extents)


def _transpose(a: Any) -> Tensor:
    rank = len(a.x.shape)
    require(sorted(axes_of(a.perm, rank)) == [*range(rank)], f"`perm` to name each axis of {a.x} once", a.perm)
    return a.x.shaped(*(a.x.shape[axis] for axis in a.perm))


@operation(_transpose, selects=True)
def transpose(x: Array, perm: Ints) -> Array:
    return x.transpose(perm)


def _reverse(a: Any) -> Tensor:
    axes_of(a.axes, len(a.x.shape))
    return like_x(a)


@operation(_reverse, selects=True)
def reverse(x: Array, axes: Ints | None = None) -> Array:
    return np.flip(x, axes)


def _reverse_sequence(a: Any) -> Tensor:
    sequence, batch = axes_of((a.seq_axis, a.batch_axis), len(a.x.shape))
    require(sequence != batch, "`seq_axis` and `batch_axis` to differ", sequence)
    has_shape((a.x.shape[batch],), lengths=a.lengths)
    return like_x(a)


@operation(_reverse_sequence, selects=True)
def reverse_sequence(x: Array, lengths: Array, seq_axis: int = 0, batch_axis: int = 0) -> Array:
    result = x.copy()
    for sequence, length in zip(np.moveaxis(result, (batch_axis, seq_axis), (0, 1)), lengths.tolist(), strict=True):
        require(0 <= length <= len(sequence), f"`lengths` from 0 to {len(sequence)}", length)
        sequence[:length] = sequence[:length][::-1].copy()
    return result


def _common_shape(shapes: list[Ints]) -> Ints:
    for shape in shapes:
        if not agree(shape, shapes[0]):
            require(False, "`values` whose shapes match", f"{text(shapes[0])} and {text(shape)}")
    return tuple(
        next((extent for extent in extents if known(extent)), UNKNOWN) for extents in zip(*shapes, strict=True)
    )


def _concat(a: Any) -> Tensor:
    parts = [part if part.shape else part.shaped(1) for part in a.values]
    common = _common_shape([part.along(a.axis, UNKNOWN).shape for part in parts])
    if a.interleave:
        _common_shape([part.shape for part in parts])
    return parts[0].shaped(*common).along(a.axis, sum(part.shape[a.axis] for part in parts))


@operation(_concat, selects=True, one_type=("values",))
def concat(extents: Ints, values: Arrays, axis: int, interleave: bool = False) -> Array:
    parts = [np.atleast_1d(part) for part in values]
    return np.stack(parts, axis % len(extents) + 1).reshape(extents) if interleave else np.concatenate(parts, axis)


def _stack(a: Any) -> Tensor:
    shape = _common_shape([part.shape for part in a.values])
    axis = axis_of(a.axis, len(shape) + 1)
    return a.values[0].shaped(*shape[:axis], len(a.values), *shape[axis:])


@operation(_stack, selects=True, one_type=("values",))
def stack(values: Arrays, axis: int) -> Array:
    return np.stack(values, axis)


def _split(a: Any) -> list[Tensor]:
    extent, sizes = a.x.shape[axis_of(a.axis, len(a.x.shape))], a.split_sizes
    if sizes is None:
        require(a.num_splits is not None, "`num_splits` or `split_sizes`", "neither")
        require(a.num_splits < 1 << 20, "a `num_splits` that outputs can be declared for", a.num_splits)
        sizes = [divided(extent, a.num_splits, "the extent to split")] * a.num_splits
    elif not agree([sum(sizes)], [extent]):
        require(False, f"`split_sizes` that add up to {extent}", sizes)
    return [a.x.along(a.axis, size) for size in sizes]


@operation(_split, selects=True)
def split(x: Array, axis: int, num_splits: int | None = None, split_sizes: Ints | None = None) -> list[Array]:
    return np.split(x, np.cumsum(split_sizes)[:-1] if split_sizes else num_splits or 1, axis)


def _tile(a: Any) -> Tensor:
    has_length(len(a.x.shape), reps=a.reps)
    return a.x.shaped(*(extent * times for extent, times in zip(a.x.shape, a.reps, strict=True)))


@operation(_tile, selects=True)
def tile(x: Array, reps: Ints) -> Array:
    return np.tile(x, reps)


_PAD_MODES: dict[str, Any] = {"constant": "constant", "reflect": "reflect", "replicate": "edge"}


def _margins(pad: Ints, rank: int) -> list[tuple[int, int]]:
    """The padding before and after each axis. `pad` covers the last axes."""
    require(len(pad) % 2 == 0 and len(pad) <= 2 * rank, f"`pad` to hold pairs for at most {rank} axes", pad)
    at_least(0, "pad", *pad)
    return [(0, 0)] * (rank - len(pad) // 2) + [*zip(pad[::2], pad[1::2], strict=True)]


def _pad(a: Any) -> Tensor:
    one_of("mode", a.mode, _PAD_MODES)
    margins = _margins(a.pad, len(a.x.shape))
    return a.x.shaped(*(extent + sum(pair) for extent, pair in zip(a.x.shape, margins, strict=True)))


@operation(_pad)
def pad(x: Array, pad: Ints, mode: str = "constant", constant_val: float = 0) -> Array:
    if mode == "constant":
        return np.pad(x, _margins(pad, x.ndim), constant_values=constant_val)
    return np.pad(x, _margins(pad, x.ndim), _PAD_MODES[mode])


def _sliding_windows(a: Any) -> Tensor:
    at_least(1, "size", a.size)
    at_least(1, "stride", a.stride)
    extent = a.x.shape[axis_of(a.axis, len(a.x.shape))]
    require(not known(extent) or a.size <= extent, f"a `size` that fits into {a.x}", a.size)
    return a.x.along(a.axis, (extent - a.size) // a.stride + 1, a.size)


@operation(_sliding_windows, selects=True)
def sliding_windows(x: Array, axis: int, size: int, stride: int = 1) -> Array:
    axis %= x.ndim
    windows = np.moveaxis(np.lib.stride_tricks.sliding_window_view(x, size, axis), -1, axis + 1)
    return windows[(slice(None),) * axis + (slice(None, None, stride),)]


def _to_space(x: Tensor, block: int) -> Tensor:
    has_rank("x", x, 4, 4)
    batch, channels, height, width = x.shape
    return x.shaped(batch, divided(channels, block * block, "the number of channels"), height * block, width * block)


def _to_depth(x: Tensor, block: int) -> Tensor:
    has_rank("x", x, 4, 4)
    return x.shaped(
        x.shape[0], x.shape[1] * block * block, *(divided(n, block, "the image's size") for n in x.shape[2:])
    )


@operation(lambda a: _to_space(a.x, a.block_size), selects=True)
def depth_to_space(extents: Ints, x: Array, block_size: int) -> Array:
    blocks = x.reshape(len(x), block_size, block_size, extents[1], *x.shape[2:])
    return blocks.transpose(0, 3, 4, 1, 5, 2).reshape(extents)


@operation(lambda a: _to_space(a.x, a.upscale_factor), selects=True)
def pixel_shuffle(extents: Ints, x: Array, upscale_factor: int) -> Array:
    blocks = x.reshape(*extents[:2], upscale_factor, upscale_factor, *x.shape[2:])
    return blocks.transpose(0, 1, 4, 2, 5, 3).reshape(extents)


@operation(lambda a: _to_depth(a.x, a.block_size), selects=True)
def space_to_depth(extents: Ints, x: Array, block_size: int) -> Array:
    blocks = x.reshape(*x.shape[:2], extents[2], block_size, extents[3], block_size)
    return blocks.transpose(0, 3, 5, 1, 2, 4).reshape(extents)


@operation(lambda a: _to_depth(a.x, a.downscale_factor), selects=True)
def pixel_unshuffle(extents: Ints, x: Array, downscale_factor: int) -> Array:
    blocks = x.reshape(*x.shape[:2], extents[2], downscale_factor, extents[3], downscale_factor)
    return blocks.transpose(0, 1, 3, 5, 2, 4).reshape(extents)


def _blocks(a: Any, **margins: Ints) -> list[tuple[int, int, int]]:
    """For the height and the width: the extent, the size of a block, and the two margins together."""
    has_rank("x", a.x, 4, 4)
    has_length(2, block_shape=a.block_shape)
    has_length(4, **margins)
    at_least(1, "block_shape", *a.block_shape)
    return [*zip(a.x.shape[2:], a.block_shape, map(sum, _margins(next(iter(margins.values())), 2)), strict=True)]


def _space_to_batch(a: Any) -> Tensor:
    sizes = [divided(n + extra, block, "the padded size") for n, block, extra in _blocks(a, paddings=a.paddings)]
    return a.x.shaped(a.x.shape[0] * math.prod(a.block_shape), a.x.shape[1], *sizes)


@operation(_space_to_batch, selects=True)
def space_to_batch(extents: Ints, x: Array, block_shape: Ints, paddings: Ints) -> Array:
    blocks = pad(x, paddings).reshape(*x.shape[:2], extents[2], block_shape[0], extents[3], block_shape[1])
    return blocks.transpose(3, 5, 0, 1, 2, 4).reshape(extents)


def _batch_to_space(a: Any) -> Tensor:
    sizes = [extent * block - cropped for extent, block, cropped in _blocks(a, crops=a.crops)]
    return a.x.shaped(divided(a.x.shape[0], math.prod(a.block_shape), "the batch"), a.x.shape[1], *sizes)


@operation(_batch_to_space, selects=True)
def batch_to_space(extents: Ints, x: Array, block_shape: Ints, crops: Ints) -> Array:
    blocks = x.reshape(*block_shape, *extents[:2], *x.shape[2:]).transpose(2, 3, 4, 0, 5, 1)
    whole = blocks.reshape(*extents[:2], x.shape[2] * block_shape[0], x.shape[3] * block_shape[1])
    return whole[..., crops[0] : crops[0] + extents[2], crops[2] : crops[2] + extents[3]]
