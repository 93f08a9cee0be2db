"""The typed E5 program. Ids are symbol indexes, lists are in file order, and sizes are in bytes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar, Literal

from e5tools.core.frozen import NOT_IN_JSON
from e5tools.e5.names import SOURCE_KEY


@dataclass(frozen=True, slots=True)
class Platform:
    id: int
    chip: str | None


@dataclass(frozen=True, slots=True)
class Section:
    name: str
    size: int
    stored: bool


@dataclass(frozen=True, slots=True)
class Operand:
    """A tensor or a surface. Only a tensor has a type, a shape, strides and a size."""

    id: int
    name: str
    kind: str
    """`tensor`, `surface` or `unknown`."""
    section: str | None
    offset: int
    """Where its buffer starts in that section."""
    dtype: str | None = None
    """None for a type that has no name yet: see `dtype_code`."""
    dtype_code: tuple[int, int] | None = None
    shape: tuple[int | None, ...] | None = None
    """An extent is None where it seems to be flexible."""
    strides: tuple[int, ...] | None = None
    size: int | None = None


@dataclass(frozen=True, slots=True)
class Operation:
    id: int
    name: str
    opcode: int
    kind: str
    """The end of its name, such as `AneInference`."""
    backend: str
    """`ane`, `cpu`, `gpu`, `glue` (casts and the like) or `unknown`."""
    companion: str | None
    """The path of the file with its code, from the folder of the E5."""
    entry: str | None
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    inouts: tuple[int, ...]


@dataclass(frozen=True, slots=True)
class Block:
    operations: tuple[int, ...]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    inouts: tuple[int, ...]


@dataclass(frozen=True, slots=True)
class Function:
    id: int
    name: str
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    inouts: tuple[int, ...]
    operations: tuple[int, ...]
    """Those of all its blocks."""
    blocks: tuple[Block, ...]

    @property
    def ports(self) -> list[tuple[str, int]]:
        """Each port's direction (`input`, `output` or `inout`) and operand."""
        lists = (("input", self.inputs), ("output", self.outputs), ("inout", self.inouts))
        return [(direction, operand) for direction, operands in lists for operand in operands]


@dataclass(frozen=True, slots=True)
class Program:
    kind: ClassVar[Literal["e5"]] = "e5"

    path: str | None = field(compare=False)
    synthetic: bool
    """Whether it carries our writer's mark. A file without the mark need not be Apple's."""
    version: tuple[int, int]
    platform: Platform
    build_info: Mapping[str, str]
    sections: tuple[Section, ...]
    operands: tuple[Operand, ...]
    operations: tuple[Operation, ...]
    functions: tuple[Function, ...]
    extra: Mapping[str, object]
    """Values of the fields that the schema names and this class has no attribute for, by path."""
    new_slots: tuple[str, ...]
    """Slots in the file that the schema has no entry for. `e5tools.raw_tree` has their values."""
    warnings: tuple[str, ...]
    data: bytes = field(repr=False, metadata=NOT_IN_JSON)

    @property
    def source(self) -> str | None:
        """The path of the MIL, as it was on the machine that compiled it."""
        return self.build_info.get(SOURCE_KEY)
