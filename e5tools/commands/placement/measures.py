"""What the rules measure of an operation. A measure is 0 where the program does not state it."""

from __future__ import annotations

import math
from collections.abc import Container
from functools import cached_property
from typing import NamedTuple

from e5tools.mil.constants import Step
from e5tools.mil.dtypes import BITS
from e5tools.mil.encoding import PER_BLOCK, Scaling, scaling
from e5tools.mil.graph import Node, Operand
from e5tools.mil.inference import Inference
from e5tools.mil.program import Shape

# Apple's message for a pool names this width beside its range.
_WHOLE_WINDOW = 32
_VIEWS = ("cast", "expand_dims", "identity", "reshape", "slice_by_index", "slice_by_size", "squeeze", "transpose")
_MOST_VIEWS = 8
_STRIDE_FACTORS = 6**64
"""A number that holds every power of 2 and 3 that a stride can."""


class Setting(NamedTuple):
    """What is known of the whole function while one of its operations is measured."""

    inference: Inference
    folded: Container[Operand] = ()
    """The results that are known before the model runs, such as the cast of a weight."""
    enumerated: Container[Operand] = ()
    """Those of the folded results that follow from enumerated shapes."""
    off_default_shape: bool = False
    weight_bytes: int = 0


class Measures:
    """Each public attribute that is a number can be named in a rule's `over` and `up_to`.

    Limits on shapes hold for results, and for inputs that are no constants. The compiler lays weights out anew.
    """

    def __init__(self, node: Node, setting: Setting) -> None:
        self._node, self._setting = node, setting
        self.off_default_shape, self.weight_bytes = setting.off_default_shape, setting.weight_bytes
        operands = [*filter(self._is_computed, node.inputs), *node.outputs]
        shapes = {setting.inference.shape(operand) or () for operand in operands}
        extents = [extent for shape in shapes for extent in shape]
        self.dtypes = {operand.type.dtype for operand in operands}
        self.rank = max(map(len, shapes), default=0)
        self.extent = max(filter(None, extents), default=0)
        self.empty_axes, self.unknown_axes = extents.count(0), extents.count(None)
        self._shapes = shapes

    def _is_computed(self, operand: Operand | None) -> bool:
        return operand is not None and operand.constant is None and operand not in self._setting.folded

    def _shape(self, key: str) -> Shape:
        return (self._setting.inference.shape(operand) or ()) if (operand := self._node.argument(key)) else ()

    def _numbers(self, key: str) -> list[int]:
        """The value of a parameter that is a whole number, a flag, or a short list of those."""
        value = self._setting.inference.value(operand) if (operand := self._node.argument(key)) else None
        return value.reshape(-1).tolist() if value is not None and value.dtype.kind in "iub" else []

    @property
    def width(self) -> int:
        return max((_extent(shape, -1) for shape in self._shapes), default=0)

    @property
    def height(self) -> int:
        return max((_extent(shape, -2) for shape in self._shapes if len(shape) >= 4), default=0)

    @property
    def rows(self) -> int:
        """The extent of the last axis but one. Below rank 4, it may become the height or the channels."""
        return max((_extent(shape, -2) for shape in self._shapes), default=0)

    @property
    def run_time_indices(self) -> int:
        return self._is_computed(self._node.argument("indices"))

    @property
    def run_time_weights(self) -> int:
        return self._is_computed(self._node.argument("weight"))

    @property
    def enumerated_target(self) -> int:
        return self._node.argument("shape") in self._setting.enumerated

    @cached_property
    def _scalings(self) -> dict[str, Scaling]:
        """The granularity of each quantised operand, by its parameter. Casts and views of it are seen through."""
        found = {}
        for key, operands in self._node.arguments.items():
            for operand in operands:
                source, keeps_axes = operand, True
                for _ in range(_MOST_VIEWS):
                    maker = source.producer if source in self._setting.folded else None
                    if not maker or maker.kind not in _VIEWS:
                        break
                    source, keeps_axes = maker.argument("x") or source, keeps_axes and maker.kind == "cast"
                if isinstance(source.constant, Step) and (own := scaling(source.constant)):
                    found[key] = own if keeps_axes else Scaling(own.granularity)
        return found

    @property
    def per_block_weights(self) -> int:
        return any(item.granularity == PER_BLOCK for item in self._scalings.values())

    @property
    def scales_along_inputs(self) -> int:
        """Whether a weight has per-channel scales along the axis that its product sums over."""
        summed = {"linear": ("weight", 1), "conv": ("weight", 1)}.get(self._node.kind)
        if self._node.kind == "matmul":
            summed = "y", len(self._shape("y")) - (1 if any(self._numbers("transpose_y")) else 2)
        return summed is not None and summed[0] in self._scalings and self._scalings[summed[0]].axis == summed[1]

    @property
    def box_index_bits(self) -> int:
        return BITS.get(operand.type.dtype or "", 0) if (operand := self._node.argument("box_indices")) else 0

    @property
    def batch(self) -> int:
        return _extent(self._shape("x"), 0)

    @property
    def inner_extent(self) -> int:
        shape = self._shape("x")
        return _extent(shape, -2 if any(self._numbers("transpose_x")) and len(shape) > 1 else -1)

    @cached_property
    def _kernel(self) -> Shape:
        """The extents of a convolution's kernel, or of a pool's window."""
        return self._shape("weight")[2:] or tuple(self._numbers("kernel_sizes"))

    @property
    def kernel_width(self) -> int:
        return _extent(self._kernel, -1)

    @property
    def kernel_height(self) -> int:
        return _extent(self._kernel, -2)

    @property
    def split_kernel_width(self) -> int:
        return self._split_kernel(-1)

    @property
    def split_kernel_height(self) -> int:
        return self._split_kernel(-2)

    def _split_kernel(self, axis: int) -> int:
        """The extent of a convolution's kernel, once the factors 2 and 3 of its stride have been split off."""
        stride = _extent(tuple(self._numbers("strides")), axis) if self._node.kind == "conv" else 1
        return -(-_extent(self._kernel, axis) // math.gcd(stride or 1, _STRIDE_FACTORS))

    @property
    def kernel_skew(self) -> int:
        """The difference between a kernel's width and its height."""
        return abs(self.kernel_width - self.kernel_height)

    @property
    def whole_width_window(self) -> int:
        return self.kernel_width in (_WHOLE_WINDOW, _extent(self._shape("x"), -1))

    @property
    def stride(self) -> int:
        return max(self._numbers("strides"), default=1)

    @property
    def ungrouped_channels(self) -> int:
        groups = max([1, *self._numbers("groups")])
        shapes = [self._shape("x"), *map(self._setting.inference.shape, self._node.outputs)]
        return sum(_extent(shape, 1) % groups for shape in shapes)

    @property
    def axis_extent(self) -> int:
        return _extent(self._shape("x"), next(iter(self._numbers("axis")), -1))

    @property
    def channel_padding(self) -> int:
        """The padding before the last two axes. `pad` has a pair of amounts for each of the last axes."""
        return sum(self._numbers("pad")[:-4])


def _extent(shape: Shape | None, axis: int) -> int:
    return (shape[axis] or 0) if shape and -len(shape) <= axis < len(shape) else 0
