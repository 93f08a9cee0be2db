"""Finds the entries under roots that are given at any level. No link below a root is followed."""

from __future__ import annotations

import os
import stat
from collections.abc import Callable
from pathlib import Path

from e5tools.commands.cache.layout import DAEMON_CACHE, HASH, POINTER, TEMPORARY, Place, is_build_folder, place_of
from e5tools.commands.cache.places import ABSENT, in_container
from e5tools.commands.cache.result import Problem
from e5tools.core.files import CACHE_FOLDER, is_folder, list_folder, os_error

# Finder's zip files mirror a tree in this folder, with AppleDouble files alone.
_ZIP_LITTER = "__MACOSX"
Listing = Callable[[str], list[os.DirEntry[str]]]


class Search:
    """What the roots added so far hold. An entry that several of them lead to is there once."""

    def __init__(
        self, on_folder: Callable[[int], None], listing: Listing = list_folder, *, containers: bool = True
    ) -> None:
        """Without `containers`, apps' containers are searched only where a root lies in them."""
        self._containers = containers
        self._listing = listing
        self.entries: dict[str, Place] = {}
        self.outside: set[str] = set()
        self.daemon_caches: set[str] = set()
        self.links: set[str] = set()
        self.problems: dict[str, Problem] = {}
        self._seen: set[tuple[int, int, str]] = set()
        self._on_folder = on_folder

    def add_root(self, given: str) -> None:
        try:
            is_tree = stat.S_ISDIR(Path(given).stat().st_mode)
            root = _absolute(given)
            if entry := entry_at(root):
                os.scandir(entry).close()
                self._add(str(entry.parent), [entry.name])
            elif is_tree and root.name == DAEMON_CACHE:
                os.scandir(root).close()
                self.daemon_caches.add(str(root))
            elif is_tree:
                self._walk(str(root))
            else:
                self._fail(given, "expected a folder; `e5dump inspect` reads a single file")
        except OSError as error:
            self._fail(given, os_error(error, given).message)
        except ValueError:
            self._fail(given, "a path cannot hold a NUL")

    def _fail(self, root: str, message: str) -> None:
        self.problems[root] = Problem(root, message, True)

    def _walk(self, root: str) -> None:
        pending = self._look_into(root)
        while pending:
            folder = pending.pop()
            try:
                pending += self._look_into(folder)
            except OSError as error:
                if error.errno not in ABSENT:
                    self.problems.setdefault(folder, Problem(folder, os_error(error, folder).message, False))
            self._on_folder(len(self.entries))

    def _look_into(self, folder: str) -> list[str]:
        """Note a folder's entries, and return its other folders."""
        items = [item for item in self._listing(folder) if item.name != _ZIP_LITTER]
        in_build = is_build_folder(folder)
        in_cache = folder.endswith("/" + CACHE_FOLDER)
        entries, others = [], []
        for item in items:
            if item.is_dir(follow_symlinks=False):
                if _is_entry(item.path, item.name, in_build):
                    entries.append(item.name)
                elif item.name == DAEMON_CACHE:
                    self.daemon_caches.add(item.path)
                elif self._containers or in_container(folder) or not in_container(item.path):
                    others.append(item.path)
            elif item.is_symlink():
                if in_cache or item.name == CACHE_FOLDER or (in_build and HASH.fullmatch(item.name)):
                    self.links.add(item.path)
            elif item.name.endswith(".e5"):
                self.outside.add(item.path)
        if entries:
            self._add(folder, entries)
        return others

    def _add(self, folder: str, names: list[str]) -> None:
        # By inode, since on macOS paths that differ in case or by a firmlink name one folder.
        status = Path(folder).stat()
        place, prefix = place_of(folder), folder.rstrip("/") + "/"
        for name in names:
            if (identity := (status.st_dev, status.st_ino, name)) not in self._seen:
                self._seen.add(identity)
                self.entries[prefix + name] = place


def _absolute(root: str) -> Path:
    """The root as the user spelled it, unless that hides the folders which name its owner and build."""
    spelled, real = Path(root).absolute(), Path(os.path.realpath(root))
    hides_cache = CACHE_FOLDER not in spelled.parts and CACHE_FOLDER in real.parts
    hides_name = spelled.is_symlink() and spelled.name != CACHE_FOLDER
    return real if ".." in spelled.parts or hides_cache or hides_name else spelled


def entry_at(root: Path) -> Path | None:
    """The entry that a root is, or lies in."""
    for folder in reversed((root, *root.parents)):
        in_build = is_build_folder(str(folder.parent))
        if (in_build or folder == root) and is_folder(folder) and _is_entry(str(folder), folder.name, in_build):
            return folder
    return None


def _is_entry(path: str, name: str, in_build: bool) -> bool:
    """Other tools name folders by a hash too, so two of name, place and content must be an entry's."""
    is_hash = bool(HASH.fullmatch(name))
    if in_build and (is_hash or TEMPORARY.fullmatch(name)):
        return True
    if not is_hash and not (in_build and Path(path).parent.parent.name == CACHE_FOLDER):
        return False
    try:
        with os.scandir(path) as listing:
            return any(item.name == POINTER or item.name.endswith(".bundle") for item in listing)
    except OSError:
        return False  # The walk goes on into it, and reports it then.
