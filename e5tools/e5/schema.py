"""Binds an E5 schema to the code that reads the file.

The code knows each field by its name in `schemas/e5.fbs`, which is called its role, and never by its slot. A user's
schema may rename a field or a table, which is then found by its slot. It may also move a field, which is then found by
its name.
"""

from __future__ import annotations

import functools
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from e5tools.core.errors import E5Error
from e5tools.core.files import packaged
from e5tools.core.standing import is_certain
from e5tools.flatbuffer.fbs import load_schema
from e5tools.flatbuffer.plans import FieldId, Planner
from e5tools.flatbuffer.schema import Field, Schema, Table, Type

K = TypeVar("K")

FIELDS_READ = {
    "Program": ("header", "sections", "symtab", "section_data"),
    "Header": ("magic", "version_major", "version_minor", "platform"),
    "Section": ("name", "type", "permissions", "size", "data_index", "stored"),
    "SectionData": ("bytes",),
    "Symtab": ("symbols",),
    "Symbol": ("name", "type", "section", "offset", "descriptor_offset"),
    "OperandDesc": ("desc_type", "desc"),
    "TensorDesc": ("dtype", "shape", "strides", "size"),
    "DataType": ("component_type", "component_pack"),
    "SurfaceDesc": (),
    "Function": ("inputs", "outputs", "blocks", "inouts"),
    "Block": ("operations", "inputs", "outputs", "inouts"),
    "Kernel": ("opcode", "frame"),
    "KernelArgFrame": ("attributes", "inputs", "outputs", "inouts"),
    "AneInferenceAttrs": ("companion", "entry"),
    "CpuInferenceAttrs": ("companion", "entry"),
    "EirInferenceAttrs": ("companion", "entry"),
    "BnnsCpuInferenceAttrs": ("companion", "entry"),
    "BuildInfo": ("entries",),
    "KeyValuePair": ("key", "value"),
}
"""The fields that a `Program` is built from. Any other named field reaches the user through `Program.extra`."""

UNKNOWN_RECORD = "(unknown)"
"""The name of a table without fields, by which a record of unknown type is read."""


class UnboundError(E5Error):
    """The schema lacks something that a typed program needs."""


def schema_path() -> Path:
    return packaged("schemas") / "e5.fbs"


@functools.cache
def bundled_schema() -> Schema:
    return load_schema(schema_path())


@functools.lru_cache(maxsize=8)
def layout_of(schema: Schema | None = None) -> Layout:
    return Layout(schema or bundled_schema())


def is_reliable(item: Table | Field) -> bool:
    """Whether this table or field is so well known that a file which contradicts it must be damaged."""
    return is_certain(item.attributes.get("confidence"))


def number(schema: Schema, enum: str, text: str) -> int:
    """The number that a schema attribute stands for. `text` is a member of `enum`, or a number."""
    for known in (schema, bundled_schema()):
        members = known.enums[enum].members if enum in known.enums else ()
        if found := [member.value for member in members if member.name == text]:
            return found[0]
    try:
        return int(text, 0)
    except ValueError:
        raise E5Error(f"the schema says {text!r}, which is neither a number nor in the enum {enum}") from None


