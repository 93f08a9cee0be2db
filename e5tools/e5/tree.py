"""Builds the `Node` tree of an E5. It has the outer tables, and each stored section's records in place of its bytes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

from e5tools.core.errors import FormatError
from e5tools.e5.records import Decoded, table
from e5tools.flatbuffer.decode import Damage, u32_at
from e5tools.flatbuffer.locate import Locator, damage_node
from e5tools.flatbuffer.nodes import Node, SlotId
from e5tools.flatbuffer.walk import walk_record


class Tree(NamedTuple):
    root: Node
    """The file's `buffer` node. A record is named after its symbol, with `#<id>` where that is not unique."""
    records: dict[int, Node]
    """The `buffer` node of each symbol's record."""


def role_child(node: Node | None, role: str, decoded: Decoded) -> Node | None:
    """The field of a table that the code knows as `role`, whatever the schema calls it."""
    if node is None:
        return None
    roles, of = decoded.layout.roles, node.type_name or ""
    return next((child for child in node.children if roles.get((of, child.name)) == role), None)


def build_tree(decoded: Decoded, numbers: Collection[SlotId] = ()) -> Tree:
    """Build the tree. The unnamed slots in `numbers` are read as numbers, whatever they look like."""
    data = decoded.data
    locator = Locator(data, decoded.layout.planner.schema, numbers)
    root = locator.buffer("", decoded.root, 0, len(data), size_prefixed=False)
    _mark_wrong_magic(decoded, root)
    names = {index: str(decoded.symbols[index].get("name", ""))[:200] for index in decoded.records}
    uses = Counter(names.values())
    records: dict[int, Node] = {}
    by_start: dict[tuple[int, str], Node] = {}
    for index, record in decoded.records.items():
        name = names[index]
        if uses[name] > 1 or not name or name.startswith("["):
            name = f"{name.lstrip('[')}#{index}"
        if isinstance(record.root, Damage):
            root.children.append(damage_node(name, record.root.error))
            continue
        place = record.start, record.root.plan.table.name
        if place not in by_start:
            end = record.start + 4 + u32_at(data, record.start)[0]
            by_start[place] = locator.buffer(name, record.root, record.start, end, size_prefixed=True)
        records[index] = by_start[place]

    pending = sorted(by_start.values(), key=lambda node: node.offset, reverse=True)
    stored = role_child(root.children[0], "section_data", decoded)
    contents = [role_child(entry, "bytes", decoded) for entry in (stored.children if stored else ())]
    opened = 0
    for content in sorted((node for node in contents if node and node.kind == "vector"), key=lambda n: n.offset):
        if content.offset >= opened:
            opened = content.offset + content.size
            _open(data, content, pending)
    return Tree(root, records)


def _mark_wrong_magic(decoded: Decoded, root: Node) -> None:
    header = table(decoded.root.get("header"))
    if header.get("magic") != decoded.layout.magic and not isinstance(decoded.root.get("header"), Damage):
        at = header.position("magic") if header else decoded.root.at
        error = FormatError(f"expected the magic {decoded.layout.magic:#x}", offset=at)
        root.children.insert(1, damage_node("header.magic", error))


def _open(data: bytes, content: Node, pending: list[Node]) -> None:
    """Replace a section's bytes by its records and whatever lies between them. `pending` has the next record last."""
    at, end = content.offset + 4, content.offset + content.size
    parts = content.children
    while at < end or (pending and pending[-1].offset < end):
        stop = min(pending[-1].offset, end) if pending else end
        if stop <= at:
            parts.append(pending.pop())
        elif unnamed := walk_record(data, at, stop):
            unnamed.name = f"[{len(parts)}]"
            parts.append(unnamed)
        else:
            parts.append(Node("unknown", f"[{len(parts)}]", at, stop - at, data[at:stop]))
        at = max(at, parts[-1].offset + parts[-1].size)
    content.value, content.element = None, "buffer"
