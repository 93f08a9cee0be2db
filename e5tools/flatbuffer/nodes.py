"""A FlatBuffer as a tree with positions. Decoding by a schema and the schemaless walk both yield it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from e5tools.core.errors import FormatError
from e5tools.core.files import Buffer
from e5tools.core.regions import Region, tile

Scalar = bool | int | float
SlotId = tuple[str, int]
"""A table's name and a slot."""


@dataclass(slots=True)
class Node:
    """One object or inline field. Offsets count from the start of the file.

    | kind | `offset`, `size` cover | holds |
    |---|---|---|
    | `buffer` | a whole FlatBuffer, with any prefix | `children`: its root; `value`: any identifier |
    | `table` | its inline bytes | `children`: the fields present, by slot; `vtable` |
    | `scalar` | its bytes | `value`; unsigned where guessed |
    | `struct` | its bytes | `children` by a schema, else `value` as bytes |
    | `string` | length word, text and NUL | `value` |
    | `vector` | length word and elements | `value` or `children`; see `element` |
    | `damage` | the bytes that mislead | `value`: what is wrong |
    """

    kind: str
    name: str
    """A field's name, `slot_<n>` for one that has none, `[<i>]` for an element, empty for a root."""
    offset: int
    size: int
    value: Scalar | str | bytes | tuple[Scalar, ...] | None = None
    children: list[Node] = field(default_factory=list)
    slot: int | None = None
    pointer: int | None = None
    """Where the four-byte offset that leads here lies; None for what is inline."""
    type_name: str | None = None
    """The schema's name for the type; None without one."""
    vtable: tuple[int, int] | None = None
    """A table's vtable: its offset and size."""
    element: str | None = None
    """What a vector holds: `scalar` (in `value`; bytes where one byte wide), or in `children` `struct`,
    `string`, `table` or `buffer` (nested FlatBuffers). None where it is empty and there is no schema."""
    element_size: int = 0
    size_prefixed: bool = False
    guess: bool = False
    """Read from the bytes alone."""


MAX_PADDING = 15
"""`force_align: 16` is the widest alignment in common use; a longer run of zeros is not taken for padding."""


def join(parent: str, name: str) -> str:
    return f"{parent}{name}" if not parent or not name or name.startswith("[") else f"{parent}.{name}"


def descend(node: Node, parent: str = "") -> Iterator[tuple[str, Node]]:
    """Each node with its path, parents first. A record with a name starts a path of its own."""
    pending = [(parent, node)]
    while pending:
        parent, node = pending.pop()
        path = node.name if is_named_record(node) else join(parent, node.name)
        yield path, node
        pending.extend((path, child) for child in reversed(node.children))


def is_named_record(node: Node) -> bool:
    return node.kind == "buffer" and node.name != "" and not node.name.startswith("[")


def node_regions(root: Node) -> Iterator[Region]:
    """The bytes that each node accounts for, in no order and with gaps: see `e5tools.core.regions.tile`."""
    for path, node in descend(root):
        label, at, guess = path or "root", node.offset, node.guess
        if node.kind == "damage":
            yield Region(at, node.size, "damage", label, damage=str(node.value))
            if node.pointer is not None and node.pointer != at:
                yield Region(node.pointer, 4, "offset", label, damage=f"leads to damage at {at:#x}")
            continue
        if node.pointer is not None:
            target = "table" if node.kind == "struct" else node.kind
            yield Region(node.pointer, 4, "offset", label, at, target, guess)
        if node.kind == "buffer":
            if node.size_prefixed:
                yield Region(at, 4, "length", label, node.size - 4, guess=guess)
            if node.value:
                yield Region(at + 4 + 4 * node.size_prefixed, 4, "identifier", label, node.value, guess=guess)
        elif node.kind == "table":
            yield Region(at, 4, "table", label, node.type_name, guess=guess)
            if node.vtable:
                yield Region(*node.vtable, "vtable", label, node.type_name, guess=guess)
        elif node.kind == "string":
            yield Region(at, 4, "length", label, node.size - 5, guess=guess)
            yield Region(at + 4, node.size - 4, "string", label, node.value, guess=guess)
        elif node.kind == "vector":
            yield from _vector_regions(label, node)
        elif not node.children:
            yield Region(at, node.size, node.kind, label, node.value, guess=guess)


def _vector_regions(label: str, node: Node) -> Iterator[Region]:
    at, width = node.offset, node.element_size
    yield Region(at, 4, "length", label, (node.size - 4) // max(width, 1), guess=node.guess)
    if node.children or node.size == 4:
        return
    if isinstance(node.value, tuple) and len(node.value) <= 64:
        for index, value in enumerate(node.value):
            yield Region(at + 4 + index * width, width, "vector", f"{label}[{index}]", value, guess=node.guess)
    elif node.element != "buffer":
        kind = "vector" if isinstance(node.value, tuple) else "bytes"
        yield Region(at + 4, node.size - 4, kind, label, guess=node.guess)


def plain_tree(node: Node, *, labelled: bool = False) -> Any:
    """Dicts, lists and scalars. What was guessed is wrapped as `{"guess": kind, "width": n, "value": ...}`."""
    value: Any = node.value
    if node.kind == "buffer":
        root = plain_tree(node.children[0], labelled=labelled or node.guess) if node.children else None
        if labelled:
            return root
        entry = {"record": node.name, "type": node.type_name, "offset": node.offset, "size": node.size}
        return entry | {"guess": node.guess, "value": root}
    if node.kind == "damage":
        return {"damage": value, "offset": node.offset}
    if node.kind == "table" or (node.kind == "struct" and node.children and node.children[0].name != "[0]"):
        value = {child.name: plain_tree(child) for child in node.children}
    elif node.children:
        value = [plain_tree(child, labelled=node.guess) for child in node.children]
    elif isinstance(value, tuple) or (node.kind == "vector" and value is None):
        value = list(value or ())
    if not node.guess or labelled:
        return value
    width = node.element_size if node.kind == "vector" else node.size if node.pointer is None else 0
    return {"guess": node.kind, **({"width": width} if width else {}), "value": value}


def tolerant_regions(data: Buffer, read: Callable[[], Node]) -> list[Region]:
    """Regions that tile `data`, by the tree that `read` gives. Where even the root is damaged, that is marked."""
    try:
        found: Iterable[Region] = node_regions(read())
    except FormatError as error:
        found = [Region(min(error.offset or 0, len(data) - 1), 4, "damage", "root", damage=error.message)]
    return tile(found, data, MAX_PADDING)
