"""Groups the entries that are one program but for provenance, and says what differs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from e5tools.cache.model import Entry, Recompile
from e5tools.e5.names import SOURCE_KEY
from e5tools.frozen import FrozenMap

_NAMES = {SOURCE_KEY: "path", "espressoc-version": "compiler"}
_FIRST = ("path", "os_build", "compiler", "chip", "owner")


def find_recompiles(entries: Iterable[Entry]) -> list[Recompile]:
    """Largest first."""
    programs = defaultdict(list)
    for entry in entries:
        if entry.state == "complete":
            programs[frozenset([bundle.program for bundle in entry.bundles])].append(entry)
    groups = [_group(members) for members in programs.values() if len(members) > 1]
    return sorted(groups, key=lambda group: -group.bytes)


def _group(members: list[Entry]) -> Recompile:
    members.sort(key=lambda entry: entry.modified)
    bundles = [bundle for entry in members for bundle in entry.bundles]
    values: dict[str, list[str | None]] = {
        "os_build": [entry.os_build for entry in members],
        "chip": [bundle.chip for bundle in bundles],
        "owner": [entry.owner for entry in members],
    }
    for key in sorted(set().union(*(bundle.build_info for bundle in bundles))):
        name = _NAMES.get(key) or (f"build_info.{key}" if key in _FIRST else key)
        values[name] = [bundle.build_info.get(key) for bundle in bundles]
    distinct = {name: tuple(dict.fromkeys(values[name])) for name in (*_FIRST, *values) if name in values}
    return Recompile(
        tuple(entry.path for entry in members),
        sum(entry.bytes for entry in members),
        FrozenMap({name: found for name, found in distinct.items() if len(found) > 1}),
        members[-1].source,
        any(entry.synthetic for entry in members),
    )
