"""Writes recovered tables as an `.fbs` that flatc accepts. Comments in it say what the code does not show."""

from __future__ import annotations

import re

from e5tools.commands.recover.result import RecoveredField, RecoveredSchema, RecoveredTable, UnionMember
from e5tools.core.text import printable
from e5tools.flatbuffer.schema import SCALARS, UNSIGNED, slot_name

_BUILT_IN = re.compile(rf"{'|'.join(SCALARS)}|string|u?int\d+|float\d+|true|false")
_LARGEST_ARRAY = 0xFFFF
_HEAD = """\
// Recovered from ARM64 code by `e5dump schema recover`.
// The code has no field names or defaults. A type marked `width only` may be any scalar, enum or struct
// of that size. A field named slot_<id> only holds its slot's place.
"""


def fbs_text(schema: RecoveredSchema) -> str:
    return _Writer(schema).text()


class _Writer:
    def __init__(self, schema: RecoveredSchema) -> None:
        self._schema = schema
        self._names: dict[tuple[str, str], tuple[str, str]] = {}
        self._taken: set[str] = set()
        # flatc needs structs, then unions, before their first use. Tables may come in any order.
        self._structs: dict[str, tuple[str, str]] = {}
        self._unions: dict[str, tuple[str, str]] = {}

    def text(self) -> str:
        tables = self._schema.by_name()
        missing = sorted({child for table in tables.values() for child in table.children} - set(tables))
        # Tables are named first, so that in a clash it is a struct or a union that gets renamed.
        for name in (*tables, *missing):
            self._name("table", name)
        definitions = [self._table(table) for table in tables.values()]
        for name in missing:
            namespace, bare = self._name("table", name)
            definitions.append((namespace, f"// Not recovered.\ntable {bare} {{}}"))
        parts, current = [_HEAD], ""
        for namespace, definition in (*self._structs.values(), *self._unions.values(), *definitions):
            if namespace != current:
                parts.append(f"namespace {namespace};\n")
            parts.append(definition + "\n")
            current = namespace
        if self._schema.root:
            parts.append(f"root_type {self._reference('table', self._schema.root)};\n")
        else:
            parts.append("// No root_type: the code does not settle it. Choose one with `--root`.\n")
        if others := [name for name in self._schema.buffer_roots if name != self._schema.root]:
            parts.append(f"// The code verifies whole buffers as {printable(', '.join(others))}.\n")
        return "\n".join(parts)

    def _name(self, kind: str, name: str) -> tuple[str, str]:
        """Choose a unique namespace and name. A global name is not reused in a namespace, where it would be hidden."""
        if (kind, name) not in self._names:
            *scopes, bare = map(_identifier, name.split("::"))
            namespace = ".".join(scopes)
            while self._taken & {f"{namespace}.{bare}", f".{bare}" if namespace else f"*.{bare}"}:
                bare += "_"
            self._taken |= {f"{namespace}.{bare}", f"*.{bare}"}
            self._names[kind, name] = (namespace, bare)
        return self._names[kind, name]

    def _reference(self, kind: str, name: str) -> str:
        return ".".join(filter(None, self._name(kind, name)))

    def _table(self, table: RecoveredTable) -> tuple[str, str]:
        namespace, bare = self._name("table", table.name)
        lines = [f"// From {printable(table.function)} at {table.address:#x}."]
        if table.one_of:
            lines.append(f"// One of {printable(', '.join(table.one_of))}: the linker folded their methods.")
        lines += [f"// Incomplete: {printable(warning)}." for warning in table.warnings]
        lines.append(f"table {bare} {{")
        fields = {field.slot: field for field in table.fields}
        unions = {slot for slot, field in fields.items() if _has_usual_tag(field, fields.get(slot - 1))}
        for slot in range(max(fields, default=-1) + 1):
            if slot + 1 in unions:
                continue  # flatc declares the union's tag itself.
            if (field := fields.get(slot)) is None:
                lines.append(f"  {slot_name(slot)}: ubyte (id: {slot});  // not checked: deprecated, or unknown")
                continue
            of = self._union(table, field) if slot in unions else self._type(table, field)
            notes = [f"{field.address:#x}"]
            if of is None:
                name, of, attributes = slot_name(slot), UNSIGNED.get(field.size, "ubyte"), ""
                notes.append(printable(field.shape))
            else:
                name, part = f"field_{slot}", field.element or field
                may_be_required = field.kind != "scalar" or of not in SCALARS
                attributes = ", required" if field.required and may_be_required else ""
                notes += ["width only"] if part.kind == "scalar" and part.type is None else []
                notes += [f"holds a buffer of {printable(field.nested)}"] if field.nested else []
            lines.append(f"  {name}: {of} (id: {slot}{attributes});  // {', '.join(notes)}")
        return namespace, "\n".join([*lines, "}"])

    def _type(self, table: RecoveredTable, field: RecoveredField) -> str | None:
        if field.kind != "scalar" and field.size != 4:
            return None  # Older versions of flatc have no 64-bit offsets.
        part = field.element or field
        of = self._held(table, part.kind, part.type, part.size)
        return f"[{of}]" if of and field.element else of

    def _held(
        self, table: RecoveredTable, kind: str | None, name: str | None, size: int, *, struct: bool = False
    ) -> str | None:
        if kind == "table" and name:
            return self._reference("table", name)
        if kind != "scalar":
            return "string" if kind == "string" else None
        if not struct and (name in SCALARS or (name is None and size in UNSIGNED)):
            return name or UNSIGNED[size]
        if not 0 < size <= _LARGEST_ARRAY:
            return None
        scope, joint, _ = table.name.rpartition("::")
        key = (f"struct {size}", name or f"{scope}{joint}Bytes{size}")
        namespace, bare = self._name(*key)
        definition = f"// Only its size is known.\nstruct {bare} {{ bytes: [ubyte:{size}]; }}"
        self._structs[self._reference(*key)] = (namespace, definition)
        return self._reference(*key)

    def _union(self, table: RecoveredTable, field: RecoveredField) -> str:
        name = (field.element or field).type or f"{table.name}.union_{field.slot}"
        namespace, bare = self._name("union", name)
        reference = self._reference("union", name)
        if reference not in self._unions:
            lines = [f"union {bare} {{", *(self._member(table, member) for member in field.members), "}"]
            self._unions[reference] = (namespace, "\n".join(lines))
        return f"[{reference}]" if field.element else reference

    def _member(self, table: RecoveredTable, member: UnionMember) -> str:
        of = self._held(table, member.kind, member.type, member.size or 0, struct=True)
        return f"  tag_{member.tag}: {of} = {member.tag}," if of else f"  // tag {member.tag}: unknown"


def _has_usual_tag(field: RecoveredField, tag: RecoveredField | None) -> bool:
    """Whether this is a union that every version of flatc can declare: one whose tag is a byte."""
    if tag is None or not field.is_union or field.size != 4 or tag.kind not in ("scalar", "vector"):
        return False
    part = tag.element or tag
    return (part.kind, part.size, tag.element is None) == ("scalar", 1, field.element is None)


def _identifier(text: str) -> str:
    name = re.sub(r"[^A-Za-z0-9_]", "_", text)
    return f"_{name}" if not name or name[0].isdigit() else f"{name}_" if _BUILT_IN.fullmatch(name) else name
