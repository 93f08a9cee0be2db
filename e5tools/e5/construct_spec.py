"""A Construct spec for a whole E5, made from the schema.

    from e5tools.e5.construct_spec import E5
    E5.parse_file("H16G.e5").symtab.symbols[0].record.desc.shape

Each symbol gains `record`, None where it has none of a known type. The spec raises Construct's own errors
and has no limit on its work: check a file from a stranger with `e5tools.load` first.
"""

from __future__ import annotations

import io
from typing import Any

import construct as c

from e5tools.e5.names import INNER_SYMBOL
from e5tools.e5.schema import Layout, is_reliable, layout_of
from e5tools.flatbuffer.construct_spec import ConstructSpecs
from e5tools.flatbuffer.schema import Schema

__all__ = ["E5", "e5_spec"]


def e5_spec(schema: Schema | None = None) -> Any:
    """The spec for a schema of your own, from `e5tools.load_schema`."""
    return layout_spec(layout_of(schema))


def layout_spec(layout: Layout) -> Any:
    specs = ConstructSpecs(layout.schema, layout.planner.doubtful)
    records = {name: specs.record(name) for name in layout.schema.tables}

    def with_records(program: Any, context: Any) -> Any:
        return _Records(layout, records, program).attach()

    return c.ExprAdapter(specs.buffer(layout.tables["Program"]), with_records, None)


class _Records:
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
                    attributes = layout.by_opcode.get(self._get(symbol["record"], "Kernel", "opcode"))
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
        is_operand = table == self._layout.tables["OperandDesc"]
        try:
            index = (
                self._names.index(self._layout.descriptors) if is_operand else self._get(symbol, "Symbol", "section")
            )
            section = self._sections[index]
            entries = self._get(self._program, "Program", "section_data") or ()
            entry = (
                entries[self._get(section, "Section", "data_index")]
                if self._get(section, "Section", "stored")
                else None
            )
            stream = io.BytesIO(self._get(entry, "SectionData", "bytes") or b"")
            stream.seek(self._get(symbol, "Symbol", "descriptor_offset" if is_operand else "offset"))
            return self._specs[table].parse_stream(stream)
        except (c.ConstructError, LookupError, ValueError, OverflowError) as error:
            if not is_reliable(self._layout.schema.tables[table]) and table not in self._layout.table_roles:
                return None
            raise c.StreamError(
                f"the record of {self._get(symbol, 'Symbol', 'name')!r} cannot be read: {error}"
            ) from None


E5 = e5_spec()
