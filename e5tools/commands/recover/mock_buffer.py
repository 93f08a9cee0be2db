"""A mock FlatBuffer that any verifier accepts, laid out so that each position tells what is being read.

The buffer has no bytes, only rules. Every offset leads to a node of its own, and every node starts with the number 2.
That is valid as a string or a vector of two elements, and also as a table whose vtable lies two bytes before it and has
every slot. The verifier's checks then show which of these it takes the node for.
"""

from __future__ import annotations

from dataclasses import dataclass

from e5tools.commands.recover.machine import Untraceable
from e5tools.commands.recover.symbols import Verifies

VERIFIER = 0x7E00_0000_0000
"""The address of the verifier object, whose first two words are `BUFFER` and `SIZE` in every version."""
BUFFER = 0x7000_0000_0000
SIZE = 0x100_0000_0000
"""The buffer's size. It is far from every other number, so `SIZE - n` in a bounds check reveals `n`."""
LARGEST_CHECK = 1 << 18
LENGTH = 2
SLOTS = 3500
"""The number of slots in a table. No more fit, since the fields follow the vtable and their offsets have 16 bits."""
VTABLE_SIZE = 4 + 2 * SLOTS

_FIRST_FIELD, _FIELD_STRIDE = 8192, 16
_FIRST_NODE, _NODE_STRIDE = 1 << 20, 1 << 17
_MAX_NODES = 16_000  # An offset to the last node must stay below 2**31.
_MAX_DEPTH = 16


@dataclass(frozen=True, eq=False)
class Node:
    position: int
    parent: Node | None
    slot: int | None
    """The parent's slot that leads here, or None if the parent is a vector."""
    depth: int

    def entry(self, slot: int) -> int:
        """The position of a slot's entry in the vtable."""
        return self.position - LENGTH + 4 + 2 * slot

    def field(self, slot: int) -> int:
        return self.position + _FIRST_FIELD + _FIELD_STRIDE * slot

    def slot_of_entry(self, position: int) -> int | None:
        return _index(position - self.entry(0), 2)

    def slot_of_field(self, position: int) -> int | None:
        return _index(position - self.field(0), _FIELD_STRIDE)

    def lies_under(self, ancestor: Node) -> bool:
        return self.parent is not None and (self.parent is ancestor or self.parent.lies_under(ancestor))


class MockBuffer:
    def __init__(self) -> None:
        self._nodes: list[Node] = []
        self._children: dict[tuple[Node | None, int | None], Node] = {}
        self.root = self.child(None, None)

    def child(self, parent: Node | None, slot: int | None) -> Node:
        """The node that a table's slot leads to. Without a slot, it is the node that a vector's elements lead to."""
        if (parent, slot) not in self._children:
            depth = parent.depth + 1 if parent else 0
            if len(self._nodes) == _MAX_NODES or depth > _MAX_DEPTH:
                raise Untraceable("too many tables are checked in one function")
            self._nodes.append(Node(_FIRST_NODE + _NODE_STRIDE * len(self._nodes), parent, slot, depth))
            self._children[parent, slot] = self._nodes[-1]
        return self._children[parent, slot]

    def table_for(self, kind: Verifies) -> Node:
        """The node at which a function of this kind expects its table."""
        return self.child(self.root, None) if kind == Verifies.TABLE_VECTOR else self.root

    def arguments_for(self, kind: Verifies) -> tuple[int, ...]:
        pointer = BUFFER + self.root.position
        if kind in (Verifies.TABLE, Verifies.TABLE_THEN_VERIFIER):
            return pointer, VERIFIER
        if kind in (Verifies.TABLE_POINTER, Verifies.TABLE_VECTOR, Verifies.VERIFIER_THEN_TABLE):
            return VERIFIER, pointer, 0  # A union's function takes the same arguments, and does nothing for tag 0.
        return VERIFIER, 0, 0  # There is no file identifier, and the buffer starts at 0.

    def known_child(self, parent: Node, slot: int | None) -> Node | None:
        return self._children.get((parent, slot))

    def around(self, position: int) -> Node | None:
        """The node whose vtable, elements or fields include `position`."""
        index = (position + LENGTH - _FIRST_NODE) // _NODE_STRIDE
        return self._nodes[index] if 0 <= index < len(self._nodes) else None

    def at(self, pointer: int | None) -> Node | None:
        node = None if pointer is None else self.around(pointer - BUFFER)
        return node if node and BUFFER + node.position == pointer else None


def _index(distance: int, stride: int) -> int | None:
    index, rest = divmod(distance, stride)
    return index if rest == 0 and 0 <= index < SLOTS else None
