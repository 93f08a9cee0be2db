"""Decodes a FlatBuffer by its schema into plain values, and checks the bounds of every read.

A table becomes a `Values`, a struct a dict, and a vector a tuple, except that `[ubyte]` becomes bytes. An absent field
has no key. A field that is present but was left unread, such as a union of unknown type, has the value None.
"""

from __future__ import annotations

import functools
import struct
from collections.abc import Callable
from typing import Any, NamedTuple

from e5tools.core.errors import E5Error, FormatError, LimitError
from e5tools.core.files import MIB
from e5tools.flatbuffer.plans import TABLE_COST, Plan, Planner, TableType
from e5tools.flatbuffer.schema import SCALARS, Field, Type

MAX_DEPTH = 64
MAX_WORK = 320 * MIB

u32_at = struct.Struct("<I").unpack_from
i32_at = struct.Struct("<i").unpack_from


class Values(dict[str, Any]):
    """A table's fields, with where the table lies and how it was read."""

    __slots__ = ("at", "plan")
    at: int
    plan: Plan

    def tags(self, union: Field) -> Any:
        """The tag of a union, or the tags of a vector of unions. They lie in the slot before it."""
        return next((self.get(slot.key) for slot in self.plan.slots if slot.number == union.slot - 1), None)

    def position(self, key: str) -> int:
        """The offset of a field in the file. For an absent field it is the offset of the table."""
        for slot in self.plan.slots:
            if slot.key == key:
                return self.at + slot.offset
        return self.at


class Damage(NamedTuple):
    """What a tolerant reader leaves in place of a value that it cannot read."""

    error: E5Error


def work_limit(size: int) -> int:
    """How many bytes a file of this size may decode to. An ordinary file needs 3 to 5 times its size.

    Many offsets can lead to one object, so without a limit a small file could decode to gigabytes.
    """
    return min(4 * MIB + 16 * size, MAX_WORK)


@functools.lru_cache(maxsize=256)
def _vector_format(length: int, code: str) -> Callable[[bytes, int], tuple[Any, ...]]:
    return struct.Struct(f"<{length}{code}").unpack_from


