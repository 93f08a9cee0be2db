"""Decides which entries their owner cannot need. People delete what is listed, so a doubtful entry is not waste.

An entry arrives here with its abandoned bundles and leftovers already marked. Each byte counts under one kind only.
"""

from __future__ import annotations

import errno
import functools
import os
import plistlib
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePath
from xml.parsers.expat import ExpatError

from e5tools.commands.cache.live_files import open_listed, sha256_of
from e5tools.commands.cache.places import Place, build_order, in_container
from e5tools.commands.cache.result import Bundle, Entry, Waste
from e5tools.commands.cache.selection import WASTE_KINDS
from e5tools.core.errors import E5Error
from e5tools.core.files import MIB

SYSTEM_VERSION = Path("/System/Library/CoreServices/SystemVersion.plist")
_WEEK = 7 * 86400


class Judge:
    """Compares entries with each other, and those of this user with the files and the OS build of this machine."""

    def __init__(self, entries: Sequence[Entry], places: Mapping[str, Place], home: str, containers: bool) -> None:
        self._entries = entries
        self._places = places
        self._source_exists = functools.cache(
            lambda source: _source_exists(source) if containers or not in_container(source or "") else None
        )
        self._newer = _newer_builds({places[entry.path] for entry in entries}, home)
        self._week_ago = time.time() - _WEEK
        self.in_use: set[str] = set()
        """The entries that `judged` spared because they were in use within the last week."""

    def source_exists(self, entry: Entry) -> bool | None:
        """Whether any of an entry's sources still exists, or None if that cannot be told."""
        if not self._places[entry.path].local or not entry.bundles:
            return None
        answers = {self._source_exists(bundle.source) for bundle in entry.bundles}
        return True if True in answers else None if None in answers else False

    def judged(self, is_wanted: Callable[[Entry], bool]) -> list[Entry]:
        """Return the entries with their `waste` filled in. Only the wanted ones are read to prove them duplicates."""
        verdicts = {}
        for entry in self._entries:
            if newer := self._newer.get(self._places[entry.path]):
                verdicts[entry.path] = "older-build", f"{entry.os_build} is older than {newer}"
            elif self.source_exists(entry) is False:
                verdicts[entry.path] = "source-gone", f"{entry.source} is gone"
        # The copy that is kept must be waste of no kind, or the list of paths would hold every copy.
        rest = [e for e in self._entries if e.path not in verdicts and all(w.kind != "leftover" for w in e.waste)]
        verdicts |= {path: ("duplicate", f"the same as {kept}") for path, kept in _duplicates(rest, is_wanted).items()}
        judged = (_wasted(entry, *verdicts[entry.path]) if entry.path in verdicts else entry for entry in self._entries)
        return [self._unless_in_use(entry, verdicts.get(entry.path, ("",))[0]) for entry in judged]

    def _unless_in_use(self, entry: Entry, kind: str) -> Entry:
        """Take back the verdict on an entry that was read within a week. Its abandoned bundles are still waste.

        If its source is gone, being written counts as a use too: apps unpack a model to a temporary path at each
        launch, and remove it while they still run.
        """
        used = max(entry.last_read, entry.modified if kind == "source-gone" else 0)
        abandoned = tuple(waste for waste in entry.waste if waste.kind == "abandoned")
        if used < self._week_ago or abandoned == entry.waste:
            return entry
        self.in_use.add(entry.path)
        return replace(entry, waste=abandoned)


def _wasted(entry: Entry, kind: str, reason: str) -> Entry:
    """Mark a whole entry as waste, unless a compile may be running in it."""
    waste = [item for item in entry.waste if item.kind == "abandoned"]
    if len(waste) < len(entry.temporaries):
        return entry
    rest = entry.bytes - sum(item.bytes for item in waste)
    if rest or not waste:
        waste.append(Waste(kind, entry.path, rest, reason))
    return replace(entry, waste=tuple(waste))


