"""Reads `.fbs` text into a `Schema` without flatc. It resolves names, assigns ids and lays out structs."""

from __future__ import annotations

import os
from collections import Counter
from pathlib import Path

from e5tools.core.errors import FormatError, naming
from e5tools.core.files import MIB, StrPath, decode_text, read_bytes
from e5tools.core.memory import without_collection
from e5tools.flatbuffer.fbs_syntax import Declaration, Entry, File, Source, Token, unquote
from e5tools.flatbuffer.schema import SCALARS, WIDTHS, Enum, Field, Member, Schema, Table, Type

MAX_SIZE = 16 * MIB
_MAX_NESTING = 64
_MAX_INLINE = 0xFFFF
_MAX_SLOT = 0x7FFD
_ALIASES = {
    "int8": "byte", "uint8": "ubyte", "int16": "short", "uint16": "ushort", "int32": "int",
    "uint32": "uint", "int64": "long", "uint64": "ulong", "float32": "float", "float64": "double",
}  # fmt: skip


@without_collection
def parse_schema(text: str) -> Schema:
    file = File(Source(text, None))
    for token, _ in file.includes:
        file.source.fail(token, "a schema with includes must be read from its file")
    return _Resolver([file]).schema


@without_collection
def load_schema(path: StrPath) -> Schema:
    """Read a schema file and the files that it includes. Each is looked for beside the file that names it."""
    paths, files = [Path(path)], []
    seen = {os.path.realpath(path)}
    for current in paths:
        with naming(current):
            file = File(Source(decode_text(read_bytes(current, MAX_SIZE, "a schema")), str(current)))
        files.append(file)
        for token, name in file.includes:
            included = current.parent / name
            if not name.isprintable() or not os.path.lexists(included):
                file.source.fail(token, f"the included file {name!r} is not there")
            if os.path.realpath(included) not in seen:
                seen.add(os.path.realpath(included))
                paths.append(included)
    return _Resolver(files).schema


def _full_name(declaration: Declaration) -> str:
    return f"{declaration.namespace}.{declaration.name.text}".lstrip(".")


def _integer(source: Source, token: Token, text: str | None = None) -> int:
    text = unquote(token) if text is None else text
    try:
        number = int(text, 16 if "x" in text.lower() else 10)
    except ValueError:
        source.fail(token, f"expected an integer, found {text[:40]!r}")
    if abs(number) >> 64:
        source.fail(token, "expected an integer of at most 64 bits")
    return number


