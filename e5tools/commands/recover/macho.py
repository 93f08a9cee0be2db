"""Reads the code, constants and function names of an ARM64 Mach-O, or says what a file is instead.

macholib supplies the layouts of the structures. Its loader is not used, because it needs a path, reads every section,
and takes a short read for the end of the data.
"""

from __future__ import annotations

import struct
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from macholib import mach_o

from e5tools.core.errors import E5Error, FormatError
from e5tools.core.files import LFS_MESSAGE, LFS_POINTER, Buffer

ARCHITECTURES = ("arm64e", "arm64")
"""The architectures in order of preference. Apple's own libraries run as arm64e."""

_CPU_ARM64, _SUBTYPE_ARM64E = 0x0100000C, 2
_THIN_64, _THIN_32 = b"\xcf\xfa\xed\xfe", b"\xce\xfa\xed\xfe"
_UNIVERSAL = {b"\xca\xfe\xba\xbe": mach_o.fat_arch, b"\xca\xfe\xba\xbf": mach_o.fat_arch64}
# A Java class file has the same magic, and a version of at least 45 where the count would be.
_MAX_SLICES = 30
EXTRACT = "extract the library from the dyld shared cache, as with `ipsw dyld extract CACHE Espresso`"
_OTHER_FORMATS = {
    b"dyld_v": f"this is a dyld shared cache, not one library; first {EXTRACT}",
    b"--- !tapi": f"this is a text stub (.tbd), which holds no code; {EXTRACT}",
    b"\x7fELF": "this is an ELF file; an ARM64 Mach-O, as built for macOS or iOS, is needed",
    b"!<arch>\n": "this is a static archive, whose calls are unresolved; link it into a library first",
    LFS_POINTER: LFS_MESSAGE,
}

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


@dataclass(frozen=True)
class Slice:
    """A range of a file. Offsets given to its methods count from `start`; those in errors are absolute."""

    data: Buffer
    start: int
    size: int
    architecture: str = ""

    def check(self, offset: int, size: int, what: str) -> None:
        if offset + size > self.size:
            message = f"expected {size:,} bytes of {what}, found {max(0, self.size - offset):,}"
            raise FormatError(f"{message}; the file is truncated or damaged", offset=self.start + offset)

    def read(self, offset: int, size: int, what: str) -> bytes:
        self.check(offset, size, what)
        return self.data[self.start + offset : self.start + offset + size]

    def record(self, layout: Any, offset: int, what: str, order: str = "<") -> Any:
        """Read one of macholib's structures."""
        return layout.from_str(self.read(offset, layout._size_, what), _endian_=order)


def is_macho(data: Buffer) -> bool:
    return data[:4] in (_THIN_64, _THIN_32, *_UNIVERSAL)


def _arm64_slice(data: Buffer, architecture: str | None = None) -> Slice:
    """The part of a thin or universal Mach-O that is for `architecture`, or else for arm64e or arm64."""
    whole = Slice(data, 0, len(data))
    slices = _universal_parts(whole) if data[:4] in _UNIVERSAL else [_identified(whole)]
    for wanted in (architecture,) if architecture else ARCHITECTURES:
        for found in slices:
            if found.architecture == wanted:
                return found
    present = ", ".join(found.architecture for found in slices)
    if architecture:
        raise E5Error(f"expected code for {architecture}, found only {present}")
    raise E5Error(f"expected ARM64 code, found only {present}; use the library's arm64 or arm64e build")


def _universal_parts(whole: Slice) -> list[Slice]:
    total = int(whole.record(mach_o.fat_header, 0, "universal header", ">").nfat_arch)
    if not 0 < total <= _MAX_SLICES:
        raise FormatError(f"expected 1 to {_MAX_SLICES} slices in a universal file, found {total}", offset=4)
    layout = _UNIVERSAL[whole.data[:4]]
    parts = []
    for index in range(total):
        entry = whole.record(layout, 8 + index * layout._size_, "universal header", ">")
        whole.check(int(entry.offset), int(entry.size), f"slice {index}")
        part = Slice(whole.data, int(entry.offset), int(entry.size), _cpu_name(entry))
        parts.append(_identified(part) if part.architecture in ARCHITECTURES else part)
    return parts


