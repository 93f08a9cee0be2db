"""A parsed HWX. Offsets count from the start of the file, and sizes are in bytes."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import ClassVar, Literal

from e5tools.core.display import Result
from e5tools.core.files import Buffer
from e5tools.core.frozen import NOT_IN_JSON
from e5tools.hwx.descriptors import Descriptor, Port
from e5tools.hwx.operations import Operation, operation_of


@dataclass(frozen=True, slots=True)
class Section:
    segment: str
    name: str
    address: int
    size: int
    offset: int
    """This is 0 if the file holds none of the section's bytes."""
    flags: int


@dataclass(frozen=True, slots=True)
class Segment(Result):
    name: str
    address: int
    memory_size: int
    offset: int
    size: int
    sections: tuple[Section, ...]


@dataclass(frozen=True, slots=True)
class Symbol:
    name: str
    type: int
    section: int
    value: int


@dataclass(frozen=True, slots=True)
class Stab:
    """The layout of a buffer as the symbol table tells it: a second account of each port."""

    name: str
    dtype: str | None
    shape: tuple[int, ...]
    strides: tuple[int, ...]


@dataclass(frozen=True, slots=True)
class Kernel:
    """One core's share of a set of weights, or a table."""

    name: str
    core: int | None
    offset: int
    size: int
    """The bytes up to the next kernel, or to the end of the section."""


@dataclass(frozen=True, slots=True)
class Relocation:
    offset: int
    """The offset of the word that is relocated."""
    target: int
    """The value of that word: an offset into the section numbered `section`, counting from 1."""
    section: int


@dataclass(frozen=True, slots=True)
class Command:
    """A load command whose kind is unknown, or a thread whose flavor is."""

    cmd: int
    offset: int
    content: bytes


@dataclass(frozen=True, slots=True)
class Task(Descriptor):
    @property
    def operation(self) -> Operation:
        return operation_of(self, self.values)


@dataclass(frozen=True, slots=True)
class HwxProgram(Result):
    kind: ClassVar[Literal["hwx"]] = "hwx"

    path: str | None = field(compare=False)
    compiler: str | None
    target: str | None
    subtype: int
    source: str | None
    """The path of the source, as the compiler was given it."""
    banner: str
    task_count: int
    ports: tuple[Port, ...]
    tasks: tuple[Task, ...]
    segments: tuple[Segment, ...]
    symbols: tuple[Symbol, ...]
    stabs: tuple[Stab, ...]
    kernels: tuple[Kernel, ...]
    relocations: tuple[Relocation, ...]
    unknown_commands: tuple[Command, ...]
    warnings: tuple[str, ...]
    data: Buffer = field(repr=False, compare=False, metadata=NOT_IN_JSON)
