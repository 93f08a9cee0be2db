"""Where macOS keeps the compiler's caches. The places come from public reports, and none was tried on a Mac."""

from __future__ import annotations

import errno
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from e5tools.core.errors import E5Error
from e5tools.core.files import CACHE_FOLDER, StrPath, is_folder, is_litter, os_error

ABSENT = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)
"""What the system says of a folder that is not there, or is no folder any more."""

APP_CONTAINERS = "Library/Containers"
"""Since macOS 14, opening another app's folder here raises a privacy prompt."""

_CONTAINER_FOLDERS = (f"/{APP_CONTAINERS}/", "/Library/Group Containers/")
_HOMES = (
    "",
    f"{APP_CONTAINERS}/*/Data",
    "Library/Developer/CoreSimulator/Devices/*/data",
    "Library/Developer/CoreSimulator/Devices/*/data/Containers/Data/Application/*",
    "Containers/Data/Application/*",  # iOS, where the home folder is /var/mobile
)


class Places(NamedTuple):
    caches: list[Path]
    problems: list[E5Error]
    """Folders that could not be looked into, and so may hide more caches."""


def home_folder(home: StrPath | None = None) -> str:
    return os.path.expanduser("~") if home is None else os.fspath(home)  # noqa: PTH111 - Path.home() can raise


def in_container(path: str) -> bool:
    """Whether a path is that of apps' containers, or lies in one."""
    return any(folder in f"{path}/" for folder in _CONTAINER_FOLDERS)


def reaches_containers(roots: Sequence[str], home: StrPath | None = None) -> bool:
    """Whether a search of `roots`, or with none of the known places, would open the containers of the user's apps."""
    folder = Path(os.path.realpath(home_folder(home)), APP_CONTAINERS)
    places = [Path(os.path.realpath(root)) for root in roots if "\0" not in root]
    return is_folder(folder) and (not roots or any(folder.is_relative_to(p) or folder in p.parents for p in places))


def search_places(home: StrPath | None = None, *, containers: bool = True) -> Places:
    """The cache folders at the known places under `home`, by default the user's own.

    Without `containers`, `Library/Containers` is never opened.
    """
    top = home_folder(home)
    problems: dict[str, E5Error] = {}
    found = {
        cache
        for below in _HOMES
        if containers or not below.startswith(APP_CONTAINERS)
        for owner in ("", "*")
        for cache in _matches(top, Path(below, "Library/Caches", owner, CACHE_FOLDER).parts, problems)
    }
    return Places(sorted(found), list(problems.values()))


def _matches(folder: str, pattern: tuple[str, ...], problems: dict[str, E5Error]) -> Iterator[Path]:
    """Unlike `glob`, this reports a folder that it cannot read."""
    if not pattern:
        yield Path(folder)
        return
    try:
        with os.scandir(folder) as listing:
            # A container is full of links to the user's own folders, so `*` takes no link. A named step may
            # be one: people move `Library/Caches` to another disk.
            below = [
                item.path
                for item in listing
                if pattern[0] in ("*", item.name)
                and not is_litter(item.name)
                and (item.is_dir(follow_symlinks=False) or (item.name == pattern[0] and Path(item).is_dir()))
            ]
    except OSError as error:
        if error.errno not in ABSENT:
            problems.setdefault(folder, os_error(error, folder))
        return
    for path in below:
        yield from _matches(path, pattern[1:], problems)
