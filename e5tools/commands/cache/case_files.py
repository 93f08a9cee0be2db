"""Decides which files a pulled case gets, and copies them with their hashes."""

from __future__ import annotations

import hashlib
import os
import stat
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from e5tools.commands.cache.live_files import changed, open_listed, sha256_of
from e5tools.commands.cache.places import in_container
from e5tools.commands.cache.result import Bundle, Entry, Sizes
from e5tools.core.errors import E5Error
from e5tools.core.files import MIB, check_size, file_sha256, is_litter
from e5tools.core.frozen import FrozenMap
from e5tools.kinds.companions import ANALYTICS, locate
from e5tools.kinds.mil import MilFile
from e5tools.mil.parser import MAX_SIZE
from e5tools.models.corpus import Case
from e5tools.models.redaction import redact_pieces, redact_string
from e5tools.models.store import Store

MIL_NAME = "model.mil"

Record = dict[str, Any]
"""A file as `corpus.json` lists it: its `path`, its `size`, and its `sha256` if it was copied."""


class _Member(NamedTuple):
    """A file of a bundle: its path in the case, its size, and its path in the cache."""

    path: str
    size: int
    origin: str


class _Source(NamedTuple):
    """The MIL that a bundle was compiled from. `status` is `copied`, or says why there is no text."""

    status: str
    text: bytes = b""
    modified: float = 0
    weights: Sizes = ()


class Options(NamedTuple):
    """The arguments of `pull_caches` that decide what a case gets."""

    max_companion: int | None
    containers: bool
    redact: bool


class CaseFiles:
    """The files that one bundle gives to its case. All lie in one folder, so that none is taken for the source."""

    def __init__(self, entry: Entry, bundle: Bundle, options: Options) -> None:
        self.entry, self.bundle, self._options = entry, bundle, options
        folder, _, e5 = bundle.path.rpartition("/")
        inside = folder.rpartition("/")[2]
        inside = inside if inside.endswith(".bundle") and not inside.startswith(".") else "model.bundle"
        sizes = [(e5, os.lstat(bundle.path).st_size), *bundle.companions]
        self._members = [_Member(self._name(f"{inside}/{name}"), size, f"{folder}/{name}") for name, size in sizes]
        if len({member.path for member in self._members}) < len(sizes):
            raise E5Error("two files differ only in an id in their names, so they cannot be redacted", path=folder)
        others = (path.removeprefix(folder) for path in entry.not_followed if path.startswith(folder + "/"))
        self._not_followed = [self._name(inside + path) for path in others]

    def _name(self, path: str) -> str:
        return redact_string(path) if self._options.redact else path

    def _redacted(self, content: Iterable[bytes]) -> Iterable[bytes]:
        return redact_pieces(content) if self._options.redact else content

    def fill(
        self, case: Case, folder: Path | None, stage: Path, shown: Callable[[Any], Any]
    ) -> tuple[Case, list[Record]]:
        """Copy to `stage` whatever the case's `folder` lacks. Return the case as it will then be, and the copies.

        `shown` gives a value in the form in which `corpus.json` records it.
        """
        files, omitted = records_of(case, "files"), records_of(case, "omitted")
        kept, copied = [], []
        for member in self._members:
            omitted.pop(member.path, None)
            record = {"path": member.path, "size": member.size}
            if folder and os.path.lexists(folder / member.path):
                kept.append(files.get(member.path) or {**record, "sha256": self._hash(member)})
            elif member.path in files or self._is_wanted(member):
                copied.append(_write(stage, member.path, self._redacted(self._content(member))))
            else:
                omitted[member.path] = record
        about = case.extra.get("source")
        if folder and os.path.lexists(folder / MIL_NAME):
            kept += [files[MIL_NAME]] if MIL_NAME in files else []
        else:
            source = _read_source(self.bundle.source, self._options.containers or in_container(self.entry.path))
            about = shown({"path": self.bundle.source, "status": source.status})
            if source.text:
                copied.append(_write(stage, MIL_NAME, self._redacted([source.text])))
                omitted |= {self._name(name): {"path": self._name(name), "size": size} for name, size in source.weights}
                about["newer_than_bundle"] = source.modified > self.entry.modified + 1
        listed = {"source": about, "files": _by_path([*kept, *copied]), "omitted": _by_path(omitted.values())}
        if self._not_followed:
            listed["not_followed"] = self._not_followed
        return replace(case, extra=FrozenMap({**case.extra, **listed})), copied

    def _is_wanted(self, member: _Member) -> bool:
        """The E5 is copied at any size, and so is `analytics.mil`, the only account of where each operation runs."""
        is_needed = member.origin == self.bundle.path or member.path.endswith(f"/{ANALYTICS}")
        most = self._options.max_companion
        return is_needed or most is None or member.size <= most

    def match(self, case: Case) -> bool:
        """Whether these are the files that were pulled into `case`. Companions that were purged since do not count."""
        records = records_of(case, "omitted") | records_of(case, "files")
        return all(
            (record := records.get(member.path, {})).get("size") == member.size
            and ("sha256" not in record or record["sha256"] == self._hash(member))
            for member in self._members
        )

    def cover(self, folder: Path, copied: list[Record]) -> bool:
        """Whether `folder` holds nothing but copies of these files, so that removing it would lose nothing."""
        if folder.is_symlink() or not folder.is_dir():
            return False
        hashes = {record["path"]: record["sha256"] for record in copied}
        left_out = {member.path: member for member in self._members if member.path not in hashes}

        def is_copy(file: Path) -> bool:
            path = file.relative_to(folder).as_posix()
            original = self._hash(left_out[path]) if path in left_out else hashes.get(path)
            return original is not None and hash_file(file) == original

        files = (item for item in folder.rglob("*") if item.is_symlink() or not item.is_dir())
        return all(is_litter(file.name) or is_copy(file) for file in files)

    def _content(self, member: _Member) -> Iterator[bytes]:
        """Read a file in pieces, and raise if it is not what the scan saw."""
        digest = hashlib.sha256() if member.origin == self.bundle.path and self.bundle.sha256 else None
        with open_listed(self.entry.path, member.origin, member.size) as stream:
            while stream.tell() <= member.size and (piece := stream.read(MIB)):
                if digest:
                    digest.update(piece)
                yield piece
            if stream.tell() != member.size or (digest and digest.hexdigest() != self.bundle.sha256):
                raise changed(member.origin)

    def _hash(self, member: _Member) -> str:
        """The hash that a copy of the file would have."""
        return sha256_of(self._redacted(self._content(member)))


