"""A parsed HWX. Offsets count from the start of the file, and sizes are in bytes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Literal, NamedTuple

from e5tools.files import Buffer
from e5tools.frozen import NOT_IN_JSON
from e5tools.hwx import registers


@dataclass(frozen=True, slots=True)
class Section:
    segment: str
    name: str
    address: int
    size: int
    offset: int
    """0 where the file holds none of its bytes."""
    flags: int


@dataclass(frozen=True, slots=True)
class Segment:
    name: str
    address: int
    memory_size: int
    offset: int
    size: int
    sections: tuple[Section, ...]


@dataclass(frozen=True, slots=True)
class Port:
    name: str
    """Its symbol's. From compiler 5 on that drops the `@output` which `port_name` keeps."""
    direction: str
    dtype: str | None
    shape: tuple[int, ...]
    """N, C, H, W, as are the strides."""
    strides: tuple[int, ...]
    size: int
    port_name: str
    procedure: str
    address: int | None
    slot: int | None
    """The base-address slot through which tasks reach it."""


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
    """Up to the next kernel or the section's end."""


@dataclass(frozen=True, slots=True)
class Relocation:
    offset: int
    """Of the word that is relocated."""
    target: int
    """That word: an offset into the section numbered `section`, counting from 1."""
    section: int


@dataclass(frozen=True, slots=True)
class Command:
    """A load command of a kind, or a thread of a flavor, that is not known."""

    cmd: int
    offset: int
    content: bytes


class Packet(NamedTuple):
    offset: int
    addresses: Sequence[int]
    values: tuple[int, ...]


@dataclass(frozen=True, slots=True)
class Task:
    index: int
    offset: int
    size: int
    verified: bool
    """False for every generation but H13: their layouts have not been checked on a real file."""
    header: tuple[int, ...]
    slots: Mapping[str, int]
    """The enabled ones of `source`, `second_source`, `destination` and `scratch`."""
    problem: str | None
    """Why its packets stop short, if they do."""
    packets: tuple[Packet, ...] = field(repr=False, metadata=NOT_IN_JSON)
    subtype: int = field(repr=False, metadata=NOT_IN_JSON)

    @property
    def registers(self) -> dict[str, int]:
        """The last value written to each register, by its name or else as `reg_0x<address>`."""
        names = registers.names_for(self.subtype)
        return {
            name: part
            for packet in self.packets
            for address, value in zip(packet.addresses, packet.values, strict=True)
            for name, _, _, part in registers.fields(names, address, value)
        }


@dataclass(frozen=True, slots=True)
class HwxProgram:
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
