"""Unpacks a `.zip`, an `.ipa` or a `.tar.gz` into a private temporary folder, within limits."""

from __future__ import annotations

import copy
import dataclasses
import functools
import gzip
import lzma
import operator
import os
import re
import shutil
import stat
import tarfile
import tempfile
import time
import weakref
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, NamedTuple

from e5tools.core.errors import E5Error, FormatError, LimitError, naming
from e5tools.core.files import MIB, is_litter, os_error
from e5tools.core.text import size_text

MAX_SIZE, MAX_MEMBERS = 64 << 30, 200_000
# Weights compress to about 90%, and pruned ones to 10%. Only a zip bomb is both this large and this well packed.
_ANY_RATIO_UP_TO, _MAX_RATIO = 4 << 30, 100
_MAX_LINK, _MAX_DEPTH, _MAX_FOLDERS, _MAX_PADDING = 4096, 3, 100, 16 * MIB
_MODEL_PART = re.compile(r"\.(?:mlmodelc?|mlpackage|e5|hwx|mil)(?:[/\\.]|$)", re.IGNORECASE)
_DAMAGE = (
    zipfile.BadZipFile,
    tarfile.TarError,
    zlib.error,
    gzip.BadGzipFile,
    lzma.LZMAError,
    EOFError,
    ValueError,
    NotImplementedError,
)


class _Member(NamedTuple):
    name: str
    kind: str
    """`file`, `folder`, `link`, `hard link`, or `other` for a pipe or a device."""
    size: int
    modified: float
    open: Callable[[], IO[bytes] | None]
    target: str | None = None
    """Where a link in a tar file leads. A zip file stores that as the link's content."""


def holds_models(path: str) -> bool | None:
    """Whether an archive in a folder has models. This is None for a tar file, which is slow to list, and for damage."""
    if _MODEL_PART.search(Path(path).name):
        return True
    with suppress(OSError, *_DAMAGE), zipfile.ZipFile(path) as archive:
        return any(map(_MODEL_PART.search, archive.namelist()))
    return None


class Unpacked:
    """An archive in a temporary folder that only this user can enter. The folder is removed with this object."""

    def __init__(self, path: str, earlier: Sequence[Unpacked]) -> None:
        """The archives that were unpacked `earlier` count towards the limits, so nested archives cannot evade them."""
        self.path = path
        self.depth: int = 1 + max(
            (other.depth for other in earlier if Path(path).is_relative_to(other.folder)), default=0
        )
        if self.depth > _MAX_DEPTH:
            raise LimitError(f"archives are nested over {_MAX_DEPTH} deep", path=path)
        private = tempfile.mkdtemp(prefix="e5tools-")
        self._remove = weakref.finalize(self, shutil.rmtree, private, ignore_errors=True)
        # The folder keeps the archive's name, so that `Net.mlmodelc.zip` without a folder inside is still a model.
        name = re.sub(r"(?i)\.(zip|tar\.gz|tgz|tar)$", "", Path(path).name).strip(".")
        self.folder: Path = Path(os.path.realpath(private), name or "archive")
        try:
            self.folder.mkdir()
            self.packed = 0 if self.depth > 1 else Path(path).stat().st_size
            allowed = max(_ANY_RATIO_UP_TO, _MAX_RATIO * sum(other.packed for other in (self, *earlier)))
            writer = _Writer(self.folder, min(MAX_SIZE, allowed) - sum(other.size for other in earlier))
            with naming(path):
                _unpack(path, writer)
        except BaseException as error:
            self._remove()
            if isinstance(error, _DAMAGE):
                reason = str(error).partition("\n")[0].rstrip(":") or "it is cut short"
                raise FormatError(f"expected a sound archive, found damage: {reason}", path=path) from None
            if isinstance(error, OSError):
                raise os_error(error, path) from None
            raise
        self.size: int = writer.size
        self.left_out = [f"{path}/{message}" for message in writer.left_out]

    def shown(self, value: Any) -> Any:
        """A copy of a result, at any depth, in which paths lead into the archive and not into the temporary folder."""
        if isinstance(value, str):
            return value.replace(str(self.folder), self.path) if str(self.folder) in value else value
        if isinstance(value, E5Error):
            value.message, value.path = self.shown((value.message, value.path))
            value.args = (value.message,)
        if isinstance(value, Path):
            return Path(self.shown(str(value)))
        if isinstance(value, dict):
            return type(value)({self.shown(key): self.shown(item) for key, item in value.items()})
        if isinstance(value, tuple | list):
            items = [*map(self.shown, value)]
            if all(map(operator.is_, items, value)):
                return value
            return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            value = copy.copy(value)
            for field in dataclasses.fields(value):
                if field.repr:  # The other fields hold bulk data, and no path.
                    object.__setattr__(value, field.name, self.shown(getattr(value, field.name)))
        return value


