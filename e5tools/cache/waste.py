"""Which bytes of a cache serve nothing. Each byte goes to the first kind that claims it."""

from __future__ import annotations

import errno
import functools
import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PurePath
from xml.parsers.expat import ExpatError

from e5tools.cache.layout import Place, is_local
from e5tools.cache.model import Entry, Waste
from e5tools.cache.selection import WASTE_KINDS
from e5tools.store.builds import build_order

SYSTEM_VERSION = Path("/System/Library/CoreServices/SystemVersion.plist")


class Judge:
    """Judges entries against each other, and against this machine where they are its own."""

    def __init__(self, entries: Sequence[Entry], places: Mapping[str, Place], home: str) -> None:
        self._entries = entries
        self._places = places
        self._source_exists = functools.cache(_source_exists)
        in_use = {places[entry.path] for entry in entries}
        self._local = {place.device for place in in_use if is_local(place.device, home)}
        self._newer = _newer_builds(in_use, home)

    def source_exists(self, entry: Entry) -> bool | None:
        """Whether any of its sources does; None where that cannot be told."""
        if self._places[entry.path].device not in self._local or not entry.bundles:
            return None
        answers = {self._source_exists(bundle.source) for bundle in entry.bundles}
        return True if True in answers else None if None in answers else False

    def judged(self) -> list[Entry]:
        """The entries, each with its `waste`."""
        verdicts = {}
        for entry in self._entries:
            if newer := self._newer.get(self._places[entry.path]):
                verdicts[entry.path] = "older-build", f"{entry.os_build} is older than {newer}"
            elif self.source_exists(entry) is False:
                verdicts[entry.path] = "source-gone", f"{entry.source} is gone"
        # The copy that is kept must be waste of no kind, or the list of paths would hold every copy.
        rest = [entry for entry in self._entries if entry.path not in verdicts]
        verdicts |= {path: ("duplicate", f"the same as {kept}") for path, kept in _duplicates(rest).items()}
        return [_with_waste(entry, verdicts.get(entry.path)) for entry in self._entries]


def _with_waste(entry: Entry, verdict: tuple[str, str] | None) -> Entry:
    if verdict is None and not entry.temporaries:
        return entry
    waste = [
        Waste("abandoned", temporary.path, temporary.bytes, f"no process has the id {temporary.pid}")
        for temporary in entry.temporaries
        if not temporary.running
    ]
    is_busy = len(waste) < len(entry.temporaries)
    rest = entry.bytes - sum(item.bytes for item in waste)
    if verdict and not is_busy and (rest or not waste):
        waste.append(Waste(verdict[0], entry.path, rest, verdict[1]))
    return replace(entry, waste=tuple(waste))


def _newer_builds(places: set[Place], home: str) -> dict[Place, str]:
    """For each place of an older OS build, the newest build of the same device."""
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
        content = SYSTEM_VERSION.read_bytes()
    except OSError:
        return None
    import plistlib

    try:
        return str(plistlib.loads(content)["ProductBuildVersion"])
    except (ValueError, KeyError, TypeError, ExpatError):
        return None


def _source_exists(source: str | None) -> bool | None:
    """The path is only looked up, never opened."""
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


def _duplicates(entries: Sequence[Entry]) -> dict[str, str]:
    """For each entry whose bundles are another's to the byte, the copy to keep.

    The build info must agree too. An E5 holds no weights, so only the source's path tells two models of
    the same shape apart.
    """
    copies = defaultdict(list)
    for entry in entries:
        if entry.state == "complete":
            copies[tuple(sorted([(bundle.sha256, bundle.program) for bundle in entry.bundles]))].append(entry)
    targets = {f"{entry.path.rpartition('/')[0]}/{entry.target}" for entry in entries if entry.target}
    found = {}
    for group in copies.values():
        if len(group) > 1:
            kept = max(group, key=lambda entry: (entry.path in targets, entry.modified))
            found.update({entry.path: kept.path for entry in group if entry is not kept})
    return found


def wasted_paths(entries: Iterable[Entry], kinds: Sequence[str] = WASTE_KINDS) -> list[str]:
    """The folders that hold waste of these kinds. None lies in another."""
    paths = []
    for entry in entries:
        own = [waste.path for waste in entry.waste if waste.kind in kinds]
        paths += [entry.path] if entry.path in own else own
    return paths
