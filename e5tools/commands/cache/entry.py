"""Measures one entry and tells its state. Of its files, only E5s and a pointer are opened."""

from __future__ import annotations

import os
import stat
import sys

from e5tools.commands.cache.layout import HASH, POINTER, TEMPORARY, Place
from e5tools.commands.cache.leftovers import find_leftovers
from e5tools.commands.cache.places import ABSENT
from e5tools.commands.cache.reading import read_bundle, read_small
from e5tools.commands.cache.result import Bundle, Entry, Temporary, Waste
from e5tools.commands.cache.summary import Summaries
from e5tools.core.files import is_litter, os_error
from e5tools.kinds.companions import ANALYTICS

_ATTEMPTS = 3
_POINTER_SIZE = 128
_MOST_FAULTS = 3
_LONGEST_COMPILE = 86400
_CAN_COMPILE = sys.platform == "darwin"


class _Listing:
    """The files of an entry, by their paths from it."""

    __slots__ = ("bytes", "faults", "files", "is_plain", "litter", "newest", "temporaries", "written")

    def __init__(self, entry: str) -> None:
        self.bytes = 0
        self.newest: float | None = None
        self.files: list[tuple[str, int]] = []
        """With their sizes. Litter and what lies in a temporary bundle are left out."""
        self.temporaries: dict[str, int] = {}
        """The size of each temporary bundle, by its full path."""
        self.written: dict[str, float] = {}
        """When a file in each was last written."""
        self.litter: list[tuple[str, int]] = []
        self.is_plain = True
        """False if it has a link or an unreadable folder, behind which a file that seems missing may lie."""
        self.faults: list[str] = []
        self._walk(entry)
        self.files.sort()

    def _walk(self, entry: str) -> None:
        skip = len(entry) + 1
        pending = [(entry, self._temporary(entry))]
        while pending:
            folder, temporary = pending.pop()
            try:
                for item in list(os.scandir(folder)):
                    if item.is_dir(follow_symlinks=False):
                        pending.append((item.path, temporary or self._temporary(item.path)))
                    else:
                        self._add(item, item.path[skip:], temporary)
            except OSError as error:
                if error.errno in ABSENT:
                    raise
                self.is_plain = False
                self.faults.append(f"{folder[skip:] or 'its folder'}: {os_error(error, folder).message}")

    def _temporary(self, folder: str) -> str | None:
        if ".tmp." in folder and TEMPORARY.fullmatch(folder.rpartition("/")[2]):
            self.temporaries[folder] = 0
            return folder
        return None

    def _add(self, item: os.DirEntry[str], name: str, temporary: str | None) -> None:
        try:
            status = item.stat(follow_symlinks=False)
        except FileNotFoundError:
            if temporary:  # A running compile renames its files all the time.
                return
            raise
        litter = is_litter(item.name)
        if not stat.S_ISREG(status.st_mode):
            self.is_plain &= litter or bool(temporary)
            if not litter and not temporary and (name.endswith(".e5") or name == POINTER):
                found = "a link, which is not followed" if item.is_symlink() else "a pipe, socket or device"
                self.faults.append(f"{item.name}: expected a regular file, found {found}")
            return
        self.bytes += status.st_size
        if temporary:
            self.temporaries[temporary] += status.st_size
            if not litter:
                self.written[temporary] = max(self.written.get(temporary, 0), status.st_mtime)
        else:
            (self.litter if litter else self.files).append((name, status.st_size))
        # Litter dates from a copy or from a look in Finder, not from the compile.
        if not litter and (self.newest is None or status.st_mtime > self.newest):
            self.newest = status.st_mtime


def read_entry(path: str, place: Place, now: float, summaries: Summaries) -> Entry | None:
    """None if it has vanished. One that changes while it is read is read again."""
    for _ in range(_ATTEMPTS):
        try:
            return _read(path, place, now, summaries)
        except OSError as error:
            if error.errno not in ABSENT:
                reason = os_error(error, path).message
                break
            if not os.path.lexists(path):
                return None
    else:
        reason = "it kept changing while it was read"
    return Entry(path, place.owner, place.os_build, "damaged", 0, now, 0, reason=reason)


