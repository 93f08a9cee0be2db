"""Which axis of the source each axis of a descriptor comes from."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from e5tools.analysis.correlate.stated import Range

Axes = tuple[int | None, ...]
"""For each axis of the descriptor, the source's; None for a 1 that pads the rank."""

_MAX_RANK = 32


def _allows(limits: Range, extent: int | None) -> bool:
    """How an E5 stores a flexible extent is unknown, so a zero or an unknown one contradicts nothing."""
    return not extent or (limits[0] <= extent and (limits[1] is None or extent <= limits[1]))


def map_axes(form: Sequence[Range], shape: Sequence[int | None]) -> Axes | None:
    """None if `shape` is not of that form. The side of higher rank may have extra axes of extent 1.

    Where that leaves a choice the innermost axes are paired, as they are in broadcasting.
    """
    if len(form) == len(shape):
        return tuple(range(len(shape))) if all(map(_allows, form, shape)) else None
    if max(len(form), len(shape)) > _MAX_RANK:
        return None

    @functools.cache
    def solve(stated: int, compiled: int) -> Axes | None:
        """The mapping of the first `compiled` axes onto the first `stated`."""
        if not stated and not compiled:
            return ()
        paired = stated and compiled and _allows(form[stated - 1], shape[compiled - 1])
        if paired and (outer := solve(stated - 1, compiled - 1)) is not None:
            return (*outer, stated - 1)
        if compiled > stated and shape[compiled - 1] == 1 and (outer := solve(stated, compiled - 1)) is not None:
            return (*outer, None)
        return solve(stated - 1, compiled) if stated > compiled and _allows(form[stated - 1], 1) else None

    return solve(len(form), len(shape))


def inner_axes(axes: Axes, strides: Sequence[int], axis: int) -> tuple[int, ...]:
    """The source's axes that one step along `axis` passes over, and which therefore make its stride."""
    return tuple(
        source
        for other, (source, stride) in enumerate(zip(axes, strides, strict=False))
        if source is not None and (abs(stride), -other) < (abs(strides[axis]), -axis)
    )


def forms_text(forms: Sequence[Sequence[Range]]) -> str:
    def axis(limits: Range) -> str:
        low, high = limits
        return str(low) if low == high else "?" if limits == (0, None) else f"{low}..{'' if high is None else high}"

    listed = [f"[{', '.join(map(axis, form))}]" for form in forms]
    return " or ".join(listed) if len(listed) <= 4 else f"{', '.join(listed[:3])} or {len(listed) - 3} others"
