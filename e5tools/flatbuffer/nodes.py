"""`Node`, a FlatBuffer as a tree with positions, and its conversions to byte regions and to plain values."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from e5tools.core.errors import FormatError
from e5tools.core.files import Buffer
from e5tools.core.regions import Region, tile

Value = int | float | str | bytes | tuple[int | float, ...] | None
SlotId = tuple[str, int]
"""The name of a table and the number of one of its slots."""


@dataclass(slots=True)
class Node:
    """One object or inline field, read by a schema or guessed. Offsets count from the start of the file.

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
    """The field's name. An unnamed field is `slot_<n>`, an element is `[<i>]`, and a root has an empty name."""
    offset: int
    size: int
    value: Value = None
    children: list[Node] = field(default_factory=list)
    slot: int | None = None
    pointer: int | None = None
    """The position of the four-byte offset that leads here. It is None for an inline field."""
    type_name: str | None = None
    """The schema's name for the type, if there is a schema."""
    vtable: tuple[int, int] | None = None
    """The offset and the size of a table's vtable."""
    element: str | None = None
    """What a vector holds. A `scalar` vector has its elements in `value`, as bytes if each is one byte wide. A vector
    of `struct`, `string`, `table` or `buffer` has them in `children`. An empty vector that was guessed has None."""
    element_size: int = 0
    size_prefixed: bool = False
    guess: bool = False
    """Whether it was read from the bytes alone, without a schema."""


MAX_PADDING = 15
"""The longest run of zeros that counts as padding. It follows from 16, the widest alignment in common use."""


def join(parent: str, name: str) -> str:
    return f"{parent}{name}" if not parent or not name or name.startswith("[") else f"{parent}.{name}"


def descend(node: Node, parent: str = "") -> Iterator[tuple[str, Node]]:
    """Each node with its path, parents first. A record that has a name starts a new path."""
    pending = [(parent, node)]
    while pending:
        parent, node = pending.pop()
        is_named_record = node.kind == "buffer" and node.name[:1] not in ("", "[")
        path = node.name if is_named_record else join(parent, node.name)
        yield path, node
        pending.extend((path, child) for child in reversed(node.children))


def node_regions(root: Node) -> Iterator[Region]:
    """The regions that the nodes account for. They come in no order and leave gaps, which `tile` closes."""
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
    """The tree as dicts, lists and scalars.

    A guess is wrapped as `{"guess": kind, "width": n, "value": ...}`, unless its parent is `labelled` so already.
    """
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
    """Regions that cover `data`, from the tree that `read` gives. If even the root is damaged, they mark that."""
    try:
        found: Iterable[Region] = node_regions(read())
    except FormatError as error:
        found = [Region(min(error.offset or 0, len(data) - 1), 4, "damage", "root", damage=error.message)]
    return tile(found, data, MAX_PADDING)
