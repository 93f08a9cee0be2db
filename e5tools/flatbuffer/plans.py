"""Works out how to read a table of one type under one vtable, and caches that as a `Plan`.

A plan reads all of a table's inline fields with a single `struct.Struct`. That is why our checked reader is faster than
the unchecked code that flatc generates.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from e5tools.core.errors import FormatError
from e5tools.flatbuffer.schema import SCALARS, WIDTHS, Field, Schema, Table, Type, slot_name

FieldId = tuple[str, str]
"""The name of a table and the name of one of its fields."""

_CACHED_PLANS = 1024
# Work is counted in bytes read, plus this much for each object, which costs more to build than to read.
TABLE_COST = 64
_SLOT_COST = 8
_NARROW = {(1, False): "B", (2, False): "H", (4, False): "I", (1, True): "b", (2, True): "h", (4, True): "i"}


class Slot(NamedTuple):
    """A slot that is present in a table."""

    number: int
    offset: int
    room: int
    """The number of bytes up to the next field, or to the end of the table."""
    field: Field | None
    """The schema's field, or None if the schema does not name this slot."""
    key: str
    width: int
    """The number of bytes that are read, which is 0 for an unnamed slot."""


Pointer = tuple[str, int, str, Any, Field]
"""A field whose value needs more reading after the table's inline bytes: its key, offset, kind, argument and field.

The kind is one of `string`, `table`, `tables`, `bytes`, `scalars` and `union`, or `other` for the rarer types. It is a
plain tuple because Python unpacks those fastest.
"""


@dataclass(frozen=True, slots=True, eq=False)
class Plan:
    table: Table
    size: int
    cost: int
    keys: tuple[str, ...]
    unpack: Callable[[bytes, int], tuple[Any, ...]]
    pointers: tuple[Pointer, ...]
    slots: tuple[Slot, ...]
    """The slots that are present, in the order of their numbers."""
    new_slots: tuple[str, ...]
    """The slots that the schema has no entry for, written like `Table.slot_7`."""
    doubts: tuple[str, ...]
    """A warning for each place where this vtable is sound but contradicts the schema."""


class TableType:
    """A table of a schema, with the plans made for it so far, by the bytes of their vtables."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self.fields = {field.slot: field for field in table.fields}
        self.plans: dict[bytes, Plan] = {}


class Planner:
    """Makes the plans for one schema.

    A field that is in `keys` is stored in `Values` under that key instead of its name. A `doubtful` field that does
    not fit a file is left unread, and causes no error.
    """

    def __init__(
        self, schema: Schema, keys: Mapping[FieldId, str] | None = None, doubtful: Collection[FieldId] = ()
    ) -> None:
        self.schema = schema
        self.types = {name: TableType(table) for name, table in schema.tables.items()}
        self.keys = keys or {}
        self.doubtful = doubtful

    def plan(self, of: TableType, vtable: bytes, at: int) -> Plan:
        """Make and cache the plan for `vtable`, which lies at `at`."""
        if len(of.plans) >= _CACHED_PLANS:
            of.plans.clear()
        return of.plans.setdefault(vtable, self._make(of, vtable, at))

    def _make(self, of: TableType, vtable: bytes, at: int) -> Plan:
        if len(vtable) < 4 or len(vtable) % 2:
            raise FormatError(f"expected a vtable of 4 or more bytes, an even number, found {len(vtable)}", offset=at)
        _, size, *offsets = struct.unpack(f"<{len(vtable) // 2}H", vtable)
        if size < 4:
            raise FormatError(f"expected a table of 4 or more bytes, found {size}", offset=at + 2)
        present = sorted((offset, number) for number, offset in enumerate(offsets) if offset)
        slots: list[Slot] = []
        doubts: list[str] = []
        layout, read_to = "<", 0
        for index, (offset, number) in enumerate(present):
            room = min(present[index + 1][0] if index + 1 < len(present) else size, size) - offset
            declared = of.fields.get(number)
            field = None if declared is None or declared.placeholder else declared
            name = field.name if field else slot_name(number)
            if offset < 4 or room <= 0:
                message = f"expected a place of its own in the table's {size} bytes, found offset {offset}"
                raise FormatError(message, offset=at + 4 + 2 * number, field=name)
            code = self._code(field.type, room) if field else ""
            width = struct.calcsize("<" + code)
            if field and width < (needed := self.schema.inline_size(field.type)):
                if not code and (of.table.name, name) not in self.doubtful:
                    message = f"expected room for {needed} bytes, found {room}"
                    raise FormatError(message, offset=at + 4 + 2 * number, field=name)
                doubts.append(f"{of.table.name}.{name} has room for {room} of its {needed} bytes")
            if field and code:
                slots.append(Slot(number, offset, room, field, self.keys.get((of.table.name, name), name), width))
                layout += f"{offset - read_to}x{code}"
                read_to = offset + width
            else:
                slots.append(Slot(number, offset, room, None, slot_name(number), 0))
        keys = tuple(slot.key for slot in slots if slot.field)
        slots.sort()
        return Plan(
            of.table,
            size,
            TABLE_COST + size + len(vtable) + _SLOT_COST * len(slots),
            keys,
            struct.Struct(layout).unpack_from,
            tuple(self._pointer(s, s.field, slots) for s in slots if s.field and s.field.type.kind != "scalar"),
            tuple(slots),
            tuple(f"{of.table.name}.{slot.key}" for slot in slots if slot.number not in of.fields),
            tuple(doubts),
        )

    def _code(self, of: Type, room: int) -> str:
        """A field's `struct` code, or nothing if it does not fit. An integer with too little room is narrowed."""
        size = self.schema.inline_size(of)
        code = SCALARS[of.name] if of.kind == "scalar" else f"{size}s" if of.kind == "struct" else "I"
        if size <= room:
            return code
        if of.kind == "scalar" and code not in "fd":
            return _NARROW[1 << (room.bit_length() - 1), code.islower()]
        return ""

    def _pointer(self, slot: Slot, field: Field, slots: list[Slot]) -> Pointer:
        of, element = field.type, field.type.element
        kind = "other"
        argument: Any = None
        if of.kind == "string":
            kind = "string"
        elif of.kind == "table":
            kind, argument = "table", self.types[of.name]
        elif of.kind == "union":
            tag = next((other.key for other in slots if other.number == field.slot - 1), None)
            held = {member.value: member.type for member in reversed(self.schema.enums[of.name].members)}
            tables = {value: self.types[item.name] for value, item in held.items() if item and item.kind == "table"}
            kind, argument = "union", (tag, tables)
        elif element and element.kind == "table":
            kind, argument = "tables", self.types[element.name]
        elif element and element.kind == "scalar":
            code = SCALARS[element.name]
            kind, argument = "bytes" if code == "B" else "scalars", (code, WIDTHS[code])
        return slot.key, slot.offset, kind, argument, field