def _unpack(path: str, writer: _Writer) -> None:
    with Path(path).open("rb") as stream:
        is_zip = stream.read(2) == b"PK"
        stream.seek(0)
        if is_zip:
            with zipfile.ZipFile(stream) as archive:
                # Its directory tells the whole size at once, so nothing is written before a refusal.
                writer.check(sum(info.file_size for info in archive.infolist()), len(archive.infolist()))
                writer.write(_zip_members(archive))
        else:
            with tarfile.open(fileobj=stream) as tar:
                writer.write(_tar_members(tar))
                # The checksum of a gzip stream lies past the last member and its padding, and is tested only if read.
                tar.fileobj.read(_MAX_PADDING)


def _zip_members(archive: zipfile.ZipFile) -> Iterator[_Member]:
    for info in archive.infolist():
        if info.flag_bits & 1:
            raise FormatError(f"the member {info.filename} is encrypted; unpack the archive with its password first")
        name = info.filename
        if not info.flag_bits & 0x800:  # Finder stores UTF-8 without saying so, and zipfile then assumes CP437.
            name = name.encode("cp437", "replace").decode("utf-8", "surrogateescape")
        name = name.replace("\\", "/")
        kind = "folder" if name.endswith("/") else "link" if stat.S_ISLNK(info.external_attr >> 16) else "file"
        modified = time.mktime((*info.date_time, 0, 0, -1))
        yield _Member(name, kind, info.file_size, modified, functools.partial(archive.open, info))


def _tar_members(archive: tarfile.TarFile) -> Iterator[_Member]:
    for info in archive:
        kinds = {"file": info.isfile(), "folder": info.isdir(), "link": info.issym(), "hard link": info.islnk()}
        kind = next((kind for kind, holds in kinds.items() if holds), "other")
        yield _Member(
            info.name, kind, info.size, info.mtime, functools.partial(archive.extractfile, info), info.linkname
        )


class _Writer:
    def __init__(self, folder: Path, limit: int) -> None:
        self._folder, self._limit, self._free = folder, limit, shutil.disk_usage(folder).free
        self.size = 0
        self.left_out: list[str] = []

    def check(self, size: int, members: int) -> None:
        if members > MAX_MEMBERS:
            raise LimitError(f"the archive has more members than the limit of {MAX_MEMBERS:,}")
        if size > self._limit:
            raise LimitError(f"it unpacks to {size_text(size)}, over the limit of {size_text(self._limit)} for it")
        if size > self._free:
            raise LimitError(f"it unpacks to {size_text(size)}, and $TMPDIR has only {size_text(self._free)} free")

    def write(self, members: Iterator[_Member]) -> None:
        links: dict[Path, str] = {}
        for number, member in enumerate(members, 1):
            self.size += max(member.size, 0)
            self.check(self.size, number)
            place = self._place(member.name)
            if "__MACOSX" in place.parts or is_litter(place.name):
                continue
            (place if member.kind == "folder" else place.parent).mkdir(parents=True, exist_ok=True)
            if member.kind == "file":
                self._write_file(member, place)
            elif member.kind == "hard link":
                place.hardlink_to(self._place(member.target or ""))
            elif member.kind == "link":
                links[place] = member.target or os.fsdecode(_content(member).read(_MAX_LINK))
            elif member.kind == "other":
                self.left_out.append(f"{member.name} was not unpacked: it is a pipe or a device")
        self._write_links(links)

    def _place(self, name: str) -> Path:
        parts = re.split(r"[/\\]", name)
        if ".." in parts or name.startswith(("/", "\\")) or re.match("[A-Za-z]:", name):
            raise FormatError(f"the member {name[:200]} would be written outside the archive's folder")
        if len(parts) > _MAX_FOLDERS:
            raise LimitError(f"the member {name[:200]} lies over {_MAX_FOLDERS} folders deep")
        return self._folder.joinpath(*parts)

    def _write_file(self, member: _Member, place: Path) -> None:
        with _content(member) as source, place.open("wb") as target:
            shutil.copyfileobj(source, target, MIB)
        with suppress(OverflowError, ValueError):
            os.utime(place, (member.modified, member.modified))

    def _write_links(self, links: dict[Path, str]) -> None:
        """Links are made last, so that no file is written through one. Those that lead outside are removed again."""
        for place, target in links.items():
            # The folders above it were all made before any link, so the link itself lies inside.
            if not os.path.lexists(place):
                place.symlink_to(target)
        for place in [place for place in links if not Path(os.path.realpath(place)).is_relative_to(self._folder)]:
            place.unlink()
            name = place.relative_to(self._folder)
            self.left_out.append(f"{name} was not unpacked: it is a link that leads out of the archive")


def _content(member: _Member) -> IO[bytes]:
    if (stream := member.open()) is None:
        raise FormatError(f"the member {member.name[:200]} has no content")
    return stream
