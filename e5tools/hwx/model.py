"""A parsed HWX. Offsets count from the start of the file, and sizes are in bytes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Literal, NamedTuple

from e5tools.core.files import Buffer
from e5tools.core.frozen import NOT_IN_JSON
from e5tools.hwx.registers import Values, unnamed_register
from e5tools.hwx.scope import Scope

Shape = tuple[int | None, ...]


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
class Operation:
    """What one task computes. A pair is the height, then the width."""

    kind: str
    """A MIL name, `copy` or `unknown`. A lone activation is a `copy`."""
    activation: str | None
    """`relu`, the name of a known table, or `table`."""
    input_shape: Shape
    """N, C, H, W; with a depth, N, C, D, H, W."""
    output_shape: Shape
    standing: str
    kernel: tuple[int, int] | None = None
    stride: tuple[int, int] | None = None
    padding: tuple[int, int] | None = None
    """At the top and on the left."""
    groups: int | None = None
    bias: bool | None = None
    axes: tuple[int, ...] | None = None
    """Those that a reduction takes away."""
    scale: float | None = None
    """A constant factor, as `offset` is a constant term."""
    offset: float | None = None
    transposed: bool = False
    """Whether C and W trade places in the result. `output_shape` has them traded."""
    unexplained: tuple[str, ...] = ()
    """Other fields that it sets, which may change the result."""


@dataclass(frozen=True, slots=True)
class Task:
    index: int
    offset: int
    size: int
    verified: bool
    """False for every generation but H13: no whole file of theirs has been checked."""
    header: tuple[int, ...]
    slots: Mapping[str, int]
    """The enabled ones of `source`, `second_source`, `destination` and `scratch`."""
    problem: str | None
    """Why its packets stop short, if they do."""
    packets: tuple[Packet, ...] = field(repr=False, metadata=NOT_IN_JSON)
    subtype: int = field(repr=False, metadata=NOT_IN_JSON)
    _scope: Scope = field(repr=False, compare=False, metadata=NOT_IN_JSON)

    @property
    def registers(self) -> dict[str, int]:
        """The last word written to each register: a few by name, and the rest as `reg_0x<address>`."""
        found: dict[str, int] = {}
        for address, word in self._written().items():
            key = self._scope.generation.keys.get(address) or unnamed_register(address)
            found |= {key: word} if isinstance(key, str) else {key[0]: word & 0xFFFF, key[1]: word >> 16}
        return found

    @property
    def fields(self) -> dict[str, int]:
        """Each named bit field. Those of a register that the task leaves out have its default, if that is known."""
        return self._values().named()

    @property
    def operation(self) -> Operation:
        from e5tools.hwx.operations import operation_of

        return operation_of(self, self._values())

    def _written(self) -> dict[int, int]:
        return {at: word for packet in self.packets for at, word in zip(packet.addresses, packet.values, strict=True)}

    def _values(self) -> Values:
        return Values(self._scope.registers, self._written())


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
