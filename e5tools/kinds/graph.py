"""Collects the operations and tensors of any program for the report's graph, which the browser lays out."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from e5tools.core.text import count, shape_text
from e5tools.kinds.padding import TensorLayout, fixed_shape, padding_of
from e5tools.mil.dtypes import item_size

Item = dict[str, Any]
Labelled = Iterator[tuple[str, str | None]]
"""Labels with their values. A label without a value is left out."""


class Graphs:
    """The graphs of one program. An operation refers to its tensors by index, and a tensor to its picture."""

    def __init__(self) -> None:
        self.tensors: list[Item] = []
        self.pictures: list[Item] = []
        self.functions: list[Item] = []
        self._drawn: dict[object, int] = {}

    def add_tensor(self, name: str, kind: str, tensor: TensorLayout, field: str | None = None) -> Item:
        """Add a tensor whose layout is known. `field` is its path in the tree of a binary file's fields."""
        layout = tensor.dtype, tensor.shape, tensor.strides, tensor.size
        if layout not in self._drawn:
            self._drawn[layout] = len(self.pictures)
            self.pictures.append(picture(tensor))
        item: Item = {"name": name, "type": kind, "picture": self._drawn[layout]}
        item |= {} if field is None else {"field": field}
        if tensor.shape is not None:
            item["type"] = f"{kind} {shape_text(tensor.shape)}"
            item["layout"] = f"strides {shape_text(tensor.strides or ())}, {tensor.size or 0:,} B"
        self.tensors.append(item)
        return item


_ROWS = 6
Line = dict[str, Any]
"""One row of a picture. It starts at the offset `at`, and has `data` and `pad` bytes, or a text in `more`."""


def picture(tensor: TensorLayout) -> dict[str, Any]:
    """Draw how a tensor lies in memory. The result has the rows in `lines`, or in `why` the reason for having none."""
    padding, item = padding_of(tensor), item_size(tensor.dtype)
    shape, strides, size = fixed_shape(tensor), tensor.strides, tensor.size
    if shape is None or strides is None or size is None:
        return {"why": "Its layout is not known: it is not described as a tensor of a fixed shape."}
    if item is None:
        return {"why": "The width of its elements is not known, so data cannot be told from padding."}
    if padding is None:
        return {"why": f"{count(len(shape), 'extent')} and {count(len(strides), 'stride')} cannot be drawn."}
    if not padding.dense_size:
        return {"why": "It has no elements."}
    if padding.overlaps:
        return {"why": "Its elements overlap: some share their bytes."}
    if padding.reach > size:
        return {"why": f"Its strides need {padding.reach:,} bytes, but its size is {size:,}."}
    axes = sorted((abs(stride), extent) for stride, extent in zip(strides, shape, strict=True) if extent > 1)
    row = item * axes.pop(0)[1] if axes and axes[0][0] == item else item
    wasted = size - padding.dense_size
    return {
        "lines": list(_lines(row, _merged(axes), 0, size)),
        "item": item,
        "padded": wasted > 0,
        "share": f"{padding.dense_size:,} B of data" + (f", {wasted:,} B of padding" if wasted else ", no padding"),
        "notes": padding.notes,
    }


def _merged(axes: Sequence[tuple[int, int]]) -> list[tuple[int, int]]:
    """Merge each axis with the one inside it, if there is no gap between the two."""
    merged: list[tuple[int, int]] = []
    for stride, extent in axes:
        if merged and stride == merged[-1][0] * merged[-1][1]:
            merged[-1] = merged[-1][0], merged[-1][1] * extent
        else:
            merged.append((stride, extent))
    return merged


def _lines(row: int, axes: Sequence[tuple[int, int]], at: int, room: int) -> Iterator[Line]:
    """Draw `room` bytes from the offset `at`. They hold rows of `row` bytes along `axes`, the innermost axis first."""
    if not axes:
        yield {"at": f"{at:#x}", "data": row, "pad": room - row}
        return
    *inner, (stride, extent) = axes
    drawn = 1 if inner else extent if extent <= _ROWS else _ROWS - 2
    for index in range(drawn):
        yield from _lines(row, inner, at + index * stride, min(stride, room - index * stride))
    if drawn < extent:
        noun = "more block" if inner else "more row"
        yield {"at": f"{at + drawn * stride:#x}", "more": f"{count(extent - drawn, noun)}, every {stride:,} B"}
    if room > extent * stride:
        yield {"at": f"{at + extent * stride:#x}", "data": 0, "pad": room - extent * stride}