class Reader:
    """Reads the FlatBuffers in `data`. They all share one limit on the work done.

    The busiest methods subtract from `left` themselves, because calling `spend` would measurably slow a load.
    """

    def __init__(self, data: bytes, planner: Planner, *, tolerant: bool = False) -> None:
        self.data = data
        self.planner = planner
        self.tolerant = tolerant
        self.left = work_limit(len(data))
        self.start, self.end, self.depth = 0, len(data), 0
        self.plans: dict[Plan, None] = {}
        """The plans used so far, in order."""
        self.doubts: list[str] = []
        """A warning for each doubtful field that was left unread."""

    def root(self, table: str, start: int, end: int) -> Values:
        """The root of the buffer that fills `start` to `end`."""
        self.start, self.end, self.depth = start, end, 0
        if start + 4 > end:
            raise self._outside("a root offset", start, start)
        return self._table(start, start + u32_at(self.data, start)[0], self.planner.types[table])

    def record(self, table: str, start: int, limit: int) -> Values:
        """The root of the size-prefixed buffer at `start`, which must end by `limit`."""
        if start + 4 > limit:
            raise FormatError("expected a record's size, found the end of its section", offset=min(start, limit))
        size = u32_at(self.data, start)[0]
        if size > limit - start - 4:
            message = f"expected a record of at most {limit - start - 4} bytes, found a size of {size}"
            raise FormatError(message, offset=start)
        return self.root(table, start + 4, start + 4 + size)

    def spend(self, work: int, at: int) -> None:
        self.left -= work
        if self.left < 0:
            limit = work_limit(len(self.data)) // MIB
            raise LimitError(f"the file decodes to over {limit} MiB, the limit for its size", offset=at)

    def _outside(self, what: str, source: int, at: int) -> FormatError:
        bounds = f"{self.start:#x} to {self.end:#x}"
        return FormatError(f"expected {what} within the buffer ({bounds}), found it at {at:#x}", offset=source)

    def _table(self, source: int, at: int, of: TableType) -> Values:
        data, end = self.data, self.end
        if at + 4 > end or at - source < 4:
            raise self._outside("a table", source, at)
        vtable = at - i32_at(data, at)[0]
        if not self.start <= vtable <= end - 4:
            raise self._outside("a vtable", at, vtable)
        vtable_end = vtable + data[vtable] + (data[vtable + 1] << 8)
        if vtable_end > end:
            raise self._outside("the vtable's end", vtable, vtable_end)
        raw = data[vtable:vtable_end]
        plan = of.plans.get(raw)
        if plan is None:
            self.spend(16 * len(raw), at)
            plan = self.planner.plan(of, raw, vtable)
        size, pointers = plan.size, plan.pointers
        if at + size > end:
            raise self._outside("the table's end", at, at + size)
        self.left -= plan.cost
        if self.left < 0:
            self.spend(0, at)
        self.plans[plan] = None
        values = Values(zip(plan.keys, plan.unpack(data, at)))  # noqa: B905 - `strict` would double the time
        values.at = at
        values.plan = plan
        if not pointers:
            return values
        depth = self.depth = self.depth + 1
        if depth > MAX_DEPTH:
            raise LimitError(f"tables nest over {MAX_DEPTH} deep", offset=at)
        for key, offset, kind, argument, field in pointers:
            source = at + offset
            try:
                if kind == "string":
                    values[key] = self._string(source, source + values[key])
                elif kind == "scalars":
                    values[key] = self._scalars(source, source + values[key], argument[0], argument[1])
                elif kind == "table":
                    values[key] = self._table(source, source + values[key], argument)
                elif kind == "tables":
                    values[key] = self._tables(source, source + values[key], argument)
                elif kind == "union" and (member := argument[1].get(values.get(argument[0]))):
                    values[key] = self._table(source, source + values[key], member)
                elif kind == "bytes":
                    first = source + values[key] + 4
                    values[key] = self.data[first : first + self._length(source, first - 4, 1)]
                else:
                    values[key] = self._other(values, source, key, field)
            except FormatError as error:
                values[key] = self._failed(error, plan, field)
                self.depth = depth
        self.depth = depth - 1
        return values

    def _failed(self, error: FormatError, plan: Plan, field: Field) -> Damage | None:
        self.spend(TABLE_COST, error.offset or 0)
        if (plan.table.name, field.name) in self.planner.doubtful:
            self.doubts.append(f"{plan.table.name}.{field.name} is not a {field.type} here, and is left unread")
            return None
        if self.tolerant:
            return Damage(error)
        raise error.under(field.name) from None

    def _length(self, source: int, at: int, width: int, cost: int = 0) -> int:
        if at + 4 > self.end or at - source < 4:
            raise self._outside("a vector", source, at)
        length: int = u32_at(self.data, at)[0]
        if at + 4 + length * width > self.end:
            room = (self.end - at - 4) // width
            raise FormatError(f"expected a length of at most {room}, found {length}", offset=at)
        self.left -= length * (width + cost)
        if self.left < 0:
            self.spend(0, at)
        return length

    def _string(self, source: int, at: int) -> str:
        data = self.data
        if at + 4 > self.end or at - source < 4:
            raise self._outside("a string", source, at)
        length = u32_at(data, at)[0]
        stop = at + 4 + length
        if stop >= self.end:
            room = max(self.end - at - 5, 0)
            raise FormatError(f"expected a string of at most {room} bytes, found a length of {length}", offset=at)
        if data[stop]:
            raise FormatError(f"expected a NUL after a string of {length} bytes, found {data[stop]:#04x}", offset=at)
        self.left -= length
        if self.left < 0:
            self.spend(0, at)
        return data[at + 4 : stop].decode("utf-8", "surrogateescape")

    def _scalars(self, source: int, at: int, code: str, width: int) -> tuple[Any, ...]:
        length = self._length(source, at, width, 8)
        return _vector_format(length, code)(self.data, at + 4) if length else ()

    def _tables(self, source: int, at: int, of: TableType) -> tuple[Any, ...]:
        tables: list[Values | Damage] = []
        length = self._length(source, at, 4, 28)
        if length * TABLE_COST > self.left:
            self.spend(length * TABLE_COST, at)
        for offset in _vector_format(length, "I")(self.data, at + 4):
            at += 4
            try:
                tables.append(self._table(at, at + offset, of))
            except FormatError as error:
                if not self.tolerant:
                    raise error.under(f"[{len(tables)}]") from None
                self.spend(4 * TABLE_COST, at)
                tables.append(Damage(error))
        return tuple(tables)

    def _other(self, values: Values, source: int, key: str, field: Field) -> Any:
        """Read a field of a rarer type: a struct, a union, or a vector of structs, unions or strings."""
        of = field.type
        if of.kind == "struct":
            return self._inline(source, of)
        at = source + values[key]
        tags = values.tags(field)
        if of.element is None:
            return self._member(source, at, of, tags)
        width = self.planner.schema.inline_size(of.element)
        length = self._length(source, at, width, TABLE_COST)
        places = range(at + 4, at + 4 + length * width, width)
        if of.element.kind == "struct":
            return tuple(self._inline(place, of.element) for place in places)
        if of.element.kind == "string":
            return tuple(self._string(place, place + u32_at(self.data, place)[0]) for place in places)
        if not isinstance(tags, bytes | tuple) or len(tags) != length:
            raise FormatError(f"expected {length} tags for a vector of unions", offset=at)
        return tuple(
            self._member(place, place + u32_at(self.data, place)[0], of.element, tag)
            for place, tag in zip(places, tags, strict=True)
        )

    def _member(self, source: int, at: int, union: Type, tag: int | None) -> Any:
        member = self.planner.schema.enums[union.name].member(tag or 0)
        if member is None or member.type is None:
            return None
        if member.type.kind == "table":
            return self._table(source, at, self.planner.types[member.type.name])
        if member.type.kind == "string":
            return self._string(source, at)
        if at + self.planner.schema.inline_size(member.type) > self.end:
            raise self._outside("a struct", source, at)
        return self._inline(at, member.type)

    def _inline(self, at: int, of: Type) -> Any:
        schema = self.planner.schema
        self.spend(16, at)
        if of.kind == "scalar":
            return struct.unpack_from("<" + SCALARS[of.name], self.data, at)[0]
        if of.element:
            width = schema.inline_size(of.element)
            return tuple(self._inline(at + index * width, of.element) for index in range(of.length))
        return {field.name: self._inline(at + field.slot, field.type) for field in schema.structs[of.name].fields}
