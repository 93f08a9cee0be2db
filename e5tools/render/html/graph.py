"""The operations and tensors of a program of any kind in one form. The browser lays them out."""

from __future__ import annotations

from typing import Any

from e5tools.analysis.padding import TensorLayout
from e5tools.render.html.memory import picture
from e5tools.text import shape_text

Item = dict[str, Any]


class Graphs:
    """Operations name tensors, and tensors their pictures, by index. A `field` is a path in the hex view."""

    def __init__(self) -> None:
        self.tensors: list[Item] = []
        self.pictures: list[Item] = []
        self.functions: list[Item] = []
        self._drawn: dict[object, int] = {}

    def add_tensor(self, name: str, kind: str, tensor: TensorLayout, field: str) -> Item:
        layout = tensor.dtype, tensor.shape, tensor.strides, tensor.size
        if layout not in self._drawn:
            self._drawn[layout] = len(self.pictures)
            self.pictures.append(picture(tensor))
        item: Item = {"name": name, "type": kind, "field": field, "picture": self._drawn[layout]}
        if tensor.shape is not None:
            item["type"] = f"{kind} {shape_text(tensor.shape)}"
            item["layout"] = f"strides {shape_text(tensor.strides or ())}, {tensor.size or 0:,} B"
        self.tensors.append(item)
        return item
