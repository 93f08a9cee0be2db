"""The files of one pulled case: which to take, and copying them with their hashes."""

from __future__ import annotations

import hashlib
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from io import BufferedReader
from pathlib import Path
from typing import Any, NamedTuple

from e5tools.commands.cache.places import in_container
from e5tools.commands.cache.reading import READ_FLAGS
from e5tools.commands.cache.result import Bundle, Entry
from e5tools.commands.cache.source import read_source
from e5tools.core.errors import E5Error
from e5tools.core.files import MIB, is_litter, os_error
from e5tools.core.frozen import FrozenMap
from e5tools.kinds.companions import ANALYTICS
from e5tools.models.corpus import Case

MIL_NAME = "model.mil"

Record = dict[str, Any]
"""A file as `corpus.json` lists it: `path`, `size`, and `sha256` if it was copied."""


class Member(NamedTuple):
    """A file of a bundle."""

    path: str
    """From the case's folder."""
    size: int
    origin: str


class Limits(NamedTuple):
    """What a pull leaves out."""

    max_companion: int | None
    containers: bool
    """Whether a source may be taken from an app's container."""


def members_of(bundle: Bundle) -> list[Member]:
    """The E5, then its companions. All lie in one folder of the case, so that none can be taken for the source."""
    folder, _, name = bundle.path.rpartition("/")
    inside = folder.rpartition("/")[2]
    inside = inside if inside.endswith(".bundle") and not inside.startswith(".") else "model.bundle"
    files = [(name, os.lstat(bundle.path).st_size), *bundle.companions]
    return [Member(f"{inside}/{path}", size, f"{folder}/{path}") for path, size in files]


def fill(
    case: Case, folder: Path | None, entry: Entry, bundle: Bundle, members: list[Member], stage: Path, limits: Limits
) -> tuple[Case, list[Record]]:
    """Copy to `stage` what the case's `folder` lacks. Return the case as it will then be, and the copies."""
    files, omitted = records_of(case, "files"), records_of(case, "omitted")
    kept, copied, most = [], [], limits.max_companion
    for member in members:
        omitted.pop(member.path, None)
        record = files.get(member.path)
        if folder and os.path.lexists(folder / member.path):
            kept.append(
                record or {"path": member.path, "size": member.size, "sha256": _hash_member(member, entry.path)}
            )
        elif record or member is members[0] or most is None or member.size <= most or _is_analytics(member):
            copied.append(_copy_member(member, entry.path, stage / member.path))
            if member is members[0] and bundle.sha256 not in (None, copied[0]["sha256"]):
                raise _changed(member)
        else:
            omitted[member.path] = {"path": member.path, "size": member.size}
    about = case.extra.get("source")
    if folder and os.path.lexists(folder / MIL_NAME):
        kept += [files[MIL_NAME]] if MIL_NAME in files else []
    else:
        source = read_source(bundle.source, limits.containers or in_container(entry.path))
        about = {"path": bundle.source, "status": source.status}
        if source.text:
            (stage / MIL_NAME).write_bytes(source.text)
            copied.append({"path": MIL_NAME, "size": len(source.text), "sha256": hash_file(stage / MIL_NAME)})
            omitted |= {record["path"]: record for record in source.weights}
            about["newer_than_bundle"] = source.modified > entry.modified + 1
    listed = {"source": about, "files": _by_path([*kept, *copied]), "omitted": _by_path([*omitted.values()])}
    if irregular := _irregular(members[0]):
        listed["not_followed"] = irregular
    return replace(case, extra=FrozenMap({**case.extra, **listed})), copied


def _is_analytics(member: Member) -> bool:
    """It is the compiler's only account of where each operation runs, and is worth any size."""
    return member.path.rpartition("/")[2] == ANALYTICS


