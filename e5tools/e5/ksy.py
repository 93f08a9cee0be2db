"""`e5.ksy`: the schema's tables, and on each symbol the way to its record."""

from __future__ import annotations

from e5tools.e5.schema import Layout
from e5tools.flatbuffer.ksy import Ksy, KsyTypes, doc_text, dump, field_id, identifier


def e5_ksy(layout: Layout) -> str:
    types = KsyTypes(layout.schema)
    records = _Records(layout, types)
    types.tables[identifier(layout.tables["Section"])]["instances"] |= records.of_section()
    types.tables[identifier(layout.tables["Symbol"])]["instances"] |= records.of_symbol()
    types.tables[identifier(layout.tables["Header"])]["instances"][records.id("Header", "magic")]["valid"] = (
        layout.magic
    )
    spec = {
        "meta": {
            "id": "e5", "title": "E5 program, the manifest in a compiled Core ML bundle", "file-extension": "e5",
            "license": "MIT", "ks-version": "0.11", "endian": "le",
        },
        "doc": doc_text(layout.schema.doc or "An E5 program."),
        "seq": [{"id": "program", "type": f"{identifier(layout.tables['Program'])}(0)"}],
        "types": types.types | {"section_search": records.search()},
        "instances": records.of_root(),
        **({"enums": types.enums} if types.enums else {}),
    }  # fmt: skip
    return dump(spec, "Generated from e5.fbs by `e5dump schema export`. Do not edit.")


def record_id(table: str) -> str:
    """The instance of a symbol that has its record of this type."""
    return f"{identifier(table)}_record"


def _bytes(text: str) -> str:
    """Names are compared as bytes, since one that is not UTF-8 would fail to decode."""
    return f"[{', '.join(map(str, text.encode('utf-8', 'replace')))}].as<bytes>"


class _Records:
    def __init__(self, layout: Layout, types: KsyTypes) -> None:
        self._layout, self._types = layout, types
        self._sections = f"_root.program.{self.id('Program', 'sections')}"
        self._symbols = f"_root.program.{self.id('Program', 'symtab')}.{self.id('Symtab', 'symbols')}"

    def id(self, table: str, role: str) -> str:
        return field_id(self._layout.field(table, role))

    def _number(self, table: str, role: str, of: str = "") -> str:
        return self._types.number(self._layout.field(table, role), of)

    def _is_named(self, table: str, text: str, of: str = "") -> str:
        name = f"{of}{self.id(table, 'name')}"
        return f"({name}_slot.present ? {name}.raw == {_bytes(text)} : false)"

    def of_root(self) -> Ksy:
        doc = f"The section named {self._layout.descriptors}, which has the operands' descriptors."
        return {
            "descriptor_search": {"type": "section_search(0)"},
            "descriptor_section": {"value": f"{self._sections}.items[descriptor_search.found]", "doc": doc_text(doc)},
        }

    def search(self) -> Ksy:
        here = self._is_named("Section", self._layout.descriptors, f"{self._sections}.items[index].")
        return {
            "doc": doc_text(
                f"Finds the section named {self._layout.descriptors}. Kaitai has no loops, so it recurses."
            ),
            "params": [{"id": "index", "type": "s4"}],
            "instances": {
                "rest": {"type": "section_search(index + 1)", "if": "not is_here"},
                "is_here": {"value": here},
                "found": {"value": "is_here ? index : rest.found.as<s4>"},
            },
        }

    def of_section(self) -> Ksy:
        entry = (
            f"_root.program.{self.id('Program', 'section_data')}.items[{self._number('Section', 'data_index')}.as<s4>]"
        )
        start = {
            "value": f"{entry}.{self.id('SectionData', 'bytes')}.ofs_raw",
            "doc": "Where its bytes start in the file.",
        }
        return {"ofs_content": start | {"if": f"{self._number('Section', 'stored')} != 0"}}

    def of_symbol(self) -> Ksy:
        layout = self._layout
        typed = " or ".join(f"type_number == {kind}" for kind in (layout.function, layout.operand, layout.operation))
        instances: Ksy = {
            "type_number": {"value": self._number("Symbol", "type")},
            "own_section": {"value": f"{self._sections}.items[{self._number('Symbol', 'section')}.as<s4>]"},
        }
        named = []
        for name, table in layout.by_symbol_name.items():
            misfiled = self._is_named("Section", f"__{name}__", "own_section.")
            named.append(f"is_{identifier(table)}")
            doc = f"Whether it is the symbol {name}, and not a tensor or a function that is called so too."
            instances[named[-1]] = {
                "value": f"{self._is_named('Symbol', name)} and (not ({typed}) or {misfiled})",
                "doc": doc_text(doc),
            }
        unnamed = "".join(f" and not {flag}" for flag in named)
        descriptor = f"_root.descriptor_section.ofs_content + {self._number('Symbol', 'descriptor_offset')}"
        other = f"own_section.ofs_content + {self._number('Symbol', 'offset')}"
        instances["ofs_record"] = {
            "value": f"type_number == {layout.operand}{unnamed} ? {descriptor} : {other}",
            "doc": "Meaningful only for a symbol that has a record.",
        }
        instances["len_record"] = {
            "pos": "ofs_record",
            "type": "u4",
            "doc": "The size prefix, which does not count itself.",
        }
        for flag, table in zip(named, layout.by_symbol_name.values(), strict=True):
            instances[record_id(table)] = _record(table, "", flag)
        for kind, table in layout.by_symbol_type.items():
            instances[record_id(table)] = _record(table, "", f"type_number == {kind}{unnamed}")

        kernel, is_kernel = record_id(layout.tables["Kernel"]), f"type_number == {layout.operation}{unnamed}"
        frame = f"{kernel}.{self.id('Kernel', 'frame')}"
        target = f"{self._symbols}.items[{self._number('KernelArgFrame', 'attributes', frame)}.as<s4>]"
        instances["attributes_symbol"] = {
            "value": target,
            "if": is_kernel,
            "doc": "An operation's attributes are reached through it.",
        }
        for opcode, table in layout.by_opcode.items():
            chosen = f"{is_kernel} and {self._number('Kernel', 'opcode', kernel)} == {opcode}"
            instances[record_id(table)] = _record(table, "attributes_symbol.", chosen)
        return instances


def _record(table: str, of: str, condition: str) -> Ksy:
    return {"pos": f"{of}ofs_record + 4", "size": f"{of}len_record", "type": f"{identifier(table)}(0)", "if": condition}
