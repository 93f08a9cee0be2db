"""A Construct spec for a whole E5, made from the schema.

    from e5tools.e5.construct_spec import E5
    E5.parse_file("H16G.e5").symtab.symbols[0].record.desc.shape

A table parses to a `Container` with a key for each named field, and an absent field is None. Each symbol also gets a
`record`, which is None if it has no record of a known type. The spec raises Construct's own errors and has no limit on
its work, so check a file from a stranger with `e5tools.load` first.
"""

from __future__ import annotations

import io
from collections.abc import Collection
from typing import Any

import construct as c

from e5tools.e5.names import INNER_SYMBOL
from e5tools.e5.schema import Layout, is_reliable, layout_of
from e5tools.flatbuffer.plans import FieldId
from e5tools.flatbuffer.schema import SCALARS, Field, Schema, Table, Type

_TEXT = c.ExprAdapter(c.Prefixed(c.Int32ul, c.GreedyBytes), lambda raw, _: raw.decode("utf-8", "surrogateescape"), None)
_VTABLE = c.Struct(
    "size" / c.Int16ul,
    "table_size" / c.Int16ul,
    "offsets" / c.Array(lambda this: this.size // 2 - 2, c.Int16ul),
)


def indirect(target: Any) -> Any:
    """A spec that reads an offset, which counts from its own position, and parses `target` where it leads."""
    return c.FocusedSeq(
        "target", "at" / c.Tell, "offset" / c.Int32ul, "target" / c.Pointer(c.this.at + c.this.offset, target)
    )


def _named_only(parsed: Any, context: Any) -> Any:
    return c.Container({key: value for key, value in dict.items(parsed) if not key.startswith(("(", "_io"))})


class ConstructSpecs:
    """The specs for the tables of any schema. A `doubtful` field that cannot be parsed is None, and no error."""

    def __init__(self, schema: Schema, doubtful: Collection[FieldId] = ()) -> None:
        self._schema = schema
        self._doubtful = doubtful
        self.tables = {name: self._table(table) for name, table in schema.tables.items()}

    def buffer(self, table: str) -> Any:
        """A whole FlatBuffer whose root is `table`."""
        return indirect(self.tables[table])

    def record(self, table: str) -> Any:
        """A size-prefixed FlatBuffer whose root is `table`."""
        return c.Prefixed(c.Int32ul, self.buffer(table))

    def _table(self, table: Table) -> Any:
        # The parentheses keep these apart from any field's name.
        head = (
            "(at)" / c.Tell,
            "(back)" / c.Int32sl,
            c.Check(lambda this: this["(at)"] >= this["(back)"]),  # A negative Pointer would count from the end.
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
            code = SCALARS[of.name].replace("i", "l").replace("I", "L")
            return c.Flag if of.name == "bool" else c.FormatField("<", code)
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
        if of.element is None:  # An element of a vector of unions stays a bare offset, as its tag lies elsewhere.
            return c.Int32ul
        if of.kind == "array":
            return c.Array(of.length, self._value(of.element))
        if of.element.name == "ubyte":
            return indirect(c.Prefixed(c.Int32ul, c.GreedyBytes))
        return indirect(c.PrefixedArray(c.Int32ul, self._value(of.element)))


def e5_spec(schema: Schema | None = None) -> Any:
    """The spec for a schema of your own, from `e5tools.load_schema`."""
    layout = layout_of(schema)
    specs = ConstructSpecs(layout.schema, layout.planner.doubtful)
    records = {name: specs.record(name) for name in layout.schema.tables}
    root = specs.buffer(layout.tables["Program"])
    return c.ExprAdapter(root, lambda program, _: _Records(layout, records, program).attach(), None)


class _Records:
    """Parses the record of each symbol in a parsed program, and attaches it to the symbol."""

    def __init__(self, layout: Layout, specs: dict[str, Any], program: Any) -> None:
        self._layout, self._specs, self._program = layout, specs, program
        self._sections = self._get(program, "Program", "sections") or ()
        self._names = [self._get(section, "Section", "name") for section in self._sections]

    def _get(self, parsed: Any, table: str, role: str) -> Any:
        field = self._layout.field(table, role)
        value = None if parsed is None else parsed[field.name]
        return field.default if value is None else value

    def attach(self) -> Any:
        layout = self._layout
        if self._get(self._get(self._program, "Program", "header"), "Header", "magic") != layout.magic:
            raise c.ValidationError(f"not an E5: the header lacks the magic {layout.magic:#x}")
        symbols = self._get(self._get(self._program, "Program", "symtab"), "Symtab", "symbols") or ()
        tables = [self._table_of(symbol) for symbol in symbols]
        for symbol, table in zip(symbols, tables, strict=True):
            symbol["record"] = self._parse(symbol, table)
        for symbol, table in zip(symbols, tables, strict=True):
            if table == layout.tables["Kernel"]:
                target = self._get(self._get(symbol["record"], "Kernel", "frame"), "KernelArgFrame", "attributes")
                if target < len(symbols) and symbols[target]["record"] is None:
                    opcode = self._get(symbol["record"], "Kernel", "opcode")
                    attributes = layout.attributes_table(opcode, self._get(symbol, "Symbol", "name"))
                    symbols[target]["record"] = self._parse(symbols[target], attributes)
        return self._program

    def _table_of(self, symbol: Any) -> str | None:
        layout = self._layout
        name, kind, section = (self._get(symbol, "Symbol", role) for role in ("name", "type", "section"))
        is_typed = kind in (layout.function, layout.operand, layout.operation)
        if name in layout.by_symbol_name and (not is_typed or self._names[section : section + 1] == [f"__{name}__"]):
            return layout.by_symbol_name[name]
        is_inner = is_typed and kind != layout.operand and INNER_SYMBOL.search((name or "")[-40:])
        return None if is_inner else layout.by_symbol_type.get(kind)

    def _parse(self, symbol: Any, table: str | None) -> Any:
        if table is None:
            return None
        try:
            if table == self._layout.tables["OperandDesc"]:
                index, offset = self._names.index(self._layout.descriptors), "descriptor_offset"
            else:
                index, offset = self._get(symbol, "Symbol", "section"), "offset"
            section, entry = self._sections[index], None
            if self._get(section, "Section", "stored"):
                entries = self._get(self._program, "Program", "section_data") or ()
                entry = entries[self._get(section, "Section", "data_index")]
            stream = io.BytesIO(self._get(entry, "SectionData", "bytes") or b"")
            stream.seek(self._get(symbol, "Symbol", offset))
            return self._specs[table].parse_stream(stream)
        except (c.ConstructError, LookupError, ValueError, OverflowError) as error:
            if not is_reliable(self._layout.schema.tables[table]) and table not in self._layout.table_roles:
                return None
            name = self._get(symbol, "Symbol", "name")
            raise c.StreamError(f"the record of {name!r} cannot be read: {error}") from None


E5 = e5_spec()
