"""Pairs the entities of two files, and compares their facts."""

from __future__ import annotations

from collections import deque
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple, Protocol

from e5tools.commands.diff.result import Change
from e5tools.kinds.facts import COUNT, FILE_OFFSET, LAYOUT, NUMBERING, OFFSET, PROVENANCE, Entity, Fact, Facts, Members

_SPLIT_UP_TO = 64
_SHOWN_ORDER = 12


class Compared(NamedTuple):
    changes: list[Change]
    consequences: list[Change]
    spans: list[tuple[int, int]] | None
    """The ranges of bytes that the changes account for. It is None if any field moved."""


class _Found(NamedTuple):
    change: Change
    bookkeeping: str | None
    moves: bool
    adds: bool = False


def compare(old: Facts, new: Facts, known: Iterable[Change] = ()) -> Compared:
    """Compare two files' facts. `known` are changes that were found before, and that may explain bookkeeping."""
    partners = pair(old.entities, new.entities)
    to_old = {theirs: ours for ours, theirs in partners.items()}
    found = [_Found(change, None, moves=True) for change in known]
    spans: list[tuple[int, int]] = []
    moved = len(partners) != len(old.entities) or len(partners) != len(new.entities)
    for path, entity in old.entities.items():
        if path not in partners:
            found += _one_sided(path, entity, old.entities, partners, is_old=True)
            continue
        other = new.entities[partners[path]]
        for key in entity.facts | other.facts:
            ours, theirs = entity.facts.get(key), other.facts.get(key)
            fact = ours or theirs
            if fact is None or fact.bookkeeping == COUNT:
                continue
            if ours and theirs:
                moved |= ours.offset != theirs.offset
                if isinstance(ours.value, Members) and isinstance(theirs.value, Members):
                    ours, theirs = _common_order(ours, theirs, partners, to_old, old, new)
                if _same(ours.value, theirs.value):
                    continue
            spans += [(side.offset, side.offset + side.size) for side in (ours, theirs) if side and side.offset]
            bookkeeping = fact.bookkeeping if not (ours and theirs) or ours.bookkeeping == theirs.bookkeeping else None
            resized = not (ours and theirs) or ours.size != theirs.size or _length(ours) != _length(theirs)
            for change in _changes(path + key, ours, theirs, entity.port):
                found.append(_Found(change, bookkeeping, resized or change.category == LAYOUT))
    for path, entity in new.entities.items():
        if path not in to_old:
            found += _one_sided(path, entity, new.entities, to_old, is_old=False)
    return Compared(*_sort_out(found), None if moved else spans)


def _same(ours: Any, theirs: Any) -> bool:
    return bool(ours == theirs) or (ours != ours and theirs != theirs)


def _length(fact: Fact) -> int:
    """The length of a fact as text. It stands in for the size, which a fact of a text file does not have."""
    return 0 if fact.size else len(str(fact.value))


class Matchable(Protocol):
    @property
    def match_keys(self) -> tuple[Hashable, ...]: ...


def pair(old: Mapping[str, Matchable], new: Mapping[str, Matchable]) -> dict[str, str]:
    """Map old paths to new ones. Entities are paired by name first, and then by each of their `match_keys` in turn."""
    partners = {path: path for path in old if path in new}
    ours = [path for path, entity in old.items() if path not in new and entity.match_keys]
    theirs = [path for path, entity in new.items() if path not in old and entity.match_keys]
    for level in range(max((len(old[path].match_keys) for path in ours), default=0)):
        taken = set(partners.values())
        free: dict[Hashable, deque[str]] = {}
        for path in theirs:
            if path not in taken and level < len(new[path].match_keys):
                free.setdefault(new[path].match_keys[level], deque()).append(path)
        for path in ours:
            match_keys = old[path].match_keys
            if path not in partners and level < len(match_keys) and (waiting := free.get(match_keys[level])):
                partners[path] = waiting.popleft()
    return partners


def _one_sided(
    path: str, entity: Entity, entities: dict[str, Entity], paired: dict[str, str], *, is_old: bool
) -> list[_Found]:
    if any(owner in entities and owner not in paired for owner in entity.owners):
        return []
    if is_old:
        change = Change(path, entity.summary, None, entity.category, old_offset=entity.offset)
    else:
        change = Change(path, None, entity.summary, entity.category, new_offset=entity.offset)
    return [_Found(change, entity.bookkeeping, moves=True, adds=True)]


def _common_order(
    ours: Fact, theirs: Fact, partners: dict[str, str], to_old: dict[str, str], old: Facts, new: Facts
) -> tuple[Fact, Fact]:
    """Reduce two lists of members to the entities that both files have, around the first place where they differ."""
    first = [path for path in ours.value if path in partners or path not in old.entities]
    second = [to_old.get(path, path) for path in theirs.value if path in to_old or path not in new.entities]
    if first != second and len(first) + len(second) > 2 * _SHOWN_ORDER:
        start = next((i for i, (a, b) in enumerate(zip(first, second, strict=False)) if a != b), None)
        start = min(len(first), len(second)) if start is None else start
        first, second = first[start : start + _SHOWN_ORDER], second[start : start + _SHOWN_ORDER]
    return ours._replace(value=Members(first), size=0), theirs._replace(value=Members(second), size=0)


def _changes(path: str, ours: Fact | None, theirs: Fact | None, port: tuple[str, str] | None) -> Iterator[Change]:
    category = (ours or theirs or Fact(None, "")).category
    old: Any = ours.value if ours else None
    new: Any = theirs.value if theirs else None
    numeric = type(old) is type(new) is tuple and not any(isinstance(item, str) for item in (*old[:1], *new[:1]))
    if not (ours and theirs and numeric and len(old) == len(new) <= _SPLIT_UP_TO):
        note = f"{ours.label} -> {theirs.label}" if ours and theirs and ours.label and theirs.label else None
        offsets = (side.offset if side else None for side in (ours, theirs))
        yield Change(path, old, new, category, next(offsets), next(offsets), port=port, note=note)
        return
    for index, (before, after) in enumerate(zip(old, new, strict=True)):
        if not _same(before, after):
            here, there = (s.offset and s.offset + index * (s.size // len(old)) for s in (ours, theirs))
            yield Change(f"{path}[{index}]", before, after, category, here, there, port=port)


def _sort_out(found: list[_Found]) -> tuple[list[Change], list[Change]]:
    """Split what was found into changes and consequences. A consequence is bookkeeping that another change explains."""
    causes = [item for item in found if item.bookkeeping is None and item.moves]
    by_provenance = bool(causes) and all(item.change.category == PROVENANCE for item in causes)
    explained = {
        NUMBERING: any(item.adds and item.change.category != PROVENANCE for item in causes),
        OFFSET: bool(causes) and not by_provenance,
    }
    changes, consequences = [], []
    for change, bookkeeping, _, _ in found:
        if bookkeeping is None or not explained.get(bookkeeping, bool(causes)):
            changes.append(change)
        elif by_provenance and 0 in (change.old, change.new) and bookkeeping == FILE_OFFSET:
            changes.append(change)  # an offset of 0 stands for none, and no path moves it
        elif by_provenance:
            changes.append(replace(change, category=PROVENANCE))
        else:
            consequences.append(change)
    return changes, consequences
