"""The types that describe a parsed `.fbs` schema."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from e5tools.core.display import Result

SCALARS = {
    "bool": "?", "byte": "b", "ubyte": "B", "short": "h", "ushort": "H", "int": "i", "uint": "I",
    "long": "q", "ulong": "Q", "float": "f", "double": "d",
}  # fmt: skip
"""The `struct` module's code for each scalar type."""
WIDTHS = {"?": 1, "b": 1, "B": 1, "h": 2, "H": 2, "i": 4, "I": 4, "q": 8, "Q": 8, "f": 4, "d": 8}
UNSIGNED = {1: "ubyte", 2: "ushort", 4: "uint", 8: "ulong"}
"""The unsigned scalar type of each width in bytes."""


def slot_name(slot: int) -> str:
    return f"slot_{slot}"


class Type(NamedTuple):
    kind: str
    """One of `scalar`, `string`, `table`, `struct`, `union`, `vector` and `array`. Only a struct can hold an array."""
    name: str = ""
    """For a scalar, its key in `SCALARS`. For a table, a struct or a union, its key in the schema."""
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
    """In a table this is the field's id, and in a struct it is the field's byte offset."""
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
    """The size of a struct in bytes. Like `alignment`, it is 0 for a table."""
    alignment: int = 0

    def field(self, name: str) -> Field | None:
        return next((field for field in self.fields if field.name == name), None)


class Member(NamedTuple):
    name: str
    value: int
    doc: str
    type: Type | None = None
    """The type that a union's member holds. It is None in an enum."""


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


@dataclass(eq=False)
class Schema(Result):
    """A parsed schema. A definition's key is its bare name, or its name with the namespace if two share a name."""

    tables: dict[str, Table]
    structs: dict[str, Table]
    enums: dict[str, Enum]
    root: str | None = None
    namespace: str = ""
    """The namespace of the root table."""
    identifier: str | None = None
    attributes: tuple[str, ...] = ()
    """The attributes that the schema declares."""
    doc: str = ""

    def inline_size(self, of: Type) -> int:
        """The number of bytes that a value takes up in a table, a struct or a vector."""
        if of.kind == "scalar":
            return WIDTHS[SCALARS[of.name]]
        if of.kind == "struct":
            return self.structs[of.name].size
        if of.kind == "array" and of.element:
            return of.length * self.inline_size(of.element)
        return 4
