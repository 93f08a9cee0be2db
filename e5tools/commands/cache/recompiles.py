"""Finds the programs that were compiled more than once, and says what differed between the compiles."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable
from itertools import chain

from e5tools.commands.cache.live_files import open_listed, sha256_of
from e5tools.commands.cache.result import Entry, Recompile
from e5tools.core.errors import E5Error
from e5tools.core.files import MIB
from e5tools.core.frozen import FrozenMap
from e5tools.e5.names import SOURCE_KEY
from e5tools.kinds.companions import ANALYTICS

_NAMES = {SOURCE_KEY: "path", "espressoc-version": "compiler"}
_FIRST = ("path", "os_build", "compiler", "chip", "owner")
_SAMPLES, _SAMPLE_SIZE = 16, 4096


def find_recompiles(entries: Iterable[Entry]) -> list[Recompile]:
    """Group the entries that hold the same program. The groups that take the most space come first."""
    programs = defaultdict(list)
    for entry in entries:
        if entry.state == "complete":
            programs[frozenset([bundle.program for bundle in entry.bundles])].append(entry)
    models = defaultdict(list)
    for program, alike in programs.items():
        for entry in alike if len(alike) > 1 else ():
            models[program, _weight_samples(entry)].append(entry)
    groups = [_group(members) for members in models.values() if len(members) > 1]
    return sorted(groups, key=lambda group: -group.bytes)


def _weight_samples(entry: Entry) -> frozenset[str]:
    """Hash samples of the companions that hold weights, to tell apart models that differ only in their values.

    Reading them whole would mean reading most of the cache. Small companions are left out unless they are named as
    weights, since they may record where and when they were compiled.
    """
    hashes = set()
    for bundle in entry.bundles:
        for name, size in bundle.companions:
            if "weight" in name or (size > MIB and not name.endswith(ANALYTICS)):
                places = (max(size * n // (_SAMPLES + 1) - _SAMPLE_SIZE, 0) for n in range(1, _SAMPLES + 2))
                try:
                    with open_listed(entry.path, f"{bundle.path.rpartition('/')[0]}/{name}", size) as stream:
                        hashes.add(sha256_of(os.pread(stream.fileno(), _SAMPLE_SIZE, at) for at in places))
                except (OSError, E5Error):  # Weights that cannot be read are not known to equal any others.
                    hashes.add(entry.path)
    return frozenset(hashes)


def _group(members: list[Entry]) -> Recompile:
    members.sort(key=lambda entry: entry.modified)
    # Each entry has a list of values, because the bundles of one entry may differ among themselves.
    values: dict[str, list[list[str | None]]] = {
        "os_build": [[entry.os_build] for entry in members],
        "chip": [[bundle.chip for bundle in entry.bundles] for entry in members],
        "owner": [[entry.owner] for entry in members],
    }
    for key in sorted(set().union(*(bundle.build_info for entry in members for bundle in entry.bundles))):
        name = _NAMES.get(key) or (f"build_info.{key}" if key in _FIRST else key)
        values[name] = [[bundle.build_info.get(key) for bundle in entry.bundles] for entry in members]
    differs = {
        name: tuple(dict.fromkeys(chain.from_iterable(values[name])))
        for name in dict.fromkeys((*_FIRST, *values))
        if len(set(map(frozenset, values.get(name, ())))) > 1
    }
    return Recompile(
        tuple(entry.path for entry in members),
        sum(entry.bytes for entry in members),
        FrozenMap(differs),
        members[-1].source,
        any(entry.synthetic for entry in members),
    )
