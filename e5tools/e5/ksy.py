"""Makes `e5.ksy`, the Kaitai Struct spec. It has the schema's tables, and leads from each symbol to its record."""

from __future__ import annotations

import re
from typing import Any

import yaml

from e5tools.core.text import printable
from e5tools.e5.schema import Layout
from e5tools.flatbuffer.schema import SCALARS, WIDTHS, Enum, Field, Schema, Table, Type

Ksy = dict[str, Any]
KSY_HEADING = "# Generated from e5.fbs by `e5dump schema export`. Do not edit."

_POINTER = [{"id": "ofs_pointer", "type": "s8", "doc": "Where the four-byte offset that leads here lies."}]
_TO_TARGET = [{"id": "to_target", "type": "u4"}]
_SLOT: Ksy = {
    "doc": "Finds one field of a table through the table's vtable.",
    "params": [{"id": "ofs_table", "type": "s8"}, {"id": "slot", "type": "s4"}],
    "instances": {
        "to_vtable": {"pos": "ofs_table", "type": "s4", "doc": "Counts backward, and may be negative."},
        "len_vtable": {"pos": "ofs_table - to_vtable", "type": "u2"},
        "entry": {"pos": "ofs_table - to_vtable + 4 + 2 * slot", "type": "u2", "if": "4 + 2 * slot < len_vtable"},
        "present": {"value": "4 + 2 * slot < len_vtable ? entry != 0 : false"},
        "ofs_field": {"value": "ofs_table + entry", "if": "present"},
    },
}


def identifier(name: str) -> str:
    """Turn `name` into the lower snake case that Kaitai requires."""
    words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()
    plain = re.sub(r"[^a-z0-9]+", "_", words).strip("_")
    return plain if plain[:1].isalpha() else f"x_{plain}"


def field_id(field: Field) -> str:
    """A field's id. Generated code uses it as it stands, so a reserved word gets a suffix."""
    name = identifier(field.name)
    reserved = "and as class def default false for from global if import in is lambda not or pass return true with"
    return f"{name}_" if name in reserved.split() else name


def doc_text(text: str) -> str:
    """Escape a doc, so that it cannot close the comment or docstring that holds it in generated code."""
    safe = text.replace("\\", "/").replace('"""', "'''").replace("*/", "* /")
    return "\n".join(printable(line) if line.isprintable() else " ".join(line.split()) for line in safe.split("\n"))


def documented(item: Table | Field | Enum, *more: str) -> Ksy:
    confidence, evidence = item.attributes.get("confidence"), item.attributes.get("evidence")
    text = "\n".join(filter(None, (item.doc, *more, confidence and f"Confidence: {confidence}.")))
    return ({"doc": doc_text(text)} if text else {}) | ({"doc-ref": doc_text(evidence)} if evidence else {})


def _dump(spec: Ksy) -> str:
    class Dumper(yaml.SafeDumper):
        def ignore_aliases(self, data: Any) -> bool:
            return True

    def text(dumper: yaml.SafeDumper, value: str) -> yaml.ScalarNode:
        return dumper.represent_scalar("tag:yaml.org,2002:str", value, "|" if "\n" in value else None)

    Dumper.add_representer(str, text)
    return f"{KSY_HEADING}\n" + yaml.dump(spec, Dumper=Dumper, sort_keys=False, width=1000, allow_unicode=True)