def _irregular(e5: Member) -> list[str]:
    """The links, pipes, sockets and devices in an E5's folder, by the paths that they would have in the case."""
    top, inside = Path(e5.origin).parent, e5.path.partition("/")[0]
    items = (Path(folder, name) for folder, folders, files in os.walk(top) for name in (*folders, *files))
    return sorted(
        f"{inside}/{item.relative_to(top)}"
        for item in items
        if stat.S_IFMT(item.lstat().st_mode) not in (stat.S_IFREG, stat.S_IFDIR) and not is_litter(item.name)
    )


def _by_path(records: list[Record]) -> list[Record]:
    return sorted(records, key=lambda record: str(record["path"]))


def records_of(case: Case, key: str) -> dict[str, Record]:
    """Users edit `corpus.json`, so nothing is taken for granted."""
    listed = case.extra.get(key)
    return {
        item["path"]: item
        for item in (listed if isinstance(listed, list) else ())
        if isinstance(item, dict) and isinstance(item.get("path"), str) and isinstance(item.get("size"), int)
    }


def is_case_of(case: Case, members: list[Member], entry: Entry) -> bool:
    """Whether the cache still holds what was pulled. A `model.anehash` can change while the E5 does not."""
    records = records_of(case, "omitted") | records_of(case, "files")
    recorded = {path: record["size"] for path, record in records.items()}
    # A purge of companions makes no new program.
    return all(recorded.get(member.path) == member.size for member in members) and all(
        records[member.path]["sha256"] == _hash_member(member, entry.path)
        for member in members
        if "sha256" in records[member.path]
    )


def holds_only_copies(folder: Path, copied: list[Record], members: list[Member], entry: Entry) -> bool:
    """Whether there is such a folder, and nothing would be lost with it: the cache or the source has each file."""
    if folder.is_symlink() or not folder.is_dir():
        return False
    hashes = {record["path"]: record["sha256"] for record in copied}
    left_out = {member.path: member for member in members if member.path not in hashes}

    def is_copy(file: Path) -> bool:
        path = file.relative_to(folder).as_posix()
        original = _hash_member(left_out[path], entry.path) if path in left_out else hashes.get(path)
        return original is not None and hash_file(file) == original

    files = (item for item in folder.rglob("*") if item.is_symlink() or not item.is_dir())
    return all(is_litter(file.name) or is_copy(file) for file in files)


@contextmanager
def _opened(member: Member, entry: str) -> Iterator[BufferedReader]:
    """The cache is alive: what was a file in a folder at the scan may be a link or a FIFO by now."""
    *folders, name = member.origin.removeprefix(entry + "/").split("/")
    try:
        descriptor = os.open(entry, READ_FLAGS | os.O_DIRECTORY)
        for step in (*folders, name):
            parent = descriptor
            try:
                descriptor = os.open(step, READ_FLAGS, dir_fd=parent)
            finally:
                os.close(parent)
    except OSError as error:
        raise os_error(error, member.origin) from None
    status = os.fstat(descriptor)
    if not stat.S_ISREG(status.st_mode) or status.st_size != member.size:
        os.close(descriptor)
        raise _changed(member)
    with os.fdopen(descriptor, "rb") as stream:
        yield stream


def _changed(member: Member) -> E5Error:
    return E5Error("it changed after it was scanned; pull again", path=member.origin)


def _hash_member(member: Member, entry: str) -> str:
    with _opened(member, entry) as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _copy_member(member: Member, entry: str, target: Path) -> Record:
    digest, left = hashlib.sha256(), member.size
    target.parent.mkdir(parents=True, exist_ok=True)
    with _opened(member, entry) as stream, target.open("xb") as copy:
        while left and (block := stream.read(min(left, MIB))):
            digest.update(block)
            copy.write(block)
            left -= len(block)
        if left or stream.read(1):
            raise _changed(member)
    return {"path": member.path, "size": member.size, "sha256": digest.hexdigest()}


def hash_file(path: Path) -> str | None:
    """None for what is no regular file."""
    if path.is_symlink() or not path.is_file():
        return None
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
