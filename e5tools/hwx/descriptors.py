"""A task as it is stored: its register writes, and the buffers that its slots lead to."""

from __future__ import annotations

import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from e5tools.core.display import Result
from e5tools.core.files import Buffer
from e5tools.core.frozen import NOT_IN_JSON
from e5tools.hwx.registers import RegisterMap, Values, unnamed_register
from e5tools.hwx.specs import Generation

CONSTANTS_SLOT, SCRATCH_SLOT, FIRST_PORT_SLOT = 1, 3, 4
TABLE_SIZE = 128
_CORES = 16


@dataclass(frozen=True, slots=True)
class Port(Result):
    name: str
    """The name of its symbol. From compiler 5 on, this lacks the `@output` that `port_name` keeps."""
    direction: str
    dtype: str | None
    shape: tuple[int, ...]
    """The shape and the strides are in the order N, C, H, W."""
    strides: tuple[int, ...]
    size: int
    port_name: str
    procedure: str
    address: int | None
    slot: int | None
    """The base-address slot through which tasks reach it."""


class Packet(NamedTuple):
    offset: int
    addresses: Sequence[int]
    values: tuple[int, ...]


class Procedure:
    """What the tasks of one procedure share: their chip's registers, and what their slots lead to.

    It is not a dataclass, because pandas would then copy all of it for each task in a DataFrame.
    """

    def __init__(
        self, name: str, data: Buffer, generation: Generation, registers: RegisterMap, ports: Mapping[int, Port],
        stored: Mapping[int, range], scratch_size: int | None = None,
    ) -> None:  # fmt: skip
        self.name, self.data, self.generation, self.registers = name, data, generation, registers
        self.ports = ports
        """The port in each slot that has one."""
        self.stored = stored
        """For each slot of constants, the bytes of the file from its base to the end of that section."""
        self.scratch_size = scratch_size

    def slot_of_packet(self, packet: Packet) -> int | None:
        """From H14 on, a packet may name a slot. Its values are then offsets into that slot."""
        head: int = struct.unpack_from("<I", self.data, packet.offset)[0]
        return head >> 23 & 0x3F if not self.generation.chained and head >> 29 & 0b101 == 1 else None

    def slot_of_register(self, packets: Sequence[Packet], name: str) -> int | None:
        found = self.registers.fields.get(name)
        return next((self.slot_of_packet(p) for p in reversed(packets) if found and found.address in p.addresses), None)

    def __getstate__(self) -> dict[str, Any]:
        """Copy a mapped file's bytes, so that a task can be pickled."""
        return {**vars(self), "data": self.data[:]}

    def __deepcopy__(self, memo: object) -> Procedure:
        return self


@dataclass(frozen=True, slots=True)
class Descriptor(Result):
    """The words of one task."""

    index: int
    offset: int
    size: int
    verified: bool
    """Whether whole files of its chip have been checked. That is so only for H13."""
    header: tuple[int, ...]
    slots: Mapping[str, int]
    """The slot of each of `source`, `second_source`, `destination` and `scratch` that the task names."""
    problem: str | None
    """Why its packets stop short, if they do."""
    packets: tuple[Packet, ...] = field(repr=False, metadata=NOT_IN_JSON)
    procedure: Procedure = field(repr=False, compare=False, metadata=NOT_IN_JSON)

    @property
    def values(self) -> Values:
        """Its registers, to be read by the name of a field. They are gathered anew on each call."""
        written = {at: word for p in self.packets for at, word in zip(p.addresses, p.values, strict=True)}
        return Values(self.procedure.registers, written)

    @property
    def registers(self) -> dict[str, int]:
        """The last word written to each register, by the register's name, or as `reg_0x<address>` if it has none."""
        known, written = self.procedure.registers.at, self.values.written
        return {known[at].name if at in known else unnamed_register(at): word for at, word in written.items()}

    @property
    def fields(self) -> dict[str, int]:
        """Each named bit field. Those of a register that the task leaves out have its default, if that is known."""
        return self.values.named()


class Share(NamedTuple):
    """One core's part of a task's weights."""

    core: int
    offset: int
    """Its offset in the kernel's slot."""
    size: int


def shares_of(values: Values) -> list[Share]:
    if not values.get("kernel_dma_enable"):
        return []
    base = values.get("kernel_base") or 0
    return [
        Share(core, base + (values.get(f"kernel_offset[{core}]") or 0), values.get(f"kernel_size[{core}]") or 0)
        for core in range(_CORES)
        if values.get(f"kernel_enable[{core}]")
    ]


def kernel_slot(task: Descriptor, base: str = "kernel_base") -> int:
    """Weights that are computed at run time lie in another slot than the constants'."""
    if task.procedure.generation.chained:
        return task.header[9] & 0x1F if task.header[9] & 0x20 else CONSTANTS_SLOT
    return task.procedure.slot_of_register(task.packets, base) or CONSTANTS_SLOT


def stored_bytes(task: Descriptor, slot: int, offset: int, size: int) -> range | None:
    """Where the file holds these bytes of a slot, or None unless it holds them all."""
    found = task.procedure.stored.get(slot, range(0))[offset : offset + size]
    return found if len(found) == size else None


def table_in_shares(values: Values) -> bool:
    """Whether each share starts with the activation table."""
    return values.label("nonlinear_mode") == "table" and not values.get("table_enable")


def table_place(task: Descriptor, values: Values) -> range | None:
    if table_in_shares(values):
        shares = shares_of(values)
        return stored_bytes(task, kernel_slot(task), shares[0].offset, TABLE_SIZE) if shares else None
    # On H14 both registers hold the same offset, and they are not added.
    offset = values.get("table_base") or values.get("table_offset") or 0
    return stored_bytes(task, kernel_slot(task, "table_base"), offset, TABLE_SIZE)


def table_bytes(task: Descriptor, values: Values) -> bytes | None:
    place = table_place(task, values)
    return task.procedure.data[place.start : place.stop] if place else None
