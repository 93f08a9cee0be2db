"""Tells E5 files that are one program but for provenance.

The comparison is of bytes and not of fields, so that slots without a name count, and so does whatever they
lead to. Where a file's layout is not the one foreseen here, two copies of a program are called different;
that is the safe error.
"""

from __future__ import annotations

import struct

from e5tools.e5.records import Decoded
from e5tools.flatbuffer.decode import Values, i32_at, u32_at

_put_i32 = struct.Struct("<i").pack_into


def without_provenance(decoded: Decoded) -> bytes:
    """The file as it would be with no chip, an empty build-info section and no padding at its start."""
    data, root = decoded.data, decoded.root
    image = bytearray(data)
    _blank(image, root["header"], "platform")
    section = _build_info_section(decoded)
    if section is None:
        return b"whole" + image
    start, end = decoded.extents[section]
    _blank(image, decoded.sections[section], "size")
    _put_i32(image, start - 4, 0)

    # A builder writes from the end, and the stored sections last: only these words reach across the cut.
    cut = end - start
    pointers = {pointer.key: root.at + pointer.offset for pointer in root.plan.pointers}
    offsets, vector = [*pointers.values()], pointers["section_data"]
    first = vector + u32_at(data, vector)[0] + 4
    offsets += range(first, first + 4 * len(root["section_data"]), 4)
    for at in offsets:
        offset = u32_at(data, at)[0]
        if at < start and at + offset >= end:
            _put_i32(image, at, offset - cut)
    for table in root["section_data"]:
        back = i32_at(data, table.at)[0]
        if table.at < start and table.at - back >= end:
            _put_i32(image, table.at, back + cut)

    # The whole is padded to 8 bytes after its first word, so the padding follows from the cut's length.
    body = 8 if start >= 8 and not any(data[4:8]) else 4
    return b"%d %d " % (root.at - body, start - body) + image[body:start] + image[end:]


def _blank(image: bytearray, table: Values, key: str) -> None:
    for slot in table.plan.slots:
        if slot.key == key:
            at = table.at + slot.offset
            image[at : at + slot.width] = bytes(slot.width)


def _build_info_section(decoded: Decoded) -> int | None:
    """The section of the build info, if it holds nothing but keys and values."""
    found = [(index, record) for index, record in decoded.records.items() if record.role == "build_info"]
    if len(found) != 1:
        return None
    index, record = found[0]
    section: int = decoded.symbols[index].get("section", 0)
    start, end = decoded.extents[section]
    assert isinstance(record.root, Values)
    if (
        record.start != start
        or any(decoded.data[start + 4 + u32_at(decoded.data, start)[0] : end])
        or sum([start <= other.start < end for other in decoded.records.values()]) > 1
        or any(table.plan.new_slots for table in (record.root, *(record.root.get("entries") or ())))
    ):
        return None
    return section
