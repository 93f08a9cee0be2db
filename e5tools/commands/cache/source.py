"""Reads the MIL that a bundle was compiled from, for a pull."""

from __future__ import annotations

import os
import stat
from pathlib import Path
from typing import Any, NamedTuple

from e5tools.commands.cache.places import in_container
from e5tools.core.errors import E5Error
from e5tools.core.files import check_size
from e5tools.kinds.companions import locate
from e5tools.kinds.mil import MilFile
from e5tools.models.store import Store


class Source(NamedTuple):
    status: str
    """`copied`, with any doubt, or why not."""
    text: bytes = b""
    modified: float = 0
    weights: tuple[dict[str, Any], ...] = ()
    """The `path` and `size` of each of its weight files."""


def read_source(recorded: str | None, containers: bool) -> Source:
    """A file names this path, and could name any: nothing but MIL text is taken from it."""
    from e5tools.mil.parser import MAX_SIZE

    if not recorded:
        return Source("none is recorded")
    if not containers and in_container(recorded):
        return Source("in an app's container, which is left out")
    if not recorded.startswith("/") or not os.path.lexists(recorded):
        return Source("not on this machine")
    try:
        status = Path(recorded).stat()
        if not stat.S_ISREG(status.st_mode):  # Even opening a device can have an effect.
            return Source("not a regular file")
        with Store() as store:
            file = store.file(recorded)
            if not MilFile.recognises(file.data):
                return Source("not MIL text")
            check_size(len(file.data), MAX_SIZE, "MIL text")
            text = file.data[:]
            try:
                companions = file.companions
            except E5Error:  # It may be of a later grammar, and is then worth all the more.
                return Source("copied, but it does not parse", text, status.st_mtime)
    except OSError as error:
        return Source(f"cannot be read: {error.strerror}")
    except E5Error as error:
        return Source(f"cannot be read: {error.message}")
    sizes = {
        os.path.normpath(place.relative_to(Path(recorded).parent)): companion.size
        for companion in companions
        if companion.status == "present" and (place := locate(recorded, companion.path))
    }
    return Source("copied", text, status.st_mtime, tuple({"path": path, "size": size} for path, size in sizes.items()))
