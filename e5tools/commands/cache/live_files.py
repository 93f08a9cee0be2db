"""Lists and opens the files of a cache, which an app may change at any moment. No link is followed.

Reading a file does not change its access time, because that time is how a later scan tells that an app uses an entry.
"""

from __future__ import annotations

import fcntl
import functools
import hashlib
import os
import stat
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from io import BufferedReader

from e5tools.core.errors import E5Error

_FLAGS = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
# These are the arguments of macOS's setiopolicy_np, from <sys/resource.h>.
_IOPOL_TYPE_VFS_ATIME_UPDATES, _IOPOL_SCOPE_PROCESS, _IOPOL_ATIME_UPDATES_OFF = 2, 0, 1


def walk(top: str, on_error: Callable[[str, OSError], None]) -> Iterator[tuple[str, os.stat_result | None]]:
    """Give the path from `top` of everything below it, with its status. The status of a folder is None."""
    pending = [top]
    while pending:
        folder = pending.pop()
        try:
            for item in list(os.scandir(folder)):
                if item.is_dir(follow_symlinks=False):
                    pending.append(item.path)
                    yield item.path[len(top) + 1 :], None
                else:
                    yield item.path[len(top) + 1 :], item.stat(follow_symlinks=False)
        except OSError as error:
            on_error(folder, error)


def open_listed(entry: str, path: str, size: int) -> BufferedReader:
    """Open a file in an entry, and raise if it is no longer the regular file of `size` bytes that was listed."""
    descriptor = os.open(entry, _FLAGS | os.O_DIRECTORY)
    # Opening one step at a time keeps us from following a link that has taken the place of a folder.
    for step in path.removeprefix(entry + "/").split("/"):
        parent = descriptor
        try:
            descriptor = os.open(step, _FLAGS, dir_fd=parent)
        except OSError as error:
            error.filename = path
            raise
        finally:
            os.close(parent)
    status = os.fstat(descriptor)
    if not stat.S_ISREG(status.st_mode) or status.st_size != size:
        os.close(descriptor)
        raise changed(path)
    _keep_access_time(descriptor)
    return os.fdopen(descriptor, "rb")


def _keep_access_time(descriptor: int) -> None:
    """Ask that reading leave the access time alone. If that fails, scans list less waste for a week, which is safe."""
    if sys.platform == "darwin":
        _keep_access_times_on_macos()
    elif sys.platform == "linux":
        with suppress(OSError):  # Linux allows this only to the file's owner.
            fcntl.fcntl(descriptor, fcntl.F_SETFL, os.O_NOATIME)


@functools.cache
def _keep_access_times_on_macos() -> None:
    """Turn off updates of access times for the whole process. This call has not been tried on a Mac."""
    import ctypes

    ctypes.CDLL(None).setiopolicy_np(_IOPOL_TYPE_VFS_ATIME_UPDATES, _IOPOL_SCOPE_PROCESS, _IOPOL_ATIME_UPDATES_OFF)


def sha256_of(content: Iterable[bytes]) -> str:
    digest = hashlib.sha256()
    for piece in content:
        digest.update(piece)
    return digest.hexdigest()


def changed(path: str) -> E5Error:
    return E5Error("it changed while it was being read; try again", path=path)
