"""Tells E5 files that are one program but for provenance.

The comparison is of bytes and not of fields, so that slots without a name count, and so does whatever they
lead to. Where a file's layout is not the one foreseen here, two copies of a program are called different;
that is the safe error.
"""

from __future__ import annotations

import struct

from e5tools.e5.records import Decoded
from e5tools.flatbuffer.decode import Values, i32_at, u32_at

_i32 = struct.Struct("<i").pack


class Provenance:
    """Where a file's chip and build info lie. That holds for every file of the same skeleton."""

    def __init__(self, decoded: Decoded) -> None:
        data, root = decoded.data, decoded.root
        self._root = root.at
        self._chip = _blank(root["header"], "platform")
        self._section: tuple[int, int] | None = None
        section = _build_info_section(decoded)
        if section is None:
            return
        start, end = self._section = decoded.extents[section]
        self._record_end = start + 4 + u32_at(data, start)[0]
        self._patches = [*self._chip, *_blank(decoded.sections[section], "size"), (start - 4, bytes(4))]

        # A builder writes from the end, and the stored sections last: only these words reach across the cut.
        cut = end - start
        pointers = {pointer.key: root.at + pointer.offset for pointer in root.plan.pointers}
        offsets, vector = [*pointers.values()], pointers["section_data"]
        first = vector + u32_at(data, vector)[0] + 4
        offsets += range(first, first + 4 * len(root["section_data"]), 4)
        for at in offsets:
            offset = u32_at(data, at)[0]
            if at < start and at + offset >= end:
                self._patches.append((at, _i32(offset - cut)))
        for table in root["section_data"]:
            back = i32_at(data, table.at)[0]
            if table.at < start and table.at - back >= end:
                self._patches.append((table.at, _i32(back + cut)))

    def removed_from(self, data: bytes) -> bytes:
        """The file as it would be with no chip, an empty build-info section and no padding at its start."""
        if self._section is None or any(data[self._record_end : self._section[1]]):
            return b"whole" + _patched(data, self._chip)
        image, (start, end) = _patched(data, self._patches), self._section
        # The whole is padded to 8 bytes after its first word, so the padding follows from the cut's length.
        body = 8 if start >= 8 and not any(data[4:8]) else 4
        return b"%d %d " % (self._root - body, start - body) + image[body:start] + image[end:]


def _blank(table: Values, key: str) -> list[tuple[int, bytes]]:
    return [(table.at + slot.offset, bytes(slot.width)) for slot in table.plan.slots if slot.key == key]


def _patched(data: bytes, patches: list[tuple[int, bytes]]) -> bytearray:
    image = bytearray(data)
    for at, content in patches:
        image[at : at + len(content)] = content
    return image


def _build_info_section(decoded: Decoded) -> int | None:
    """The section of the build info, if it has no other record, and nothing but keys and values in that."""
    found = [(index, record) for index, record in decoded.records.items() if record.role == "build_info"]
    if len(found) != 1:
        return None
    index, record = found[0]
    section: int = decoded.symbols[index].get("section", 0)
    start, end = decoded.extents[section]
    assert isinstance(record.root, Values)
    if (
        record.start != start
        or sum([start <= other.start < end for other in decoded.records.values()]) > 1
        or any(table.plan.new_slots for table in (record.root, *(record.root.get("entries") or ())))
    ):
        return None
    return section
