"""Turns decoded values into a `Node` tree, which has the same content and also the position of every part."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from e5tools.core.errors import E5Error
from e5tools.core.files import MIB, Buffer, check_size
from e5tools.flatbuffer.decode import Damage, Reader, Values, i32_at, u32_at
from e5tools.flatbuffer.nodes import Node, SlotId
from e5tools.flatbuffer.plans import Planner, Slot
from e5tools.flatbuffer.schema import Field, Schema, Type, slot_name
from e5tools.flatbuffer.walk import explore, walk, walk_record

OPEN_WIDTH = "open_width"
"""The schema attribute of an integer that may be wider than it is declared. The vtable shows its true width."""

MAX_SIZE = 512 * MIB


def damage_node(name: str, error: E5Error, pointer: int | None = None) -> Node:
    return Node("damage", name, error.offset or 0, 4, error.message, pointer=pointer)


def read_any_buffer(data: Buffer, schema: Schema | None, *, tolerant: bool = False) -> Node:
    """Read a whole file by `schema`, or guess its structure if there is none."""
    check_size(len(data), MAX_SIZE, "a FlatBuffer")
    return read_buffer(data[:], schema, tolerant=tolerant) if schema else walk(data[:])


def read_buffer(data: bytes, schema: Schema, *, tolerant: bool = False) -> Node:
    """Read a plain or size-prefixed FlatBuffer by a schema that has a root type."""
    if schema.root is None:
        raise E5Error("the schema has no root_type")
    reader = Reader(data, Planner(schema), tolerant=tolerant)
    # A plain buffer whose last four bytes are an empty root starts with the same number as a prefixed one.
    prefixed = len(data) >= 12 and u32_at(data, 0)[0] == len(data) - 4 and walk_record(data, 0, len(data)) is not None
    root = reader.root(schema.root, 4 if prefixed else 0, len(data))
    return Locator(data, schema).buffer("", root, 0, len(data), size_prefixed=prefixed)


class Locator:
    """Makes the nodes of one file. The unnamed slots in `numbers` are read as numbers, whatever they look like."""

    def __init__(self, data: bytes, schema: Schema, numbers: Collection[SlotId] = ()) -> None:
        self._numbers = numbers
        self._data = data
        self._schema = schema
        self._start = 0

    def buffer(self, name: str, root: Values, start: int, end: int, *, size_prefixed: bool) -> Node:
        """The node of the buffer from `start` to `end`. The content of its unnamed slots is guessed."""
        self._start = start
        pointer = start + 4 * size_prefixed
        buffer = Node("buffer", name, start, end - start, size_prefixed=size_prefixed)
        buffer.type_name = root.plan.table.name
        buffer.children.append(self._table("", root, pointer))
        identifier = self._schema.identifier
        if identifier and self._data[pointer + 4 : pointer + 8] == identifier.encode("utf-8", "replace"):
            buffer.value = identifier
        explore(self._data, buffer)
        return buffer

    def _table(self, name: str, values: Values, pointer: int) -> Node:
        data, at = self._data, values.at
        vtable = at - i32_at(data, at)[0]
        children = []
        for slot in values.plan.slots:
            value = values[slot.key] if slot.field else None
            if slot.field is None and (values.plan.table.name, slot.number) in self._numbers and slot.room in (4, 8):
                start = at + slot.offset
                number = int.from_bytes(data[start : start + slot.room], "little")
                child = Node("scalar", slot.key, start, slot.room, number, guess=True)
            elif slot.field is None or value is None:
                label = slot.field.name if slot.field else slot_name(slot.number)
                child = Node("unread", label, at + slot.offset, slot.room, guess=True)
            elif slot.field.type.kind == "scalar" and not isinstance(value, Damage):
                child = self._scalar(slot, slot.field, at + slot.offset, value)
            else:
                child = self._value(slot.field.name, self._held(values, slot.field), at + slot.offset, value)
            child.slot = slot.number
            children.append(child)
        extent = (vtable, data[vtable] | data[vtable + 1] << 8)
        return Node("table", name, at, values.plan.size, None, children, None, pointer, values.plan.table.name, extent)

    def _scalar(self, slot: Slot, field: Field, at: int, value: Any) -> Node:
        width = slot.width
        if OPEN_WIDTH in field.attributes and type(value) is int and value >= 0:
            while 2 * width <= min(slot.room, 8) and (at - self._start) % (2 * width) == 0:
                width *= 2
            value |= int.from_bytes(self._data[at + slot.width : at + width], "little") << 8 * slot.width
        return Node("scalar", field.name, at, width, value, type_name=field.type.enum or field.type.name)

    def _held(self, values: Values, field: Field) -> Type | list[Type | None]:
        """The type of a field. A union gives the type of its member, and a vector of unions a list of such types."""
        union = field.type.element or field.type
        if union.kind != "union":
            return field.type
        tags = values.tags(field)
        tags = [tags] if isinstance(tags, int) else tags if isinstance(tags, bytes | tuple) else ()
        members = [self._schema.enums[union.name].member(tag) for tag in tags if isinstance(tag, int)]
        held = [member.type if member else None for member in members]
        if field.type.element:
            return held
        return Type("union", element=held[0]) if held and held[0] else field.type

    def _value(self, name: str, of: Type | list[Type | None], place: int, value: Any) -> Node:
        """The node for `value`, which lies at `place` or is pointed to from there."""
        if isinstance(value, Damage):
            return damage_node(name, value.error, place)
        if isinstance(value, Values):
            return self._table(name, value, place)
        if isinstance(of, Type) and of.kind in ("scalar", "struct", "array"):
            return self._inline(name, of, place, value)
        at = place + u32_at(self._data, place)[0]
        if isinstance(value, str):
            return Node("string", name, at, 5 + u32_at(self._data, at)[0], value, pointer=place, type_name="string")
        if isinstance(of, list):
            vector = Node("vector", name, at, 4 + 4 * len(value), pointer=place, element="table", element_size=4)
            for index, (held, item) in enumerate(zip(of, value, strict=True)):
                where = at + 4 + 4 * index
                if held is None:
                    vector.children.append(Node("scalar", f"[{index}]", where, 4, u32_at(self._data, where)[0]))
                else:
                    vector.children.append(self._value(f"[{index}]", Type("union", element=held), where, item))
            return vector
        assert of.element is not None
        if of.kind == "union":
            node = self._inline(name, of.element, at, value)
            node.pointer = place
            return node
        width = self._schema.inline_size(of.element)
        vector = Node("vector", name, at, 4 + width * len(value), pointer=place, type_name=str(of))
        vector.element, vector.element_size = of.element.kind, width
        if of.element.kind == "scalar":
            vector.value = self._data[at + 4 : at + vector.size] if width == 1 else value
        else:
            vector.children = [
                self._value(f"[{index}]", of.element, at + 4 + index * width, item) for index, item in enumerate(value)
            ]
        return vector

    def _inline(self, name: str, of: Type, at: int, value: Any) -> Node:
        size = self._schema.inline_size(of)
        if of.kind == "scalar":
            return Node("scalar", name, at, size, value, type_name=str(of))
        if of.element:
            width = size // of.length
            parts = [(f"[{index}]", of.element, at + index * width, item) for index, item in enumerate(value)]
        else:
            fields = self._schema.structs[of.name].fields
            parts = [(field.name, field.type, at + field.slot, value[field.name]) for field in fields]
        return Node("struct", name, at, size, children=[self._inline(*part) for part in parts], type_name=str(of))
