"""Construct specs for the tables of any schema.

A table parses to a `Container` with one key for each named field; an absent field is None.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import construct as c

from e5tools.flatbuffer.plans import FieldId
from e5tools.flatbuffer.schema import SCALARS, Field, Schema, Table, Type

_TEXT = c.ExprAdapter(c.Prefixed(c.Int32ul, c.GreedyBytes), lambda raw, _: raw.decode("utf-8", "surrogateescape"), None)
_VTABLE = c.Struct(
    "size" / c.Int16ul,
    "table_size" / c.Int16ul,
    "offsets" / c.Array(lambda this: this.size // 2 - 2, c.Int16ul),
)


def indirect(target: Any) -> Any:
    """An unsigned offset, counted from its own place, and what it leads to."""
    return c.FocusedSeq(
        "target", "at" / c.Tell, "offset" / c.Int32ul, "target" / c.Pointer(c.this.at + c.this.offset, target)
    )


def _named_only(parsed: Any, context: Any) -> Any:
    return c.Container({key: value for key, value in dict.items(parsed) if not key.startswith(("(", "_io"))})


class ConstructSpecs:
    """A `doubtful` field that cannot be parsed is None, and no error."""

    def __init__(self, schema: Schema, doubtful: Collection[FieldId] = ()) -> None:
        self._schema = schema
        self._doubtful = doubtful
        self.tables = {name: self._table(table) for name, table in schema.tables.items()}

    def buffer(self, table: str) -> Any:
        """A whole FlatBuffer whose root is `table`."""
        return indirect(self.tables[table])

    def record(self, table: str) -> Any:
        """As `buffer`, behind a size prefix."""
        return c.Prefixed(c.Int32ul, self.buffer(table))

    def _table(self, table: Table) -> Any:
        # The parentheses keep these apart from any field's name.
        head = (
            "(at)" / c.Tell,
            "(back)" / c.Int32sl,
            c.Check(lambda this: this["(at)"] >= this["(back)"]),  # a negative Pointer would count from the end
            "(vtable)" / c.Pointer(lambda this: this["(at)"] - this["(back)"], _VTABLE),
        )
        fields = (field.name / self._field(table, field) for field in table.fields if not field.placeholder)
        return c.ExprAdapter(c.Struct(*head, *fields), _named_only, None)

    def _field(self, table: Table, field: Field) -> Any:
        def offset(this: Any) -> int:
            offsets = this["(vtable)"].offsets
            return int(offsets[field.slot]) if field.slot < len(offsets) else 0

        if field.type.kind == "union":
            members = self._schema.enums[field.type.name].members
            cases = {member.value: self._member(member.type) for member in members if member.type}
            value = c.Switch(lambda this: this[f"{field.name}_type"], cases)
        else:
            value = self._value(field.type)
        present = c.If(offset, c.Pointer(lambda this: this["(at)"] + offset(this), value))
        return c.Optional(present) if (table.name, field.name) in self._doubtful else present

    def _member(self, of: Type) -> Any:
        return indirect(self._value(of)) if of.kind == "struct" else self._value(of)

    def _value(self, of: Type) -> Any:
        if of.kind == "scalar":
            return (
                c.Flag
                if of.name == "bool"
                else c.FormatField("<", SCALARS[of.name].replace("i", "l").replace("I", "L"))
            )
        if of.kind == "string":
            return indirect(_TEXT)
        if of.kind == "table":
            return indirect(c.LazyBound(lambda: self.tables[of.name]))
        if of.kind == "struct":
            struct = self._schema.structs[of.name]
            fields = (
                field.name / c.Pointer(c.this["(at)"] + field.slot, self._value(field.type)) for field in struct.fields
            )
            return c.ExprAdapter(c.Struct("(at)" / c.Tell, *fields, c.Padding(struct.size)), _named_only, None)
        if of.element is None:  # in a vector of unions, whose tags lie in another field: the bare offset
            return c.Int32ul
        if of.kind == "array":
            return c.Array(of.length, self._value(of.element))
        if of.element.name == "ubyte":
            return indirect(c.Prefixed(c.Int32ul, c.GreedyBytes))
        return indirect(c.PrefixedArray(c.Int32ul, self._value(of.element)))
