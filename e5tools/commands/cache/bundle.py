"""Reads the E5 of a bundle, and checks the companions that it names against the files beside it."""

from __future__ import annotations

import posixpath
import struct
import unicodedata
from hashlib import sha256

from e5tools.commands.cache.live_files import open_listed
from e5tools.commands.cache.result import Bundle, Sizes
from e5tools.core.errors import E5Error
from e5tools.core.files import check_size, os_error
from e5tools.e5.names import CHIPS
from e5tools.e5.program import build_program
from e5tools.e5.records import MAX_SIZE, Decoded, decode, paths_in_attributes, table
from e5tools.e5.schema import layout_of
from e5tools.flatbuffer.decode import Values, i32_at, u32_at
from e5tools.kinds import classify
from e5tools.kinds.companions import ANALYTICS


def read_bundle(entry: str, path: str, size: int, companions: Sizes) -> Bundle:
    """Read the E5 at `path`. Damage becomes `Bundle.error`, but a file that is gone raises `FileNotFoundError`."""
    data = None
    try:
        check_size(size, MAX_SIZE, "an E5")
        with open_listed(entry, path, size) as stream:
            data = stream.read(size)
        decoded = decode(data, layout_of(None))
        program = build_program(decoded)
    except FileNotFoundError:
        raise
    except OSError as error:
        return Bundle(path, os_error(error, path).message, companions=companions)
    except E5Error as error:
        return Bundle(path, error.detail if data is None else _explained(error, data, path), companions=companions)

    stated = {operation.id: operation.companion for operation in program.operations if operation.companion}
    unknown = [operation.id for operation in program.operations if operation.id not in stated]
    guessed = {name for index in unknown for name in paths_in_attributes(decoded, index) if not _leads_out(name)}
    reliable = set(stated.values()) if program.version == decoded.layout.version else set()
    missing, doubtful = _missing({*stated.values(), *guessed}, reliable, companions)
    lost = {index for index, name in stated.items() if name in missing and name not in doubtful}
    compared = [item for item in companions if not item[0].endswith(ANALYTICS)]
    return Bundle(
        path,
        chip=CHIPS.get(program.platform.id) or f"{program.platform.id:#x}",
        source=program.source or None,
        backends=tuple(sorted({operation.backend for operation in program.operations} - {"glue"})),
        synthetic=program.synthetic,
        sha256=sha256(data).hexdigest(),
        missing=missing,
        program=sha256(_without_provenance(decoded) + ascii(compared).encode()).hexdigest(),
        build_info=program.build_info,
        companions=companions,
        doubtful=doubtful,
        functions=tuple(function.name for function in program.functions),
        will_recompile=tuple(function.name for function in program.functions if lost.intersection(function.operations)),
    )


def _explained(error: E5Error, data: bytes, path: str) -> str:
    """Say what a file is instead of an E5, such as an empty file or a Git LFS pointer, as `load` does."""
    of, told_by, problem = classify(data, path)
    if told_by == "content" and of.kind != "e5":
        return f"expected an E5, found a file of the kind {of.kind}"
    return (problem or error).detail


def _missing(named: set[str], reliable: set[str], companions: Sizes) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The named companions that are missing, and those among them whose absence may be no loss.

    Only the listing is consulted, so that a path stored in the E5 never reaches the file system.
    """
    present = {"."}
    for name, _ in companions:
        while name:  # A companion may be a folder.
            present.add(name)
            name = posixpath.dirname(name)
    missing = tuple(sorted(name for name in named if posixpath.normpath(name) not in present))
    similar = set(map(_loosely, present)) if missing else set()
    return missing, tuple(
        name for name in missing if name not in reliable or _leads_out(name) or _loosely(name) in similar
    )


def _leads_out(path: str) -> bool:
    return path.startswith("/") or ".." in path.split("/")


def _loosely(path: str) -> str:
    """One spelling for names that may mean one file. APFS ignores case, and an HWX may stand in for its hash."""
    return unicodedata.normalize("NFD", posixpath.normpath(path)).casefold().replace(".anehash", ".hwx")


def _without_provenance(decoded: Decoded) -> bytes:
    """The file as it would be with no chip and no build info, for telling whether two files are one program.

    Bytes are compared, and not fields, so that slots without a name count too. If a file is laid out in a way that is
    not foreseen here, two copies of a program are called different, which is the safe error.
    """
    data, root = decoded.data, decoded.root
    image = bytearray(data)
    _blank(image, root["header"], "platform")
    if (section := _build_info_section(decoded)) is None:
        return b"whole" + image
    start, end = decoded.extents[section]
    _blank(image, decoded.sections[section], "size")
    image[start - 4 : start] = bytes(4)

    # A builder writes from the end of the file, and the stored sections last, so only these offsets span the section.
    pointers = {key: root.at + offset for key, offset, *_ in root.plan.pointers}
    first = pointers["section_data"] + u32_at(data, pointers["section_data"])[0] + 4
    for at in (*pointers.values(), *range(first, first + 4 * len(root["section_data"]), 4)):
        if at < start and at + (offset := u32_at(data, at)[0]) >= end:
            struct.pack_into("<i", image, at, offset - (end - start))
    for stored in root["section_data"]:
        if stored.at < start and stored.at - (back := i32_at(data, stored.at)[0]) >= end:
            struct.pack_into("<i", image, stored.at, back + (end - start))
    # The padding after the file's first word depends on the length of the build info, so it is dropped too.
    body = 8 if start >= 8 and not any(data[4:8]) else 4
    return b"%d %d " % (root.at - body, start - body) + image[body:start] + image[end:]


def _blank(image: bytearray, values: Values, key: str) -> None:
    for slot in values.plan.slots:
        if slot.key == key:
            image[values.at + slot.offset : values.at + slot.offset + slot.width] = bytes(slot.width)


def _build_info_section(decoded: Decoded) -> int | None:
    """The index of the section that holds the build info, or None if it holds anything besides keys and values."""
    found = [(index, record) for index, record in decoded.records.items() if record.role == "build_info"]
    if len(found) != 1:
        return None
    index, record = found[0]
    section: int = decoded.symbols[index].get("section", 0)
    start, end = decoded.extents[section]
    if (
        record.start != start
        or any(decoded.data[start + 4 + u32_at(decoded.data, start)[0] : end])
        or sum(start <= other.start < end for other in decoded.records.values()) > 1
        or any(part.plan.new_slots for part in (table(record.root), *(table(record.root).get("entries") or ())))
    ):
        return None
    return section
