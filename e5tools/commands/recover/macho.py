"""The code, constants and function names of an ARM64 Mach-O.

macholib supplies the layouts. Its loader is not used: it wants a path, reads every section, and takes
a short read for the end of the data.
"""

from __future__ import annotations

import struct
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

from macholib import mach_o

from e5tools.commands.recover.container import Slice, arm64_slice
from e5tools.core.errors import E5Error, FormatError
from e5tools.core.files import Buffer

_SYMBOL = struct.Struct("<IBBHQ")
_DEBUG_ENTRY, _TYPE_MASK, _IN_SECTION, _EXTERNAL = 0xE0, 0x0E, 0x0E, 0x01
_HOLDS_INSTRUCTIONS, _SECTION_TYPE, _STUBS = 0x80000400, 0xFF, 0x08
_EXECUTABLE = 4
_LONGEST_NAME = 1 << 14
_UNUSABLE_TYPES = {
    0x1: "this is an object file, whose calls are unresolved; link it into a library first",
    0x9: "this is a stub library, which holds no code; use the library itself",
    0xA: "this is a debug-symbol file (dSYM), which holds no code; use the library itself",
}


class _Range(NamedTuple):
    address: int
    size: int
    offset: int


class Image:
    """One architecture of a library, checked against the file's size when it is opened."""

    def __init__(self, data: Buffer, architecture: str | None = None) -> None:
        self._file: Slice = arm64_slice(data, architecture)
        self.architecture = self._file.architecture
        self.functions: dict[int, list[str]] = {}
        """The symbols in code by address, as the linker spells them. Folded functions share an address."""
        self.has_local_symbols = False
        self._segments: list[_Range] = []
        self._code: list[_Range] = []
        self._stub_sections: list[Any] = []
        self._stubs: dict[int, str] = {}
        self._symbols = self._strings = self._indirect = self._starts = b""
        self._symbols_offset = 0
        self._read_commands()
        self._read_symbols()

    def code(self, address: int, size: int) -> bytes:
        """Up to `size` bytes of instructions; none where `address` is not in code."""
        return self._bytes_in(self._code, address, size)

    def constant(self, address: int, size: int) -> int | None:
        """A value in an executable segment, such as a jump table's entry. Others may change at load time."""
        found = self._bytes_in(self._segments, address, size)
        return int.from_bytes(found, "little") if len(found) == size else None

    def names_at(self, address: int) -> list[str]:
        """The symbols of the function that starts here, or of the one that the stub here leads to."""
        return [self._stubs[address]] if address in self._stubs else self.functions.get(address, [])

    def behind_stub(self, address: int) -> int | None:
        """Where a call to `address` lands: None for a stub that leads out of the library."""
        return self._addresses.get(self._stubs[address]) if address in self._stubs else address

    def sections(self) -> Iterator[tuple[int, bytes]]:
        """Each section of code, with its address."""
        return ((section.address, self.code(section.address, section.size)) for section in self._code)

    def stubs_to(self, address: int) -> list[int]:
        return [stub for stub, name in self._stubs.items() if self._addresses.get(name) == address]

    def starts_function(self, address: int) -> bool:
        return address in self.functions or address in self.listed_starts

    def function_size(self, address: int) -> int:
        index = bisect_right(self._boundaries, address)
        return self._boundaries[index] - address if index < len(self._boundaries) else 0

    @cached_property
    def _addresses(self) -> dict[str, int]:
        return {name: address for address, names in self.functions.items() for name in names}

    @cached_property
    def listed_starts(self) -> set[int]:
        """The linker's list of functions, which outlives `strip`. Not every linker writes one."""
        found = set()
        address, shift = self._segments[0].address if self._segments else 0, 0
        for byte in self._starts:
            address += (byte & 0x7F) << shift
            shift = min(shift + 7, 64) if byte & 0x80 else 0
            if not shift:
                found.add(address)
        return found

    @cached_property
    def _boundaries(self) -> list[int]:
        ends = (section.address + section.size for section in self._code)
        return sorted({*self.functions, *self.listed_starts, *ends})

    def _bytes_in(self, ranges: list[_Range], address: int, size: int) -> bytes:
        for start, length, offset in ranges:
            if start <= address < start + length:
                return self._file.read(offset + address - start, min(size, start + length - address), "code")
        return b""

    def _commands(self) -> Iterator[tuple[int, Slice]]:
        file = self._file
        header = file.record(mach_o.mach_header_64, 0, "Mach-O header")
        if header.filetype in _UNUSABLE_TYPES:
            raise E5Error(_UNUSABLE_TYPES[header.filetype])
        offset = mach_o.mach_header_64._size_
        end = offset + int(header.sizeofcmds)
        file.check(offset, end - offset, "load commands")
        for index in range(header.ncmds):
            command = file.record(mach_o.load_command, offset, "load command")
            size = int(command.cmdsize)
            if size < 8 or offset + size > end:
                message = f"expected load command {index} to take 8 to {end - offset} bytes, found {size}"
                raise FormatError(message, offset=file.start + offset)
            yield int(command.cmd), Slice(file.data, file.start + offset + 8, size - 8)
            offset += size
        if offset != end:
            message = f"expected {header.sizeofcmds} bytes of load commands, found {end - offset} left over"
            raise FormatError(message, offset=file.start + offset)

    def _read_commands(self) -> None:
        read = self._file.read
        for kind, body in self._commands():
            if kind == mach_o.LC_SEGMENT_64:
                self._read_segment(body)
            elif kind == mach_o.LC_SYMTAB:
                table = body.record(mach_o.symtab_command, 0, "symbol table command")
                self._symbols = read(table.symoff, table.nsyms * _SYMBOL.size, "symbol table")
                self._strings = read(table.stroff, table.strsize, "symbol names")
                self._symbols_offset = self._file.start + table.symoff
            elif kind == mach_o.LC_DYSYMTAB:
                table = body.record(mach_o.dysymtab_command, 0, "dynamic symbol table command")
                self._indirect = read(table.indirectsymoff, table.nindirectsyms * 4, "indirect symbols")
            elif kind == mach_o.LC_FUNCTION_STARTS:
                table = body.record(mach_o.linkedit_data_command, 0, "function starts command")
                self._starts = read(table.dataoff, table.datasize, "function starts")
            elif (
                kind == mach_o.LC_ENCRYPTION_INFO_64
                and body.record(mach_o.encryption_info_command_64, 0, "encryption command").cryptid
            ):
                raise E5Error("the code is encrypted; use a build that is not")
        if not self._code:
            raise FormatError("expected a section of code, found none", offset=self._file.start)

    def _read_segment(self, body: Slice) -> None:
        segment = body.record(mach_o.segment_command_64, 0, "segment command")
        self._file.check(segment.fileoff, segment.filesize, f"segment {_label(segment.segname)}")
        if not segment.initprot & _EXECUTABLE:
            return
        self._segments.append(_Range(int(segment.vmaddr), int(segment.filesize), int(segment.fileoff)))
        for index in range(segment.nsects):
            offset = segment._size_ + index * mach_o.section_64._size_
            section = body.record(mach_o.section_64, offset, "section header")
            if not section.flags & _HOLDS_INSTRUCTIONS:
                continue
            # Placed by its address: tools that cut a library out of a cache may leave its offset stale.
            inside = section.addr - segment.vmaddr
            if not 0 <= inside <= segment.filesize - section.size:
                message = f"expected section {_label(section.sectname)} to lie within its segment"
                raise FormatError(message, offset=body.start + offset)
            if section.flags & _SECTION_TYPE == _STUBS:
                self._stub_sections.append(section)
            else:
                self._code.append(_Range(int(section.addr), int(section.size), segment.fileoff + inside))

    def _read_symbols(self) -> None:
        spans = [range(section.address, section.address + section.size) for section in self._code]
        for index, (start, kind, _, _, address) in enumerate(_SYMBOL.iter_unpack(self._symbols)):
            if kind & (_DEBUG_ENTRY | _TYPE_MASK) == _IN_SECTION and any(address in span for span in spans):
                self.functions.setdefault(address, []).append(self._name(start, index))
                self.has_local_symbols |= not kind & _EXTERNAL
        indirect = [index for (index,) in struct.iter_unpack("<I", self._indirect)]
        for section in self._stub_sections:
            first, stride = int(section.reserved1), int(section.reserved2) or 12
            for number, index in enumerate(indirect[first : first + section.size // stride]):
                # Higher values are flags for a stub that has no symbol.
                if index < len(self._symbols) // _SYMBOL.size:
                    start = _SYMBOL.unpack_from(self._symbols, index * _SYMBOL.size)[0]
                    self._stubs[section.addr + number * stride] = self._name(start, index)

    def _name(self, start: int, index: int) -> str:
        end = self._strings.find(b"\0", start, start + _LONGEST_NAME)
        if end < 0 and start + _LONGEST_NAME > len(self._strings):
            message = (
                f"expected the name of symbol {index} to end within the {len(self._strings):,} bytes "
                f"of names, found it to start at {start:,}"
            )
            raise FormatError(message, offset=self._symbols_offset + index * _SYMBOL.size)
        name = self._strings[start : end if end >= 0 else start + _LONGEST_NAME]
        return name.decode("utf-8", "surrogateescape")


def _label(name: bytes) -> str:
    return name.rstrip(b"\0").decode("ascii", "backslashreplace")