def _read(path: str, place: Place, now: float, summaries: Summaries) -> Entry:
    listing = _Listing(path)
    files, faults = listing.files, listing.faults
    bundles = tuple([_bundle(path, name, size, files, summaries) for name, size in files if name.endswith(".e5")])
    faults += [f"{bundle.path.rpartition('/')[2]}: {bundle.error}" for bundle in bundles if bundle.error]
    if not faults and files:
        faults += _bundles_without_e5(files)
    pointer = next((size for name, size in files if name == POINTER), None)
    if faults:
        state = "damaged"
    elif bundles:
        state = "complete"
    elif listing.temporaries:
        state = "temporary"
    elif pointer is not None:
        state = "pointer"
    elif files:
        state, faults = "damaged", [f"expected a bundle or {POINTER}, found {files[0][0]}"]
    else:
        state = "purged"
    if faults[_MOST_FAULTS:]:
        faults[_MOST_FAULTS:] = [f"and {len(faults) - _MOST_FAULTS:,} more"]

    modified = os.lstat(path).st_mtime if listing.newest is None else listing.newest
    source = chip = None
    backends: set[str] = set()
    synthetic = False
    for bundle in bundles:
        source, chip, synthetic = source or bundle.source, chip or bundle.chip, synthetic or bundle.synthetic
        backends.update(bundle.backends)
    temporaries, waste = _temporaries(listing, place, now) if listing.temporaries else ((), [])
    # A compile that is running may put its result where the leftover is now.
    if len(waste) == len(temporaries) and listing.is_plain and (faults or any(b.will_recompile for b in bundles)):
        waste += _leftovers(path, listing, bundles)
    return Entry(
        path,
        place.owner,
        place.os_build,
        state,
        listing.bytes,
        modified,
        max(int(now - modified), 0),
        source,
        chip,
        tuple(sorted(backends)),
        _on_ane(backends) if chip else None,
        synthetic,
        "; ".join(faults) or None,
        _target(f"{path}/{POINTER}", pointer) if state == "pointer" and pointer else None,
        tuple([f"{path}/{name}" for name, _ in files if name.rpartition("/")[2] == ANALYTICS]),
        bundles,
        temporaries,
        tuple(waste),
        any(not bundle.error and not bundle.missing for bundle in bundles),
    )


def _bundle(entry: str, e5: str, size: int, files: list[tuple[str, int]], summaries: Summaries) -> Bundle:
    folder = e5[: e5.rfind("/") + 1]
    companions = [(name[len(folder) :], length) for name, length in files if name.startswith(folder) and name != e5]
    return read_bundle(f"{entry}/{e5}", size, tuple(companions), summaries)


def _bundles_without_e5(files: list[tuple[str, int]]) -> list[str]:
    """A fault for each `<hash>.bundle` that has files and no E5."""
    tops = {name.partition("/")[0] for name, _ in files if ".bundle/" in name}
    tops -= {name.partition("/")[0] for name, _ in files if name.endswith(".e5")}
    return [f"{top} has files but no E5" for top in sorted(tops)]


def _on_ane(backends: set[str]) -> str:
    if "ane" in backends and backends & {"cpu", "gpu"}:
        return "partly"
    return "unknown" if "unknown" in backends else "yes" if "ane" in backends else "no"


def _target(path: str, size: int) -> str | None:
    try:
        text = read_small(path, min(size, _POINTER_SIZE)).decode("latin-1").strip()
    except PermissionError:
        return None
    return text if HASH.fullmatch(text) else None


def _leftovers(entry: str, listing: _Listing, bundles: tuple[Bundle, ...]) -> list[Waste]:
    found = find_leftovers(entry, listing.files, bundles)
    if found and not listing.temporaries and all(name.partition("/")[0] in found for name, _ in listing.files):
        return [Waste("leftover", entry, listing.bytes, "; ".join(dict.fromkeys(found.values())))]
    sizes = [*listing.files, *listing.litter]
    return [
        Waste("leftover", f"{entry}/{top}", sum(size for name, size in sizes if name.startswith(f"{top}/")), reason)
        for top, reason in found.items()
        if not any(folder.startswith(f"{entry}/{top}/") for folder in listing.temporaries)
    ]


def _temporaries(listing: _Listing, place: Place, now: float) -> tuple[tuple[Temporary, ...], list[Waste]]:
    """With those that are abandoned. On a Mac, a tree that is not ours may be in use: there, only age tells."""
    temporaries, waste = [], []
    for folder, size in sorted(listing.temporaries.items()):
        parts = TEMPORARY.fullmatch(folder)
        assert parts
        pid = int(parts[1])
        running = _is_running(pid) if place.local else None
        temporaries.append(Temporary(folder, pid, running, size))
        if running is False:
            waste.append(Waste("abandoned", folder, size, f"no process has the id {pid}"))
        elif running is None and not _CAN_COMPILE:
            waste.append(Waste("abandoned", folder, size, "it lies in a copy of a cache, where nothing compiles"))
        elif running is None and now - (listing.written.get(folder) or os.lstat(folder).st_mtime) > _LONGEST_COMPILE:
            waste.append(Waste("abandoned", folder, size, "nothing was written to it for over a day"))
    return tuple(temporaries), waste


def _is_running(pid: int) -> bool:
    if pid == 0:  # It would name our own process group.
        return False
    try:
        os.kill(pid, 0)  # Signal 0 only asks.
    except PermissionError:  # another user's
        return True
    except (ProcessLookupError, OverflowError):
        return False
    return True
