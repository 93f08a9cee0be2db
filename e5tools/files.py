"""Reading and writing files safely: bounded reads, whole-or-nothing writes, confined paths."""

from __future__ import annotations

import codecs
import errno
import mmap
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from e5tools.errors import E5Error, FormatError, LimitError

StrPath = str | os.PathLike[str]
Paths = StrPath | Iterable[StrPath]
Buffer = bytes | mmap.mmap

MIB = 1 << 20
LFS_POINTER = b"version https://git-lfs.github.com/spec/"
LFS_MESSAGE = "this is a Git LFS pointer, not the file itself; fetch it with `git lfs pull`"

# UTF-32's little-endian mark begins with UTF-16's, so it comes first.
_BOMS = (
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def path_list(*given: Paths) -> list[str]:
    """How every public function takes its paths: one, several, or any iterable of them."""
    groups = ([item] if isinstance(item, str | os.PathLike) else item for item in given)
    return [os.fspath(path) for group in groups for path in group]


def os_error(error: OSError, path: StrPath) -> E5Error:
    """Our error for the system's, with the likely cure where there is one."""
    message = error.strerror or str(error)
    if error.errno == errno.EPERM:
        message += "; on macOS, giving your terminal Full Disk Access is the likely cure"
    elif error.errno == errno.EACCES:
        message += "; check its owner, mode bits and ACL"
    return E5Error(message, path=os.fspath(path))


# Unlike pathlib's methods, these answer False for a name that is too long or a folder that cannot be entered.
is_folder = os.path.isdir
is_file = os.path.isfile


def is_litter(name: str) -> bool:
    """Whether macOS made this file for itself: AppleDouble metadata or Finder's settings."""
    return name.startswith("._") or name == ".DS_Store"


@contextmanager
def open_regular(path: StrPath) -> Iterator[tuple[int, int]]:
    """A descriptor and the size of a regular file. A FIFO or a device is refused without blocking."""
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
    """A whole file of at most `limit` bytes. `what` names its kind in the error, as in "an E5"."""
    with open_regular(path) as (descriptor, size):
        check_size(size, limit, what)
        return read_up_to(descriptor, size)


def read_up_to(descriptor: int, size: int) -> bytes:
    data = os.read(descriptor, size)
    while len(data) < size and (more := os.read(descriptor, size - len(data))):
        data += more
    return data


def map_file(path: StrPath) -> Buffer:
    """A read-only mapping of a file, which lasts as long as it is referred to."""
    with open_regular(path) as (descriptor, size):
        return mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ) if size else b""


def read_or_map(path: StrPath) -> Buffer:
    """A small file is read: a mapping holds a descriptor, and a thousand of them would run out."""
    with open_regular(path) as (descriptor, size):
        return read_up_to(descriptor, size) if size <= MIB else mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ)


def pieces(data: Buffer, start: int, end: int, size: int = MIB) -> Iterator[bytes]:
    """A mapping's pages are given back as they are read, or a pass over a large file would keep it all resident."""
    for at in range(start, end, size):
        piece = data[at : min(at + size, end)]
        if piece and isinstance(data, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
            around = 2 * MIB  # what the system may map along with a page
            data.madvise(mmap.MADV_DONTNEED, at - at % around, len(piece) + 2 * around)
        yield piece


def fingerprint(data: Buffer, start: int = 0, size: int | None = None) -> str:
    """Bytes that are too many to show, by their number and their hash."""
    import hashlib

    end = len(data) if size is None else start + size
    digest = hashlib.sha256()
    for piece in pieces(data, start, end):
        digest.update(piece)
    return f"{end - start} bytes, sha256 {digest.hexdigest()[:16]}"


def text_encoding(head: bytes) -> str:
    """The codec for text that starts with `head`: UTF-8, unless a BOM or the NULs of UTF-16 say otherwise."""
    for mark, codec in _BOMS:
        if head.startswith(mark):
            return codec
    if len(head) >= 4 and head[0] and head[2] and head[1] == head[3] == 0:
        return "utf-16-le"
    if len(head) >= 4 and head[1] and head[3] and head[0] == head[2] == 0:
        return "utf-16-be"
    return "utf-8"


def decode_text(data: bytes) -> str:
    """Text as an editor on any system saves it, with LF line ends and no BOM."""
    if data.startswith(LFS_POINTER):
        raise FormatError(LFS_MESSAGE)
    codec = text_encoding(data[:4])
    try:
        text = data.decode(codec)
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        message = f"expected {codec.removesuffix('-sig').upper()} text; save the file as UTF-8"
        raise FormatError(message, line=line) from None
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def confined(folder: StrPath, stored: str) -> Path | None:
    """`folder/stored` for a path taken from a file, or None where it leads out, by `..` or by a link."""
    try:
        joined = Path(folder, stored)
        inside = Path(os.path.realpath(joined)).is_relative_to(os.path.realpath(folder))
    except (OSError, ValueError):
        return None
    return joined if inside and not Path(stored).is_absolute() else None


def same_file(one: StrPath, other: StrPath) -> bool:
    try:
        return Path(one).samefile(other)
    except (OSError, ValueError):
        return False


@contextmanager
def replacing(path: StrPath) -> Iterator[BinaryIO]:
    """A stream whose content becomes `path` when the block ends well, and is dropped otherwise."""
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():
        raise E5Error("cannot write here: it is not a regular file", path=os.fspath(path))
    partial = target.with_name(f".{target.name[:200]}.{os.getpid()}.partial")
    _remove_abandoned(target)
    try:
        try:
            with partial.open("wb") as stream:
                _try_lock(stream.fileno())
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise os_error(error, path) from None


def _try_lock(descriptor: int) -> bool | None:
    """False if another process holds it. None where there are no locks: on Windows and some network file systems."""
    try:
        import fcntl

        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except (ImportError, OSError):
        return None
    return True


def _remove_abandoned(target: Path) -> None:
    """Remove what runs that were killed while they wrote `target` have left. A live writer holds a lock on its own."""
    start = f".{target.name[:200]}."
    with suppress(OSError):
        for name in os.listdir(target.parent):  # noqa: PTH208 - a corpus has thousands
            if name.startswith(start) and name.endswith(".partial") and name[len(start) : -len(".partial")].isdigit():
                with suppress(E5Error), open_regular(target.with_name(name)) as (descriptor, _):
                    if _try_lock(descriptor):
                        target.with_name(name).unlink()


def write_whole(path: StrPath, content: bytes | str) -> None:
    with replacing(path) as stream:
        stream.write(content.encode("utf-8", "backslashreplace") if isinstance(content, str) else content)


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


def packaged(folder: str) -> Path:
    """`schemas` or `samples`: inside the package when installed, beside it in a checkout."""
    package = Path(__file__).parent
    installed = package / "_data" / folder
    return installed if installed.is_dir() else package.parent / folder
