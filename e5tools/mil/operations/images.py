"""Operations that resize, crop or resample images, whose height and width are their last two axes."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from e5tools.mil.arrays import Array
from e5tools.mil.operations.definition import Context, operation
from e5tools.mil.operations.elementwise import along
from e5tools.mil.operations.shapes import (
    UNKNOWN,
    Ints,
    Tensor,
    at_least,
    broadcast,
    has_length,
    has_rank,
    has_shape,
    known,
    one_of,
    require,
)

_GRIDS: dict[str, Callable[[Array, int, Any], Array]] = {
    "DEFAULT": lambda index, count, length: index * (length + 1) / count,
    "STRICT_ALIGN_CORNERS": lambda index, count, length: index * length / max(1, count - 1),
    "ALIGN_CORNERS": lambda index, count, length: index * length / (count - 1) if count > 1 else index + length / 2,
    "OFFSET_CORNERS": lambda index, count, length: (index + 0.5) * np.maximum(1, length) / count,
    "UNALIGN_CORNERS": lambda index, count, length: (index + 0.5) * (length + 1) / count - 0.5,
}
"""For each `sampling_mode`, where each of `count` samples lies, if the first and last pixel are `length` apart."""


def _interpolated(x: Array, places: Array, axis: int) -> Array:
    """The values at fractional places along an axis. A place beyond an end takes the value there."""
    places = np.clip(places, 0, x.shape[axis] - 1)
    weights = along((places % 1).astype(np.float32), axis, x.ndim)
    low, high = (x.take(rounded(places).astype(np.intp), axis) for rounded in (np.floor, np.ceil))
    return np.where(weights == 0, low, low * (1 - weights) + high * weights)


def _resized(x: Array, extents: Ints, sample: Callable[[Array, int, int], Array]) -> Array:
    """Resize one axis after the other, those that shrink first. `sample` gets the array, an axis and its extent."""
    for axis in sorted(range(x.ndim), key=lambda axis: extents[axis] > x.shape[axis]):
        x = sample(x, axis, extents[axis])
    return x


def _linear(x: Array, extents: Ints, mode: str, axes: int = 2) -> Array:
    def sample(x: Array, axis: int, count: int) -> Array:
        if axis < x.ndim - axes:
            return x
        return _interpolated(x, _GRIDS[mode](np.arange(count), count, x.shape[axis] - 1), axis)

    return _resized(x, extents, sample)


def _nearest(x: Array, extents: Ints, place: Callable[[Array, int, int], Array]) -> Array:
    """Resize by copying pixels. `place` gives the pixel for each index, from the new and the old extent."""

    def sample(x: Array, axis: int, count: int) -> Array:
        if count == x.shape[axis]:
            return x
        return x.take(place(np.arange(count), count, x.shape[axis]).astype(np.intp), axis, mode="clip")

    return _resized(x, extents, sample)


def _under_centre(index: Array, count: int, extent: int) -> Array:
    """The old pixel in which the centre of a new one lies."""
    return (2 * index + 1) * extent // (2 * count)


def _with_size(x: Tensor, height: int, width: int) -> Tensor:
    has_rank("x", x, 2)
    return x.shaped(*x.shape[:-2], height, width)


def _scaled(extent: int, factor: float) -> int:
    """A scaled extent. It is unknown if it is so close to a whole number that converters round it differently."""
    if not known(extent, factor):
        return UNKNOWN
    require(0 < factor < 1 << 31, "a positive scale factor", factor)
    exact = math.floor(extent * factor)
    return exact if exact == math.floor(np.float32(extent * factor)) else UNKNOWN


def _upsample(a: Any) -> Tensor:
    has_rank("x", a.x, 2)
    return _with_size(a.x, *map(_scaled, a.x.shape[-2:], (a.scale_factor_height, a.scale_factor_width)))


def _upsampled_shape(context: Context, x: Array, extents: Ints, *factors: float) -> Ints:
    """The result's shape. An extent that `_scaled` cannot tell is the declared one, or else the product in fp32."""
    stated = (None, None, *(context.node.outputs[0].type.shape or ()))[-2:]
    parts = zip(extents[-2:], stated, x.shape[-2:], factors, strict=True)
    size = [new if known(new) else told or math.floor(np.float32(old * factor)) for new, told, old, factor in parts]
    context.reserve(4, *x.shape[:-2], *size)
    return (*x.shape[:-2], *size)