def _newer_builds(places: set[Place], home: str) -> dict[Place, str]:
    """Map each place that belongs to an older OS build to the newest build of the same device."""
    builds, in_use = defaultdict(list), (home, _running_build())
    for device, build in [*((place.device, place.os_build) for place in places), in_use]:
        if build and (order := build_order(build)):
            builds[device].append((order, build))
    newest = {device: max(found)[1] for device, found in builds.items()}
    # After a downgrade, the build in use is not the newest, and is no waste.
    return {
        place: newest[place.device]
        for place in places
        if build_order(place.os_build)
        and place.os_build != newest[place.device]
        and (place.device, place.os_build) != in_use
    }


def _running_build() -> str | None:
    try:
        return str(plistlib.loads(SYSTEM_VERSION.read_bytes())["ProductBuildVersion"])
    except (OSError, ValueError, KeyError, TypeError, ExpatError):
        return None


def _source_exists(source: str | None) -> bool | None:
    """Look the path up without opening it. The result is None if the answer is unknown, as for an unplugged disk."""
    if source is None or not source.startswith("/"):
        return None
    try:
        Path(source).stat()
    except OSError as error:
        parts = PurePath(source).parts
        unplugged = parts[1:2] == ("Volumes",) and not os.path.lexists(PurePath(*parts[:3]))
        return False if error.errno in (errno.ENOENT, errno.ENOTDIR) and not unplugged else None
    except ValueError:
        return None
    return True


def _duplicates(entries: Sequence[Entry], is_wanted: Callable[[Entry], bool]) -> dict[str, str]:
    """Map each entry that is a copy of another to the one that should be kept.

    An app reads only its own cache, so both must lie in one folder with a known owner. A bundle does not hold the
    Neural Engine's weights, so both must also record the same source, by its full path.
    """
    copies = defaultdict(list)
    for entry in entries:
        if (
            entry.state == "complete"
            and entry.owner
            and not entry.not_followed
            and all(map(_is_comparable, entry.bundles))
        ):
            bundles = sorted((bundle.sha256, bundle.companions) for bundle in entry.bundles)
            copies[entry.path.rpartition("/")[0], *bundles].append(entry)
    # A pointer seems to name its own entry. Should one name another, that one may be in use.
    named = {f"{entry.path.rpartition('/')[0]}/{entry.target}".lower() for entry in entries if entry.target}
    found: dict[str, str] = {}
    for alike in copies.values():
        for group in _same_companions(alike) if alike[1:] and any(map(is_wanted, alike)) else ():
            kept = max(group, key=lambda entry: entry.modified)
            found |= {other.path: kept.path for other in group if other is not kept and other.path.lower() not in named}
    return found


def _same_companions(entries: list[Entry]) -> list[list[Entry]]:
    """Split entries into groups whose companions are equal in every byte. The entries' companions have equal sizes.

    Small files are compared first, so that a differing `model.anehash` saves reading the weights.
    """
    files = {entry.path: _companions(entry) for entry in entries}
    groups = [entries]
    for index in range(len(files[entries[0].path])):
        split = defaultdict(list)
        for number, group in enumerate(groups):
            for entry in group:
                size, _, _, path = files[entry.path][index]
                with suppress(OSError, E5Error), open_listed(entry.path, path, size) as stream:
                    split[number, sha256_of(iter(functools.partial(stream.read, MIB), b""))].append(entry)
        groups = [group for group in split.values() if len(group) > 1]
    return groups


def _companions(entry: Entry) -> list[tuple[int, str, str, str]]:
    """The size, the E5's hash, the name and the path of each companion, sorted so that equal entries line up."""
    return sorted(
        (size, bundle.sha256 or "", name, f"{bundle.path.rpartition('/')[0]}/{name}")
        for bundle in entry.bundles
        for name, size in bundle.companions
    )


def _is_comparable(bundle: Bundle) -> bool:
    return bool(bundle.source and bundle.source.startswith("/"))


def wasted_folders(entries: Iterable[Entry], kinds: Sequence[str] = WASTE_KINDS) -> list[Waste]:
    """The folders that hold waste of these kinds, each with all its bytes. None lies in another."""
    folders = []
    for entry in entries:
        own = [waste for waste in entry.waste if waste.kind in kinds]
        folders += [replace(waste, bytes=entry.bytes) for waste in own if waste.path == entry.path] or own
    return folders
