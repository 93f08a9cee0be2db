"""Compares the facts of two files, with things aligned by name."""

from __future__ import annotations

from collections import deque
from collections.abc import Hashable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from e5tools.analysis.diff.model import Change
from e5tools.analysis.facts.model import ADDITIONS, COUNT, LAYOUT, MOVES, PROVENANCE, Fact, Facts, Members, Thing

_SPLIT_UP_TO = 64
_SHOWN_ORDER = 12


class Compared(NamedTuple):
    changes: list[Change]
    consequences: list[Change]
    spans: list[tuple[int, int]] | None
    """The bytes that those account for, if nothing moved; else None."""


class _Found(NamedTuple):
    change: Change
    follows: str | None
    moves: bool
    adds: bool = False


def compare(old: Facts, new: Facts) -> Compared:
    partners = _pair(old.things, new.things)
    to_old = {theirs: ours for ours, theirs in partners.items()}
    found: list[_Found] = []
    spans: list[tuple[int, int]] = []
    moved = len(partners) != len(old.things) or len(partners) != len(new.things)
    for path, thing in old.things.items():
        if path not in partners:
            found += _one_sided(path, thing, old.things, partners, is_old=True)
            continue
        other = new.things[partners[path]]
        for key in thing.facts | other.facts:
            ours, theirs = thing.facts.get(key), other.facts.get(key)
            fact = ours or theirs
            if fact is None or fact.follows == COUNT:
                continue
            if ours and theirs:
                moved |= ours.offset != theirs.offset
                if isinstance(ours.value, Members) and isinstance(theirs.value, Members):
                    ours, theirs = _common_order(ours, theirs, partners, to_old, old, new)
                if _same(ours.value, theirs.value):
                    continue
            spans += [(side.offset, side.offset + side.size) for side in (ours, theirs) if side and side.offset]
            follows = fact.follows if not (ours and theirs) or ours.follows == theirs.follows else None
            resized = not (ours and theirs) or ours.size != theirs.size or _length(ours) != _length(theirs)
            for change in _changes(path + key, ours, theirs, thing.port):
                found.append(_Found(change, follows, resized or change.category == LAYOUT))
    for path, thing in new.things.items():
        if path not in to_old:
            found += _one_sided(path, thing, new.things, to_old, is_old=False)
    return Compared(*_sort_out(found), None if moved else spans)


def _same(ours: Any, theirs: Any) -> bool:
    return bool(ours == theirs) or (ours != ours and theirs != theirs)


def _length(fact: Fact) -> int:
    """For a fact of a text file, which has no size: how long it is when written."""
    return 0 if fact.size else len(str(fact.value))


def _pair(old: dict[str, Thing], new: dict[str, Thing]) -> dict[str, str]:
    """The path on the new side of each thing that is on both: by name, then by ever looser likeness."""
    partners = {path: path for path in old if path in new}
    ours = [path for path, thing in old.items() if path not in new and thing.likeness]
    theirs = [path for path, thing in new.items() if path not in old and thing.likeness]
    for level in range(max((len(old[path].likeness) for path in ours), default=0)):
        taken = set(partners.values())
        free: dict[Hashable, deque[str]] = {}
        for path in theirs:
            if path not in taken and level < len(new[path].likeness):
                free.setdefault(new[path].likeness[level], deque()).append(path)
        for path in ours:
            likeness = old[path].likeness
            if path not in partners and level < len(likeness) and (waiting := free.get(likeness[level])):
                partners[path] = waiting.popleft()
    return partners


def _one_sided(
    path: str, thing: Thing, things: dict[str, Thing], paired: dict[str, str], *, is_old: bool
) -> list[_Found]:
    if any(owner in things and owner not in paired for owner in thing.owners):
        return []
    if is_old:
        change = Change(path, thing.summary, None, thing.category, old_offset=thing.offset)
    else:
        change = Change(path, None, thing.summary, thing.category, new_offset=thing.offset)
    return [_Found(change, thing.follows, moves=True, adds=True)]


def _common_order(
    ours: Fact, theirs: Fact, partners: dict[str, str], to_old: dict[str, str], old: Facts, new: Facts
) -> tuple[Fact, Fact]:
    """Both lists without the things that only one file has, cut down to where they differ."""
    first = [path for path in ours.value if path in partners or path not in old.things]
    second = [to_old.get(path, path) for path in theirs.value if path in to_old or path not in new.things]
    if first != second and len(first) + len(second) > 2 * _SHOWN_ORDER:
        start = next((i for i, pair in enumerate(zip(first, second, strict=False)) if pair[0] != pair[1]), None)
        start = min(len(first), len(second)) if start is None else start
        first, second = first[start : start + _SHOWN_ORDER], second[start : start + _SHOWN_ORDER]
    return ours._replace(value=Members(first), size=0), theirs._replace(value=Members(second), size=0)


def _changes(path: str, ours: Fact | None, theirs: Fact | None, port: tuple[str, str] | None) -> Iterator[Change]:
    category = (ours or theirs or Fact(None, "")).category
    old: Any = ours.value if ours else None
    new: Any = theirs.value if theirs else None
    numeric = type(old) is type(new) is tuple and not any(isinstance(item, str) for item in (*old[:1], *new[:1]))
    if not (ours and theirs and numeric and len(old) == len(new) <= _SPLIT_UP_TO):
        yield Change(
            path, old, new, category, ours.offset if ours else None, theirs.offset if theirs else None, port=port
        )
        return
    for index, pair in enumerate(zip(old, new, strict=True)):
        if not _same(*pair):
            here, there = (s.offset and s.offset + index * (s.size // len(old)) for s in (ours, theirs))
            yield Change(f"{path}[{index}]", pair[0], pair[1], category, here, there, port=port)


def _sort_out(found: list[_Found]) -> tuple[list[Change], list[Change]]:
    """Bookkeeping is a consequence where another change explains it, and a change of its own where none does."""
    causes = [item for item in found if item.follows is None and item.moves]
    by_provenance = bool(causes) and all(item.change.category == PROVENANCE for item in causes)
    explained = {
        ADDITIONS: any(item.adds and item.change.category != PROVENANCE for item in causes),
        MOVES: bool(causes) and not by_provenance,
    }
    changes, consequences = [], []
    for change, follows, _, _ in found:
        if follows is None or not explained.get(follows, bool(causes)):
            changes.append(change)
        elif by_provenance:
            changes.append(replace(change, category=PROVENANCE))
        else:
            consequences.append(change)
    return changes, consequences
