"""The model of an `.fbs` schema."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple

SCALARS = {
    "bool": "?", "byte": "b", "ubyte": "B", "short": "h", "ushort": "H", "int": "i", "uint": "I",
    "long": "q", "ulong": "Q", "float": "f", "double": "d",
}  # fmt: skip
"""Each scalar type with its `struct` code."""
WIDTHS = {"?": 1, "b": 1, "B": 1, "h": 2, "H": 2, "i": 4, "I": 4, "q": 8, "Q": 8, "f": 4, "d": 8}


def slot_name(slot: int) -> str:
    return f"slot_{slot}"


class Type(NamedTuple):
    kind: str
    """`scalar`, `string`, `table`, `struct`, `union`, `vector`, or `array` (of fixed length, in a struct)."""
    name: str = ""
    """A scalar's type, as in `SCALARS`; or the key of the table, struct or union in the schema."""
    element: Type | None = None
    length: int = 0
    enum: str | None = None
    """The enum or union that names a scalar's values."""

    def __str__(self) -> str:
        if self.element:
            return f"[{self.element}:{self.length}]" if self.kind == "array" else f"[{self.element}]"
        return self.enum or self.name


class Field(NamedTuple):
    name: str
    slot: int
    """The id in a table; the byte offset in a struct."""
    type: Type
    default: bool | int | float | None
    attributes: Mapping[str, str]
    """An attribute without a value maps to the empty string."""
    doc: str

    @property
    def placeholder(self) -> bool:
        """Whether it only holds the place of a slot that has no name yet. Its type is then not used."""
        return self.name == slot_name(self.slot)


class Table(NamedTuple):
    """A table or a struct. A union field comes with its tag, `<name>_type`, in the slot before it."""

    name: str
    fields: tuple[Field, ...]
    attributes: Mapping[str, str]
    doc: str
    size: int = 0
    """A struct's size and alignment; 0 for a table."""
    alignment: int = 0

    def field(self, name: str) -> Field | None:
        return next((field for field in self.fields if field.name == name), None)


class Member(NamedTuple):
    name: str
    value: int
    doc: str
    type: Type | None = None
    """What a union's member holds."""


class Enum(NamedTuple):
    """An enum or a union. A union's members leave out `NONE`."""

    name: str
    base: str
    members: tuple[Member, ...]
    attributes: Mapping[str, str]
    doc: str
    is_union: bool = False

    def member(self, value: int) -> Member | None:
        return next((member for member in self.members if member.value == value), None)


class Schema:
    """A parsed schema. A definition's key is its bare name, or its full one where two share that."""

    def __init__(
        self,
        tables: Iterable[Table],
        structs: Iterable[Table] = (),
        enums: Iterable[Enum] = (),
        *,
        root: str | None = None,
        namespace: str = "",
        identifier: str | None = None,
        attributes: Iterable[str] = (),
        doc: str = "",
    ) -> None:
        self.tables = {table.name: table for table in tables}
        self.structs = {struct.name: struct for struct in structs}
        self.enums = {enum.name: enum for enum in enums}
        self.root = root
        self.namespace = namespace
        """The root's namespace."""
        self.identifier = identifier
        self.attributes = tuple(attributes)
        """The attributes that the schema declares."""
        self.doc = doc

    def inline_size(self, of: Type) -> int:
        """The bytes that a value takes in a table, a struct or a vector."""
        if of.kind == "scalar":
            return WIDTHS[SCALARS[of.name]]
        if of.kind == "struct":
            return self.structs[of.name].size
        if of.kind == "array" and of.element:
            return of.length * self.inline_size(of.element)
        return 4
