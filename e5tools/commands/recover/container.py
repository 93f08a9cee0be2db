"""Finds the ARM64 part of a file, or says what the file is instead and what to do about it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from macholib import mach_o

from e5tools.core.errors import E5Error, FormatError
from e5tools.core.files import LFS_MESSAGE, LFS_POINTER, Buffer

ARCHITECTURES = ("arm64e", "arm64")
"""In order of preference: Apple's own libraries run as arm64e."""

_CPU_ARM64, _SUBTYPE_ARM64E = 0x0100000C, 2
_CPU_NAMES = {
    7: "i386", 0x01000007: "x86_64", 12: "32-bit ARM", 0x0200000C: "arm64_32", 18: "PowerPC",
    0x01000012: "PowerPC",
}  # fmt: skip
_THIN_64, _THIN_32 = b"\xcf\xfa\xed\xfe", b"\xce\xfa\xed\xfe"
_UNIVERSAL = {b"\xca\xfe\xba\xbe": mach_o.fat_arch, b"\xca\xfe\xba\xbf": mach_o.fat_arch64}
# A Java class file has the same magic, and a version of at least 45 where the count would be.
_MOST_SLICES = 30
EXTRACT = "extract the library from the dyld shared cache, as with `ipsw dyld extract CACHE Espresso`"
_OTHER_FORMATS = {
    b"dyld_v": f"this is a dyld shared cache, not one library; first {EXTRACT}",
    b"--- !tapi": f"this is a text stub (.tbd), which holds no code; {EXTRACT}",
    b"\x7fELF": "this is an ELF file; an ARM64 Mach-O, as built for macOS or iOS, is needed",
    b"!<arch>\n": "this is a static archive, whose calls are unresolved; link it into a library first",
    LFS_POINTER: LFS_MESSAGE,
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
            message = (
                f"expected {size:,} bytes of {what}, found {max(0, self.size - offset):,}; "
                "the file is truncated or damaged"
            )
            raise FormatError(message, offset=self.start + offset)

    def read(self, offset: int, size: int, what: str) -> bytes:
        self.check(offset, size, what)
        return self.data[self.start + offset : self.start + offset + size]

    def record(self, layout: Any, offset: int, what: str, order: str = "<") -> Any:
        """One of macholib's structures."""
        return layout.from_str(self.read(offset, layout._size_, what), _endian_=order)


def arm64_slice(data: Buffer, architecture: str | None = None) -> Slice:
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
    raise E5Error(
        f"expected ARM64 code, found only {present}; use the library's arm64 or arm64e build, "
        "as on a Mac with Apple silicon"
    )


def _universal_parts(whole: Slice) -> list[Slice]:
    total = int(whole.record(mach_o.fat_header, 0, "universal header", ">").nfat_arch)
    if not 0 < total <= _MOST_SLICES:
        raise FormatError(f"expected 1 to {_MOST_SLICES} slices in a universal file, found {total}", offset=4)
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
    return _CPU_NAMES.get(cpu, f"CPU type {cpu:#x}")
