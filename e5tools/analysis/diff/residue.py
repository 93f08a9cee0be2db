"""The bytes that differ although no field says so. This is why different files are never called equal."""

from __future__ import annotations

import bisect
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain

from e5tools.analysis.diff.fields import Compared
from e5tools.analysis.diff.model import Change
from e5tools.analysis.facts import BYTES, Facts
from e5tools.files import Buffer
from e5tools.mil.weights import pieces
from e5tools.regions import Region

_CHUNK = 1 << 16
_SHOWN_BYTES = 16
_MAX_RUNS = 50
_DIFFERING = re.compile(rb"[^\0](?:\0{0,3}+[^\0])*+")


def first_difference(old: Buffer, new: Buffer) -> int | None:
    shared = min(len(old), len(new))
    first = next(_runs(old, new, 0, shared), None)
    return first[0] if first else shared if len(old) != len(new) else None


def _runs(old: Buffer, new: Buffer, start: int, end: int) -> Iterator[tuple[int, int]]:
    sides = (pieces(data, start, end, _CHUNK) for data in (old, new))
    for at, ours, theirs in zip(range(start, end, _CHUNK), *sides, strict=True):
        if ours != theirs:
            mask = (int.from_bytes(ours) ^ int.from_bytes(theirs)).to_bytes(len(ours))
            yield from ((at + run.start(), at + run.end()) for run in _DIFFERING.finditer(mask))


def _shown(data: Buffer, start: int, end: int) -> bytes | None:
    return data[start : min(end, start + _SHOWN_BYTES)] or None


def residue(old: Buffer, new: Buffer, facts: tuple[Facts, Facts], compared: Compared) -> list[Change]:
    found: list[Change] = []
    if facts[0].regions and facts[1].regions:
        if compared.spans is not None and len(old) == len(new):
            found = _outside(old, new, compared.spans, facts[0])
        else:
            found = _unexplained(old, new, facts[0].regions(), facts[1].regions())
    if found or compared.changes or (at := first_difference(old, new)) is None:
        return found
    end = at + _SHOWN_BYTES
    return [Change(f"bytes[{at:#x}]", _shown(old, at, end), _shown(new, at, end), BYTES, at, at)]


def _outside(old: Buffer, new: Buffer, spans: list[tuple[int, int]], facts: Facts) -> list[Change]:
    """Nothing moved, so each differing byte outside the changed fields is a change of its own."""
    runs: list[tuple[int, int]] = []
    at = 0
    for start, end in chain(sorted(spans), [(len(old), len(old))]):
        for run in _runs(old, new, at, start):
            if len(runs) < _MAX_RUNS:
                runs.append(run)
            else:
                runs[-1] = runs[-1][0], run[1]
        at = max(at, end)
    regions = facts.regions() if runs and facts.regions else []
    changes = []
    for start, end in runs:
        region = regions[bisect.bisect_right(regions, start, key=lambda item: item.offset) - 1]
        where = region.kind if region.field == region.kind else f"{region.field}, {region.kind}"
        values = _shown(old, start, end), _shown(new, start, end)
        changes.append(Change(f"bytes[{start:#x}:{end:#x}] ({where})", *values, BYTES, start, start))
    return changes


def _unexplained(old: Buffer, new: Buffer, ours: list[Region], theirs: list[Region]) -> list[Change]:
    """Fields moved, so what no field explains is compared by content."""

    def contents(data: Buffer, regions: list[Region]) -> list[tuple[bytes, int]]:
        found = []
        for region in regions:
            if (
                region.kind == "unknown"
                and not isinstance(region.value, int | str)
                and not region.field.endswith(".content")
            ):
                raw = data[region.offset : region.offset + region.size]
                if content := raw.strip(b"\0"):
                    found.append((content, region.offset + len(raw) - len(raw.lstrip(b"\0"))))
        return found

    def surplus(side: list[tuple[bytes, int]], other: list[tuple[bytes, int]]) -> list[tuple[bytes, int]]:
        left = Counter(content for content, _ in other)
        extra = []
        for content, at in side:
            left[content] -= 1
            if left[content] < 0:
                extra.append((content, at))
        return extra[:_MAX_RUNS]

    first, second = contents(old, ours), contents(new, theirs)
    gone, come = surplus(first, second), surplus(second, first)
    changes = []
    for index in range(max(len(gone), len(come))):
        (before, here), (after, there) = (side[index] if index < len(side) else (b"", None) for side in (gone, come))
        skip = (first_difference(before, after) or 0) if before and after else 0
        here, there = (None if at is None else at + skip for at in (here, there))
        values = _shown(before, skip, len(before)), _shown(after, skip, len(after))
        changes.append(
            Change(f"bytes[{here if here is not None else there:#x}] (unknown)", *values, BYTES, here, there)
        )
    return changes
