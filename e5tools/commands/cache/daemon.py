"""Measures the cache of the Neural Engine's daemon. Nothing is known of its layout, so none of it is waste."""

from __future__ import annotations

import os
from contextlib import suppress

from e5tools.commands.cache.layout import DAEMON_CACHE
from e5tools.commands.cache.places import ABSENT
from e5tools.commands.cache.result import DaemonCache
from e5tools.core.files import os_error

SYSTEM_FOLDER = f"/Library/Caches/{DAEMON_CACHE}"


def measure_daemon_cache(path: str) -> DaemonCache | None:
    """None if there is no such folder. No link in it is followed."""
    size, message, pending = 0, None, [path]
    while pending:
        folder = pending.pop()
        try:
            for item in list(os.scandir(folder)):
                if item.is_dir(follow_symlinks=False):
                    pending.append(item.path)
                elif item.is_file(follow_symlinks=False):
                    with suppress(FileNotFoundError):
                        size += item.stat(follow_symlinks=False).st_size
        except OSError as error:
            if error.errno not in ABSENT:
                message = message or os_error(error, folder).message
            elif folder == path:
                return None
    return DaemonCache(path, None if message and not size else size, message)