def _identified(part: Slice) -> Slice:
    head = part.read(0, min(part.size, 64), "header")
    for magic, message in _OTHER_FORMATS.items():
        if head.startswith(magic):
            raise FormatError(message)
    big_endian = head[:4][::-1] in (_THIN_64, _THIN_32)
    if head[:4] not in (_THIN_64, _THIN_32) and not big_endian:
        found = f"the bytes {head[:4].hex(' ')}" if head else "no bytes"
        raise FormatError(f"expected a Mach-O library, found {found}", offset=part.start)
    header = part.record(mach_o.mach_header, 0, "Mach-O header", ">" if big_endian else "<")
    name = _cpu_name(header)
    if name in ARCHITECTURES and head[:4] != _THIN_64:
        raise FormatError("expected ARM64 code to have a 64-bit, little-endian header", offset=part.start)
    return replace(part, architecture=name)


def _cpu_name(header: Any) -> str:
    cpu = int(header.cputype)
    if cpu == _CPU_ARM64:
        # The subtype's top byte holds the version of the pointer-authentication ABI.
        return "arm64e" if header.cpusubtype & 0xFFFFFF == _SUBTYPE_ARM64E else "arm64"
    return str(mach_o.CPU_TYPE_NAMES.get(cpu, f"CPU type {cpu:#x}"))


class _Range(NamedTuple):
    address: int
    size: int
    offset: int


class Image:
    """One architecture of a library, checked against the file's size when it is opened."""

    def __init__(self, data: Buffer, architecture: str | None = None) -> None:
        self._file: Slice = _arm64_slice(data, architecture)
        self.architecture = self._file.architecture
        self.functions: dict[int, list[str]] = {}
        """The mangled symbols at each address in code. Folded functions share an address."""
        self.has_local_symbols = False
        self._segments: list[_Range] = []
        self._code: list[_Range] = []
        self._stub_sections: list[Any] = []
        self._stubs: dict[int, str] = {}
        self._symbols = self._strings = self._indirect = self._starts = b""
        self._symbols_offset = 0
        self._read_commands()
        self.listed_starts = set(_function_starts(self._starts, self._segments[0].address))
        """The addresses in `LC_FUNCTION_STARTS`, which survives `strip`. Not every linker writes that command."""
        self._read_symbols()
        self._addresses = {name: address for address, names in self.functions.items() for name in names}
        ends = (section.address + section.size for section in self._code)
        self._boundaries = sorted({*self.functions, *self.listed_starts, *ends})

    def code(self, address: int, size: int) -> bytes:
        """Read up to `size` bytes of instructions. The result is empty if `address` is not in code."""
        return self._bytes_in(self._code, address, size)

    def constant(self, address: int, size: int) -> int | None:
        """Read a value, such as a jump table's entry, from an executable segment. Others may change on loading."""
        found = self._bytes_in(self._segments, address, size)
        return int.from_bytes(found, "little") if len(found) == size else None

    def names_at(self, address: int) -> list[str]:
        """The symbols of the function that starts here, or of the one that the stub here leads to."""
        return [self._stubs[address]] if address in self._stubs else self.functions.get(address, [])

    def behind_stub(self, address: int) -> int | None:
        """The address that a call to `address` reaches, or None for a stub that leads out of the library."""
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
            elif kind == mach_o.LC_ENCRYPTION_INFO_64:
                encryption = body.record(mach_o.encryption_info_command_64, 0, "encryption command")
                if encryption.cryptid:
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
            # The section is located by its address, since a tool that extracts a library may leave its offset stale.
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
            message = f"expected the name of symbol {index} to end within the {len(self._strings):,} bytes of names"
            raise FormatError(message, offset=self._symbols_offset + index * _SYMBOL.size)
        name = self._strings[start : end if end >= 0 else start + _LONGEST_NAME]
        return name.decode("utf-8", "surrogateescape")


def _function_starts(distances: bytes, address: int) -> Iterator[int]:
    """Decode a list of ULEB128 numbers, each of which is the distance from one function to the next."""
    shift = 0
    for byte in distances:
        address += (byte & 0x7F) << shift
        shift = min(shift + 7, 64) if byte & 0x80 else 0
        if not shift:
            yield address


def _label(name: bytes) -> str:
    return name.rstrip(b"\0").decode("ascii", "backslashreplace")
