"""What each byte of an HWX is for. Fields are named after ports and sections, not after their positions,
so that a field has the same path in two files."""

from __future__ import annotations

import functools
import re
import struct
from collections import Counter
from collections.abc import Iterator
from itertools import chain
from typing import Any, NamedTuple

from e5tools.core.files import Buffer
from e5tools.core.regions import Bits, Region, is_zero, tile
from e5tools.core.standing import is_certain
from e5tools.hwx import specs
from e5tools.hwx.container import Container, LoadCommand, Part, Text, size_of, text_of
from e5tools.hwx.program import HwxProgram, Task
from e5tools.hwx.reader import KERNEL_NAME
from e5tools.hwx.registers import Register, unnamed_register

_WORD_NOT_ZERO = re.compile(rb"(?:\0{4})*+(?!\0{4})(.{1,4})", re.DOTALL)
_PRINTABLE = re.compile(rb"(?:[ -~]|[\xc2-\xf4][\x80-\xbf]{1,3}){8,}+")
_LISTED_WORDS = 4096
_UNNAMED_BITS = {key: Bits((), count) for key, count in specs.UNNAMED_HEADER_BITS.items()}


class Owner(NamedTuple):
    """What a region belongs to."""

    path: str
    """A path such as `ports[x]`, `header` or `stabs[x]#2`."""
    group: str
    label: str | None = None
    """The text between the path's brackets."""


class Member(NamedTuple):
    owner: Owner
    step: str
    """The rest of the region's path."""
    key: str
    """The name of its field in the spec. A word with no name has `unknown`, and a run of bytes has `content`."""
    region: Region


def member(owner: Owner, step: str, key: str, at: int, size: int, kind: str, value: object = None) -> Member:
    return Member(owner, step, key, Region(at, size, kind, owner.path + step, value))


def container_members(container: Container, program: HwxProgram) -> Iterator[Member]:
    """The members of everything in the file but the tasks."""
    return _Walk(container, program).members()


def unknown_members(data: Buffer, owner: Owner, start: int, end: int, base: int) -> Iterator[Member]:
    """Members for bytes whose meaning is unknown. The offsets in their names count from `base`.

    A path is given as text: as numbers, a user's name in it would slip past redaction.
    """
    at = start
    for path in _PRINTABLE.finditer(data[start:end]):
        if b"/" in path[0]:
            place = start + path.start()
            yield from _words(data, owner, at, place, base)
            yield member(owner, f".text_{place - base:#x}", "unknown", place, len(path[0]), "unknown", text_of(path[0]))
            at = start + path.end()
    yield from _words(data, owner, at, end, base)


def _words(data: Buffer, owner: Owner, start: int, end: int, base: int) -> Iterator[Member]:
    """Each word that is not zero gets a name, so that a diff can point at it."""
    content, at = data[start:end], 0
    while len(content) <= 4 * _LISTED_WORDS and (word := _WORD_NOT_ZERO.match(content, at)):
        place, value = start + word.start(1), int.from_bytes(word[1], "little")
        yield member(owner, "", "unknown", start + at, word.start(1) - at, "unknown")
        yield member(owner, f".word_{place - base:#x}", "unknown", place, len(word[1]), "unknown", value)
        at = word.end()
    yield member(owner, "", "unknown", start + at, end - start - at, "unknown")


@functools.cache
def fields_of_spec(spec: Any) -> list[tuple[str, int, int]]:
    """Each field's name, offset and size."""
    fields, at = [], 0
    for item in spec.subcons:
        fields.append((item.name, at, item.sizeof()))
        at += item.sizeof()
    return fields


