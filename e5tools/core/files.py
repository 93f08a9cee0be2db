"""Reads files safely: regular files only, within a limit on size, and by paths that stay in their folder."""

from __future__ import annotations

import errno
import json
import mmap
import os
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from e5tools.core.errors import E5Error, FormatError, LimitError

StrPath = str | os.PathLike[str]
Paths = StrPath | Iterable[StrPath]
Buffer = bytes | mmap.mmap
Progress = Callable[[int, int | None], None]
"""A function that is told how much work is done, and the total if that is known."""

MIB = 1 << 20
CACHE_FOLDER = "com.apple.e5rt.e5bundlecache"
LFS_POINTER = b"version https://git-lfs.github.com/spec/"
LFS_MESSAGE = "this is a Git LFS pointer, not the file itself; fetch it with `git lfs pull`"

# Unlike pathlib's methods, these answer False for a name that is too long or a folder that cannot be entered.
is_folder = os.path.isdir
is_file = os.path.isfile


def no_progress(done: int, total: int | None) -> None:
    """The `Progress` for a caller who wants none shown."""


def path_list(*given: Paths) -> list[str]:
    """The paths given to a public function, which takes one, several, or any iterable of them."""
    groups = ([item] if isinstance(item, str | os.PathLike) else item for item in given)
    return [os.fspath(path) for group in groups for path in group]


def absolute(path: StrPath) -> Path:
    """The path from the root, without `..` and with its links kept."""
    return Path(os.path.abspath(path))  # noqa: PTH100 - pathlib's resolve() would follow the links


def os_error(error: OSError, path: StrPath) -> E5Error:
    """Turn the system's error into ours, and add the likely cure where there is one."""
    message = error.strerror or str(error)
    if error.errno == errno.EPERM:
        message += "; on macOS, giving your terminal Full Disk Access is the likely cure"
    elif error.errno == errno.EACCES:
        message += "; check its owner, mode bits and ACL"
    return E5Error(message, path=os.fspath(path))


def is_litter(name: str) -> bool:
    """Whether macOS made this file for itself: AppleDouble metadata or Finder's settings."""
    return name.startswith("._") or name == ".DS_Store"


def list_folder(path: str) -> list[os.DirEntry[str]]:
    """The entries of a folder in the order of their names, without the files that macOS makes for itself."""
    with os.scandir(path) as listing:
        return sorted((entry for entry in listing if not is_litter(entry.name)), key=lambda entry: entry.name)


@contextmanager
def open_regular(path: StrPath) -> Iterator[tuple[int, int]]:
    """Open a regular file, and give its descriptor and its size. A FIFO or a device is refused without blocking."""
    if "\0" in os.fspath(path):
        raise E5Error("a path cannot hold a NUL", path=os.fspath(path))
    try:
        descriptor = os.open(path, os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0))
        try:
            status = os.fstat(descriptor)
            if not stat.S_ISREG(status.st_mode):
                found = "a folder" if stat.S_ISDIR(status.st_mode) else "a pipe, socket or device"
                raise E5Error(f"expected a regular file, found {found}", path=os.fspath(path))
            yield descriptor, status.st_size
        finally:
            os.close(descriptor)
    except OSError as error:
        raise os_error(error, path) from None
    except E5Error as error:
        raise error.in_file(os.fspath(path)) from None


def check_size(size: int, limit: int, what: str) -> None:
    if size > limit:
        raise LimitError(f"{size:,} bytes is over the limit of {limit // MIB} MiB for {what}")


def read_bytes(path: StrPath, limit: int, what: str) -> bytes:
    """Read a whole file of at most `limit` bytes. `what` names its kind in the error, as in "an E5"."""
    with open_regular(path) as (descriptor, size):
        check_size(size, limit, what)
        return read_up_to(descriptor, size)


def read_up_to(descriptor: int, size: int) -> bytes:
    data = os.read(descriptor, size)
    while len(data) < size and (more := os.read(descriptor, size - len(data))):
        data += more
    return data


