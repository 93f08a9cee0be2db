"""How a tensor's layout departs from a dense array, in figures and in words."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from e5tools.core.document import fields_of
from e5tools.core.terminal import Cell, Span
from e5tools.core.text import shape_text
from e5tools.mil.dtypes import item_size

_UNITS = ("elements", "rows", "planes")
_MAX_RANK = 64


class TensorLayout(Protocol):
    """The layout of a tensor in memory, as an E5's operand or an HWX's port states it."""

    @property
    def dtype(self) -> str | None: ...
    @property
    def shape(self) -> Sequence[int | None] | None: ...
    @property
    def strides(self) -> Sequence[int] | None: ...
    @property
    def size(self) -> int | None: ...


class Padding(NamedTuple):
    dense_size: int
    """The bytes that the elements alone take."""
    reach: int
    """The number of bytes from the first element to the end of the last. The tensor's size must be at least this."""
    overlaps: bool
    """Whether two elements may share bytes."""
    notes: tuple[str, ...]
    """A phrase for each way in which the layout differs from a dense array."""

    @property
    def advice(self) -> str | None:
        return f"{'; '.join(self.notes)}: do not copy this as dense" if self.notes else None


def fixed_shape(tensor: TensorLayout) -> list[int] | None:
    """The tensor's shape, or None if any extent is unknown."""
    known = [extent for extent in tensor.shape or () if extent is not None]
    return known if tensor.shape is not None and len(known) == len(tensor.shape) else None


def padding_of(tensor: TensorLayout) -> Padding | None:
    """Measure a tensor's padding. The result is None if its type or an extent is unknown, or its strides do not fit."""
    item, shape, strides, size = item_size(tensor.dtype), fixed_shape(tensor), tensor.strides, tensor.size
    if item is None or shape is None or strides is None or size is None:
        return None
    if not len(shape) == len(strides) <= _MAX_RANK:
        return None
    dense = item * math.prod(shape)
    if not dense:
        return Padding(0, 0, False, ())
    reach, overlaps = item, False
    steps = [(stride, extent) for stride, extent in zip(strides, shape, strict=True) if extent > 1]
    for stride, extent in sorted((abs(stride), extent) for stride, extent in steps):
        overlaps |= stride < reach
        reach += (extent - 1) * stride
    ordered = steps == sorted(steps, reverse=True) and all(stride > 0 for stride, _ in steps)
    notes: list[str] = []
    if overlaps:
        notes = ["elements overlap"]
    elif not ordered:
        notes = ["the axes are not in row-major order"]
    elif size > dense or reach > dense:
        notes = _gaps(item, shape, strides, size)
    return Padding(dense, reach, overlaps, tuple(notes))


def _gaps(item: int, shape: Sequence[int], strides: Sequence[int], size: int) -> list[str]:
    notes, span = [], item
    for depth, (extent, stride) in enumerate(zip(reversed(shape), reversed(strides), strict=True)):
        outer = min((s for n, s in list(zip(shape, strides, strict=True))[: len(shape) - depth] if n > 1), default=size)
        # The stride of an axis of extent 1 is never applied, so it counts only where the layout bears it out.
        if stride > span and (extent > 1 or stride <= outer):
            unit = _UNITS[depth] if depth < len(_UNITS) else f"steps of axis {len(shape) - 1 - depth}"
            notes.append(f"{unit} of {span} bytes are padded to {stride}")
            span = stride
        span *= extent
    if size > span:
        notes.append(f"its {span} bytes are padded to {size}")
    return notes


PORT_HEAD = ("port", "name", "type", "shape", "strides", "size", "padding")


def with_padding(tensor: TensorLayout) -> dict[str, Any]:
    """A tensor's object in JSON: its fields, and a sentence on its padding."""
    padding = padding_of(tensor)
    return fields_of(tensor) | {"padding": padding and padding.advice}


def padding_cell(padding: Padding | None) -> Cell:
    return Span("; ".join(padding.notes), "yellow") if padding and padding.notes else "none" if padding else "?"


def layout_cells(tensor: TensorLayout) -> list[Cell]:
    """The last four columns of `PORT_HEAD`."""
    shape, strides = shape_text(tensor.shape or ()), shape_text(tensor.strides or ())
    return [shape, strides, str(tensor.size), padding_cell(padding_of(tensor))]
