"""Lists and opens the files of a cache, which an app may change at any moment. No link is followed."""

from __future__ import annotations

import os
import stat
from collections.abc import Callable, Iterator
from io import BufferedReader

from e5tools.core.errors import E5Error

_FLAGS = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK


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
    return os.fdopen(descriptor, "rb")


def changed(path: str) -> E5Error:
    return E5Error("it changed while it was being read; try again", path=path)
