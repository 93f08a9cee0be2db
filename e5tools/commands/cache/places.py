"""Where macOS keeps the compiler's caches, and what the path of an entry says about it.

An entry lies at `<device>/.../<owner>/<cache>/<OS build>/<64 hex digits>`. All of this comes from public reports, and
none of it was tried on a Mac.
"""

from __future__ import annotations

import errno
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePath
from typing import NamedTuple

from e5tools.core.errors import E5Error
from e5tools.core.files import CACHE_FOLDER, StrPath, is_folder, list_folder, os_error
from e5tools.core.text import redact

ABSENT = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)
"""The errors which mean that a file or a folder is no longer there."""
POINTER = "model.milhash"
DAEMON_CACHE = "com.apple.aned"
HASH = re.compile(r"[0-9A-Fa-f]{64}")
TEMPORARY = re.compile(r".*\.tmp\.([0-9]+)_[0-9]+\.bundle", re.DOTALL)

_OS_BUILD = re.compile(r"([0-9]{2})([A-Z])([0-9]{1,7})([a-z]?)")
# Since macOS 14, opening another app's folder in here raises a privacy prompt.
_APP_CONTAINERS = "Library/Containers"
_SIMULATORS = "Library/Developer/CoreSimulator/Devices"
_HOMES = (
    "",
    f"{_APP_CONTAINERS}/*/Data",
    f"{_SIMULATORS}/*/data",
    f"{_SIMULATORS}/*/data/Containers/Data/Application/*",
    "Containers/Data/Application/*",  # This is for iOS, where the home folder is /var/mobile.
)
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
    """What all the entries in one folder have in common."""

    owner: str | None
    os_build: str | None
    device: str
    """The home folder or the simulator that the cache belongs to. If the path shows neither, the cache itself."""
    local: bool = False
    """Whether the process ids and the source paths in the entries are those of this machine."""


def home_folder(home: StrPath | None = None) -> str:
    return os.path.expanduser("~") if home is None else os.fspath(home)  # noqa: PTH111 - Path.home() can raise


def in_container(path: str) -> bool:
    """Whether a path is the folder of apps' containers, or lies in it."""
    return f"/{_APP_CONTAINERS}/" in f"{path}/" or "/Library/Group Containers/" in f"{path}/"


def reaches_containers(roots: Sequence[str]) -> bool:
    """Whether a search would open the containers of the user's apps. With no roots, it searches the known places."""
    folder = Path(os.path.realpath(home_folder()), _APP_CONTAINERS)
    places = [Path(os.path.realpath(root)) for root in roots if "\0" not in root]
    return is_folder(folder) and (not roots or any(folder.is_relative_to(p) or folder in p.parents for p in places))


def search_places(home: StrPath | None = None, *, containers: bool = True) -> tuple[list[Path], list[E5Error]]:
    """The caches at the known places under `home`, and an error for each folder on the way that cannot be read."""
    problems: dict[str, E5Error] = {}
    found = {
        cache
        for below in _HOMES
        if containers or not below.startswith(_APP_CONTAINERS)
        for owner in ("", "*")
        for cache in _matches(home_folder(home), Path(below, "Library/Caches", owner, CACHE_FOLDER).parts, problems)
    }
    return sorted(found), list(problems.values())


def _matches(folder: str, pattern: tuple[str, ...], problems: dict[str, E5Error]) -> Iterator[Path]:
    """The folders that match a pattern. Unlike `glob`, this reports a folder that it cannot read."""
    if not pattern:
        yield Path(folder)
        return
    try:
        # A container is full of links to the user's own folders, so `*` matches no link. A step with a name may be
        # a link, since people move `Library/Caches` to another disk.
        for item in list_folder(folder):
            if item.name == pattern[0] or (pattern[0] == "*" and not item.is_symlink()):
                yield from _matches(item.path, pattern[1:], problems) if is_folder(item) else ()
    except OSError as error:
        if error.errno not in ABSENT:
            problems.setdefault(folder, os_error(error, folder))


def is_build_folder(folder: str) -> bool:
    """Whether a folder is where entries belong. Its own name is enough, since a copied cache may have been renamed."""
    path = PurePath(folder)
    return path.parent.name == CACHE_FOLDER or bool(_OS_BUILD.fullmatch(path.name))


def public_name(folder: str) -> str | None:
    """A folder's name, or None if it is a user name or a container's id, which `--redact` finds only in a path."""
    name = PurePath(folder).name
    return name if name and PurePath(redact(folder + "/")).name == name else None


def place_of(folder: str, home: str | None) -> Place:
    """Describe a folder that holds entries. `home` is the real path of this user's home folder."""
    path = PurePath(folder)
    build, cache = (path.name, path.parent) if is_build_folder(folder) else (None, path)
    if cache.name != CACHE_FOLDER:
        return Place(None, build, str(cache))
    above = cache.parent
    sandbox = _SANDBOX.fullmatch(str(above))
    # An archive of a cache is unpacked into a folder that may have the cache's own name.
    is_named = sandbox or above.name not in ("Caches", CACHE_FOLDER)
    owner = public_name(sandbox[1] if sandbox else str(above)) if is_named else None
    devices = (found[1] or "/" for pattern in _DEVICES if (found := pattern.fullmatch(str(above))))
    device = os.path.realpath(next(devices, cache))
    # A simulator records the paths and process ids of its host.
    local = device == home or str(PurePath(device).parent) == os.path.realpath(f"{home}/{_SIMULATORS}")
    return Place(owner, build, device, local)


def build_above(path: StrPath) -> str | None:
    """The name of the nearest folder above `path` that is named like an OS build, such as 25A354."""
    return next((part for part in reversed(Path(path).absolute().parent.parts) if _OS_BUILD.fullmatch(part)), None)


def build_order(build: str | None) -> tuple[int, str, bool, int, str] | None:
    """A key that sorts OS builds from the earliest to the latest, or None if the name is not that of a build."""
    parts = _OS_BUILD.fullmatch(build or "")
    if parts is None:
        return None
    # Betas are numbered from 5000 and end in a letter: 25A5279m came before 25A354.
    is_beta = bool(parts[4]) and 5000 <= int(parts[3]) < 10000
    return int(parts[1]), parts[2], not is_beta, int(parts[3]), parts[4]
