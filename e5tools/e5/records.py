"""Decodes an E5's outer tables and the record of each symbol into plain values."""

from __future__ import annotations

import functools
import re
import struct
from itertools import pairwise
from typing import Any, NamedTuple

from e5tools.core.errors import FormatError
from e5tools.core.files import MIB, Buffer, check_size
from e5tools.e5.names import INNER_SYMBOL
from e5tools.e5.schema import FIELDS_READ, UNKNOWN_RECORD, Layout, is_reliable, layout_of
from e5tools.flatbuffer.decode import Damage, Reader, Values, u32_at
from e5tools.flatbuffer.plans import Plan

MAX_SIZE = 64 * MIB
_FRONT = 256
# This matches a FlatBuffers string that has a slash in it, together with its length.
_PATH = rb"([^\0])\0\0\0([\w .@+-]*+(?:/[\w .@+-]++)++)(?=\0)"
_SEARCHED = 4096
NOTHING: Any = {}
"""This stands in for a table that is absent or damaged."""


class Record(NamedTuple):
    start: int
    """The position of its size prefix in the file."""
    root: Values | Damage
    role: str
    """One of `function`, `operand`, `operation`, `attributes` and `build_info`, or `other` if a user defined it."""


class Decoded(NamedTuple):
    data: bytes
    layout: Layout
    root: Values
    sections: list[Values]
    symbols: list[Values]
    extents: dict[int, tuple[int, int]]
    """Where the bytes of each stored section start and end, by its index."""
    records: dict[int, Record]
    """The records, by the index of their symbols."""
    plans: list[Plan]
    doubts: list[str]


def _field_at(data: Buffer, table: int, slot: int) -> int:
    """The position of a table's field. It raises `struct.error` if the field is absent or outside the file."""
    vtable: int = table - struct.unpack_from("<i", data, table)[0]
    if vtable < 0 or struct.unpack_from("<H", data, vtable)[0] < 6 + 2 * slot:
        raise struct.error
    offset: int = struct.unpack_from("<H", data, vtable + 4 + 2 * slot)[0]
    if not offset:
        raise struct.error
    return table + offset


@functools.cache
def _slot(table: str, role: str) -> int:
    return layout_of(None).field(table, role).slot


def has_magic(data: Buffer) -> bool:
    """Whether the root's header has the magic. It has no fixed offset, since one more field would move it."""
    try:
        header = _field_at(data, u32_at(data, 0)[0], _slot("Program", "header"))
        magic = _field_at(data, header + u32_at(data, header)[0], _slot("Header", "magic"))
        return bool(struct.unpack_from("<H", data, magic)[0] == layout_of(None).magic)
    except struct.error:
        return False


def resembles_e5(data: Buffer) -> bool:
    """Whether a file without the magic is a damaged E5, rather than a sound FlatBuffer of another format.

    A builder writes the header first, so it lies last and a truncated file loses it. Such a file is known by the name
    of its first section, or by a root whose offsets descend from beyond the end of the file.
    """
    name = layout_of(None).descriptors.encode()
    if data.find(struct.pack("<I", len(name)) + name + b"\0") >= 0:
        return True
    front = data[:_FRONT] + bytes(4)
    try:
        places = [_field_at(front, u32_at(front, 0)[0], _slot("Program", role)) for role in FIELDS_READ["Program"]]
        targets = [place + u32_at(front, place)[0] for place in places]
    except struct.error:
        return False
    descend = all(outer > inner and not inner % 4 for outer, inner in pairwise(targets))
    return descend and targets[-1] < _FRONT < targets[0] and len(data) <= targets[0] < MAX_SIZE


def table(value: object) -> Values:
    return value if type(value) is Values else NOTHING


def tables(value: object) -> list[Values]:
    """A vector of tables as a list. A damaged table keeps its place, because records refer to them by index."""
    return [item if type(item) is Values else NOTHING for item in value] if type(value) is tuple else []


def attributes_symbol(operation: Record) -> int:
    """The index of the symbol that has an operation's attributes. An absent field reads as 0."""
    index: int = table(table(operation.root).get("frame")).get("attributes", 0)
    return index


def paths_in_attributes(decoded: Decoded, operation: int) -> list[str]:
    """The strings that look like paths in an operation's attributes, for one whose layout is unknown."""
    record = decoded.records.get(attributes_symbol(decoded.records[operation]))
    if record is None or record.role != "attributes":
        return []
    end = record.start + 4 + u32_at(decoded.data, record.start)[0]
    found = re.compile(_PATH).finditer(decoded.data, record.start, min(end, record.start + _SEARCHED))
    return [path[2].decode() for path in found if path[1][0] == len(path[2])]


def decode(data: Buffer, layout: Layout, *, tolerant: bool = False) -> Decoded:
    """Decode a whole file. If `tolerant`, damage below the root becomes a `Damage` value and raises no error."""
    check_size(len(data), MAX_SIZE, "an E5")
    data = data[:]
    reader = Reader(data, layout.planner, tolerant=tolerant)
    root = reader.root(layout.tables["Program"], 0, len(data))
    header = table(root.get("header"))
    if header.get("magic") != layout.magic and not tolerant:
        found = f"{header['magic']:#x}" if "magic" in header else "none"
        at = header.position("magic") if header else root.at
        message = f"not an E5: expected the magic {layout.magic:#x}, found {found}"
        raise FormatError(message, offset=at, field="header.magic")
    sections, symbols = tables(root.get("sections")), tables(table(root.get("symtab")).get("symbols"))
    decoded = Decoded(data, layout, root, sections, symbols, {}, {}, [], reader.doubts)
    _find_extents(decoded, tolerant)
    _RecordFinder(decoded, reader).read_all()
    decoded.plans.extend(reader.plans)
    return decoded


