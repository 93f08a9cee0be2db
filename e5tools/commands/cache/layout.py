"""What the path of an entry says: `<device>/.../<owner>/<cache>/<OS build>/<64 hex digits>`."""

from __future__ import annotations

import os
import re
from pathlib import PurePath
from typing import NamedTuple

from e5tools.commands.cache.builds import OS_BUILD
from e5tools.core.files import CACHE_FOLDER
from e5tools.core.text import redact

POINTER = "model.milhash"
DAEMON_CACHE = "com.apple.aned"

HASH = re.compile(r"[0-9A-Fa-f]{64}")
TEMPORARY = re.compile(r".*\.tmp\.([0-9]+)_[0-9]+\.bundle", re.DOTALL)

_SIMULATORS = "/Library/Developer/CoreSimulator/Devices"
_SANDBOX = re.compile(r"(.*/[^/]+)/Data/Library/Caches", re.DOTALL)
_DEVICES = [
    re.compile(pattern + r"/Library/Caches(?:/[^/]+)?", re.DOTALL)
    for pattern in (
        r"(.*/CoreSimulator/Devices/[^/]+)/data(?:/.*)?",
        r"(.*)/Library/Containers/[^/]+/Data",
        r"(.*)/Containers/Data/[^/]+/[^/]+",
        r"(.*)",
    )
]


class Place(NamedTuple):
    """What all entries of one folder share."""

    owner: str | None
    os_build: str | None
    device: str
    """A folder whose caches were all written under one system: a home folder, a simulator, or else the cache."""
    local: bool = False
    """Whether the process ids and the paths in it are this machine's."""


def is_build_folder(folder: str) -> bool:
    """Whether entries belong here. A cache may have been renamed when it was copied."""
    path = PurePath(folder)
    return path.parent.name == CACHE_FOLDER or bool(OS_BUILD.fullmatch(path.name))


def public_name(folder: str) -> str | None:
    """A folder's own name, unless it is a user's or a container's id: `--redact` knows those only within a path."""
    name = PurePath(folder).name
    return name if name and PurePath(redact(folder + "/")).name == name else None


def place_of(folder: str) -> Place:
    """`folder` is absolute, and holds entries."""
    path = PurePath(folder)
    build, cache = (path.name, path.parent) if is_build_folder(folder) else (None, path)
    if cache.name != CACHE_FOLDER:
        return Place(None, build, str(cache))
    above = cache.parent
    sandbox = _SANDBOX.fullmatch(str(above))
    owner = public_name(sandbox[1] if sandbox else str(above)) if sandbox or above.name != "Caches" else None
    device = next((found[1] or "/" for pattern in _DEVICES if (found := pattern.fullmatch(str(above)))), str(cache))
    return Place(owner, build, os.path.realpath(device))


def is_local(device: str, home: str) -> bool:
    """Whether the paths recorded in a device's caches are this machine's. A simulator records its host's."""
    return device == home or str(PurePath(device).parent) == os.path.realpath(home + _SIMULATORS)
