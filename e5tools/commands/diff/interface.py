"""Compares what callers rely on. A change breaks them if the new program refuses a call that the old one took, or
answers it in another form. Ports are bound by name, so their order is no part of it."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping

from e5tools.commands.diff.result import InterfaceChange
from e5tools.core.text import count, shape_text
from e5tools.kinds.facts import LAYOUT, STRUCTURE, value_path
from e5tools.kinds.ports import Port, Signature

Box = tuple[tuple[float, float], ...]
"""The least and the greatest extent of each axis."""

_SHOWN_SHAPES = 3


def interface_changes(old: Mapping[str, Signature], new: Mapping[str, Signature]) -> Iterator[InterfaceChange]:
    for name in {**old, **new}:
        if name in old and name in new:
            yield from _function_changes(name, old[name], new[name])
        else:
            first, second = ("function", None) if name in old else (None, "function")
            yield InterfaceChange(name, first, second, STRUCTURE, breaks=name in old)
    before, after = (next((name for name in side if side[name].is_default), None) for side in (old, new))
    if after and before in new and before != after:
        yield InterfaceChange("default function", before, after, STRUCTURE, breaks=True)


def _undescribed(signature: Signature) -> Signature:
    ports = {key: port._replace(passed_as=None, optional=False) for key, port in signature.ports.items()}
    return signature._replace(ports=ports)


def _release(opset: str | None) -> int | str | None:
    """The iOS release of an opset, as a number. `ios26` follows `ios18`, and is also written `ios19`."""
    number = re.fullmatch(r"ios([0-9]{1,4})", opset or "")
    return opset if number is None else 26 if number[1] == "19" else int(number[1])


def _function_changes(function: str, old: Signature, new: Signature) -> Iterator[InterfaceChange]:
    if any(port.passed_as is None for side in (old, new) for port in side.ports.values()):
        old, new = _undescribed(old), _undescribed(new)
    if (before := _release(old.opset)) != (after := _release(new.opset)):
        is_older = isinstance(before, int) and isinstance(after, int) and after < before
        yield InterfaceChange(f"{function}.opset", old.opset, new.opset, STRUCTURE, breaks=not is_older)
    common = [key for key in old.ports if key in new.ports and key[0] != "output"]
    widened = any(not _within(_boxes(new, key), _boxes(old, key)) for key in common)
    narrowed = False
    for key in {**old.ports, **new.ports}:
        ours, theirs, path = old.ports.get(key), new.ports.get(key), value_path(function, key[1], set())
        if ours is None or theirs is None:
            texts = (_text(side, key) if key in side.ports else None for side in (old, new))
            breaks = theirs is None or not (key[0] == "output" or theirs.optional)
            yield InterfaceChange(path, next(texts), next(texts), STRUCTURE, breaks)
        elif ours != theirs or _boxes(old, key) != _boxes(new, key):
            if key[0] == "output":
                fits = _same_output(ours, theirs, widened) and theirs.optional <= ours.optional
            else:
                fits = _within(_boxes(old, key), _boxes(new, key))
                narrowed |= not fits
                fits &= ours.optional <= theirs.optional
            breaks = not fits or len({(port.dtype, port.layout, port.passed_as) for port in (ours, theirs)}) > 1
            if (first := _text(old, key, new)) != (second := _text(new, key, old)):
                yield InterfaceChange(path, first, second, LAYOUT, breaks)
    if not narrowed and (lost := _lost_combination(old, new, [name for _, name in common])):
        yield InterfaceChange(f"{function}.shapes", lost, None, LAYOUT, breaks=True)


def _same_output(old: Port, new: Port, widened: bool) -> bool:
    """Whether old calls get the same output shape. An extent may become unknown if the inputs became more flexible."""
    if old.shape is None or new.shape is None or len(old.shape) != len(new.shape):
        return old.shape == new.shape
    return all(a == b or a is None or (b is None and widened) for a, b in zip(old.shape, new.shape, strict=True))


def _boxes(signature: Signature, key: tuple[str, str]) -> frozenset[Box]:
    port = signature.ports[key]
    listed = [shapes[key[1]] for shapes in signature.enumerated if key[1] in shapes and key[0] != "output"]
    if listed:
        return frozenset(tuple((extent, extent) for extent in shape) for shape in listed)
    if port.ranges:
        return frozenset([tuple((low, high if high >= 0 else math.inf) for low, high in port.ranges)])
    return frozenset([tuple((0, math.inf) if extent is None else (extent, extent) for extent in port.shape or ())])


def _holds(outer: Box, inner: Box) -> bool:
    return len(outer) == len(inner) and all(a <= c and d <= b for (a, b), (c, d) in zip(outer, inner, strict=True))


def _within(some: frozenset[Box], others: frozenset[Box]) -> bool:
    """Whether `others` allow every shape that `some` allow. A range is covered by a list that has all of its shapes."""
    return all(
        any(_holds(other, box) for other in others)
        or math.prod(high - low + 1 for low, high in box) == sum(_holds(box, o) and _is_shape(o) for o in others)
        for box in some - others
    )


def _is_shape(box: Box) -> bool:
    return all(low == high for low, high in box)


def _lost_combination(old: Signature, new: Signature, names: list[str]) -> str | None:
    """A set of input shapes that only the old function takes together, although each input kept all its shapes."""
    listed = [name for name in names if new.enumerated and all(name in shapes for shapes in new.enumerated)]
    if len(listed) < 2:
        return None
    allowed = {tuple(shapes[name] for name in listed) for shapes in new.enumerated}
    fixed = {name: port.shape or () for (direction, name), port in old.ports.items() if direction != "output"}
    for shapes in old.enumerated or ({},):
        wanted = tuple(shapes.get(name, fixed[name]) for name in listed)
        if wanted not in allowed and not any(None in shape for shape in wanted):
            return " with ".join(f"{name} {shape_text(shape)}" for name, shape in zip(listed, wanted, strict=True))
    return None


def _text(signature: Signature, key: tuple[str, str], other: Signature | None = None) -> str:
    """Describe a port. If it has many shapes, those that the other side lacks come first."""
    port, boxes = signature.ports[key], _boxes(signature, key)
    shared = _boxes(other, key) if other else frozenset()
    shapes = " or ".join(map(_box_text, sorted(boxes, key=lambda box: (box in shared, box))[:_SHOWN_SHAPES]))
    if len(boxes) > _SHOWN_SHAPES:
        shapes += f" or {count(len(boxes) - _SHOWN_SHAPES, 'other')}"
    is_flexible = len(boxes) > 1 or not all(map(_is_shape, boxes))
    default = f"default {shape_text(port.default)}" if port.default and is_flexible else ""
    notes = port.layout, port.passed_as, "optional" if port.optional else "", default
    return " ".join(filter(None, (key[0], port.dtype, None if port.shape is None else shapes, *notes)))


def _box_text(box: Box) -> str:
    def axis(low: float, high: float) -> str:
        if high == math.inf:
            return f"{low}.." if low else "?"
        return str(low) if low == high else f"{low}..{high}"

    return f"[{', '.join(axis(*ends) for ends in box)}]"