@operation(_upsample, selects=True)
def upsample_nearest_neighbor(
    context: Context, extents: Ints, x: Array, scale_factor_height: float = 1, scale_factor_width: float = 1
) -> Array:
    shape = _upsampled_shape(context, x, extents, scale_factor_height, scale_factor_width)
    return _nearest(x, shape, lambda index, count, extent: index * extent // count)


@operation(_upsample)
def upsample_bilinear(
    context: Context,
    extents: Ints,
    x: Array,
    scale_factor_height: float = 1,
    scale_factor_width: float = 1,
    align_corners: bool = True,
    half_pixel_centers: bool = True,
) -> Array:
    mode = "STRICT_ALIGN_CORNERS" if align_corners else "UNALIGN_CORNERS" if half_pixel_centers else "DEFAULT"
    return _linear(x, _upsampled_shape(context, x, extents, scale_factor_height, scale_factor_width), mode)


def _resize_to_target(a: Any) -> Tensor:
    one_of("sampling_mode", getattr(a, "sampling_mode", "DEFAULT"), _GRIDS)
    return _with_size(a.x, a.target_size_height, a.target_size_width)


@operation(_resize_to_target, selects=True)
def resize_nearest_neighbor(extents: Ints, x: Array, target_size_height: int, target_size_width: int) -> Array:
    return _nearest(x, extents, _under_centre)


@operation(_resize_to_target)
def resize_bilinear(
    extents: Ints, x: Array, target_size_height: int = 1, target_size_width: int = 1, sampling_mode: str = "DEFAULT"
) -> Array:
    return _linear(x, extents, sampling_mode)


def _resize(a: Any) -> Tensor:
    one_of("interpolation_mode", a.interpolation_mode, ("LINEAR", "NEAREST_NEIGHBOR"))
    one_of("sampling_mode", a.sampling_mode, _GRIDS)
    most = min(len(a.shape), len(a.x.shape))
    require(0 <= a.resized_dims <= most, f"`resized_dims` from 0 to {most}", a.resized_dims)
    kept = len(a.x.shape) - a.resized_dims
    pairs = zip(a.x.shape[kept:], a.shape[len(a.shape) - a.resized_dims :], strict=True)
    return a.x.shaped(*a.x.shape[:kept], *(old if known(new) and new == 0 else new for old, new in pairs))


@operation(_resize)
def resize(
    extents: Ints,
    x: Array,
    shape: Ints,
    resized_dims: int,
    interpolation_mode: str = "LINEAR",
    sampling_mode: str = "DEFAULT",
) -> Array:
    if interpolation_mode == "LINEAR":
        return _linear(x, extents, sampling_mode, resized_dims)
    if sampling_mode == "DEFAULT":
        return _nearest(x, extents, _under_centre)
    return _nearest(x, extents, lambda index, count, extent: _GRIDS[sampling_mode](index, count, extent - 1) + 0.5)


def _crop(a: Any) -> Tensor:
    has_rank("x", a.x, 2)
    has_length(2, crop_height=a.crop_height, crop_width=a.crop_width)
    at_least(0, "crop_height", *a.crop_height)
    at_least(0, "crop_width", *a.crop_width)
    return _with_size(a.x, a.x.shape[-2] - sum(a.crop_height), a.x.shape[-1] - sum(a.crop_width))


@operation(_crop, selects=True)
def crop(extents: Ints, x: Array, crop_height: Ints, crop_width: Ints) -> Array:
    return x[..., crop_height[0] :, crop_width[0] :][..., : extents[-2], : extents[-1]]


_BOX_MODES = ("CORNERS_HEIGHT_FIRST", "CORNERS_WIDTH_FIRST", "CENTER_SIZE_HEIGHT_FIRST", "CENTER_SIZE_WIDTH_FIRST")
_EDGE_TOLERANCE = 1e-3
"""How many pixels a sample may lie beyond an image through rounding, and still count as inside it."""


def _crops(a: Any, *front: int) -> Tensor:
    one_of("box_coordinate_mode", a.box_coordinate_mode, _BOX_MODES)
    one_of("sampling_mode", a.sampling_mode, _GRIDS)
    return a.x.shaped(*front, a.x.shape[1], a.target_height, a.target_width)


def _crop_resize_ios15(a: Any) -> Tensor:
    has_rank("x", a.x, 4, 4)
    has_shape((UNKNOWN, 1, UNKNOWN, 1, 1), roi=a.roi)
    require(a.roi.shape[2] in (4, 5), "4 or 5 numbers for each box", a.roi)
    # With an index for each box the documented extent is 1, but coremltools declares the batch's.
    return _crops(a, a.roi.shape[0], a.x.shape[0] if a.roi.shape[2] == 4 else UNKNOWN)


@operation(_crop_resize_ios15, "crop_resize")
def _crop_resize_rois(
    context: Context,
    x: Array,
    roi: Array,
    target_height: int = 1,
    target_width: int = 1,
    normalized_coordinates: bool = False,
    spatial_scale: float = 1,
    box_coordinate_mode: str = "CORNERS_HEIGHT_FIRST",
    sampling_mode: str = "DEFAULT",
    pad_value: float = 0,
) -> Array:
    """A box of five numbers starts with the index of its image. One of four is cut from every image."""
    rows = roi[:, 0, :, 0, 0]
    images = rows[:, :1].astype(np.intp) if rows.shape[1] == 5 else np.tile(np.arange(len(x)), (len(rows), 1))
    context.reserve(*images.shape, x.shape[1], target_height, target_width)
    options = normalized_coordinates, spatial_scale, box_coordinate_mode, sampling_mode, pad_value
    boxes = rows[:, -4:].repeat(images.shape[1], 0)
    crops = crop_resize(x, boxes, images.reshape(-1), target_height, target_width, *options)
    return crops.reshape(*images.shape, *crops.shape[1:])


def _crop_resize(a: Any) -> Tensor:
    has_rank("x", a.x, 4, 4)
    has_shape((UNKNOWN, 4), boxes=a.boxes)
    has_shape(a.boxes.shape[:1], box_indices=a.box_indices)
    return _crops(a, a.boxes.shape[0])


@operation(_crop_resize, since=17)
def crop_resize(
    x: Array,
    boxes: Array,
    box_indices: Array | None = None,
    target_height: int = 1,
    target_width: int = 1,
    normalized_coordinates: bool = False,
    spatial_scale: float = 1,
    box_coordinate_mode: str = "CORNERS_HEIGHT_FIRST",
    sampling_mode: str = "DEFAULT",
    pad_value: float = 0,
) -> Array:
    corners = boxes.astype(np.float64).reshape(-1, 2, 2) * spatial_scale
    if box_coordinate_mode.endswith("WIDTH_FIRST"):
        corners = corners[..., ::-1]
    if box_coordinate_mode.startswith("CENTER"):
        corners = corners[:, :1] + corners[:, 1:] * [[-0.5], [0.5]]
    if normalized_coordinates:
        corners = corners * (np.array(x.shape[2:]) - 1)
    require(np.isfinite(corners).all(), "boxes with finite coordinates", "others")
    result = np.empty((len(boxes), x.shape[1], target_height, target_width), np.float32)
    for into, box, image in zip(
        result, corners, range(len(boxes)) if box_indices is None else box_indices, strict=True
    ):
        require(0 <= image < len(x), f"the index of one of {len(x)} images", image)
        patch, last = x[image], np.array(x.shape[2:]) - 1
        for axis, (start, end), edge in zip((1, 2), box.T, last, strict=True):
            places = start + _GRIDS[sampling_mode](np.arange(into.shape[axis]), into.shape[axis], end - start)
            # Some modes sample a little beyond the box. That is not padding if the box itself is within the image.
            in_box = np.clip(places, min(start, end), max(start, end))
            is_outside = (in_box < -_EDGE_TOLERANCE) | (in_box > edge + _EDGE_TOLERANCE)
            patch = np.where(along(is_outside, axis, 3), pad_value, _interpolated(patch, places, axis))
        into[...] = patch
    return result


_COORDINATE_MODES = ("unnormalized", "normalized_minus_one_to_one", "normalized_zero_to_one")


def _sampled(a: Any, batch: int, height: int, width: int) -> Tensor:
    has_rank("x", a.x, 4, 4)
    one_of("sampling_mode", a.sampling_mode, ("bilinear", "nearest"))
    one_of("padding_mode", a.padding_mode, ("constant", "border", "reflection", "symmetric"))
    one_of("coordinates_mode", a.coordinates_mode, _COORDINATE_MODES)
    return a.x.shaped(*broadcast(a.x.shape[:1], (batch,)), a.x.shape[1], height, width)


def _resample(a: Any) -> Tensor:
    has_shape((UNKNOWN, UNKNOWN, UNKNOWN, 2), coordinates=a.coordinates)
    return _sampled(a, *a.coordinates.shape[:3])


def _pixels(coordinates: Array, extent: int, coordinates_mode: str, align_corners: bool, padding_mode: str) -> Array:
    """Coordinates along one axis as places in pixels, brought inside the image unless the padding is a constant."""
    places = coordinates.astype(np.float64)
    if coordinates_mode != "unnormalized":
        places = (places + 1) / 2 if coordinates_mode == "normalized_minus_one_to_one" else places
        places = places * (extent - 1) if align_corners else places * extent - 0.5
    if padding_mode in ("reflection", "symmetric"):
        low, length = (0, max(1, extent - 1)) if padding_mode == "reflection" else (-0.5, extent)
        places = low + length - np.abs((places - low) % (2 * length) - length)
    return np.clip(places, -2, extent + 1) if padding_mode == "constant" else np.clip(places, 0, extent - 1)


@operation(_resample)
def resample(
    x: Array,
    coordinates: Array,
    sampling_mode: str,
    padding_mode: str,
    padding_value: float,
    coordinates_mode: str,
    align_corners: bool,
) -> Array:
    def neighbours(part: int, extent: int) -> list[tuple[Array, Array, Array]]:
        """The pixels that contribute along one axis, whether each is inside the image, and its weight."""
        places = _pixels(coordinates[..., part], extent, coordinates_mode, align_corners, padding_mode)
        places = np.rint(places) if sampling_mode == "nearest" else places
        low, high = np.nan_to_num(np.floor(places)), (places % 1).astype(np.float32)
        pairs = [(low, 1 - high), (low + 1, high)][: 1 if sampling_mode == "nearest" else 2]
        return [(at.clip(0, extent - 1).astype(np.intp), (at >= 0) & (at < extent), weight) for at, weight in pairs]

    result: Any = 0
    images, columns = np.arange(len(x))[:, None, None], neighbours(0, x.shape[3])
    for row, row_inside, row_weight in neighbours(1, x.shape[2]):
        for column, column_inside, column_weight in columns:
            values = np.where((row_inside & column_inside)[..., None], x[images, :, row, column], padding_value)
            weight = (row_weight * column_weight)[..., None]
            result = result + np.where(weight == 0, 0, values * weight)
    return np.moveaxis(result, -1, 1)


def _affine(a: Any) -> Tensor:
    has_shape((UNKNOWN, 6), transform_matrix=a.transform_matrix)
    one_of("coordinates_mode", a.coordinates_mode, ["normalized_minus_one_to_one"])
    return _sampled(a, a.transform_matrix.shape[0], a.output_height, a.output_width)


@operation(_affine)
def affine(
    x: Array,
    transform_matrix: Array,
    output_height: int,
    output_width: int,
    sampling_mode: str,
    padding_mode: str,
    padding_value: float,
    coordinates_mode: str,
    align_corners: bool,
) -> Array:
    across, down = (
        np.linspace(-1, 1, count) * (1 if align_corners else 1 - 1 / count) for count in (output_width, output_height)
    )
    matrix = transform_matrix.reshape(-1, 1, 1, 2, 3)
    coordinates = matrix[..., 0] * across[:, None] + matrix[..., 1] * down[:, None, None] + matrix[..., 2]
    return resample(x, coordinates, sampling_mode, padding_mode, padding_value, coordinates_mode, align_corners)