class KsyTypes:
    """The `types` and `enums` for any schema. A type that an offset leads to takes that offset's position."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self.helpers: Ksy = {"fb_slot": _SLOT}
        self.enums = {
            identifier(name): {
                m.value: {"id": identifier(m.name), **({"doc": doc_text(m.doc)} if m.doc else {})} for m in enum.members
            }
            for name, enum in schema.enums.items()
            if enum.members and not enum.is_union
        }
        self.tables = {identifier(name): self._table(table) for name, table in schema.tables.items()}

    def number(self, field: Field, of: str = "") -> str:
        """An expression for a scalar field of the table `of`, with its default where it is absent."""
        name = f"{of}{'.' if of else ''}{field_id(field)}"
        is_enum = identifier(field.type.enum or "") in self.enums
        return f"({name}_slot.present ? {name}{'.to_i' if is_enum else ''} : {int(field.default or 0)})"

    def _table(self, table: Table) -> Ksy:
        instances: Ksy = {"ofs_table": {"value": "ofs_pointer + to_target"}}
        named = [field for field in table.fields if not field.placeholder]
        for field in table.fields:
            name = field_id(field)
            slot = {"type": f"fb_slot(ofs_table, {field.slot})"}
            if field.placeholder:
                instances[name] = slot | documented(field, "Its type is unknown; this gives its place.")
                continue
            place = f"{name}_slot.ofs_field"
            value = self._union(field, named, place) if field.type.kind == "union" else self._value(field.type, place)
            instances[f"{name}_slot"] = slot
            instances[name] = {"pos": place, **value, "if": f"{name}_slot.present", **documented(field)}
        return {**documented(table), "params": _POINTER, "seq": _TO_TARGET, "instances": instances}

    def _union(self, field: Field, fields: list[Field], place: str) -> Ksy:
        tag = next(other for other in fields if other.slot == field.slot - 1)
        members = self._schema.enums[field.type.name].members
        cases = {m.value: self._value(m.type, place)["type"] for m in members if m.type and m.type.kind != "struct"}
        return {"type": {"switch-on": self.number(tag), "cases": cases}} if cases else {"type": "u4"}

    def _value(self, of: Type, place: str) -> Ksy:
        if of.kind == "scalar":
            code = SCALARS[of.name]
            family = "f" if code in "fd" else "s" if code.islower() else "u"
            enum = {"enum": identifier(of.enum)} if of.enum and identifier(of.enum) in self.enums else {}
            return {"type": f"{family}{WIDTHS[code]}", **enum}
        if of.kind == "table":
            return {"type": f"{identifier(of.name)}({place})"}
        if of.kind == "string":
            return {"type": f"{self._run('fb_string', 'UTF-8 text, followed by a NUL.', is_text=True)}({place})"}
        if of.kind != "vector" or of.element is None:  # A struct, or an offset in a vector of unions, stays bytes.
            return {"size": self._schema.inline_size(of)}
        if of.element.name == "ubyte":
            return {"type": f"{self._run('fb_bytes', 'A vector of bytes.', is_text=False)}({place})"}
        name = f"{identifier(str(of.element))}_vector"
        items = {"pos": "ofs_items", **self._value(of.element, "_io.pos"), "repeat": "expr", "repeat-expr": "num_items"}
        self.helpers[name] = self._counted(f"A vector of {of.element}.", "num_items", "ofs_items", {"items": items})
        return {"type": f"{name}({place})"}

    def _run(self, name: str, doc: str, *, is_text: bool) -> str:
        instances: Ksy = {"raw": {"pos": "ofs_raw", "size": "len_raw"}}
        instances |= {"value": {"value": 'raw.to_s("UTF-8")'}} if is_text else {}
        self.helpers[name] = self._counted(doc, "len_raw", "ofs_raw", instances)
        return name

    @staticmethod
    def _counted(doc: str, count: str, start: str, rest: Ksy) -> Ksy:
        head = {
            count: {"pos": "ofs_pointer + to_target", "type": "u4"},
            start: {"value": "ofs_pointer + to_target + 4"},
        }
        return {"doc": doc, "params": _POINTER, "seq": _TO_TARGET, "instances": head | rest}


def e5_ksy(layout: Layout) -> str:
    types = KsyTypes(layout.schema)
    records = _Records(layout, types)
    types.tables[identifier(layout.tables["Section"])]["instances"] |= records.of_section()
    types.tables[identifier(layout.tables["Symbol"])]["instances"] |= records.of_symbol()
    header = types.tables[identifier(layout.tables["Header"])]["instances"]
    header[records.id("Header", "magic")]["valid"] = layout.magic
    spec = {
        "meta": {
            "id": "e5", "title": "E5 program, the manifest in a compiled Core ML bundle", "file-extension": "e5",
            "license": "MIT", "ks-version": "0.11", "endian": "le",
        },
        "doc": doc_text(layout.schema.doc or "An E5 program."),
        "seq": [{"id": "program", "type": f"{identifier(layout.tables['Program'])}(0)"}],
        "types": types.tables | types.helpers | {"section_search": records.search()},
        "instances": records.of_root(),
        **({"enums": types.enums} if types.enums else {}),
    }  # fmt: skip
    return _dump(spec)


def record_id(table: str) -> str:
    """The name of the instance through which a symbol gives its record of this type."""
    return f"{identifier(table)}_record"


def _bytes(text: str) -> str:
    """A Kaitai literal for `text`. Names are compared as bytes, since one that is not UTF-8 would fail to decode."""
    return f"[{', '.join(map(str, text.encode('utf-8', 'replace')))}].as<bytes>"


class _Records:
    """Makes the instances that lead from a symbol to its record."""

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
        index, content = self._number("Section", "data_index"), self.id("SectionData", "bytes")
        start = f"_root.program.{self.id('Program', 'section_data')}.items[{index}.as<s4>].{content}.ofs_raw"
        is_stored = f"{self._number('Section', 'stored')} != 0"
        return {"ofs_content": {"value": start, "doc": "Where its bytes start in the file.", "if": is_stored}}

    def of_symbol(self) -> Ksy:
        layout = self._layout
        typed = " or ".join(f"type_number == {kind}" for kind in (layout.function, layout.operand, layout.operation))
        instances: Ksy = {
            "type_number": {"value": self._number("Symbol", "type")},
            "own_section": {"value": f"{self._sections}.items[{self._number('Symbol', 'section')}.as<s4>]"},
        }
        named = []
        for name, table in layout.by_symbol_name.items():
            in_own_section = self._is_named("Section", f"__{name}__", "own_section.")
            named.append(f"is_{identifier(table)}")
            doc = f"Whether it is the symbol {name}, and not a tensor or a function that is called so too."
            instances[named[-1]] = {
                "value": f"{self._is_named('Symbol', name)} and (not ({typed}) or {in_own_section})",
                "doc": doc_text(doc),
            }
        unnamed = "".join(f" and not {flag}" for flag in named)
        descriptor = f"_root.descriptor_section.ofs_content + {self._number('Symbol', 'descriptor_offset')}"
        other = f"own_section.ofs_content + {self._number('Symbol', 'offset')}"
        instances["ofs_record"] = {
            "value": f"type_number == {layout.operand}{unnamed} ? {descriptor} : {other}",
            "doc": "Where the record starts. It has no meaning for a symbol without a record.",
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
        for (opcode, ending), table in layout.by_opcode.items():
            chosen = f"{is_kernel} and {self._number('Kernel', 'opcode', kernel)} == {opcode}"
            if size := len(ending.encode("utf-8", "replace")):
                name, end = self.id("Symbol", "name"), f"name_end_for_{identifier(table)}"
                instances[end] = {"pos": f"{name}.ofs_raw + {name}.len_raw - {size}", "size": size}
                chosen += f" and {name}_slot.present and {name}.len_raw >= {size} and {end} == {_bytes(ending)}"
            instances[record_id(table)] = _record(table, "attributes_symbol.", chosen)
        return instances


def _record(table: str, of: str, condition: str) -> Ksy:
    return {"pos": f"{of}ofs_record + 4", "size": f"{of}len_record", "type": f"{identifier(table)}(0)", "if": condition}
