"""Chooses the input shapes at which a function is judged."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from e5tools.commands.placement.result import DEFAULT, ENUMERATED, FIXED, GIVEN, OFF_DEFAULT
from e5tools.core.errors import E5Error, LimitError
from e5tools.core.frozen import EMPTY
from e5tools.core.text import shape_text
from e5tools.mil.program import Extents, Function

_MAX_SHAPES = 512
"""Core ML takes at most 128 enumerated shapes for an input."""


class Case(NamedTuple):
    """One set of input shapes. An input that it leaves out has its declared shape."""

    shapes: Mapping[str, Extents] = EMPTY
    source: str = FIXED
    is_off_default: bool = False
    """Whether an input with a range of shapes has another shape than its default."""


def default_case(function: Function) -> Case:
    """The shapes for which Core ML compiles a function when it loads it."""
    flexibility, ranges = function.flexibility, _ranges(function)
    shapes = {name: tuple(low for low, _ in axes) for name, axes in flexibility.ranges.items()}
    for group in reversed(flexibility.enumerated):
        shapes |= group
    shapes |= flexibility.defaults
    ranks = {port.name: len(port.shape or ()) for port in function.inputs}
    shapes = {
        name: shape for name, shape in shapes.items() if len(shape) == ranks.get(name) and min(shape, default=0) >= 0
    }
    return Case(shapes, DEFAULT if ranges else ENUMERATED if flexibility.enumerated else FIXED)


def cases(function: Function, given: Mapping[str, Extents]) -> list[Case]:
    """Each enumerated shape, with the default first; or a range's default and one other shape; or the given shapes."""
    default, ranges, listed = default_case(function), _ranges(function), function.flexibility.enumerated
    if len(listed) > _MAX_SHAPES:
        raise LimitError(f"{function.name} has {len(listed):,} enumerated shapes, over the limit of {_MAX_SHAPES}")
    sets = [
        default.shapes,
        *({**default.shapes, **group} for group in sorted(listed, key=lambda group: [*group.values()])),
    ]
    if own := _given_for(function, given):
        # Enumerated shapes go together, so naming one input's shape also chooses those of the others.
        shapes = next((shapes for shapes in sets if own.items() <= shapes.items()), {**default.shapes, **own})
        return [Case(shapes, GIVEN, any(shapes.get(name) != default.shapes.get(name) for name in ranges))]
    found = [Case(shapes, default.source) for shapes in {frozenset(item.items()): item for item in sets}.values()]
    if ranges:
        others = {name: _other_shape(axes, default.shapes.get(name, ())) for name, axes in ranges.items()}
        found.append(Case({**default.shapes, **others}, OFF_DEFAULT, True))
    return found


def undeclared(function: Function, given: Mapping[str, Extents]) -> Iterator[str]:
    """A warning for each given shape that the model would not accept from its caller."""
    flexibility = function.flexibility
    for port in function.inputs:
        if (shape := given.get(port.name)) is None:
            continue
        declared = [(0, -1) if extent is None else (extent, extent) for extent in port.shape or ()]
        axes = zip(shape, flexibility.ranges.get(port.name, declared), strict=False)
        listed = [group[port.name] for group in flexibility.enumerated if port.name in group]
        if not (shape in listed if listed else all(low <= n and (high < 0 or n <= high) for n, (low, high) in axes)):
            yield f"{function.name} does not take {shape_text(shape)} for {port.name}; it is judged as if it did"


def _ranges(function: Function) -> dict[str, tuple[tuple[int, int], ...]]:
    """The inputs that really have a range. One whose bounds are equal on every axis has a fixed shape."""
    listed = {name for group in function.flexibility.enumerated for name in group}
    ranges = function.flexibility.ranges.items()
    return {name: axes for name, axes in ranges if name not in listed and any(low != high for low, high in axes)}


def _other_shape(axes: tuple[tuple[int, int], ...], default: Extents) -> Extents:
    """The shape that stands for the rest of a range: its greatest, or its least if the greatest is the default."""
    usual = default or tuple(low for low, _ in axes)
    greatest = tuple(2 * max(n, 1) if high < 0 else high for n, (_, high) in zip(usual, axes, strict=False))
    return greatest if greatest != default else tuple(max(low, 1) for low, _ in axes)


def _given_for(function: Function, given: Mapping[str, Extents]) -> dict[str, Extents]:
    for port in function.inputs:
        if port.name in given and len(given[port.name]) != len(port.shape or ()):
            wanted = f"{len(port.shape or ())} extents for {port.name}, as in {shape_text(port.shape or ())}"
            raise E5Error(f"expected {wanted}, found {shape_text(given[port.name])}")
    return {port.name: given[port.name] for port in function.inputs if port.name in given}