def _find_extents(decoded: Decoded, tolerant: bool) -> None:
    stored = tables(decoded.root.get("section_data"))
    for index, section in enumerate(decoded.sections):
        if not section.get("stored"):
            continue
        entry = section.get("data_index", 0)
        if not 0 <= entry < len(stored):
            message = f"expected an index below {len(stored)}, found {entry}"
            error = FormatError(message, offset=section.position("data_index"))
            if not tolerant:
                raise error.under(f"sections[{index}].data_index")
            if "data_index" in section:
                section["data_index"] = Damage(error)
        elif type(content := stored[entry].get("bytes")) is bytes:
            pointer = stored[entry].position("bytes")
            start = pointer + u32_at(decoded.data, pointer)[0] + 4
            decoded.extents[index] = start, start + len(content)


class _RecordFinder:
    def __init__(self, decoded: Decoded, reader: Reader) -> None:
        self._decoded = decoded
        self._reader = reader
        names = [section.get("name") for section in decoded.sections]
        descriptors = decoded.layout.descriptors
        self._descriptors = names.index(descriptors) if descriptors in names else None

    def read_all(self) -> None:
        layout, symbols = self._decoded.layout, self._decoded.symbols
        roles = {layout.function: "function", layout.operand: "operand", layout.operation: "operation"}
        operations = []
        for index, symbol in enumerate(symbols):
            if symbol is NOTHING:
                continue
            kind, name = symbol.get("type", 0), symbol.get("name")
            # A tensor or a function may be called `build_info` too, so the type decides first.
            if name in layout.by_symbol_name and (kind not in roles or self._lies_in(symbol, name)):
                of = layout.by_symbol_name[name]
                self._read(index, of, "build_info" if of == layout.tables["BuildInfo"] else "other")
            elif kind in roles:
                is_inner = isinstance(name, str) and "__" in name and INNER_SYMBOL.search(name[-40:])
                if is_inner and (kind != layout.operand or self._lies_in(symbol, "text")):
                    continue
                self._read(index, layout.by_symbol_type[kind], roles[kind])
                if kind == layout.operation:
                    operations.append(index)
            elif kind in layout.by_symbol_type:
                self._read(index, layout.by_symbol_type[kind], "other")
        for index in operations:
            kernel = table(self._decoded.records[index].root)
            target = attributes_symbol(self._decoded.records[index])
            # An absent field reads as symbol 0, which may be anything, even an alias.
            if not target and not str(symbols[0].get("name")).endswith("__op_attrs"):
                continue
            if 0 <= target < len(symbols) and symbols[target] and target not in self._decoded.records:
                table_name = layout.attributes_table(kernel.get("opcode", 0), symbols[index].get("name"))
                self._read(target, table_name or UNKNOWN_RECORD, "attributes")

    def _lies_in(self, symbol: Values, name: str) -> bool:
        """Whether a symbol lies in the section `__<name>__`. This shows what it is if its type is misleading."""
        section: int = symbol.get("section", 0)
        sections = self._decoded.sections
        return 0 <= section < len(sections) and sections[section].get("name") == f"__{name}__"

    def _read(self, index: int, of: str, role: str) -> None:
        decoded = self._decoded
        symbol = decoded.symbols[index]
        start = -1
        try:
            start, limit = self._place(symbol, role)
            decoded.records[index] = Record(start, self._reader.record(of, start, limit), role)
        except FormatError as error:
            self._reader.spend(256, symbol.at)
            name = symbol.get("name")
            name = name[:200] if isinstance(name, str) and name else f"symbol {index}"
            if role in ("attributes", "other") and not is_reliable(self._reader.planner.types[of].table):
                decoded.doubts.append(f"{name} has no record that can be read ({error.detail})")
            elif self._reader.tolerant:
                decoded.records[index] = Record(start, Damage(error), role)
            else:
                raise error.under(name) from None

    def _place(self, symbol: Values, role: str) -> tuple[int, int]:
        """Where a symbol's record starts, and where its section ends."""
        extents = self._decoded.extents
        if role == "operand":
            section, key = self._descriptors, "descriptor_offset"
            if section is None or section not in extents:
                message = f"expected a stored section {self._decoded.layout.descriptors} for its descriptor"
                raise FormatError(message, offset=symbol.position(key))
        else:
            section, key = symbol.get("section", 0), "offset"
            if section not in extents:
                message = f"expected the index of a stored section, found {section}"
                raise FormatError(message, offset=symbol.position("section"))
        start, end = extents[section]
        offset = symbol.get(key, 0)
        if not 0 <= offset <= end - start - 4:
            message = f"expected a record within its section's {end - start} bytes, found it at {offset}"
            raise FormatError(message, offset=symbol.position(key))
        return start + offset, end
