"""Reads one entry of a cache: its size, its state, its bundles, and the waste that shows in the entry alone."""

from __future__ import annotations

import os
import stat
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import PurePosixPath

from e5tools.commands.cache.bundle import read_bundle
from e5tools.commands.cache.live_files import open_listed, walk
from e5tools.commands.cache.places import ABSENT, HASH, POINTER, TEMPORARY, Place
from e5tools.commands.cache.result import Bundle, Entry, Temporary, Waste
from e5tools.core.errors import E5Error
from e5tools.core.files import is_litter, os_error
from e5tools.kinds.companions import ANALYTICS

_ATTEMPTS = 3
_POINTER_SIZE = 128
_MOST_FAULTS = 3
_LONGEST_COMPILE = 86400
_SAME_MOMENT = 60
_CAN_COMPILE = sys.platform == "darwin"


class _Listing:
    """The contents of an entry. Every name here is a path from the entry's folder."""

    def __init__(self, entry: str) -> None:
        self.entry = entry
        self.regular: dict[str, os.stat_result] = {}
        """Every regular file, including macOS's litter and the files of temporary bundles."""
        self.files: dict[str, int] = {}
        """The size of each file that a finished compile wrote."""
        self.temporaries = [""] if TEMPORARY.fullmatch(entry) else []
        """The folder of each temporary bundle, ending in a slash. It is empty if the entry itself is one."""
        self.not_followed: list[str] = []
        self.faults: list[str] = []
        self.is_whole = True
        """False if a file that seems to be missing may lie behind a link or in a folder that cannot be read."""
        for name, status in walk(entry, self._fail):
            is_finished = not name.startswith(tuple(self.temporaries)) and not _is_litter(name)
            if status is None:
                if is_finished and TEMPORARY.fullmatch(name):
                    self.temporaries.append(name + "/")
            elif stat.S_ISREG(status.st_mode):
                self.regular[name] = status
                if is_finished:
                    self.files[name] = status.st_size
            elif is_finished:
                self.not_followed.append(name)
                self.is_whole = False
                if name.endswith(".e5") or name == POINTER:
                    found = "a link, which is not followed" if stat.S_ISLNK(status.st_mode) else "a pipe or a device"
                    self.faults.append(f"{name.rpartition('/')[2]}: expected a regular file, found {found}")
        self.files = dict(sorted(self.files.items()))

    def _fail(self, folder: str, error: OSError) -> None:
        name = folder[len(self.entry) + 1 :]
        if error.errno not in ABSENT:
            self.is_whole = False
            self.faults.append(f"{name or 'its folder'}: {os_error(error, folder).message}")
        elif not f"{name}/".startswith(tuple(self.temporaries)):  # A running compile renames its files all the time.
            raise error

    def size(self, prefix: str = "") -> int:
        return sum(status.st_size for name, status in self.regular.items() if name.startswith(prefix))

    def written(self, prefix: str = "") -> float:
        """When the newest file was written. Litter does not count: it dates from a copy or from a look in Finder."""
        times = [
            item.st_mtime for name, item in self.regular.items() if name.startswith(prefix) and not _is_litter(name)
        ]
        return max(times) if times else os.lstat(f"{self.entry}/{prefix}").st_mtime

    def last_read(self, local: bool) -> float:
        """When a file was last read, as far as the access times show, or 0 if none was read since it was made.

        Copying or unpacking a tree sets the access times too, so in a copy only a read after that counts.
        """
        files = (self.regular[name] for name in self.files)
        times = ((item.st_atime, max(item.st_mtime, 0 if local else item.st_ctime)) for item in files)
        return max((read for read, made in times if read > made + _SAME_MOMENT), default=0)


def _is_litter(name: str) -> bool:
    return is_litter(name.rpartition("/")[2])


def read_entry(path: str, place: Place, now: float) -> Entry | None:
    """Read an entry, or return None if it has vanished. An entry that changes meanwhile is read again."""
    reason = "it kept changing while it was read"
    for _ in range(_ATTEMPTS):
        try:
            return _read(_Listing(path), place, now)
        except OSError as error:
            if error.errno not in ABSENT:
                reason = os_error(error, path).message
            elif not os.path.lexists(path):
                return None
    return Entry(path, place.owner, place.os_build, "damaged", 0, now, 0, reason=reason)


def _read(listing: _Listing, place: Place, now: float) -> Entry:
    path, files = listing.entry, listing.files
    bundles = tuple(_bundle(listing, name) for name in files if name.endswith(".e5"))
    faults = _faults(listing, bundles)
    states = {"damaged": faults, "complete": bundles, "temporary": listing.temporaries, "pointer": POINTER in files}
    state = next((state for state, evidence in states.items() if evidence), "purged")
    temporaries = tuple(_temporary(listing, prefix, place) for prefix in sorted(listing.temporaries))
    waste = [*_abandoned(listing, temporaries, now)]
    # A compile that is still running may put its result where the leftover is now.
    if len(waste) == len(temporaries) and listing.is_whole and (faults or any(b.will_recompile for b in bundles)):
        waste += _leftovers(listing, bundles)
    backends = {backend for bundle in bundles for backend in bundle.backends}
    chip, modified = next((bundle.chip for bundle in bundles if bundle.chip), None), listing.written()
    return Entry(
        path,
        place.owner,
        place.os_build,
        state,
        bytes=listing.size(),
        modified=modified,
        age=max(int(now - modified), 0),
        source=next((bundle.source for bundle in bundles if bundle.source), None),
        chip=chip,
        backends=tuple(sorted(backends)),
        on_ane=_on_ane(backends) if chip else None,
        synthetic=any(bundle.synthetic for bundle in bundles),
        reason="; ".join(faults) or None,
        target=_target(path, files[POINTER]) if state == "pointer" else None,
        analytics=tuple(f"{path}/{name}" for name in files if name.rpartition("/")[2] == ANALYTICS),
        bundles=bundles,
        temporaries=temporaries,
        waste=tuple(waste),
        usable=any(not bundle.error and not bundle.missing for bundle in bundles),
        last_read=listing.last_read(place.local),
        not_followed=tuple(f"{path}/{name}" for name in sorted(listing.not_followed)),
    )


