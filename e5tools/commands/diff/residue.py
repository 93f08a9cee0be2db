"""Finds the differing bytes that no field accounts for, so that different files are never called equal."""

from __future__ import annotations

import bisect
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain

from e5tools.commands.diff.fields import Compared
from e5tools.commands.diff.result import Change
from e5tools.core.files import Buffer, pieces
from e5tools.core.regions import Region
from e5tools.flatbuffer.nodes import MAX_PADDING
from e5tools.kinds.facts import BYTES, PROVENANCE, Facts

_CHUNK = 1 << 18
_SHOWN_BYTES = 16
_MAX_RUNS = 50
_ALIGNMENTS = [1 << bits for bits in range(2, 15)]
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
            regions = facts[0].regions(), facts[1].regions()
            found = _unexplained(old, new, *regions)
            if not found and compared.changes and all(change.category == PROVENANCE for change in compared.changes):
                found = _zeros(old, new, *regions)
    if found or compared.changes or (at := first_difference(old, new)) is None:
        return found
    end = at + _SHOWN_BYTES
    return [Change(f"bytes[{at:#x}]", _shown(old, at, end), _shown(new, at, end), BYTES, at, at)]


def _outside(old: Buffer, new: Buffer, spans: list[tuple[int, int]], facts: Facts) -> list[Change]:
    """List the differing bytes outside the changed fields. This is for two files in which no field moved."""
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


def _is_unexplained(region: Region) -> bool:
    is_fact = isinstance(region.value, int | str) or region.field.endswith(".content")
    return region.kind == "unknown" and not is_fact


def _zeros(old: Buffer, new: Buffer, ours: list[Region], theirs: list[Region]) -> list[Change]:
    """List the gaps between fields that changed by more than alignment needs, where only provenance differs."""
    first, second = _gaps(ours), _gaps(theirs)
    pairs = []
    for key in first.keys() & second.keys():
        before, after = first[key], second[key]
        if "unknown" in (before.kind, after.kind) and (
            abs(before.size - after.size) > MAX_PADDING
            or (before.size == after.size and _raw(old, before) != _raw(new, after))
        ):
            pairs.append((before, after))
    (last, tail), (other_last, other_tail) = _end(old, ours), _end(new, theirs)
    if tail.size != other_tail.size:
        aligns = any(all(-end.offset % n == end.size for end in (tail, other_tail)) for n in _ALIGNMENTS)
        pairs += [] if aligns and last != other_last else [(tail, other_tail)]
    elif _raw(old, tail) != _raw(new, other_tail):
        pairs.append((tail, other_tail))
    changes = []
    for before, after in sorted(pairs, key=lambda pair: pair[0].offset)[:_MAX_RUNS]:
        raws = _raw(old, before), _raw(new, after)
        skip = first_difference(*raws) or 0
        here, there, (was, now) = before.offset + skip, after.offset + skip, (_shown(r, skip, len(r)) for r in raws)
        note = f"{before.size:,} -> {after.size:,} bytes that no field explains" if before.size != after.size else None
        changes.append(Change(f"bytes[{here:#x}] (unknown)", was, now, BYTES, here, there, note=note))
    return changes


def _raw(data: Buffer, region: Region) -> bytes:
    return data[region.offset : region.offset + region.size]


def _gaps(regions: list[Region]) -> dict[tuple[str, str, str], Region]:
    """The gap between each two neighbouring fields, which may be empty, by the names of those fields."""
    gaps, previous, gap = {}, None, None
    for region in regions:
        if region.kind == "padding" or _is_unexplained(region):
            gap = gap._replace(size=gap.size + region.size, kind="unknown") if gap else region
            continue
        if previous:
            gaps[previous.field, previous.kind, region.field] = gap or Region(region.offset, 0, "padding", "")
        previous, gap = region, None
    return gaps


def _end(data: Buffer, regions: list[Region]) -> tuple[bytes, Region]:
    """A file's last field, and all that follows it."""
    last = next((item for item in reversed(regions) if item.kind != "padding" and not _is_unexplained(item)), None)
    end = last.offset + last.size if last else 0
    return _raw(data, last) if last else b"", Region(end, len(data) - end, "unknown", "")


def _unexplained(old: Buffer, new: Buffer, ours: list[Region], theirs: list[Region]) -> list[Change]:
    """Compare the bytes that no field explains by their content. This is for two files in which fields moved."""

    def contents(data: Buffer, regions: list[Region]) -> list[tuple[bytes, int]]:
        found = []
        for region in regions:
            start, end = region.offset, region.offset + region.size
            if region.kind == "string" and isinstance(region.value, str) and "\0" not in region.value:
                start = data.find(b"\0", start, end)  # a name of fixed width may have bytes after its end
            elif not _is_unexplained(region):
                continue
            if start >= 0 and (content := (raw := data[start:end]).strip(b"\0")):
                found.append((content, end - len(raw.lstrip(b"\0"))))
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
