"""Warnings for shapes that the Neural Engine is reported not to take. The figures are from public notes."""

from __future__ import annotations

from collections.abc import Iterable

from e5tools.mil.model import Shape

MAX_RANK = 5
MAX_EXTENT_BEFORE_H16 = 16_384
MAX_EXTENT = 65_536


def past_limits(shapes: Iterable[Shape]) -> set[str]:
    """What is wrong with these shapes, each worded to follow "3 cases have"."""
    found = set()
    for shape in shapes:
        extents = [extent or 0 for extent in shape]
        if None in shape:
            found.add("an unknown extent, which the e5rt compiler is reported to refuse")
        if len(shape) > MAX_RANK:
            found.add(f"a rank over the Neural Engine's limit of {MAX_RANK}")
        if max(extents, default=0) > MAX_EXTENT:
            found.add(f"an extent over the Neural Engine's limit of {MAX_EXTENT:,}")
        elif max(extents[-2:], default=0) > MAX_EXTENT_BEFORE_H16:
            found.add(f"a height or width over {MAX_EXTENT_BEFORE_H16:,}, the limit before H16 (M4)")
    return found
