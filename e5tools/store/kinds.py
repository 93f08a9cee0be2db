"""Tells the kind of a file by its content."""

from __future__ import annotations

import re
from pathlib import PurePath

from e5tools.e5.records import has_magic
from e5tools.errors import FormatError
from e5tools.files import LFS_MESSAGE, LFS_POINTER, Buffer, text_encoding

PROGRAMS = ("e5", "hwx", "mil")

_HWX = b"\xce\xfa\xef\xbe"
_MIL = re.compile(r"(?:[\s\ufeff]++|//[^\n\r]*+|/\*.*?\*/)*+program\s*+\(\s*+[0-9]", re.DOTALL)
_HEAD = 1 << 16
_EXPLAINED = (
    (LFS_POINTER, LFS_MESSAGE),
    (
        b"\x00\x05\x16\x07",
        "this is an AppleDouble file: macOS's metadata for the file named without the `._`",
    ),
    (b"\x00\x00\x00\x01Bud1", "this is a .DS_Store: Finder's settings for a folder"),
)
_HINTS = (
    ((b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe"), "a Mach-O file; `e5dump schema recover` reads those"),
    ((b"bplist", b"<?xml"), "a property list or XML; `e5dump correlate --source` reads a net.plist"),
    ((b"PK\x03\x04",), "a zip file; unpack it first"),
)


def kind_of(data: Buffer) -> str | None:
    """`e5`, `hwx`, `mil` or `weights`; None for anything else, which includes an E5 without its header."""
    if data[:4] == _HWX:
        return "hwx"
    if has_magic(data):
        return "e5"
    if data[4:8] == b"\2\0\0\0" and (data[64:68] == b"\xef\xbe\xad\xde" or (len(data) == 64 and not any(data[:4]))):
        return "weights"
    head = data[:_HEAD]
    return "mil" if _MIL.match(head.decode(text_encoding(head), "replace")) else None


def kind_by_name(name: str) -> str | None:
    """The kind that a name promises, so that a damaged file is reported and not passed over."""
    suffix = PurePath(name).suffix[1:].lower()
    return suffix if suffix in PROGRAMS else None


def kind_to_try(data: Buffer, name: str | None) -> str:
    """The reader for `data`. For a damaged file, that is the one whose error will say the most."""
    if kind := kind_of(data):
        return kind
    head, base = data[:64], PurePath(name or "").name
    for start, message in _EXPLAINED:
        if head.startswith(start):
            raise FormatError(message)
    if base.startswith("._") or base == ".DS_Store":
        raise FormatError(_EXPLAINED[1 if base.startswith("._") else 2][1])
    if not data:
        raise FormatError("expected an E5, an HWX or MIL text, found an empty file", offset=0)
    if head.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"program"):
        return "mil"
    if kind := kind_by_name(base):
        return kind
    if head[2:4] == b"\0\0" and head[0] and not head[0] % 4:  # a root offset
        return "e5"
    found = next((hint for starts, hint in _HINTS if head.startswith(starts)), f"the bytes {head[:8].hex(' ')}")
    raise FormatError(f"expected an E5, an HWX or MIL text, found {found}", offset=0)
