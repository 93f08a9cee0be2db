"""The regions of the tasks: header words, packets and registers. With the container's, they tile the file."""

from __future__ import annotations

import functools
import struct
from collections.abc import Iterator
from itertools import chain

from e5tools.core.regions import Bits, Region, tile
from e5tools.core.standing import is_certain
from e5tools.hwx import specs
from e5tools.hwx.container import Container
from e5tools.hwx.model import HwxProgram, Task
from e5tools.hwx.regions import Member, Owner, container_members, fields_of_spec, unknown_members
from e5tools.hwx.registers import Register, unnamed_register
from e5tools.hwx.tasks import slot_of_packet

_UNNAMED_BITS = {key: Bits((), count) for key, count in specs.UNNAMED_HEADER_BITS.items()}


def hwx_regions(container: Container, program: HwxProgram) -> list[Region]:
    """Regions that tile the file."""
    data = container.data
    damage = (
        Region(min(error.offset or 0, len(data) - 1), 4, "damage", error.field or "file", damage=error.message)
        for error in container.damage
    )
    outer = (item.region for item in container_members(container, program))
    return tile(chain(damage, outer, *map(_task_regions, program.tasks)), data, specs.PAGE)


def task_owner(task: Task) -> Owner:
    return Owner(f"tasks[{task.index}]", "tasks", str(task.index))


def framing_members(task: Task) -> Iterator[Member]:
    """A task's header, and the word that leads each packet: its key is `packet`, or `slot_packet` if it names one."""
    owner, data, generation = task_owner(task), task._scope.data, task._scope.generation
    guess, end = not is_certain(generation.tasks), task.offset
    for key, offset, size in fields_of_spec(specs.H13_TASK_HEADER if generation.chained else specs.H14_TASK_HEADER):
        at, end = task.offset + offset, task.offset + offset + size
        if key == "unknown":
            yield from unknown_members(data, owner, at, end, task.offset)
        else:
            value, bits = int.from_bytes(data[at:end], "little"), _UNNAMED_BITS.get(key)
            yield Member(
                owner, f".{key}", key, Region(at, size, "scalar", f"{owner.path}.{key}", value, None, guess, None, bits)
            )
    if end < task.offset + 4 * len(task.header):
        yield from unknown_members(data, owner, end, task.offset + 4 * len(task.header), task.offset)
    uses: dict[int, int] = {}
    for packet in task.packets:
        step = f".packets[{packet.addresses[0]:#x}]{_repeat(uses, packet.addresses[0])}"
        key = "packet" if generation.chained or slot_of_packet(data, packet) is None else "slot_packet"
        head = struct.unpack_from("<I", data, packet.offset)[0]
        yield Member(owner, step, key, Region(packet.offset, 4, "length", owner.path + step, head, None, guess))


def writes_of(task: Task) -> Iterator[tuple[int, int, int, str]]:
    """Each word written: its offset, its register's address, its value, and `#2` for a second write."""
    uses: dict[int, int] = {}
    for packet in task.packets:
        for place, (address, word) in enumerate(zip(packet.addresses, packet.values, strict=True), 1):
            yield packet.offset + 4 * place, address, word, _repeat(uses, address)


def _repeat(uses: dict[int, int], address: int) -> str:
    uses[address] = count = uses.get(address, 0) + 1
    return f"#{count}" if count > 1 else ""


def _task_regions(task: Task) -> Iterator[Region]:
    yield from (item.region for item in framing_members(task))
    path, registers = task_owner(task).path, task._scope.registers.at
    guess, end = not is_certain(task._scope.generation.tasks), task.offset + 4 * len(task.header)
    for at, address, word, again in writes_of(task):
        end = at + 4
        if address not in registers:
            yield Region(at, 4, "unknown", f"{path}.{unnamed_register(address)}{again}", word)
            continue
        for name, start, size, value, bits in _parts(registers[address], word):
            yield Region(at + start, size, "scalar", f"{path}.{name}{again}", value, None, guess, None, bits)
    if task.problem:
        yield Region(
            end, task.offset + task.size - end, "unknown", path, damage=task.problem if task.verified else None
        )


@functools.lru_cache(maxsize=1 << 12)
def _parts(register: Register, word: int) -> list[tuple[str, int, int, int, Bits | None]]:
    """The word, or its halves where each is a field: their names, first bytes, sizes, values and bits."""
    fields = register.fields
    if [field.low for field in fields] == [0, 16]:
        halves = [(fields[half].name, 2 * half, 2, fields[half : half + 1]) for half in (0, 1)]
    else:
        halves = [(register.name, 0, 4, fields)]
    parts = []
    for name, start, size, own in halves:
        value = word >> 8 * start & (1 << 8 * size) - 1
        values = tuple((field.name, field.read(word), field.label(field.read(word))) for field in own)
        unnamed = 8 * size - sum(field.width for field in own)
        values = () if values == ((name, value, None),) else values
        parts.append((name, start, size, value, Bits(values, unnamed) if values or unnamed else None))
    return parts