def _bundle(listing: _Listing, e5: str) -> Bundle:
    folder = e5[: e5.rfind("/") + 1]
    beside = [
        (name[len(folder) :], size) for name, size in listing.files.items() if name.startswith(folder) and name != e5
    ]
    return read_bundle(listing.entry, f"{listing.entry}/{e5}", listing.files[e5], tuple(beside))


def _faults(listing: _Listing, bundles: tuple[Bundle, ...]) -> list[str]:
    """The reasons to call an entry damaged."""
    files = listing.files
    faults = listing.faults + [
        f"{bundle.path.rpartition('/')[2]}: {bundle.error}" for bundle in bundles if bundle.error
    ]
    if not faults:
        tops = {name.partition("/")[0] for name in files if ".bundle/" in name}
        tops -= {name.partition("/")[0] for name in files if name.endswith(".e5")}
        faults = [f"{top} has files but no E5" for top in sorted(tops)]
    if files and not (faults or bundles or listing.temporaries or POINTER in files):
        faults = [f"expected a bundle or {POINTER}, found {min(files)}"]
    if faults[_MOST_FAULTS:]:
        faults[_MOST_FAULTS:] = [f"and {len(faults) - _MOST_FAULTS:,} more"]
    return faults


def _on_ane(backends: set[str]) -> str:
    if "ane" in backends and backends & {"cpu", "gpu"}:
        return "partly"
    return "unknown" if "unknown" in backends else "yes" if "ane" in backends else "no"


def _target(entry: str, size: int) -> str | None:
    """The hash that an entry's pointer holds."""
    with suppress(PermissionError, E5Error), open_listed(entry, f"{entry}/{POINTER}", size) as stream:
        text = stream.read(_POINTER_SIZE).decode("latin-1").strip()
        return text if HASH.fullmatch(text) else None
    return None


def _temporary(listing: _Listing, prefix: str, place: Place) -> Temporary:
    folder = f"{listing.entry}/{prefix}".removesuffix("/")
    pid = int(TEMPORARY.sub(r"\1", folder))
    return Temporary(folder, pid, _is_running(pid) if place.local else None, listing.size(prefix))


def _is_running(pid: int) -> bool:
    try:
        os.kill(pid, 0)  # Signal 0 only asks whether the process exists.
    except PermissionError:  # It exists, and belongs to another user.
        return True
    except (ProcessLookupError, OverflowError):
        return False
    return pid != 0  # The id 0 stands for our own process group.


def _abandoned(listing: _Listing, temporaries: tuple[Temporary, ...], now: float) -> Iterator[Waste]:
    """The temporary bundles that no compile will finish. On a Mac, another user's are judged by their age alone."""
    for prefix, item in zip(sorted(listing.temporaries), temporaries, strict=True):
        if item.running is False:
            yield Waste("abandoned", item.path, item.bytes, f"no process has the id {item.pid}")
        elif item.running is None and not _CAN_COMPILE:
            yield Waste("abandoned", item.path, item.bytes, "it lies in a copy of a cache, where nothing compiles")
        elif item.running is None and now - listing.written(prefix) > _LONGEST_COMPILE:
            yield Waste("abandoned", item.path, item.bytes, "nothing was written to it for over a day")


def _leftovers(listing: _Listing, bundles: tuple[Bundle, ...]) -> list[Waste]:
    """Find each `<hash>.bundle` that a purge has made useless. If there is nothing else, the whole entry is waste."""
    entry, contents = listing.entry, defaultdict(list)
    for name in listing.files:
        contents[name[: name.find("/") + 1]].append(name)
    found = []
    for top, names in contents.items():
        inside = [bundle for bundle in bundles if bundle.path.startswith(f"{entry}/{top}")]
        folders = tuple(bundle.path[len(entry) + 1 :].rpartition("/")[0] + "/" for bundle in inside)
        if (
            top.endswith(".bundle/")
            and all(bundle.functions and bundle.will_recompile == bundle.functions for bundle in inside)
            and not any(_may_be_program(name) for name in names if not name.startswith(folders))
            and not any(prefix.startswith(top) for prefix in listing.temporaries)
        ):
            functions = ", ".join(dict.fromkeys(name for bundle in inside for name in bundle.functions))
            reason = f"an E5 without the companions of {functions}" if inside else "companions without their E5"
            found.append(Waste("leftover", f"{entry}/{top[:-1]}", listing.size(top), reason))
    if found and len(found) == len(contents) and not listing.temporaries:
        return [Waste("leftover", entry, listing.size(), "; ".join(dict.fromkeys(waste.reason for waste in found)))]
    return found


def _may_be_program(name: str) -> bool:
    """Whether a file may be an E5. One is named after its folder, and a later system may give it another suffix."""
    path = PurePosixPath(name)
    return path.suffix.lower() == ".e5" or (path.parent.suffix == ".bundle" and path.stem == path.parent.stem)