class Layout:
    """A schema together with the tables, fields and records in it that play each role."""

    def __init__(self, schema: Schema) -> None:
        ours = self._ours = bundled_schema()
        self.schema = schema
        self.tables: dict[str, str] = {}
        """The schema's name for each table of `FIELDS_READ`."""
        self.roles: dict[FieldId, str] = {}
        """The role of each field of the schema that the code reads."""
        self.by_symbol_type: dict[int, str] = {}
        self.by_opcode: dict[tuple[int, str], str] = {}
        """The tables of attributes, by an opcode and by the end of an operation's name, which may be empty."""
        self.by_symbol_name: dict[str, str] = {}
        if schema.root is None:
            raise UnboundError("the schema has no root_type")
        self._bind("Program", schema.root)
        self._find_records()
        self.table_roles = {theirs: role for role, theirs in self.tables.items()}
        self.function, self.operand, self.operation = map(self._symbol_type, ("Function", "OperandDesc", "Kernel"))
        header = {field.name: field.attributes for field in ours.tables["Header"].fields}
        self.magic = int(header["magic"]["magic"], 0)
        self.version = int(header["version_major"]["usual"]), int(header["version_minor"]["usual"])
        usual_section = ours.tables["OperandDesc"].attributes["section"]
        self.descriptors = schema.tables[self.tables["OperandDesc"]].attributes.get("section", usual_section)
        opcodes = self.field("Kernel", "opcode").type.enum
        named = schema.enums[opcodes].members if opcodes else ()
        self.opcodes = {member.value: member.name for member in named if member.value}

        named_fields = [
            (table.name, field) for table in schema.tables.values() for field in table.fields if not field.placeholder
        ]
        self.extra = {(table, field.name) for table, field in named_fields} - self.roles.keys()
        with_unknown = replace(schema, tables={**schema.tables, UNKNOWN_RECORD: Table(UNKNOWN_RECORD, (), {}, "")})
        doubtful = {
            (table, field.name)
            for table, field in named_fields
            if not is_reliable(field) and ("confidence" in field.attributes or (table, field.name) in self.extra)
        }
        # A field that the code does not read must not take the key of one that it does.
        taken = {(table, role) for (table, _), role in self.roles.items()}
        keys = {field: f"({field[1]})" for field in self.extra & taken}
        self.planner = Planner(with_unknown, keys | self.roles, doubtful)

    def field(self, table: str, role: str) -> Field:
        """The schema's field for one of `FIELDS_READ`."""
        found = self.schema.tables[self.tables[table]]
        return next(field for field in found.fields if self.roles.get((found.name, field.name)) == role)

    def attributes_table(self, opcode: int, operation: object) -> str | None:
        """The table for the attributes of the operation with this opcode and this name, if the schema has one."""
        name = operation if isinstance(operation, str) else ""
        return self.by_opcode.get((opcode, name[name.rfind("_") :])) or self.by_opcode.get((opcode, ""))

    def _symbol_type(self, role: str) -> int:
        for kind, table in self.by_symbol_type.items():
            if table == self.tables[role]:
                return kind
        raise UnboundError(f"no symbol_type in the schema leads to the {role} record")

    def _find_records(self) -> None:
        for table in self.schema.tables.values():
            self._select(table, table.name)
        for role, table in self._ours.tables.items():
            if "size_prefixed" in table.attributes:
                theirs = self._select(table, role if role in self.schema.tables else None)
                if role in FIELDS_READ and theirs:
                    self._bind(role, theirs)
                # If a schema has no table for one kind of operation, the table of its opcode serves.
                elif role in FIELDS_READ and "operation_kind" not in table.attributes:
                    raise UnboundError(f"the schema has no table for the {role} record")

    def _select(self, table: Table, name: str | None) -> str | None:
        """The table that reads the records which `table`'s attributes select. If none does yet, `name` becomes it."""
        attributes = table.attributes

        def claim(chosen: dict[K, str], key: K) -> str | None:
            return chosen.setdefault(key, name) if name else chosen.get(key)

        if "symbol_type" in attributes:
            return claim(self.by_symbol_type, number(self.schema, "SymbolType", attributes["symbol_type"]))
        if "symbol_name" in attributes:
            return claim(self.by_symbol_name, attributes["symbol_name"])
        if "opcode" in attributes:
            ending = f"_{attributes['operation_kind']}" if "operation_kind" in attributes else ""
            return claim(self.by_opcode, (number(self.schema, "Opcode", attributes["opcode"]), ending))
        return None

    def _bind(self, role: str, name: str) -> None:
        if self.tables.setdefault(role, name) != name:
            raise UnboundError(f"the schema has both {name} and {self.tables[role]} where {role} belongs")
        table = self.schema.tables[name]
        for key in FIELDS_READ[role]:
            wanted = self._ours.tables[role].field(key)
            if wanted is None:
                raise UnboundError(f"the built-in schema has no {role}.{key}")
            found = table.field(key) or next((f for f in table.fields if f.slot == wanted.slot), None)
            if found is None or found.placeholder or _shape(found.type) != _shape(wanted.type):
                raise UnboundError(f"the schema has no {role}.{key} of type {wanted.type}, by name or by slot")
            if self.roles.setdefault((name, found.name), key) != key:
                raise UnboundError(f"the schema's {name}.{found.name} is in the slot of {role}.{key}")
            self._bind_held(wanted.type.element or wanted.type, found.type.element or found.type)

    def _bind_held(self, wanted: Type, found: Type) -> None:
        if wanted.kind == "table":
            self._bind(wanted.name, found.name)
        elif wanted.kind == "union":
            for member in self._ours.enums[wanted.name].members:
                theirs = self.schema.enums[found.name].member(member.value)
                if member.type and member.type.name in FIELDS_READ:
                    if theirs is None or theirs.type is None or theirs.type.kind != "table":
                        raise UnboundError(f"the schema's union {found.name} has no table for {member.name}")
                    self._bind(member.type.name, theirs.type.name)


def _shape(of: Type) -> str:
    """The part of a type that must agree for the code to use a field. An integer's width is not part of it."""
    if of.element:
        return "bytes" if of.element.name == "ubyte" else f"[{_shape(of.element)}]"
    return "float" if of.kind == "scalar" and of.name in ("float", "double") else of.kind