def read_or_map(path: StrPath) -> Buffer:
    """Map a large file, and read a small one. Each mapping holds a descriptor, so a thousand would use them all up."""
    with open_regular(path) as (descriptor, size):
        return read_up_to(descriptor, size) if size <= MIB else mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ)


def pieces(data: Buffer, start: int, end: int, size: int = MIB) -> Iterator[bytes]:
    """The bytes from `start` to `end`, a piece at a time.

    A large mapping's pages are given back as they are read. Otherwise a pass over 2 GB would keep 2 GB resident.
    """
    for at in range(start, end, size):
        piece = data[at : min(at + size, end)]
        if piece and len(data) > 16 * MIB and isinstance(data, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
            around = 2 * MIB  # The system may map this much along with a page.
            data.madvise(mmap.MADV_DONTNEED, at - at % around, len(piece) + 2 * around)
        yield piece


def file_sha256(path: Path) -> bytes:
    import hashlib

    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").digest()


def fingerprint(data: Buffer, start: int = 0, size: int | None = None) -> str:
    """Describe bytes that are too many to show, by their number and their SHA-256."""
    import hashlib

    end = len(data) if size is None else start + size
    digest = hashlib.sha256()
    for piece in pieces(data, start, end):
        digest.update(piece)
    return f"{end - start} bytes, sha256 {digest.hexdigest()[:16]}"


def decode_text(data: bytes) -> str:
    """Decode UTF-8, UTF-16 or UTF-32, with or without a byte-order mark, and make every line end in LF."""
    if data.startswith(LFS_POINTER):
        raise FormatError(LFS_MESSAGE)
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise FormatError(f"expected {error.encoding.upper()} text; save the file as UTF-8", line=line) from None
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def first_text(data: Buffer, size: int = 512) -> str:
    """The start of a file as text, without leading space, for telling its kind."""
    head = data[:size]
    return head.decode(json.detect_encoding(head), "replace").lstrip("\ufeff \t\r\n")


def parse_json(data: bytes, **options: Any) -> Any:
    """Parse a JSON file. An error gives the line and the column."""
    try:
        return json.loads(decode_text(data), **options)
    except json.JSONDecodeError as error:
        raise FormatError(f"expected JSON: {error.msg}", line=error.lineno, column=error.colno) from None
    except (ValueError, RecursionError):
        raise FormatError("expected JSON with numbers and nesting of a usual size") from None


def confined(folder: StrPath, stored: str) -> Path | None:
    """Join `folder` and a path that was stored in a file. The result is None if it leads out, by `..` or by a link.

    The one link that may lead out is a Hugging Face cache's, from a snapshot to the file's content in `blobs`.
    """
    try:
        joined, home = Path(folder, stored), Path(os.path.realpath(folder))
        target = Path(os.path.realpath(joined))
        link = Path(os.path.realpath(joined.parent), joined.name)
    except (OSError, ValueError):
        return None
    is_inside = target.is_relative_to(home) or (link.is_relative_to(home) and _is_hub_blob(link, target))
    return joined if is_inside and not Path(stored).is_absolute() else None


def _is_hub_blob(link: Path, target: Path) -> bool:
    """Whether a link in a snapshot leads into its repository's `blobs`, or from there to the cache's shared store."""
    for repository in (above.parent for above in link.parents if above.name == "snapshots"):
        own, common = repository / "blobs", repository.with_name("blobs")
        if target.parent == own:
            return True
        if target.parent.parent == common and is_file(common / ".huggingface-shared-blobs") and link.is_symlink():
            return absolute(link.parent / link.readlink()).parent == own
    return False


def same_file(one: StrPath, other: StrPath) -> bool:
    try:
        return Path(one).samefile(other)
    except (OSError, ValueError):
        return False


def packaged(folder: str) -> Path:
    """The folder `schemas` or `samples`. It lies inside the package when installed, and beside it in a checkout."""
    package = Path(__file__).parent.parent
    installed = package / "_data" / folder
    return installed if installed.is_dir() else package.parent / folder
