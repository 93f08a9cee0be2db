"""A FlatBuffer as a tree with positions. Decoding by a schema and the schemaless walk both yield it."""

from __future__ import annotations

from dataclasses import dataclass, field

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


def slot_name(slot: int) -> str:
    return f"slot_{slot}"
