"""Writes a `Schema` as `.fbs` text."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from e5tools.core.text import printable
from e5tools.flatbuffer.schema import Enum, Field, Schema, Table, Type

Notes = Mapping[tuple[str, str], str]
"""Comments to write, by a definition's name and a field's name. An empty name means the whole file or definition."""

_NUMERIC = ("id", "force_align")


def schema_text(schema: Schema, notes: Notes) -> str:
    """The text of `schema`, in one namespace and with explicit ids."""
    lines = [*_comment("//", notes.get(("", ""), "")), "", *_comment("///", schema.doc), ""]
    if schema.namespace:
        lines += [f"namespace {schema.namespace};", ""]
    lines += [f"attribute {_quoted(name)};" for name in schema.attributes]
    for enum in schema.enums.values():
        lines += ["", *_enum(enum, notes)]
    for keyword, tables in (("struct", schema.structs), ("table", schema.tables)):
        for table in tables.values():
            lines += ["", *_table(keyword, table, notes)]
    lines.append("")
    if schema.root:
        lines.append(f"root_type {_name(schema.root)};")
    if schema.identifier:
        lines.append(f"file_identifier {_quoted(schema.identifier)};")
    kept = (line for before, line in zip(["", *lines], lines, strict=False) if line or before)
    return "\n".join(kept) + "\n"


def _comment(mark: str, text: str) -> Iterator[str]:
    return (f"{mark} {printable(line)}".rstrip() for line in text.split("\n") if text)


def _name(key: str) -> str:
    return key.replace(".", "_")


def _quoted(text: str) -> str:
    return '"' + printable(text.replace("\\", "\\\\").replace('"', '\\"')) + '"'


def _type(of: Type) -> str:
    return _name(str(of))


def _attributes(attributes: Mapping[str, str]) -> str:
    parts = [
        key if not value else f"{key}: {value if key in _NUMERIC else _quoted(value)}"
        for key, value in attributes.items()
    ]
    return f" ({', '.join(parts)})" if parts else ""


def _enum(enum: Enum, notes: Notes) -> Iterator[str]:
    yield from _comment("///", enum.doc)
    head = f"union {_name(enum.name)}" if enum.is_union else f"enum {_name(enum.name)} : {enum.base}"
    yield f"{head}{_attributes(enum.attributes)} {{"
    for member in sorted(enum.members, key=lambda member: member.value):
        yield from _comment("  //", notes.get((enum.name, member.name), ""))
        yield from _comment("  ///", member.doc)
        held = f": {_type(member.type)}" if member.type and _type(member.type) != member.name else ""
        value = member.value.bit_length() - 1 if "bit_flags" in enum.attributes else member.value
        yield f"  {member.name}{held} = {value},"
    yield "}"


def _table(keyword: str, table: Table, notes: Notes) -> Iterator[str]:
    yield from _comment("//", notes.get((table.name, ""), ""))
    yield from _comment("///", table.doc)
    yield f"{keyword} {_name(table.name)}{_attributes(table.attributes)} {{"
    is_table = keyword == "table"
    tags = {field.slot - 1 for field in table.fields if (field.type.element or field.type).kind == "union"}
    for field in table.fields:
        if field.slot not in tags:
            yield from _comment("  //", notes.get((table.name, field.name), ""))
            yield from _comment("  ///", field.doc)
            attributes = {"id": str(field.slot), **field.attributes} if is_table else field.attributes
            default = _default(field) if is_table else ""
            yield f"  {field.name}: {_type(field.type)}{default}{_attributes(attributes)};"
    yield "}"


def _default(field: Field) -> str:
    if field.type.kind != "scalar" or field.default == 0:
        return ""
    return " = null" if field.default is None else f" = {str(field.default).lower()}"
