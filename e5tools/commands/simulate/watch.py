"""Watches the steps of an evaluation, and keeps their ranges, overflows and hazards, but none of their arrays."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from e5tools.commands.simulate.hazards import hazards_of, rewrite_for
from e5tools.commands.simulate.result import Hazard, Overflow, Range, number_text, value_range
from e5tools.mil.arrays import Array
from e5tools.mil.evaluate import Step
from e5tools.mil.graph import Node, Operand

# Each value of these results depends on one value of each operand, so a fault can be traced by its position.
_ELEMENTWISE = frozenset((
    "add", "cast", "exp", "exp2", "floor_div", "inverse", "log", "mod", "mul", "pow", "real_div", "rsqrt", "sqrt",
    "square", "sub",
))  # fmt: skip
_SHOWN_OPERANDS = 6


class _Argument(NamedTuple):
    label: str
    array: Array
    is_constant: bool


class Watch:
    def __init__(self, precision: str) -> None:
        self.count = 0
        self.ranges: dict[Operand, Range] = {}
        self.overflows: dict[Node, Overflow] = {}
        self.hazards: dict[Node, Hazard] = {}
        self._precision = precision

    def see(self, step: Step) -> None:
        node = step.node
        self.count += 1
        for output, exact, value in zip(node.outputs, step.exact, step.results, strict=True):
            if not isinstance(value, np.ndarray) or not value.size:
                continue
            if value.dtype.kind != "f":
                if node.kind == "cast" and node not in self.hazards:
                    self.hazards.update((node, hazard) for hazard in _wrapped(node, exact, value))
                continue
            low, high = float(value.min()), float(value.max())
            if not (math.isfinite(low) and math.isfinite(high)):
                low, high = value_range(value)
                # What a branch, a loop, a list or a state gives was made, and reported, somewhere else.
                if node not in self.overflows and not node.blocks and not node.kind.startswith(("list_", "read_")):
                    self.overflows.update((node, found) for found in self._overflow(step, exact, value))
            if before := self.ranges.get(output):
                low, high = value_range(np.array([low, high, before.min, before.max]))
            self.ranges[output] = Range(output.name, node.kind, node.line, output.type.dtype or "", low, high)
        if node not in self.hazards:
            self.hazards.update((node, hazard) for hazard in hazards_of(step))

    def _overflow(self, step: Step, exact: Array, value: Array) -> Iterator[Overflow]:
        """Report the infinities and NaNs of a result, unless its operands brought them.

        A NaN in a constant counts as made by the operation that takes it, since no earlier step could report it.
        """
        node, operands = step.node, [*_arguments(step)]

        def anywhere(found: Array) -> Any:
            return found if node.kind in _ELEMENTWISE else found.any()

        nans, infinities = np.isnan(value), np.isinf(value)
        for operand in operands:
            if not operand.is_constant and nans.any():
                nans = nans & ~anywhere(np.isnan(operand.array))
            if infinities.any():
                # A value that was finite before rounding has overflowed here, whatever else its operands hold.
                infinities = infinities & (np.isfinite(exact) | ~anywhere(~np.isfinite(operand.array)))
        makes, made = ("NaN", nans) if nans.any() else ("infinity", infinities)
        if not made.any():
            return
        ranges = [value_range(operand.array) for operand in operands]
        texts = [_range_text(operand, *bounds) for operand, bounds in zip(operands, ranges, strict=True)]
        low, high = value_range(np.array(ranges)) if ranges else (None, None)
        before = np.asarray(exact)[made]
        furthest = float(before[np.abs(before).argmax()])
        yield Overflow(
            node.name, node.kind, node.line, makes, int(made.sum()), value.size, "; ".join(texts[:_SHOWN_OPERANDS]),
            low, high, furthest if math.isfinite(furthest) else None,
            rewrite_for(node, makes, bool(np.isinf(ranges).any()), self._precision),
        )  # fmt: skip


def _arguments(step: Step) -> Iterator[_Argument]:
    """The numbers and masks that an operation was given, apart from axes, shapes and other settings."""
    for parameter, operands in step.node.arguments.items():
        given = step.arguments[parameter]
        for operand, value in zip(operands, given if isinstance(given, tuple) else [given], strict=False):
            if (
                isinstance(value, np.ndarray | float)
                and (array := np.asarray(value)).size
                and array.dtype.kind in "biuf"
            ):
                label = f"{parameter} = {operand.name}" if operand.name else parameter
                yield _Argument(label, array, operand.constant is not None)


def _range_text(operand: _Argument, low: float, high: float) -> str:
    if math.isnan(low):
        return f"{operand.label} is NaN"
    span = f"is {number_text(low)}" if low == high else f"from {number_text(low)} to {number_text(high)}"
    return f"{operand.label} {span}{', with NaN' if np.isnan(operand.array).any() else ''}"


def _wrapped(node: Node, exact: Array, value: Array) -> Iterator[Hazard]:
    """Report the values that a cast to a narrow integer loses. coremltools puts a cast to int16 before a gather."""
    if value.dtype.kind in "iu" and exact.dtype.kind in "iuf":
        (low, high), limits = value_range(exact), np.iinfo(value.dtype)
        if low <= limits.min - 1 or high >= limits.max + 1:
            worst, limit = (high, limits.max) if high >= limits.max + 1 else (low, limits.min)
            message = f"its input reaches {number_text(worst)}, which {value.dtype.name} does not hold"
            evidence = "the range of the type; what a device gives instead is not known"
            yield Hazard(node.name, node.kind, node.line, worst, limit, message, "cast to a wider type", evidence)