def _write(stage: Path, path: str, pieces: Iterable[bytes]) -> Record:
    target = stage / path
    target.parent.mkdir(parents=True, exist_ok=True)
    with target.open("xb") as stream:
        stream.writelines(pieces)
    return {"path": path, "size": target.stat().st_size, "sha256": hash_file(target)}


def hash_file(path: Path) -> str | None:
    """The SHA-256 of a file's bytes, or None if it is not a regular file."""
    if path.is_symlink() or not path.is_file():
        return None
    return file_sha256(path).hex()


def _by_path(records: Iterable[Record]) -> list[Record]:
    return sorted(records, key=lambda record: str(record["path"]))


def records_of(case: Case, key: str) -> dict[str, Record]:
    """The files that a case lists under `key`. Users edit `corpus.json`, so a malformed record is passed over."""
    listed = case.extra.get(key)
    return {
        item["path"]: item
        for item in (listed if isinstance(listed, list) else ())
        if isinstance(item, dict) and isinstance(item.get("path"), str) and isinstance(item.get("size"), int)
    }


def _read_source(recorded: str | None, containers: bool) -> _Source:
    """Read the source at the path that an E5 records. An E5 could name any file, so only MIL text is taken."""
    if not recorded:
        return _Source("none is recorded")
    if not containers and in_container(recorded):
        return _Source("in an app's container, which is left out")
    if not recorded.startswith("/") or not os.path.lexists(recorded):
        return _Source("not on this machine")
    try:
        status = Path(recorded).stat()
        if not stat.S_ISREG(status.st_mode):  # Even opening a device can have an effect.
            return _Source("not a regular file")
        with Store() as store:
            file = store.file(recorded)
            if not MilFile.recognises(file.data):
                return _Source("not MIL text")
            check_size(len(file.data), MAX_SIZE, "MIL text")
            text = file.data[:]
            try:
                companions = file.companions
            except E5Error:  # It may be written in a later grammar, which makes it all the more worth keeping.
                return _Source("copied, but it does not parse", text, status.st_mtime)
    except OSError as error:
        return _Source(f"cannot be read: {error.strerror}")
    except E5Error as error:
        return _Source(f"cannot be read: {error.message}")
    weights = tuple(
        (os.path.normpath(place.relative_to(Path(recorded).parent)), companion.size or 0)
        for companion in companions
        if companion.status == "present" and (place := locate(recorded, companion.path))
    )
    return _Source("copied", text, status.st_mtime, weights)
