"""What each byte of an HWX is for. Fields are named after ports and sections, not after their positions,
so that a field has the same path in two files."""

from __future__ import annotations

import functools
import re
import struct
from collections import Counter
from collections.abc import Iterator
from typing import Any

from e5tools.hwx import registers, specs
from e5tools.hwx.container import Container, LoadCommand, Part, size_of, text_of
from e5tools.hwx.model import HwxProgram, Task
from e5tools.hwx.reader import KERNEL_NAME
from e5tools.regions import Region, tile

_WORD_NOT_ZERO = re.compile(rb"(?:\0{4})*+(?!\0{4})(.{1,4})", re.DOTALL)
_PRINTABLE = re.compile(rb"(?:[ -~]|[\xc2-\xf4][\x80-\xbf]{1,3}){8,}+")
_LISTED_WORDS = 4096


def hwx_regions(container: Container, program: HwxProgram) -> list[Region]:
    """Regions that tile the file."""
    data = container.data
    damage = [
        Region(min(error.offset or 0, len(data) - 1), 4, "damage", error.field or "file", damage=error.message)
        for error in container.damage
    ]
    return tile([*damage, *_Walk(container, program).regions()], data, specs.PAGE)


@functools.cache
def _fields(spec: Any) -> list[tuple[str, int, int]]:
    """Each field of a spec: its name, offset and size."""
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

    def regions(self) -> Iterator[Region]:
        yield from self._part("header", self._container.header, 0)
        for command in self._container.commands:
            yield from self._command(command)
        yield from self._symbols()
        for index, (relocation, _) in enumerate(self._container.relocations):
            yield from self._part(f"relocations[{index}]", relocation, relocation.offset)
        for task in self._program.tasks:
            yield from self._task(task)
        for index, kernel in enumerate(self._program.kernels):
            yield Region(kernel.offset, kernel.size, "bytes", f"kernels[{index}].data")
        first_kernel = min((kernel.offset for kernel in self._program.kernels), default=len(self._data))
        for segment in self._program.segments:
            for section in segment.sections:
                if section.offset and section.name != "__text":
                    end = section.offset + section.size
                    end = first_kernel if section.offset <= first_kernel < end else end
                    known = section.name == "__const" or segment.name.startswith("__KERN")
                    name = self._unique("constants" if known else f"sections[{section.name}].content")
                    yield Region(section.offset, end - section.offset, "bytes" if known else "unknown", name)

    def _unique(self, name: str) -> str:
        name = name if len(name) < 300 else f"{name[:298]}…]"
        self._used[name] += 1
        return name if self._used[name] == 1 else f"{name}#{self._used[name]}"

    def _part(self, name: str, part: Part, base: int) -> Iterator[Region]:
        """`base` is where the offsets in the names of unknown words count from."""
        for key, offset, size in _fields(part.spec):
            at, value = part.offset + offset, part.values[key]
            if key.startswith("unknown"):
                yield from self._unknown(name, at, at + size, base)
            elif isinstance(value, bytes):
                yield Region(at, size, "string", f"{name}.{key}", text_of(value))
            elif isinstance(value, list):
                width = size // len(value)
                used = len(value) if len(value) < 8 else -(-len(self._data[at : at + size].rstrip(b"\0")) // width)
                for index in range(used):
                    yield Region(at + index * width, width, "scalar", f"{name}.{key}[{index}]", value[index])
                yield Region(at + used * width, size - used * width, "padding", f"{name}.{key}")
            else:
                yield Region(at, size, "scalar", f"{name}.{key}", value)

    def _unknown(self, name: str, start: int, end: int, base: int) -> Iterator[Region]:
        """A path is given as text: as numbers, a user's name in it would slip past redaction."""
        at = start
        for path in _PRINTABLE.finditer(self._data[start:end]):
            if b"/" in path[0]:
                place = start + path.start()
                yield from self._words(name, at, place, base)
                yield Region(place, len(path[0]), "unknown", f"{name}.text_{place - base:#x}", text_of(path[0]))
                at = start + path.end()
        yield from self._words(name, at, end, base)

    def _words(self, name: str, start: int, end: int, base: int) -> Iterator[Region]:
        """Each word that is not zero gets a name, so that a diff can point at it."""
        content, at = self._data[start:end], 0
        while len(content) <= 4 * _LISTED_WORDS and (word := _WORD_NOT_ZERO.match(content, at)):
            place, value = start + word.start(1), int.from_bytes(word[1], "little")
            yield Region(start + at, word.start(1) - at, "unknown", name)
            yield Region(place, len(word[1]), "unknown", f"{name}.word_{place - base:#x}", value)
            at = word.end()
        yield Region(start + at, end - start - at, "unknown", name)

    def _command(self, command: LoadCommand) -> Iterator[Region]:
        name, base = self._unique(self._command_name(command)), command.head.offset
        yield from self._part(name, command.head, base)
        end = base + 8
        for part in command.parts:
            inner = f".sections[{text_of(part.values.sectname)}]" if part.spec is specs.SECTION else ""
            yield from self._part(name + inner, part, base)
            end = part.offset + size_of(part.spec)
        if command.kind in ("program", "port"):
            yield from self._unknown(name, end, base + 16 + 4 * command.parts[0].values.count, base)
        elif command.kind in ("unknown", "thread"):
            yield from self._unknown(name, end, command.end, base)
        for key, text in command.texts.items():
            if command.kind == "banner":
                yield from self._banner(name, text.offset, text.size)
            else:
                yield Region(text.offset, text.size, "string", f"{name}.{key}", text.text)

    def _command_name(self, command: LoadCommand) -> str:
        if command.kind == "segment":
            body = command.parts[0].values
            return f"segments[{self._windows.get(body.vmaddr) or text_of(body.segname)}]"
        if command.kind in ("window", "port"):
            return f"{command.kind}s[{command.texts['name'].text}]"
        if command.kind == "thread":
            return f"threads[flavor {command.parts[0].values.flavor}]"
        return f"commands[{command.head.values.cmd:#x}]" if command.kind == "unknown" else command.kind

    def _banner(self, name: str, at: int, size: int) -> Iterator[Region]:
        for line in self._data[at : at + size].splitlines(keepends=True):
            text = text_of(line).strip()
            key = re.split(r"[\s=:]", text, maxsplit=1)[0]
            yield Region(at, len(line), "string", self._unique(f"{name}[{key}]"), text)
            at += len(line)

    def _symbols(self) -> Iterator[Region]:
        kernels = 0
        for part, text in self._container.symbols:
            if KERNEL_NAME.match(text.text):
                name, kernels = f"kernels[{kernels}]", kernels + 1
            elif part.values.type == specs.DEFINED:
                name = self._unique(f"symbols[{text.text}]")
            else:
                name = self._unique(f"stabs[{text.text.partition(':t')[0]}]")
            yield from self._part(name, part, part.offset)
            yield Region(text.offset, text.size, "string", f"{name}.name", text.text)

    def _task(self, task: Task) -> Iterator[Region]:
        name, names = f"tasks[{task.index}]", registers.names_for(task.subtype)
        end = task.offset + 4 * len(task.header)
        if task.subtype <= specs.H13:
            header = self._container.read(specs.H13_TASK_HEADER, task.offset, end, name)
            yield from self._part(name, header, task.offset)
        else:
            yield Region(task.offset, 4, "scalar", f"{name}.length", task.header[0], guess=True)
            yield from self._unknown(name, task.offset + 4, end, task.offset)
        written: Counter[int] = Counter()
        for packet in task.packets:
            head = struct.unpack_from("<I", self._data, packet.offset)[0]
            label = f"{name}.packets[{packet.addresses[0]:#x}]"
            yield Region(packet.offset, 4, "length", label, head, guess=not task.verified)
            end = packet.offset + 4
            for address, value in zip(packet.addresses, packet.values, strict=True):
                written[address] += 1
                again = f"#{written[address]}" if written[address] > 1 else ""
                for key, shift, width, part in registers.fields(names, address, value):
                    yield Region(end + shift, width, "scalar", f"{name}.{key}{again}", part, guess=not task.verified)
                end += 4
        damage = task.problem if task.verified else None
        yield Region(end, task.offset + task.size - end if task.problem else 0, "unknown", name, damage=damage)
