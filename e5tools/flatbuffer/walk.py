"""Reads a FlatBuffer, or the unnamed part of one, from its bytes alone. Everything that it finds is a guess."""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Hashable, Iterator

from e5tools.core.errors import FormatError, LimitError
from e5tools.core.files import LFS_MESSAGE, LFS_POINTER
from e5tools.core.regions import is_zero
from e5tools.core.text import count
from e5tools.flatbuffer.guess.probe import SMALLEST_BUFFER, Budget, Frame, Probe, frames_in, record_frame
from e5tools.flatbuffer.guess.survey import Cell, Survey
from e5tools.flatbuffer.guess.tree import Tree, buffer_node, inline_node
from e5tools.flatbuffer.nodes import Node


def walk(data: bytes) -> Node:
    """The `buffer` node of any FlatBuffer, plain or size-prefixed, with the buffers nested in it.

    It raises `FormatError` if the data is not a FlatBuffer, and `LimitError` if it is built to exhaust a reader.
    """
    budget = Budget(len(data))
    frames = frames_in(data, 0, len(data), budget)
    frame = frames[0] if frames else record_frame(data, 0, len(data), budget)
    if frame is None:
        raise _refusal(data)
    node = buffer_node(data, frame, budget)
    root = node.children[0]
    if not root.children and not is_zero(data, root.offset + root.size + 4, frame.end):
        raise FormatError("not a FlatBuffer: the root table is empty, yet data follows", offset=root.offset)
    return node


def walk_record(data: bytes, start: int, end: int) -> Node | None:
    """The size-prefixed buffer that begins at `start` and ends at or before `end`, if there is one."""
    end = min(end, len(data))
    frame = record_frame(data, start, end, Budget(max(0, end - start)))
    return None if frame is None else buffer_node(data, frame, Budget(frame.end - frame.start))


def _refusal(data: bytes) -> FormatError:
    if data.startswith(LFS_POINTER):
        return FormatError(LFS_MESSAGE, offset=0)
    first = int.from_bytes(data[:4], "little")
    if len(data) < SMALLEST_BUFFER:
        problem = f"expected at least {SMALLEST_BUFFER} bytes, found {len(data)}"
    elif not first or first % 4 or first + 4 > len(data):
        within = count(len(data), "byte")
        problem = f"expected a root offset or a size prefix, a multiple of 4 within {within}; found {first:#x}"
    else:
        return FormatError("not a FlatBuffer: the root offset leads to no table with a vtable", offset=first)
    return FormatError(f"not a FlatBuffer: {problem}", offset=0)


def explore(data: bytes, buffer: Node) -> None:
    """Replace each `unread` node of a decoded buffer by a guess. The buffers nested in it are left alone."""
    named = list(_own_nodes(buffer))
    unread = [node for node in named if node.kind == "unread"]
    if not unread:
        return
    frame = Frame(buffer.offset, min(buffer.offset + buffer.size, len(data)), buffer.size_prefixed)
    try:
        tree = Tree(_survey_around(Probe(data, frame, Budget(buffer.size)), named))
        found = [
            tree.field(node.offset, node.name, node.slot, 0) if _inside(node, frame) else _raw(data, node)
            for node in unread
        ]
    except LimitError:
        found = [_raw(data, node) for node in unread]
    for node, guess in zip(unread, found, strict=True):
        for field in dataclasses.fields(Node):
            setattr(node, field.name, getattr(guess, field.name))


def _inside(node: Node, frame: Frame) -> bool:
    return node.size > 0 and frame.start <= node.offset and node.offset + node.size <= frame.end


def _raw(data: bytes, node: Node) -> Node:
    return inline_node(data, "struct", node.name, node.offset, node.size, node.slot)


def _own_nodes(buffer: Node) -> Iterator[Node]:
    pending = list(buffer.children)
    seen: set[int] = set()
    while pending:
        node = pending.pop()
        if node.kind not in ("scalar", "buffer") and id(node) not in seen:
            seen.add(id(node))
            yield node
            pending += node.children


def _survey_around(probe: Probe, named: list[Node]) -> Survey:
    """Start a survey in which the objects that the schema names own their bytes, and each unread slot is a column."""
    survey = Survey(probe, cautious=True)
    columns: dict[Hashable, dict[int, Cell]] = defaultdict(dict)
    for node in named:
        if node.kind not in ("table", "string", "vector") or not _inside(node, probe.frame):
            continue
        if node.offset not in survey.objects:
            # An unread slot that leads to a named object is taken for a number that does so by chance.
            survey.objects[node.offset] = "named"
            layout = probe.table(node.offset) if node.kind == "table" and node.size >= 4 else None
            if layout:
                survey.claim_table(node.offset, layout)
            else:
                probe.budget.spend(node.size >> 6, node.offset)
                survey.claim(node.offset, node.offset + node.size)
        if node.kind == "table":
            for child, cell in _cells(probe, node):
                columns[node.type_name or node.offset, child.slot][cell.position] = cell
    for cells in columns.values():
        survey.add_column(list(cells.values()), 0)
    return survey


def _cells(probe: Probe, table: Node) -> Iterator[tuple[Node, Cell]]:
    for previous, child in zip([None, *table.children], table.children, strict=False):
        if child.kind == "unread" and _inside(child, probe.frame):
            before = tag = None
            if previous and previous.slot is not None and previous.slot + 1 == child.slot:
                before = previous.offset if previous.pointer is None else previous.pointer
                if previous.pointer is None and previous.size < 4 and _inside(previous, probe.frame):
                    tag = probe.data[before]
            yield child, Cell(child.offset, child.size, before, tag)
