"""Finds the entries of caches under roots that may be given at any level. No link below a root is followed."""

from __future__ import annotations

import os
import stat
from collections.abc import Callable, Sequence
from pathlib import Path

from e5tools.commands.cache import places
from e5tools.commands.cache.live_files import walk
from e5tools.commands.cache.places import ABSENT, DAEMON_CACHE, HASH, POINTER, TEMPORARY, in_container, is_build_folder
from e5tools.commands.cache.result import DaemonCache, Problem
from e5tools.core.errors import E5Error
from e5tools.core.files import CACHE_FOLDER, StrPath, is_folder, list_folder, os_error
from e5tools.models.store import Store

SYSTEM_DAEMON_CACHE = f"/Library/Caches/{DAEMON_CACHE}"
# Finder's zip files repeat the whole tree in this folder, with nothing but AppleDouble files in it.
_ZIP_LITTER = "__MACOSX"


class Search:
    """Collects what lies under the roots that are added to it. An entry that several roots lead to is listed once."""

    def __init__(
        self,
        on_folder: Callable[[int], None],
        listing: Callable[[str], list[os.DirEntry[str]]] = list_folder,
        *,
        containers: bool = True,
        home: str | None = None,
    ) -> None:
        """If `containers` is false, an app's container is searched only when a root lies in it."""
        self._on_folder, self._listing, self._containers, self._home = on_folder, listing, containers, home
        self._seen: set[tuple[int, int, str]] = set()
        self.entries: dict[str, places.Place] = {}
        self.outside: set[str] = set()
        self.daemon_caches: set[str] = set()
        self.links: set[str] = set()
        self.problems: dict[str, Problem] = {}

    def known_places(self, home: StrPath | None) -> list[str]:
        """The caches at the places where macOS keeps them, to be used as roots."""
        caches, errors = places.search_places(home, containers=self._containers)
        self.problems |= {str(error.path): Problem(str(error.path), error.message, not caches) for error in errors}
        if is_folder(SYSTEM_DAEMON_CACHE):
            self.daemon_caches.add(SYSTEM_DAEMON_CACHE)
        return [str(cache) for cache in caches]

    def add_roots(self, given: Sequence[str], store: Store) -> tuple[str, ...]:
        """Search the roots, and return them without repeats. It is an error if none of them can be read."""
        if "" in given:
            raise E5Error("expected a folder, found an empty name")
        roots = tuple(dict.fromkeys(given))
        for root in roots:
            self.add_root(root, store)
        failed = {path: problem for path, problem in self.problems.items() if problem.is_root}
        if failed and all(root in failed for root in roots):
            first, *others = failed.values()
            more = f" ({len(others):,} more cannot be read either)" if others else ""
            raise E5Error(first.message + more, path=first.path)
        return roots

    def add_root(self, given: str, store: Store | None = None) -> None:
        """Search one root. With a store to unpack it, the root may be an archive or a folder inside one."""
        try:
            path = store.locate(given) if store else given
            is_tree, root = stat.S_ISDIR(Path(path).stat().st_mode), _absolute(path)
            if entry := entry_at(root):
                os.scandir(entry).close()
                self._add(str(entry.parent), [entry.name])
            elif not is_tree:
                raise E5Error("expected a folder or an archive; `e5dump inspect` reads a single file")
            elif root.name == DAEMON_CACHE:
                os.scandir(root).close()
                self.daemon_caches.add(str(root))
            else:
                self._walk(str(root))
        except OSError as error:
            self.problems[given] = Problem(given, os_error(error, given).message, True)
        except E5Error as error:
            self.problems[given] = Problem(given, error.message, True)
        except ValueError:
            self.problems[given] = Problem(given, "a path cannot hold a NUL", True)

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
        """Record the entries in a folder, and return the other folders in it."""
        in_build, in_cache = is_build_folder(folder), folder.endswith("/" + CACHE_FOLDER)
        entries, others = [], []
        for item in self._listing(folder):
            if item.is_symlink():
                if in_cache or item.name == CACHE_FOLDER or (in_build and HASH.fullmatch(item.name)):
                    self.links.add(item.path)
            elif not item.is_dir():
                if item.name.endswith(".e5"):
                    self.outside.add(item.path)
            elif _is_entry(item.path, item.name, in_build):
                entries.append(item.name)
            elif item.name == DAEMON_CACHE:
                self.daemon_caches.add(item.path)
            elif item.name != _ZIP_LITTER and (self._containers or in_container(folder) or not in_container(item.path)):
                others.append(item.path)
        if entries:
            self._add(folder, entries)
        return others

    def _add(self, folder: str, names: list[str]) -> None:
        # Folders are told apart by inode, since on macOS paths that differ in case or by a firmlink name one folder.
        status, place = Path(folder).stat(), places.place_of(folder, self._home)
        for name in names:
            if (identity := (status.st_dev, status.st_ino, name)) not in self._seen:
                self._seen.add(identity)
                self.entries[f"{folder.rstrip('/')}/{name}"] = place


def _absolute(root: str) -> Path:
    """The root as the user spelled it, unless a link or `..` hides the folders that name its owner and its build."""
    spelled, real = Path(root).absolute(), Path(os.path.realpath(root))
    hides_cache = CACHE_FOLDER not in spelled.parts and CACHE_FOLDER in real.parts
    hides_name = spelled.is_symlink() and spelled.name != CACHE_FOLDER
    return real if ".." in spelled.parts or hides_cache or hides_name else spelled


def entry_at(root: Path) -> Path | None:
    """The entry that a path is, or lies in."""
    for folder in reversed((root, *root.parents)):
        in_build = is_build_folder(str(folder.parent))
        if (in_build or folder == root) and is_folder(folder) and _is_entry(str(folder), folder.name, in_build):
            return folder
    return None


def _is_entry(path: str, name: str, in_build: bool) -> bool:
    """Whether two of a folder's name, place and content fit an entry. Other tools also name folders by a hash."""
    is_hash = bool(HASH.fullmatch(name))
    if in_build and (is_hash or TEMPORARY.fullmatch(name)):
        return True
    if not is_hash and not (in_build and Path(path).parent.parent.name == CACHE_FOLDER):
        return False
    try:
        return any(item.name == POINTER or item.name.endswith(".bundle") for item in list_folder(path))
    except OSError:
        return False  # The search goes on into the folder, and reports the error then.


def measure_daemon_cache(path: str) -> DaemonCache:
    """Add up the cache of the Neural Engine's daemon. Nothing is known of its layout, so none of it is called waste."""
    errors: list[OSError] = []
    files = walk(path, lambda folder, error: errors.append(error))
    size = sum(status.st_size for _, status in files if status and stat.S_ISREG(status.st_mode))
    message = next((os_error(error, path).message for error in errors if error.errno not in ABSENT), None)
    return DaemonCache(path, None if message and not size else size, message)
