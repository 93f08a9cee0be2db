"""Seeded random FlatBuffers schemas: a small model of their own, and its `.fbs` text.

The model shares no code with the package, so that it can judge it.
"""

from __future__ import annotations

import random
import struct
from dataclasses import dataclass

CODES = {
    "bool": "?", "byte": "b", "ubyte": "B", "short": "h", "ushort": "H", "int": "i", "uint": "I",
    "long": "q", "ulong": "Q", "float": "f", "double": "d",
}  # fmt: skip
INTEGERS = tuple(name for name in CODES if name not in ("bool", "float", "double"))


@dataclass(frozen=True)
class Scalar:
    name: str

    @property
    def size(self) -> int:
        return struct.calcsize("<" + CODES[self.name])

    alignment = size


@dataclass(frozen=True)
class Enum:
    name: str
    base: Scalar
    values: tuple[int, ...]
    """Ascending from 0. The member for value `v` is called `V<v>`."""

    @property
    def size(self) -> int:
        return self.base.size

    alignment = size


@dataclass(frozen=True)
class Struct:
    name: str
    members: tuple[Scalar | Enum | Struct, ...]
    """Member `i` is called `m<i>`."""

    @property
    def alignment(self) -> int:
        return max(member.alignment for member in self.members)

    @property
    def offsets(self) -> tuple[int, ...]:
        offsets, end = [], 0
        for member in self.members:
            offsets.append(end + -end % member.alignment)
            end = offsets[-1] + member.size
        return tuple(offsets)

    @property
    def size(self) -> int:
        end = self.offsets[-1] + self.members[-1].size
        return end + -end % self.alignment


class Indirect:
    """A type that is held by a four-byte offset."""

    size = alignment = 4


@dataclass(frozen=True)
class String(Indirect):
    name = "string"


@dataclass(frozen=True)
class Vector(Indirect):
    element: Scalar | Enum | Struct | String | Table

    @property
    def name(self) -> str:
        return f"[{self.element.name}]"


@dataclass(frozen=True)
class Union(Indirect):
    name: str
    members: tuple[Table, ...]
    """Member `i` has the tag `i + 1`."""


@dataclass(frozen=True)
class Field:
    name: str
    slot: int
    """A union's tag is in the slot before this one."""
    type: Type
    deprecated: bool = False


@dataclass(frozen=True)
class Table(Indirect):
    name: str
    fields: tuple[Field, ...]


Type = Scalar | Enum | Struct | String | Vector | Union | Table


@dataclass(frozen=True)
class RandomSchema:
    """Each table refers only to those before it. The last is the root, and every other is reached from it."""

    namespace: str
    enums: tuple[Enum, ...]
    structs: tuple[Struct, ...]
    unions: tuple[Union, ...]
    tables: tuple[Table, ...]
    identifier: str | None

    @property
    def root(self) -> Table:
        return self.tables[-1]

    @property
    def text(self) -> str:
        lines = [f"namespace {self.namespace};"]
        for enum in self.enums:
            members = ", ".join(f"V{value} = {value}" for value in enum.values)
            lines.append(f"enum {enum.name} : {enum.base.name} {{ {members} }}")
        for record in self.structs:
            members = " ".join(f"m{index}: {member.name};" for index, member in enumerate(record.members))
            lines.append(f"struct {record.name} {{ {members} }}")
        for union in self.unions:
            lines.append(f"union {union.name} {{ {', '.join(member.name for member in union.members)} }}")
        for table in self.tables:
            lines.append(f"table {table.name} {{")
            for field in table.fields:
                lines.append(f"  {field.name}: {field.type.name}{' (deprecated)' * field.deprecated};")
            lines.append("}")
        lines.append(f"root_type {self.root.name};")
        if self.identifier:
            lines.append(f'file_identifier "{self.identifier}";')
        return "\n".join(lines) + "\n"


def random_schema(seed: int, *, tables: int = 6, fields: int = 9, structs: bool = True) -> RandomSchema:
    """A schema of 2 to `tables` tables, each with up to `fields` fields besides those that reach others."""
    rng = random.Random(seed)
    enums = tuple(
        Enum(f"E{index}", Scalar(rng.choice(INTEGERS)), (0, *sorted(rng.sample(range(1, 20), 4)))) for index in range(2)
    )
    scalars = [*map(Scalar, CODES), *enums]
    records: list[Struct] = []
    for index in range(2 * structs):
        records.append(Struct(f"S{index}", tuple(rng.choices([*scalars, *records], k=rng.randint(1, 4)))))
    made: list[Table] = []
    unions: list[Union] = []
    unreached: list[Table] = []

    def child() -> Table:
        return unreached.pop() if unreached else rng.choice(made)

    def holder() -> Type:
        kind = rng.choice(("table", "vector", "vector", "union"))
        if kind == "union":
            unions.append(Union(f"U{len(unions)}", tuple(dict.fromkeys(child() for _ in range(3)))))
            return unions[-1]
        return child() if kind == "table" else Vector(child())

    def any_type() -> Type:
        roll = rng.random()
        if roll < 0.15 and made:
            return holder()
        if roll < 0.30:
            return String()
        if roll < 0.45:
            return Vector(rng.choice([*scalars, *records, String(), String()]))
        return rng.choice(records if roll < 0.50 and records else scalars)

    total = rng.randint(2, max(2, tables))
    for index in range(total):
        types = [any_type() for _ in range(rng.randint(0 if index < total - 1 else 1, fields))]
        while index == total - 1 and unreached:
            types.insert(rng.randint(0, len(types)), holder())
        members: list[Field] = []
        slot = 0
        for of in types:
            if rng.random() < 0.1:
                members.append(Field(f"f{slot}", slot, rng.choice(scalars), deprecated=True))
                slot += 1
            slot += isinstance(of, Union)
            members.append(Field(f"f{slot}", slot, of))
            slot += 1
        made.append(Table(f"T{index}", tuple(members)))
        unreached.append(made[-1])
    identifier = "".join(rng.choices("ABCDEFGHIJKLMNOP0123", k=4)) if rng.random() < 0.4 else None
    return RandomSchema(f"Ns{seed}", enums, tuple(records), tuple(unions), tuple(made), identifier)
