"""Names the files that people hand us by mistake, so that an error says what was found."""

from __future__ import annotations

from pathlib import Path

from e5tools.core.errors import FormatError
from e5tools.core.files import LFS_MESSAGE, LFS_POINTER, Buffer, first_text

MPS_GRAPH_SUFFIX = ".mpsgraphpackage"
MPS_GRAPH = "an MPSGraph package, which is a program for the GPU and is not read; inspect the E5 bundle that it is from"

_EXPECTED = "expected an E5, an HWX or MIL text"
_APPLE_DOUBLE = "this is an AppleDouble file: macOS's metadata for the file named without the `._`"
_DS_STORE = "this is a .DS_Store: Finder's settings for a folder"
_STAND_INS = ((LFS_POINTER, LFS_MESSAGE), (b"\x00\x05\x16\x07", _APPLE_DOUBLE), (b"\x00\x00\x00\x01Bud1", _DS_STORE))
_HINTS = (
    ((b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe"), "a Mach-O file; `e5dump schema recover` reads those"),
    ((b"bplist", b"<?xml"), "a property list or XML; `e5dump correlate --source` reads a net.plist"),
    ((b"PK\x03\x04", b"\x1f\x8b"), "an archive, which is opened only by a path that ends in .zip, .ipa or .tar.gz"),
)


def stand_in_problem(data: Buffer, name: str, path: str | None) -> FormatError | None:
    """The error for a file that is empty, or only stands in the place of another."""
    head = data[:64]
    message = next((message for start, message in _STAND_INS if head.startswith(start)), None)
    message = message or (_APPLE_DOUBLE if name.startswith("._") else _DS_STORE if name == ".DS_Store" else None)
    if message:
        return FormatError(message, path=path)
    return (
        None if data else FormatError("this is an empty file, as a failed download or copy leaves", path=path, offset=0)
    )


def found_text(data: Buffer) -> str:
    """What a file of no known kind seems to be, to follow the word "found"."""
    head = data[:64]
    if first_text(data).lower().startswith(("<!doctype html", "<html")):
        return "an HTML page, as a failed download leaves"
    return next((hint for starts, hint in _HINTS if head.startswith(starts)), f"the bytes {head[:8].hex(' ')}")


def unexpected(data: Buffer, path: str | None) -> FormatError:
    if Path(path or "").parent.suffix.lower() == MPS_GRAPH_SUFFIX:
        return FormatError(f"this is part of {MPS_GRAPH}")
    return FormatError(f"{_EXPECTED}, found {found_text(data)}", offset=0)
