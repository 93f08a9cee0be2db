"""Kaitai Struct types for the tables of any schema."""

from __future__ import annotations

import re
from typing import Any

import yaml

from e5tools.core.text import printable
from e5tools.flatbuffer.schema import SCALARS, WIDTHS, Enum, Field, Schema, Table, Type

Ksy = dict[str, Any]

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
    """`name` in the lower snake case that Kaitai demands."""
    words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()
    plain = re.sub(r"[^a-z0-9]+", "_", words).strip("_")
    return plain if plain[:1].isalpha() else f"x_{plain}"


def field_id(field: Field) -> str:
    """Kaitai's targets use an id as it stands, so a word that one of them reserves gets a suffix."""
    name = identifier(field.name)
    reserved = "and as class def default false for from global if import in is lambda not or pass return true with"
    return f"{name}_" if name in reserved.split() else name


def doc_text(text: str) -> str:
    """Docs end up in comments and docstrings of generated code, which they must not be able to close."""
    safe = text.replace("\\", "/").replace('"""', "'''").replace("*/", "* /")
    return "\n".join(printable(line) if line.isprintable() else " ".join(line.split()) for line in safe.split("\n"))


def documented(item: Table | Field | Enum, *more: str) -> Ksy:
    confidence, evidence = item.attributes.get("confidence"), item.attributes.get("evidence")
    text = "\n".join(filter(None, (item.doc, *more, confidence and f"Confidence: {confidence}.")))
    return ({"doc": doc_text(text)} if text else {}) | ({"doc-ref": doc_text(evidence)} if evidence else {})


def dump(spec: Ksy, header: str) -> str:
    class Dumper(yaml.SafeDumper):
        def ignore_aliases(self, data: Any) -> bool:
            return True

    def text(dumper: yaml.SafeDumper, value: str) -> yaml.ScalarNode:
        return dumper.represent_scalar("tag:yaml.org,2002:str", value, "|" if "\n" in value else None)

    Dumper.add_representer(str, text)
    return f"# {header}\n" + yaml.dump(spec, Dumper=Dumper, sort_keys=False, width=1000, allow_unicode=True)


class KsyTypes:
    """`types` and `enums` for a schema. Whatever is reached by an offset takes that offset's place as its parameter."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._helpers: Ksy = {"fb_slot": _SLOT}
        self.enums = {
            identifier(name): {
                m.value: {"id": identifier(m.name), **({"doc": doc_text(m.doc)} if m.doc else {})} for m in enum.members
            }
            for name, enum in schema.enums.items()
            if enum.members and not enum.is_union
        }
        self.tables = {identifier(name): self._table(table) for name, table in schema.tables.items()}

    @property
    def types(self) -> Ksy:
        return self.tables | self._helpers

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
        if of.kind != "vector" or of.element is None:  # a struct, or an offset in a vector of unions: its bytes
            return {"size": self._schema.inline_size(of)}
        if of.element.name == "ubyte":
            return {"type": f"{self._run('fb_bytes', 'A vector of bytes.', is_text=False)}({place})"}
        name = f"{identifier(str(of.element))}_vector"
        items = {"pos": "ofs_items", **self._value(of.element, "_io.pos"), "repeat": "expr", "repeat-expr": "num_items"}
        self._helpers[name] = self._counted(f"A vector of {of.element}.", "num_items", "ofs_items", {"items": items})
        return {"type": f"{name}({place})"}

    def _run(self, name: str, doc: str, *, is_text: bool) -> str:
        instances: Ksy = {"raw": {"pos": "ofs_raw", "size": "len_raw"}}
        instances |= {"value": {"value": 'raw.to_s("UTF-8")'}} if is_text else {}
        self._helpers[name] = self._counted(doc, "len_raw", "ofs_raw", instances)
        return name

    @staticmethod
    def _counted(doc: str, count: str, start: str, rest: Ksy) -> Ksy:
        head = {
            count: {"pos": "ofs_pointer + to_target", "type": "u4"},
            start: {"value": "ofs_pointer + to_target + 4"},
        }
        return {"doc": doc, "params": _POINTER, "seq": _TO_TARGET, "instances": head | rest}
