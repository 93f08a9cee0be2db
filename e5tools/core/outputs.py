"""Writes files whole or not at all, and holds the one rule for what an output may replace.

A file that the user names goes through `writing` or `write_output`. `replacing` and `write_whole` ask no questions,
and are for the files in a folder that a command has claimed, such as a corpus.
"""

from __future__ import annotations

import os
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from e5tools.core.errors import E5Error
from e5tools.core.files import (
    CACHE_FOLDER,
    Buffer,
    StrPath,
    absolute,
    is_file,
    is_folder,
    open_regular,
    os_error,
    read_or_map,
    same_file,
)

_OWNERS = {".mlpackage": "a model", ".mlmodelc": "a model", ".bundle": "a bundle"}
_MODEL_FILES = (".e5", ".hwx", ".mil", ".mlmodel", ".espresso.net", "net.plist", "corpus.json", "weight.bin")
# A compiled program is the compiler's own work if it has the compiler's name and one of these lies beside it.
_COMPILED_NAMES, _BESIDE_COMPILED = ("model.hwx", "model.e5"), ("model.mil", "net.plist", "model.hwx.status.plist")


class OutputKind(NamedTuple):
    """A sort of file that a command writes."""

    title: str
    """What a message calls it, such as "a report"."""
    recognises: Callable[[Buffer], bool]
    """Says whether these bytes are an earlier output of this sort."""
    suffix: str | None = None
    """For a program, the suffix of a model's file that its name may have."""


def with_checksum(schema: bytes, command: str) -> bytes:
    """A generated `.fbs` with a first line by which a later run of `command` can tell that nobody has edited it."""
    import hashlib

    checksum = hashlib.sha256(schema).hexdigest()[:16]
    return f"// While this checksum fits the rest, `{command}` may replace the file: {checksum}\n".encode() + schema


def unedited_schema(command: str) -> OutputKind:
    """An `.fbs` from `with_checksum`. People name its fields by hand, and it then counts as their own file."""

    def is_unedited(data: Buffer) -> bool:
        text = data[:].replace(b"\r\n", b"\n") if data[:2] == b"//" else b""
        return text == with_checksum(text.partition(b"\n")[2], command)

    return OutputKind(f"an unedited result of `{command}`", is_unedited)


def check_output(path: StrPath, kind: OutputKind, inputs: Iterable[StrPath | None] = ()) -> None:
    """Raise unless `path` may be written. A command calls this before long work, so that it fails early.

    An empty file or an earlier output of the same sort may be replaced. Any other file may not, and nothing is
    written into a model, a bundle or a cache.
    """
    name = os.fspath(path)
    if not name or "\0" in name:
        raise E5Error(f"expected the name of a file to write {kind.title} to")
    if reason := _objection(name, kind, inputs):
        raise E5Error(f"cannot write here: {reason}", path=name)


def check_output_folder(path: StrPath) -> None:
    """Raise if the folder that a command is to fill is a model, a bundle or a cache, or lies in one."""
    name = os.fspath(path)
    if not name or "\0" in name:
        raise E5Error("expected the name of a folder to write to")
    for place in (absolute(name), Path(os.path.realpath(name))):
        if owner := owner_of(place / "file"):
            raise E5Error(f"cannot write here: it lies in {owner}, which e5tools never changes", path=name)


def _objection(name: str, kind: OutputKind, inputs: Iterable[StrPath | None]) -> str | None:
    target = Path(os.path.realpath(name))
    if any(path is not None and same_file(target, path) for path in inputs):
        return "it is one of the inputs; choose another name"
    if is_folder(target):
        return "it is a folder; name a file"
    if not is_folder(target.parent):
        return "its folder does not exist"
    for place in (absolute(name), target):
        if owner := owner_of(place):
            return f"it lies in {owner}, which e5tools never changes"
        if any(place.name.lower().endswith(end) for end in _MODEL_FILES if end != kind.suffix):
            return f"the name is that of a model's file, not of {kind.title}"
    if not os.path.lexists(target):
        return None
    if not is_file(target):
        return "it is not a regular file"
    if target.name in _COMPILED_NAMES and any(is_file(target.with_name(other)) for other in _BESIDE_COMPILED):
        return "it is the compiled form of the model beside it"
    if not (target.stat().st_mode & stat.S_IWUSR and os.access(target, os.W_OK)):
        return "it is read-only"
    if (content := read_or_map(target)) and not kind.recognises(content):
        return f"it would replace a file that is not {kind.title}; choose another name, or remove that file"
    return None


def owner_of(path: Path) -> str | None:
    """Say whether a path lies in "a model", "a bundle" or "a cache"."""
    for folder in path.parents:
        if folder.name == CACHE_FOLDER or (folder.name.startswith("models--") and is_folder(folder / "snapshots")):
            return "a cache"
        if owner := _OWNERS.get(folder.suffix.lower()):
            return owner
        if folder.name == "com.apple.CoreML" and folder.parent.name == "Data":  # The package may have been renamed.
            return "a model"
    return None


@contextmanager
def writing(path: StrPath, kind: OutputKind, inputs: Iterable[StrPath | None] = ()) -> Iterator[BinaryIO]:
    """A stream for an output that the user named. See `check_output` for what it may replace."""
    check_output(path, kind, inputs)
    with replacing(path) as stream:
        yield stream


def write_output(path: StrPath, content: bytes | str, kind: OutputKind, inputs: Iterable[StrPath | None] = ()) -> None:
    check_output(path, kind, inputs)
    write_whole(path, content)


def write_whole(path: StrPath, content: bytes | str) -> None:
    with replacing(path) as stream:
        stream.write(content.encode("utf-8", "backslashreplace") if isinstance(content, str) else content)


@contextmanager
def replacing(path: StrPath) -> Iterator[BinaryIO]:
    """A stream whose content becomes `path` if the block ends well. A file that it replaces passes on its mode."""
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():
        raise E5Error("cannot write here: it is not a regular file", path=os.fspath(path))
    partial = target.with_name(f".{target.name[:200]}.{os.getpid()}.partial")
    _remove_abandoned(target)
    try:
        try:
            with partial.open("wb") as stream:
                _try_lock(stream.fileno())
                with suppress(FileNotFoundError):
                    partial.chmod(stat.S_IMODE(target.stat().st_mode))
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise os_error(error, path) from None


def _try_lock(descriptor: int) -> bool | None:
    """Take the lock of a file. The result is False if another process holds it, and None if the system has no locks."""
    try:
        import fcntl

        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except (ImportError, OSError):
        return None
    return True


def _remove_abandoned(target: Path) -> None:
    """Remove the partial files of runs that were killed while they wrote `target`. A live writer locks its own."""
    start = f".{target.name[:200]}."
    with suppress(OSError):
        for name in os.listdir(target.parent):  # noqa: PTH208 - a corpus has thousands of entries
            if name.startswith(start) and name.endswith(".partial") and name[len(start) : -len(".partial")].isdigit():
                with suppress(E5Error), open_regular(target.with_name(name)) as (descriptor, _):
                    if _try_lock(descriptor):
                        target.with_name(name).unlink()


@contextmanager
def locked(folder: Path, job: str) -> Iterator[None]:
    """Make a folder and keep other writers out of it. The system lifts the lock however the process ends."""
    folder.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        if _try_lock(descriptor) is False:  # Where there are no locks, one writer at a time still works.
            raise E5Error(f"another {job} is writing to this folder", path=str(folder))
        yield
    finally:
        os.close(descriptor)
