"""Turns the decisions of a survey into `Node`s, and decides how wide the inline fields are."""

from __future__ import annotations

import struct

from e5tools.flatbuffer.guess.gaps import fill_gaps
from e5tools.flatbuffer.guess.probe import Budget, Frame, Probe, check_depth, frames_in
from e5tools.flatbuffer.guess.survey import Column, Survey
from e5tools.flatbuffer.nodes import Node
from e5tools.flatbuffer.schema import slot_name

_UNSIGNED = {2: "H", 4: "I", 8: "Q"}
_NESTING_COST = 4
"""A nested buffer counts as this many levels, because the same bytes are surveyed again for each."""


def buffer_node(data: bytes, frame: Frame, budget: Budget, depth: int = 0, name: str = "") -> Node:
    """The tree of a buffer that is known to have a root table."""
    probe = Probe(data, frame, budget)
    root = frame.head + probe.word(frame.head)
    budget.spend((frame.end - frame.start) >> 6, frame.start)
    survey = Survey(probe)
    survey.add_tables([root], depth)
    tree = Tree(survey)
    node = Node("buffer", name, frame.start, frame.end - frame.start, size_prefixed=frame.size_prefixed, guess=True)
    node.value, node.children = _identifier(survey), [tree.object(root, "", frame.head, None, depth)]
    return node


def _identifier(survey: Survey) -> str | None:
    start = survey.probe.frame.head + 4
    letters = survey.probe.data[start : start + 4]
    if survey.is_free(start, start + 4) and letters.isascii() and letters.decode().isprintable():
        return letters.decode()
    return None


class Tree:
    """Finishes a survey and makes its nodes. A shared object gets a node for each use, and each costs budget."""

    def __init__(self, survey: Survey) -> None:
        survey.settle()
        fill_gaps(survey)
        self._survey = survey
        self._probe = survey.probe
        self._inline = {at: form for column in survey.columns for at, form in _inline_forms(survey, column).items()}

    def field(self, position: int, name: str, slot: int | None, depth: int) -> Node:
        if position in self._survey.pointers:
            return self.object(self._survey.pointers[position], name, position, slot, depth + 1)
        kind, size = self._inline[position]
        return inline_node(self._probe.data, kind, name, position, size, slot)

    def object(self, position: int, name: str, pointer: int, slot: int | None, depth: int) -> Node:
        check_depth(depth, position)
        kind = self._survey.objects[position]
        node = Node("vector", name, position, 4, slot=slot, pointer=pointer, guess=True)
        if kind == "table":
            self._table(node, depth)
        elif kind == "string":
            length = self._probe.word(position)
            self._probe.budget.spend(1 + length // 16, position)
            node.kind, node.size = "string", 4 + length + 1
            node.value = self._probe.data[position + 4 : position + 4 + length].decode(errors="surrogateescape")
        elif kind in ("strings", "tables"):
            self._offsets(node, kind.removesuffix("s"), depth)
        else:
            self._scalars(node, depth)
        return node

    def _table(self, node: Node, depth: int) -> None:
        layout = self._probe.table(node.offset)
        assert layout is not None
        self._probe.budget.spend(2 + 2 * len(layout.fields), node.offset)
        node.kind, node.vtable = "table", (layout.offset, layout.size)
        node.children = [
            self.field(node.offset + offset, slot_name(slot), slot, depth) for slot, offset, _ in layout.fields
        ]
        end = min(node.offset + layout.table_size, self._probe.end)
        after_last = range((node.offset + layout.last + 2) & ~1, min(end, node.offset + layout.last + 16), 2)
        node.size = next((at for at in after_last if at in self._survey.objects), end) - node.offset

    def _offsets(self, node: Node, element: str, depth: int) -> None:
        targets = self._probe.elements(node.offset) or ()
        node.size = 4 + 4 * len(targets)
        node.element, node.element_size = element, 4
        node.children = [
            self.object(target, f"[{index}]", node.offset + 4 + 4 * index, None, depth)
            for index, target in enumerate(targets)
        ]

    def _scalars(self, node: Node, depth: int) -> None:
        data, budget = self._probe.data, self._probe.budget
        length = self._probe.word(node.offset)
        if not length:
            return
        size = self._survey.element_sizes.get(node.offset, 1)
        start, end = node.offset + 4, node.offset + 4 + length * size
        node.size, node.element, node.element_size = end - node.offset, "scalar", size
        if size == 1 and (frames := frames_in(data, start, end, budget)):
            node.element = "buffer"
            node.children = [
                buffer_node(data, frame, budget, depth + _NESTING_COST, f"[{index}]")
                for index, frame in enumerate(frames)
            ]
            return
        budget.spend(length if size > 1 else length // 4, node.offset)
        if size == 1:
            node.value = data[start:end]
        elif size in _UNSIGNED:
            node.value = struct.unpack_from(f"<{length}{_UNSIGNED[size]}", data, start)
        else:
            node.element = "struct"
            node.children = [
                inline_node(data, "struct", f"[{index}]", start + index * size, size, None) for index in range(length)
            ]


def inline_node(data: bytes, kind: str, name: str, position: int, size: int, slot: int | None) -> Node:
    content = data[position : position + size]
    value = int.from_bytes(content, "little") if kind == "scalar" else content
    return Node(kind, name, position, size, value, slot=slot, guess=True)


def _inline_forms(survey: Survey, column: Column) -> dict[int, tuple[str, int]]:
    """The kind, `scalar` or `struct`, and the size of each field in a column that is not an offset.

    A builder pads a field by less than the field's own alignment. So a scalar is as wide as the largest power of two
    that fits its room, and the tightest room in a column limits all the others.
    """
    data, origin = survey.probe.data, survey.probe.frame.origin
    rooms = {
        cell.position: _room(survey, cell.position, cell.room)
        for cell in column.cells
        if cell.position not in survey.pointers
    }
    if not rooms:
        return {}
    used = {position: len(data[position : position + room].rstrip(b"\0")) for position, room in rooms.items()}
    tightest, longest = min(rooms.values()), max(used.values())
    widths = {position: _scalar_width(position - origin, room) for position, room in rooms.items()}
    width = min(widths.values())
    if longest <= width and tightest < 16:
        return dict.fromkeys(rooms, ("scalar", width))
    if longest <= tightest:
        return dict.fromkeys(rooms, ("struct", tightest))
    # The tables are not of one type after all, so each field is judged by itself.
    return {
        position: ("scalar", widths[position]) if used[position] <= widths[position] else ("struct", room)
        for position, room in rooms.items()
    }


def _scalar_width(place: int, room: int) -> int:
    """The widest scalar that fits in `room` and is aligned at `place`."""
    return next((width for width in (8, 4, 2) if width <= room and place % width == 0), 1)


def _room(survey: Survey, position: int, room: int) -> int:
    """A field's true room. A shared vtable may overstate it, so it ends where another object begins."""
    if room > 4 and position + 4 in survey.tails:
        for used in range(4, min(room, 16), 2):
            if position + used in survey.objects:
                return used
    return room
