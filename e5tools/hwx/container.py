"""The container of an HWX: header, load commands, symbols and relocations, each with its place."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from e5tools.core.errors import FormatError, LimitError
from e5tools.core.files import MIB, Buffer
from e5tools.core.standing import is_certain
from e5tools.hwx import specs
from e5tools.hwx.specs import generation_of

MAX_COMMANDS = 100_000
MAX_ENTRIES = 1_000_000
"""The most sections, symbols, relocations or tasks that a file may have."""
MAX_TEXT = 256 * MIB
"""The most bytes that all load commands may take together, and likewise all names."""


class Part(NamedTuple):
    """The values that one Construct spec read at one offset."""

    offset: int
    spec: Any
    values: Any


class Text(NamedTuple):
    offset: int
    size: int
    text: str


@dataclass
class LoadCommand:
    head: Part
    kind: str = "unknown"
    """`segment`, `window`, `program`, `port`, `thread`, `banner`, `note`, `symtab` or `unknown`."""
    parts: list[Part] = field(default_factory=list)
    """Its body, followed by a segment's sections or a thread's state."""
    texts: dict[str, Text] = field(default_factory=dict)

    @property
    def end(self) -> int:
        return int(self.head.offset + self.head.values.cmdsize)


@functools.cache
def size_of(spec: Any) -> int:
    return int(spec.sizeof())


def text_of(raw: bytes) -> str:
    return raw.partition(b"\0")[0].decode("utf-8", "surrogateescape")


class Container:
    """Reads the container. With `tolerant`, what cannot be read goes into `damage` and the rest is still read."""

    def __init__(self, data: Buffer, *, tolerant: bool = False) -> None:
        self.data = data
        self.commands: list[LoadCommand] = []
        self.symbols: list[tuple[Part, Text]] = []
        self.relocations: list[tuple[Part, Part]] = []
        """Each relocation with the section that it belongs to."""
        self.damage: list[FormatError] = []
        self.doubts: list[str] = []
        self._tolerant = tolerant
        self._text_left = MAX_TEXT
        self.header = self.read(specs.HEADER, 0, len(data), "header")
        self.subtype: int = self.header.values.cpusubtype
        self.generation = generation_of(self.subtype)
        self.verified = is_certain(self.generation.container)
        """Whether real files of this chip have been checked. Only then does a departure from them count as damage."""
        with self.attempt():
            if data[:4] != specs.MAGIC:
                raise FormatError(f"not an HWX: expected {specs.MAGIC.hex()}, found {data[:4].hex()}", offset=0)
        with self.attempt():
            self._read_commands()
        for command in self.of_kind("symtab")[:1]:
            with self.attempt():
                self._read_symbols(command.parts[0])
        for section in self.sections():
            with self.attempt():
                self._read_relocations(section)

    @contextmanager
    def attempt(self) -> Iterator[None]:
        try:
            yield
        except FormatError as error:
            if not self._tolerant:
                raise
            self.damage.append(error)

    def of_kind(self, kind: str) -> list[LoadCommand]:
        return [command for command in self.commands if command.kind == kind]

    def sections(self) -> list[Part]:
        return [section for command in self.of_kind("segment") for section in command.parts[1:]]

    def read(self, spec: Any, at: int, limit: int, what: str) -> Part:
        end, limit = at + size_of(spec), min(limit, len(self.data))
        if end > limit:
            message = f"expected {end - at} bytes, found {max(limit - at, 0)}"
            raise FormatError(message, offset=min(at, len(self.data)), field=what)
        return Part(at, spec, spec.parse(self.data[at:end]))

    def _within_file(self, start: int, size: int, source: int, what: str) -> None:
        if size and start + size > len(self.data):
            message = f"expected {size:#x} bytes at {start:#x}, but the file ends at {len(self.data):#x}"
            raise FormatError(message, offset=source, field=what)

    def _text(self, at: int, start: int, limit: int, source: int, what: str) -> Text:
        """The string at `at`, which must lie from `start` to `limit`."""
        end = self.data.find(b"\0", at, limit) if start <= at < limit else -1
        if end < 0:
            message = f"expected a string between {start:#x} and {limit:#x}, found none at {at:#x}"
            self._text_left -= max(limit - at, 0) if start <= at else 0
            raise FormatError(message, offset=source, field=what)
        self._text_left -= end - at
        if self._text_left < 0:
            raise LimitError(f"its names come to over {MAX_TEXT // MIB} MiB", offset=source)
        return Text(at, end + 1 - at, text_of(self.data[at:end]))

    def _read_commands(self) -> None:
        header = self.header.values
        if header.ncmds > MAX_COMMANDS or header.sizeofcmds > MAX_TEXT:
            message = f"expected at most {MAX_COMMANDS:,} load commands in {MAX_TEXT // MIB} MiB"
            raise FormatError(f"{message}, found {header.ncmds:,} in {header.sizeofcmds:,} bytes", offset=16)
        at = size_of(specs.HEADER)
        limit = at + header.sizeofcmds
        for index in range(header.ncmds):
            what = f"commands[{index}]"
            command = LoadCommand(self.read(specs.COMMAND, at, limit, what))
            if not at + 8 <= command.end <= min(limit, len(self.data)):
                room = min(limit, len(self.data)) - at
                message = f"expected a size of 8 to {room} bytes, found {command.end - at}"
                raise FormatError(message, offset=at + 4, field=what)
            self.commands.append(command)
            with self.attempt():
                self._read_command(command, what)
            at = command.end
        if at != limit:
            message = f"expected {at - size_of(specs.HEADER)}, the sum of the commands, found {header.sizeofcmds}"
            raise FormatError(message, offset=20, field="header.sizeofcmds")

    def _read_command(self, command: LoadCommand, what: str) -> None:
        cmd, start, end = command.head.values.cmd, command.head.offset, command.end
        if cmd == specs.SEGMENT:
            self._read_segment(command, what)
        elif cmd == specs.THREAD:
            self._read_thread(command, what)
        elif cmd in specs.WINDOWS:
            window = self.read(specs.WINDOWS[cmd], start + 8, end, what)
            name = self._text(start + window.values.name_offset, start + 8, end, window.offset, what)
            command.kind, command.parts, command.texts = "window", [window], {"name": name}
        elif cmd == specs.BANNER:
            raw = self.data[start + 8 : end].partition(b"\0")[0]
            command.kind, command.texts = "banner", {"text": Text(start + 8, len(raw), text_of(raw))}
        elif cmd in (specs.NOTE, specs.SYMTAB):
            kind, spec = ("note", specs.NOTE_COMMAND) if cmd == specs.NOTE else ("symtab", specs.SYMTAB_COMMAND)
            command.parts = [self.read(spec, start + 8, end, what)]
            command.kind = kind

    def _read_segment(self, command: LoadCommand, what: str) -> None:
        body = self.read(specs.SEGMENT_COMMAND, command.head.offset + 8, command.end, what)
        command.kind, command.parts = "segment", [body]
        what = f"segments[{text_of(body.values.segname)}]"
        with self.attempt():
            self._within_file(body.values.fileoff, body.values.filesize, body.offset + 32, what)
        first = body.offset + size_of(specs.SEGMENT_COMMAND)
        for index in range(body.values.nsects):
            section = self.read(specs.SECTION, first + index * size_of(specs.SECTION), command.end, what)
            command.parts.append(section)
            if section.values.offset:
                with self.attempt():
                    self._within_file(section.values.offset, section.values.size, section.offset + 40, what)

    def _read_thread(self, command: LoadCommand, what: str) -> None:
        start, end = command.head.offset, command.end
        thread = self.read(specs.THREAD_COMMAND, start + 8, end, what)
        command.kind, command.parts = "thread", [thread]
        layouts = {
            specs.PROGRAM_FLAVOR: ("program", specs.PROGRAM_STATE),
            specs.PORT_FLAVOR: ("port", specs.PORT_STATE),
        }
        if not self.generation.chained:
            layouts[specs.H14_PROGRAM_FLAVOR] = "program", specs.H14_PROGRAM_STATE
        if thread.values.flavor not in layouts:
            return
        kind, spec = layouts[thread.values.flavor]
        strings = start + 16 + 4 * thread.values.count
        try:
            if strings > end:
                message = f"expected at most {(end - start - 16) // 4} words of state, found {thread.values.count}"
                raise FormatError(message, offset=start + 12, field=what)
            state = self.read(spec, start + 16, strings, what)
            texts = {
                name: self._text(start + state.values[f"{name}_offset"], strings, end, state.offset, f"{what}.{name}")
                for name in (("procedure", "port_name", "name") if kind == "port" else ("procedure",))
            }
        except FormatError as error:
            if self.verified:
                raise
            self.doubts.append(f"a {kind} thread does not have the known layout, and is left unread ({error.detail})")
            return
        command.kind, command.texts = kind, texts
        command.parts.append(state)

    def _read_symbols(self, symtab: Part) -> None:
        table, size = symtab.values, size_of(specs.SYMBOL)
        self._within_file(table.symoff, table.nsyms * size, symtab.offset, "symtab.symoff")
        self._within_file(table.stroff, table.strsize, symtab.offset + 8, "symtab.stroff")
        if table.nsyms > MAX_ENTRIES:
            raise LimitError(f"{table.nsyms:,} symbols is over the limit of {MAX_ENTRIES:,}", offset=symtab.offset)
        for index in range(table.nsyms):
            what = f"symbols[{index}]"
            symbol = self.read(specs.SYMBOL, table.symoff + index * size, len(self.data), what)
            name = Text(table.stroff, 0, "")
            if symbol.values.strx:
                limit = table.stroff + table.strsize
                name = self._text(table.stroff + symbol.values.strx, table.stroff, limit, symbol.offset, what)
            self.symbols.append((symbol, name))

    def _read_relocations(self, section: Part) -> None:
        values, size = section.values, size_of(specs.RELOCATION)
        what = f"sections[{text_of(values.sectname)}].relocations"
        self._within_file(values.reloff, values.nreloc * size, section.offset + 56, what)
        limit = min(MAX_ENTRIES, len(self.data) // size)
        if len(self.relocations) + values.nreloc > limit:
            raise LimitError(f"it has over {limit:,} relocations, the limit for its size", offset=section.offset + 60)
        for index in range(values.nreloc):
            relocation = self.read(specs.RELOCATION, values.reloff + index * size, len(self.data), what)
            self.relocations.append((relocation, section))
