"""The E5 schema, bound to the code that reads it.

The code knows fields by the names in `schemas/e5.fbs` and never by slot. A user's schema may rename a
field or a table, which is then recognised by its slot, or move one, which is recognised by its name.
"""

from __future__ import annotations

import functools
from pathlib import Path

from e5tools.core.errors import E5Error
from e5tools.core.files import packaged
from e5tools.core.standing import is_certain
from e5tools.flatbuffer.fbs import load_schema
from e5tools.flatbuffer.plans import FieldId, Planner
from e5tools.flatbuffer.schema import Field, Schema, Table, Type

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
    "BnnsCpuInferenceAttrs": ("companion", "entry"),
    "BuildInfo": ("entries",),
    "KeyValuePair": ("key", "value"),
}
"""What the typed program is made of. Any other named field reaches the user through `Program.extra`."""

_SELECTORS = ("symbol_type", "symbol_name", "opcode")
_EMPTY_TABLE = "(unknown)"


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
    """Whether a file that contradicts this table or field is damaged, rather than news."""
    return is_certain(item.attributes.get("confidence"))


def number(schema: Schema, enum: str, text: str) -> int:
    """An attribute's value: a member of `enum`, or a number."""
    for known in (schema, bundled_schema()):
        members = known.enums[enum].members if enum in known.enums else ()
        if found := [member.value for member in members if member.name == text]:
            return found[0]
    try:
        return int(text, 0)
    except ValueError:
        raise E5Error(f"the schema says {text!r}, which is neither a number nor in the enum {enum}") from None


class Layout:
    """What the readers need of a schema."""

    def __init__(self, schema: Schema) -> None:
        ours = self._ours = bundled_schema()
        self.schema = schema
        self.tables: dict[str, str] = {}
        """The schema's name for each table of `FIELDS_READ`."""
        self.roles: dict[FieldId, str] = {}
        """Our name for each field of the schema that the code reads."""
        self.by_symbol_type: dict[int, str] = {}
        self.by_opcode: dict[int, str] = {}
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
        self.unknown = _EMPTY_TABLE
        """A table with no fields, for a record of unknown type."""
        with_unknown = Schema(
            [*schema.tables.values(), Table(_EMPTY_TABLE, (), {}, "")],
            schema.structs.values(),
            schema.enums.values(),
        )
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
                if role in FIELDS_READ:
                    if theirs is None:
                        raise UnboundError(f"the schema has no table for the {role} record")
                    self._bind(role, theirs)

    def _select(self, table: Table, name: str | None) -> str | None:
        """Give `name` the records that `table`'s attributes choose, unless they are taken; return who has them."""
        selector = next((key for key in _SELECTORS if key in table.attributes), None)
        if selector is None:
            return None
        text = table.attributes[selector]
        if selector == "symbol_name":
            return self.by_symbol_name.setdefault(text, name) if name else self.by_symbol_name.get(text)
        chosen, enum = (self.by_opcode, "Opcode") if selector == "opcode" else (self.by_symbol_type, "SymbolType")
        value = number(self.schema, enum, text)
        return chosen.setdefault(value, name) if name else chosen.get(value)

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
    """What must agree for the code to use a field: an integer may change its width, but not its nature."""
    if of.element:
        return "bytes" if of.element.name == "ubyte" else f"[{_shape(of.element)}]"
    return "float" if of.kind == "scalar" and of.name in ("float", "double") else of.kind
