"""What the rules measure of an operation. A measure is 0 where the program does not state it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from e5tools.mil.dtypes import BITS
from e5tools.mil.program import Operation, Shape, Type, Value

# Apple's message for a pool names this width beside its range.
_WHOLE_WINDOW = 32
_MAX_NUMBERS = 64


class Operand(NamedTuple):
    type: Type
    is_constant: bool = False
    literal: Any = None
    is_listed: bool = False
    """Whether it follows from enumerated shapes alone, and so is a constant for each of them."""


class Measures:
    """Each public attribute that is a number can be named in a rule's `over` and `up_to`.

    Limits on shapes hold for results and for inputs that are no constants: the compiler lays weights out anew.
    """

    def __init__(self, operation: Operation, scope: Mapping[str, Operand]) -> None:
        self._operation, self._scope = operation, scope
        inputs = [scope.get(name) for name in operation.operands() if isinstance(name, str)]
        types = [item.type for item in inputs if item and not item.is_constant]
        types += [output.type for output in operation.outputs]
        shapes = {of.shape for of in types}
        extents = [extent for shape in shapes for extent in shape or ()]
        self.dtypes = {of.dtype for of in types}
        self.rank = max((len(shape or ()) for shape in shapes), default=0)
        self.extent = max(filter(None, extents), default=0)
        self.empty_axes, self.unknown_axes = extents.count(0), extents.count(None)
        self.width = max((_extent(shape, -1) for shape in shapes), default=0)
        self.height = max((_extent(shape, -2) for shape in shapes if len(shape or ()) >= 4), default=0)
        self.rows = max((_extent(shape, -2) for shape in shapes), default=0)
        """Below rank 4, this axis may become the height or the channels."""

    def _operand(self, key: str) -> Operand | None:
        argument = self._operation.arguments.get(key)
        if isinstance(argument, Value):
            return Operand(argument.type, True, argument.literal)
        return self._scope.get(argument) if isinstance(argument, str) else None

    def _shape(self, key: str) -> Shape:
        return (operand.type.shape or ()) if (operand := self._operand(key)) else ()

    def _numbers(self, key: str) -> list[int]:
        """A constant that is a whole number, a flag, or a short list of those."""
        literal = operand.literal if (operand := self._operand(key)) else None
        items: Sequence[Any]
        items = literal if isinstance(literal, Sequence) and len(literal) <= _MAX_NUMBERS else [literal]
        return list(items) if all(isinstance(item, int) for item in items) else []

    def _is_computed(self, key: str) -> bool:
        return (operand := self._operand(key)) is not None and not operand.is_constant

    @property
    def run_time_indices(self) -> int:
        return self._is_computed("indices")

    @property
    def run_time_weights(self) -> int:
        return self._is_computed("weight")

    @property
    def box_index_bits(self) -> int:
        return BITS.get(operand.type.dtype or "", 0) if (operand := self._operand("box_indices")) else 0

    @property
    def batch(self) -> int:
        return _extent(self._shape("x"), 0)

    @property
    def inner_extent(self) -> int:
        shape = self._shape("x")
        return _extent(shape, -2 if any(self._numbers("transpose_x")) and len(shape) > 1 else -1)

    @cached_property
    def _kernel(self) -> Shape:
        """A convolution's, or a pool's window."""
        return self._shape("weight")[2:] or tuple(self._numbers("kernel_sizes"))

    @property
    def kernel_width(self) -> int:
        return _extent(self._kernel, -1)

    @property
    def kernel_height(self) -> int:
        return _extent(self._kernel, -2)

    @property
    def kernel_skew(self) -> int:
        """0 for a square kernel."""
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
        shapes = [self._shape("x"), *(output.shape for output in self._operation.outputs)]
        return sum(_extent(shape, 1) % groups for shape in shapes)

    @property
    def axis_extent(self) -> int:
        return _extent(self._shape("x"), next(iter(self._numbers("axis")), -1))

    @property
    def axis_past_power_of_two(self) -> int:
        return self.axis_extent.bit_count() > 1

    @property
    def channel_padding(self) -> int:
        """`pad` has a pair of amounts for each of the last axes."""
        return sum(self._numbers("pad")[:-4])


def _extent(shape: Shape | None, axis: int) -> int:
    return (shape[axis] or 0) if shape and -len(shape) <= axis < len(shape) else 0
