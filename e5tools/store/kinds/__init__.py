"""The table of kinds of file, and what tells them apart."""

from __future__ import annotations

import os
from typing import Any

from e5tools.errors import FormatError
from e5tools.files import LFS_MESSAGE, LFS_POINTER, Buffer
from e5tools.store.file import File
from e5tools.store.kinds.e5 import E5File
from e5tools.store.kinds.espresso import EspressoFile
from e5tools.store.kinds.hwx import HwxFile
from e5tools.store.kinds.mil import MilFile
from e5tools.store.kinds.package import PackageFile
from e5tools.store.kinds.weights import WeightsFile

KINDS: tuple[type[File[Any]], ...] = (E5File, HwxFile, WeightsFile, MilFile, PackageFile, EspressoFile)
"""In the order in which a folder's main program is chosen: an E5 goes before its HWX companions and its source,
and compiled text before the package that it came from."""

_EXPECTED = "expected an E5, an HWX or MIL text"
_APPLE_DOUBLE = "this is an AppleDouble file: macOS's metadata for the file named without the `._`"
_DS_STORE = "this is a .DS_Store: Finder's settings for a folder"
_STAND_INS = ((LFS_POINTER, LFS_MESSAGE), (b"\x00\x05\x16\x07", _APPLE_DOUBLE), (b"\x00\x00\x00\x01Bud1", _DS_STORE))
_HINTS = (
    ((b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe"), "a Mach-O file; `e5dump schema recover` reads those"),
    ((b"bplist", b"<?xml"), "a property list or XML; `e5dump correlate --source` reads a net.plist"),
    ((b"PK\x03\x04",), "a zip file; unpack it first"),
)


def classify(data: Buffer, path: str | None) -> tuple[type[File[Any]], str, FormatError | None]:
    """A file's class, with its `told_by` and its `problem`."""
    for of in KINDS:
        if of.recognises(data):
            return of, "content", None
    head, name = data[:64], os.path.basename(path or "")  # noqa: PTH119 - a tenth of pathlib's time
    message = next((message for start, message in _STAND_INS if head.startswith(start)), None)
    message = message or (_APPLE_DOUBLE if name.startswith("._") else _DS_STORE if name == ".DS_Store" else None)
    problem = FormatError(message, path=path) if message else None
    if not data and not problem:
        problem = FormatError(f"{_EXPECTED}, found an empty file", path=path, offset=0)
    for of in KINDS:
        if name.lower().endswith(of.suffixes):
            return of, "name", problem
    return next((of for of in KINDS if not problem and of.resembles(head)), File), "guess", problem


def kind_of(data: Buffer) -> str | None:
    """By content alone. None for anything else, which includes an E5 without its header."""
    return next((of.kind for of in KINDS if of.recognises(data)), None)


def unexpected(data: Buffer) -> FormatError:
    head = data[:64]
    found = next((hint for starts, hint in _HINTS if head.startswith(starts)), f"the bytes {head[:8].hex(' ')}")
    return FormatError(f"{_EXPECTED}, found {found}", offset=0)