class _Resolver:
    def __init__(self, files: list[File]) -> None:
        self._declared: dict[str, Declaration] = {}
        for declaration in (item for file in files for item in file.declarations):
            if self._declared.setdefault(_full_name(declaration), declaration) is not declaration:
                declaration.source.fail(declaration.name, f"{declaration.name.text} is declared twice")
        self._bare = Counter(declaration.name.text for declaration in self._declared.values())
        main = files[0]
        attributes = tuple(dict.fromkeys(name for file in files for name in file.attributes))
        self.schema = Schema({}, {}, {}, identifier=main.identifier, attributes=attributes, doc=main.doc)
        for keywords in (("enum", "union"), ("struct",), ("table",)):
            for declaration in self._declared.values():
                if declaration.keyword.text in keywords:
                    self._define(declaration)
        if not self.schema.tables:
            raise FormatError("expected a schema with at least one table", path=main.source.path, line=1)
        if main.root:
            root = self._find(main.source, *main.root)
            if root.keyword.text != "table":
                main.source.fail(main.root[0], "root_type must name a table")
            self.schema.root, self.schema.namespace = self._key(root), root.namespace

    def _define(self, declaration: Declaration) -> None:
        if declaration.keyword.text != "union":
            self._refuse_duplicates(declaration, [entry.name for entry in declaration.entries])
        if declaration.keyword.text == "table":
            self.schema.tables[self._key(declaration)] = self._table(declaration)
        elif declaration.keyword.text == "struct":
            self._struct(declaration, 0)
        else:
            self.schema.enums[self._key(declaration)] = self._enum(declaration)

    @staticmethod
    def _refuse_duplicates(declaration: Declaration, names: list[Token]) -> None:
        seen: dict[str, Token] = {}
        for name in names:
            if seen.setdefault(name.text, name) is not name:
                declaration.source.fail(name, f"{declaration.name.text} has {name.text} twice")

    def _key(self, declaration: Declaration) -> str:
        return declaration.name.text if self._bare[declaration.name.text] == 1 else _full_name(declaration)

    def _find(self, source: Source, name: Token, namespace: str) -> Declaration:
        scope = namespace.split(".")[:_MAX_NESTING] if namespace else []
        for depth in range(len(scope), -1, -1):
            if found := self._declared.get(".".join([*scope[:depth], name.text])):
                return found
        source.fail(name, f"the type {name.text} is not declared")

    def _base(self, declaration: Declaration) -> str:
        if declaration.base is None:
            return "ubyte"
        name = _ALIASES.get(declaration.base.text, declaration.base.text)
        if SCALARS.get(name, "f") in "fd?":
            declaration.source.fail(declaration.base, f"expected an integer type, found {name}")
        return name

    def _named_type(self, owner: Declaration, token: Token) -> Type:
        name = _ALIASES.get(token.text, token.text)
        if name in SCALARS or name == "string":
            return Type("string" if name == "string" else "scalar", name)
        found = self._find(owner.source, token, owner.namespace)
        if found.keyword.text == "enum":
            return Type("scalar", self._base(found), enum=self._key(found))
        return Type(found.keyword.text, self._key(found))

    def _type(self, owner: Declaration, entry: Entry) -> Type:
        named = self._named_type(owner, entry.type or entry.name)
        if entry.length:
            length = _integer(owner.source, entry.length)
            if owner.keyword.text != "struct" or length < 1:
                owner.source.fail(entry.length, "an array belongs in a struct and has at least one element")
            return Type("array", element=named, length=length)
        return Type("vector", element=named) if entry.is_vector else named

    def _enum(self, declaration: Declaration) -> Enum:
        is_union = declaration.keyword.text == "union"
        members, value = [], 0 if is_union else -1
        for entry in declaration.entries:
            value = _integer(declaration.source, entry.value) if entry.value else value + 1
            held = self._type(declaration, entry) if is_union else None
            if held and held.kind not in ("table", "struct", "string"):
                declaration.source.fail(entry.name, "a union holds tables, structs and strings")
            if "bit_flags" in declaration.attributes and not 0 <= value < 64:
                declaration.source.fail(entry.name, "expected a bit's number, from 0 to 63")
            number = 1 << value if "bit_flags" in declaration.attributes else value
            members.append(Member(entry.name.text.replace(".", "_"), number, entry.name.doc, held))
        key, base = self._key(declaration), self._base(declaration)
        return Enum(key, base, tuple(members), declaration.attributes, declaration.keyword.doc, is_union)

    def _struct(self, declaration: Declaration, depth: int) -> Table:
        key, source = self._key(declaration), declaration.source
        if key in self.schema.structs:
            return self.schema.structs[key]
        if depth > _MAX_NESTING:
            source.fail(declaration.name, f"{key} holds itself, or structs nest over {_MAX_NESTING} deep")
        fields, size = [], 0
        alignment = max(1, _integer(source, declaration.name, declaration.attributes.get("force_align", "1")))
        for entry in declaration.entries:
            of = self._type(declaration, entry)
            unit = of.element if of.kind == "array" and of.element else of
            if unit.kind == "struct":
                inner = self._find(source, entry.type or entry.name, declaration.namespace)
                step = self._struct(inner, depth + 1).alignment
            elif unit.kind == "scalar":
                step = WIDTHS[SCALARS[unit.name]]
            else:
                source.fail(entry.name, "a struct holds only scalars, structs and arrays of them")
            size += -size % step
            fields.append(Field(entry.name.text, size, of, None, entry.attributes, entry.name.doc))
            size += self.schema.inline_size(of)
            alignment = max(alignment, step)
        size += -size % alignment
        if not 0 < size <= _MAX_INLINE:
            source.fail(declaration.name, f"expected a struct of 1 to {_MAX_INLINE} bytes, found {size}")
        struct = Table(key, tuple(fields), declaration.attributes, declaration.keyword.doc, size, alignment)
        self.schema.structs[key] = struct
        return struct

    def _table(self, declaration: Declaration) -> Table:
        source = declaration.source
        by_slot: dict[int, Field] = {}
        names = []
        for entry in declaration.entries:
            if ("id" in entry.attributes) != ("id" in declaration.entries[0].attributes):
                source.fail(entry.name, "either every field of a table has an id, or none has")
            of = self._type(declaration, entry)
            unit = of.element or of
            slot = len(by_slot) + (unit.kind == "union")
            if "id" in entry.attributes:
                slot = _integer(source, entry.name, entry.attributes["id"])
            default = self._default(source, entry, of)
            added = [Field(entry.name.text, slot, of, default, entry.attributes, entry.name.doc)]
            if unit.kind == "union":
                tag = Type("scalar", self.schema.enums[unit.name].base, enum=unit.name)
                tag_type, tag_default = (Type("vector", element=tag), None) if of.element else (tag, 0)
                added.append(Field(f"{entry.name.text}_type", slot - 1, tag_type, tag_default, entry.attributes, ""))
            for field in added:
                if not 0 <= field.slot <= _MAX_SLOT or by_slot.setdefault(field.slot, field) is not field:
                    source.fail(entry.name, f"{field.name} needs id {field.slot}: taken, or out of range")
                names.append(entry.name._replace(text=field.name))
        self._refuse_duplicates(declaration, names)
        fields = tuple(by_slot[slot] for slot in sorted(by_slot))
        return Table(self._key(declaration), fields, declaration.attributes, declaration.keyword.doc)

    def _default(self, source: Source, entry: Entry, of: Type) -> bool | int | float | None:
        text = unquote(entry.value) if entry.value else "0"
        if of.kind != "scalar" or text == "null":
            return None
        token = entry.value or entry.name
        if SCALARS[of.name] in "fd":
            try:
                return float.fromhex(text) if "x" in text.lower() else float(text)
            except (ValueError, OverflowError):
                source.fail(token, f"expected a number, found {text[:40]!r}")
        named = {"true": 1, "false": 0}
        if of.enum:
            named |= {member.name: member.value for member in self.schema.enums[of.enum].members}
        value = 0
        for word in text.split() or [text]:
            bare = word.rpartition(".")[2]
            value |= named[bare] if bare in named else _integer(source, token, word)
        return bool(value) if of.name == "bool" else value