class _Walk:
    def __init__(self, container: Container, program: HwxProgram) -> None:
        self._container = container
        self._program = program
        self._data = container.data
        self._used: Counter[str] = Counter()
        self._windows = {c.parts[0].values.address: c.texts["name"].text for c in container.of_kind("window")}

    def members(self) -> Iterator[Member]:
        yield from self._part(self._owner("header"), self._container.header, 0)
        for command in self._container.commands:
            yield from self._command(command)
        yield from self._symbols()
        for index, (relocation, _) in enumerate(self._container.relocations):
            yield from self._part(self._owner("relocations", str(index)), relocation, relocation.offset)
        for index, kernel in enumerate(self._program.kernels):
            yield member(Owner(f"kernels[{index}]", "kernels"), ".data", "content", kernel.offset, kernel.size, "bytes")
        yield from self._contents()

    def _contents(self) -> Iterator[Member]:
        first_kernel = min((kernel.offset for kernel in self._program.kernels), default=len(self._data))
        for segment in self._program.segments:
            for section in (item for item in segment.sections if item.offset and item.name != "__text"):
                start, end = section.offset, section.offset + section.size
                end = first_kernel if start <= first_kernel < end else end
                if section.name == "__const" or segment.name.startswith("__KERN"):
                    # A program without weights or tables has a page of zeros in their place.
                    is_filler = (
                        end - start == specs.PAGE and not self._program.kernels and is_zero(self._data, start, end)
                    )
                    yield member(
                        self._owner("constants"), "", "content", start, end - start, "padding" if is_filler else "bytes"
                    )
                else:
                    yield member(
                        self._owner("sections", section.name), ".content", "content", start, end - start, "unknown"
                    )

    def _owner(self, group: str, label: str | None = None) -> Owner:
        path = group if label is None else f"{group}[{label}]"
        path = path if len(path) < 300 else f"{path[:298]}…]"
        self._used[path] += 1
        return Owner(path if self._used[path] == 1 else f"{path}#{self._used[path]}", group, label)

    def _part(self, owner: Owner, part: Part, base: int, inner: str = "") -> Iterator[Member]:
        for key, offset, size in fields_of_spec(part.spec):
            at, value, step = part.offset + offset, part.values[key], f"{inner}.{key}"
            if key.startswith("unknown"):
                yield from unknown_members(self._data, owner, at, at + size, base)
            elif isinstance(value, bytes):
                yield member(owner, step, key, at, size, "string", text_of(value))
            elif isinstance(value, list):
                width = size // len(value)
                used = len(value) if len(value) < 8 else -(-len(self._data[at : at + size].rstrip(b"\0")) // width)
                for index in range(used):
                    start = at + index * width
                    yield member(owner, f"{step}[{index}]", key, start, min(width, 8), "scalar", value[index])
                    if width > 8:
                        yield from unknown_members(self._data, owner, start + 8, start + width, base)
                yield member(owner, step, key, at + used * width, size - used * width, "padding")
            else:
                yield member(owner, step, key, at, size, "scalar", value)

    def _command(self, command: LoadCommand) -> Iterator[Member]:
        owner, base = self._command_owner(command), command.head.offset
        yield from self._part(owner, command.head, base)
        end = base + 8
        for part in command.parts:
            inner = f".sections[{text_of(part.values.sectname)}]" if part.spec is specs.SECTION else ""
            yield from self._part(owner, part, base, inner)
            end = part.offset + size_of(part.spec)
        if command.kind in ("program", "port"):
            yield from unknown_members(self._data, owner, end, base + 16 + 4 * command.parts[0].values.count, base)
        elif command.kind in ("unknown", "thread"):
            yield from unknown_members(self._data, owner, end, command.end, base)
        for key, text in command.texts.items():
            if command.kind == "banner":
                yield from self._banner(owner, text)
            else:
                yield member(owner, f".{key}", key, text.offset, text.size, "string", text.text)

    def _command_owner(self, command: LoadCommand) -> Owner:
        if command.kind == "segment":
            body = command.parts[0].values
            return self._owner("segments", self._windows.get(body.vmaddr) or text_of(body.segname))
        if command.kind in ("window", "port"):
            return self._owner(f"{command.kind}s", command.texts["name"].text)
        if command.kind == "thread":
            return self._owner("threads", f"flavor {command.parts[0].values.flavor}")
        if command.kind == "unknown":
            return self._owner("commands", f"{command.head.values.cmd:#x}")
        return self._owner(command.kind)

    def _banner(self, banner: Owner, whole: Text) -> Iterator[Member]:
        at = whole.offset
        for line in self._data[at : at + whole.size].splitlines(keepends=True):
            text = text_of(line).strip()
            owner = self._owner(banner.path, re.split(r"[\s=:]", text, maxsplit=1)[0])._replace(group="banner")
            yield member(owner, "", "line", at, len(line), "string", text)
            at += len(line)

    def _symbols(self) -> Iterator[Member]:
        kernels = 0
        for part, text in self._container.symbols:
            if KERNEL_NAME.match(text.text):
                owner, kernels = self._owner("kernels", str(kernels)), kernels + 1
            elif part.values.type == specs.DEFINED:
                owner = self._owner("symbols", text.text)
            else:
                owner = self._owner("stabs", text.text.partition(":t")[0])
            yield from self._part(owner, part, part.offset)
            yield member(owner, ".name", "name", text.offset, text.size, "string", text.text)


def hwx_regions(container: Container, program: HwxProgram) -> list[Region]:
    """Regions that cover each byte of the file once."""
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
    """A task's header, and the word that leads each packet. That has the key `slot_packet` if it names a slot."""
    owner, data, generation = task_owner(task), task.procedure.data, task.procedure.generation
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
        key = "packet" if task.procedure.slot_of_packet(packet) is None else "slot_packet"
        head = struct.unpack_from("<I", data, packet.offset)[0]
        bits = _packet_bits(len(packet.values))
        yield Member(
            owner, step, key, Region(packet.offset, 4, "length", owner.path + step, head, None, guess, None, bits)
        )


@functools.cache
def _packet_bits(words: int) -> Bits:
    """The field that is shown for a packet's first word: how many words follow it."""
    return Bits((("words", words, None),), 0)


def writes_of(task: Task) -> Iterator[tuple[int, int, int, str]]:
    """For each word that a task writes: its offset, its register's address, its value, and `#2` if it is a repeat."""
    uses: dict[int, int] = {}
    for packet in task.packets:
        for place, (address, word) in enumerate(zip(packet.addresses, packet.values, strict=True), 1):
            yield packet.offset + 4 * place, address, word, _repeat(uses, address)


def _repeat(uses: dict[int, int], address: int) -> str:
    uses[address] = count = uses.get(address, 0) + 1
    return f"#{count}" if count > 1 else ""


def _task_regions(task: Task) -> Iterator[Region]:
    yield from (item.region for item in framing_members(task))
    path, registers = task_owner(task).path, task.procedure.registers.at
    guess, end = not is_certain(task.procedure.generation.tasks), task.offset + 4 * len(task.header)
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
    """Split a word into halves if each is a field. A part has its name, first byte, size, value and bit fields."""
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
        untested = tuple((field.name, field.standing) for field in own if not is_certain(field.standing))
        bits = Bits(values, unnamed, untested)
        parts.append((name, start, size, value, bits if any(bits) else None))
    return parts
