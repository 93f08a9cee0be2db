"""Formats numbers and shapes for messages, and makes text from a file safe to show and to share."""

from __future__ import annotations

import re
from collections.abc import Iterable

# A slash may be escaped, as in JSON, and a copied tree's paths may start at `Users`.
_HOME = re.compile(
    r"((?:(?:/|(?<![^\s\"']))Users|/home)\\?/)(?!Shared(?:\\?/|$))([^/\\\n\0\"]*+(?=\\?/)|[^/\\\s\0\"']++)"
)
_WINDOWS_HOME = re.compile(r"(:\\+Users\\+)([^/\\\n\0\"]*+(?=\\)|[^/\\\s\0\"']++)")
_TEMPORARY = re.compile(r"(/var/folders/)([^/\s\0]+/[^/\s\0]+)")
_UUID = re.compile(r"()([0-9A-Fa-f]{8}(?:-[0-9A-Fa-f]{4}){3}-[0-9A-Fa-f]{12})")
_PRIVATE = ((_HOME, "USER"), (_WINDOWS_HOME, "USER"), (_TEMPORARY, "ID"), (_UUID, "ID"))
# Latin letters in UTF-16 and in UTF-32, in either byte order. A binary plist stores a path so if it has one accent.
_WIDE_TEXT = {2: re.compile(rb"[^\0](?:\0[^\0]){7,}+"), 4: re.compile(rb"[^\0](?:\0\0\0[^\0]){7,}+")}


def printable(text: str) -> str:
    """Write control characters, line ends, direction marks and stray bytes as escapes."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else _escape(ord(char)) for char in text)


def _escape(code: int) -> str:
    if 0xDC80 <= code <= 0xDCFF:  # a byte that was not UTF-8
        code -= 0xDC00
    return f"\\x{code:02x}" if code < 0x100 else f"\\u{code:04x}" if code < 0x10000 else f"\\U{code:08x}"


def redact(text: str) -> str:
    """Take the user names and container ids out of the paths in a text."""
    if "/" in text or "\\" in text or text.count("-") >= 4:  # A UUID has four hyphens.
        for pattern, stand_in in _PRIVATE:
            text = pattern.sub(rf"\g<1>{stand_in}", text)
    return text


def redact_bytes(data: bytes) -> bytes:
    """Redact the paths in binary data. Each private byte becomes `x`, so that no offset moves."""
    result = bytearray(_redact_latin(data))
    for width, pattern in _WIDE_TEXT.items():
        for run in pattern.finditer(data):
            letters = slice(run.start(), run.end(), width)
            result[letters] = _redact_latin(result[letters])
    return bytes(result)


def _redact_latin(data: bytes | bytearray) -> bytes:
    text = data.decode("latin-1")
    for pattern, _ in _PRIVATE:
        text = pattern.sub(lambda match: match[1] + "x" * len(match[2]), text)
    return text.encode("latin-1")


def count(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def shape_text(extents: Iterable[int | None]) -> str:
    return "[" + ", ".join("?" if extent is None else str(extent) for extent in extents) + "]"


def size_text(size: float) -> str:
    """A size in decimal units, as Finder shows it."""
    for unit in ("B", "kB", "MB", "GB"):
        if size < 1000:
            return f"{size:.0f} B" if unit == "B" else f"{size:.1f} {unit}"
        size /= 1000
    return f"{size:,.1f} TB"


def figure(number: int, noun: str, plural: str | None = None) -> tuple[str, str]:
    """The caption and the value of a headline figure in a report."""
    return noun if number == 1 else plural or f"{noun}s", f"{number:,}"
