"""What each byte of an HWX is for. Fields are named after ports and sections, not after their positions,
so that a field has the same path in two files."""

from __future__ import annotations

import functools
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from e5tools.core.files import Buffer
from e5tools.core.regions import Region, is_zero
from e5tools.hwx import specs
from e5tools.hwx.container import Container, LoadCommand, Part, Text, size_of, text_of
from e5tools.hwx.model import HwxProgram
from e5tools.hwx.reader import KERNEL_NAME

_WORD_NOT_ZERO = re.compile(rb"(?:\0{4})*+(?!\0{4})(.{1,4})", re.DOTALL)
_PRINTABLE = re.compile(rb"(?:[ -~]|[\xc2-\xf4][\x80-\xbf]{1,3}){8,}+")
_LISTED_WORDS = 4096


class Owner(NamedTuple):
    """What a region belongs to."""

    path: str
    """Such as `ports[x]`, `header` or `stabs[x]#2`."""
    group: str
    label: str | None = None
    """What is in the brackets."""


class Member(NamedTuple):
    owner: Owner
    step: str
    """The rest of the region's path."""
    key: str
    """Its field in the spec; `unknown` for a word that has none; `content` for bytes that have no value."""
    region: Region


def member(owner: Owner, step: str, key: str, at: int, size: int, kind: str, value: object = None) -> Member:
    return Member(owner, step, key, Region(at, size, kind, owner.path + step, value))


def container_members(container: Container, program: HwxProgram) -> Iterator[Member]:
    """All but the tasks."""
    return _Walk(container, program).members()


def unknown_members(data: Buffer, owner: Owner, start: int, end: int, base: int) -> Iterator[Member]:
    """`base` is where the offsets in their names count from.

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
