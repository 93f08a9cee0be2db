"""Finds vectors of scalars and of structs, and strings of at most one character.

Nearly any word can be a vector's length. So such an object is believed only if it fills a gap that the other objects
leave, apart from zero padding.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from e5tools.core.regions import is_zero
from e5tools.flatbuffer.guess.survey import FIRM, SHARES, Cell, Column, Survey

_LARGEST_STRUCT = 256
_LOOK_AHEAD = 6
"""How many candidates in a row may be false ones that lie inside a vector's content."""

# What each reading of a stretch of bytes costs. Only their order, and how they compare with a gain, matter.
_TIGHT, _UNUSUAL, _LOOSE, _UNEXPLAINED = 0, 2, 3, 8
_GAIN, _GAIN_IF_EMPTY, _GAIN_IF_FIRM = 3, 1, 20

_Columns = list[tuple[Column, dict[Cell, int]]]


class _Gap(NamedTuple):
    start: int
    end: int
    candidates: list[int]


def fill_gaps(survey: Survey) -> None:
    """Decide the survey's undecided columns."""
    columns = [(column, cells) for column in survey.undecided if (cells := _open_cells(survey, column))]
    ends: dict[int, int] = {}
    # Dropping a column frees its bytes for its neighbours, so the gaps are filled again. Three rounds nearly always do.
    for _ in range(3):
        ends = _tile(survey, columns)
        kept = _believed(survey, columns, ends)
        if len(kept) == len(columns):
            break
        columns = kept
    for column, cells in columns:
        _record(survey, column, cells, ends)


def _open_cells(survey: Survey, column: Column) -> dict[Cell, int]:
    """The cells that lead to free bytes or to an object that they may share. It is empty if too many do not."""
    probe = survey.probe
    cells = {}
    for cell, target in column.targets.items():
        length = probe.length(target)
        if length is None:
            continue
        if kind := survey.objects.get(target):
            is_shared = column.evidence >= SHARES and (
                kind == "string" or (not length and kind in ("strings", "tables"))
            )
            if is_shared or cell.position in survey.pointers:
                cells[cell] = target
        elif survey.is_free(target, target + 4 + length):
            cells[cell] = target
    lost = len(column.cells) - len(cells)
    return {} if lost and (column.evidence < 2 * FIRM or 10 * lost > len(column.cells)) else cells


def _tile(survey: Survey, columns: _Columns) -> dict[int, int]:
    """Choose the vectors that best fill the gaps. This maps the start of each to the start of what follows it."""
    gains: dict[int, int] = {}
    for column, cells in columns:
        for target in cells.values():
            if target not in survey.objects:
                doubtful = _GAIN if survey.probe.word(target) else _GAIN_IF_EMPTY
                gain = _GAIN_IF_FIRM if column.evidence >= FIRM else doubtful + min(len(cells), 3) - 1
                gains[target] = max(gain, gains.get(target, 0))
    ends: dict[int, int] = {}
    for gap in _gaps(survey, sorted(gains)):
        chain = _best_chain(survey, gap, gains)
        ends.update(zip(chain, [*chain[1:], gap.end], strict=False))
    return ends


def _gaps(survey: Survey, candidates: Iterable[int]) -> Iterator[_Gap]:
    gap = None
    for position in candidates:
        if gap is None or position >= gap.end:
            if gap:
                yield gap
            gap = _Gap(survey.gap_start(position), survey.next_owned(position, survey.probe.end), [])
        gap.candidates.append(position)
    if gap:
        yield gap


def _best_chain(survey: Survey, gap: _Gap, gains: dict[int, int]) -> list[int]:
    """The candidates that fill a gap at the lowest cost, found by dynamic programming from its end."""
    stops = [*gap.candidates, gap.end]
    last = len(gap.candidates)
    costs = [0] * len(stops)
    following = [last] * len(stops)

    def choices(first: int) -> set[int]:
        return {*range(first, min(first + _LOOK_AHEAD, last)), last}

    for index in reversed(range(last)):
        start = stops[index]
        least = start + 4 + survey.probe.word(start)
        first = index + 1
        while first < last and stops[first] < least:
            first += 1
        survey.probe.budget.spend((first - index) >> 2, start)
        cost, following[index] = min(
            (_fit_cost(survey, start, stops[after]) + costs[after], after) for after in choices(first)
        )
        costs[index] = cost - gains[start]
    _, index = min((_lead_cost(survey, gap.start, stops[first]) + costs[first], first) for first in choices(0))
    chain = []
    while index < last:
        chain.append(stops[index])
        index = following[index]
    return chain


def _lead_cost(survey: Survey, start: int, end: int) -> int:
    """The cost of leaving the bytes at the start of a gap to no vector."""
    stated = survey.tails.get(start, start)
    if end < stated:
        return _LOOSE
    if not _is_padding(survey, stated, end):
        return _UNEXPLAINED
    return _TIGHT if end - stated < 4 else _LOOSE


def _is_padding(survey: Survey, start: int, end: int) -> bool:
    return start == end or (end - start < 4096 and is_zero(survey.probe.data, start, end))


def _fit_cost(survey: Survey, start: int, end: int) -> int:
    return min(_sizes(survey, start, end).values(), default=_UNEXPLAINED)


def _sizes(survey: Survey, start: int, end: int) -> dict[int, int]:
    """The element sizes with which a vector at `start` reaches `end`, each with its cost. Size 0 means any size."""
    length = survey.probe.word(start)
    first = start + 4
    room = end - first
    aligned = (first - survey.probe.frame.origin) & -(first - survey.probe.frame.origin)
    if not length:
        if not _is_padding(survey, first, end):
            return {}
        return {0: _TIGHT if room < 4 else _UNUSUAL if room < max(8, aligned) else _LOOSE}
    sizes = {}
    for size in (1, 2, 4, 8):
        padding = room - size * length
        if padding >= 0 and (size <= aligned or not padding) and _is_padding(survey, end - padding, end):
            # A byte vector's padding may include a string's NUL, or be forced by an attribute.
            if padding < max(4, size) + (size == 1):
                sizes[size] = _TIGHT
            else:
                sizes[size] = _UNUSUAL if padding < aligned else _LOOSE
    most = room // length
    for size in range(max(3, most - 7 // length), min(most, _LARGEST_STRUCT) + 1):
        padding = room - size * length
        if padding < max(4, min(size & -size, aligned)) and _is_padding(survey, end - padding, end):
            sizes.setdefault(size, _LOOSE + (size % 4 != 0))
    return sizes


def _believed(survey: Survey, columns: _Columns, ends: dict[int, int]) -> _Columns:
    """The columns whose vectors were chosen. If two lead to one vector, the one with weak evidence is dropped."""
    kept = []
    taken: set[int] = set()
    for column, cells in sorted(columns, key=lambda item: (-item[0].evidence, -len(item[1]), -min(item[1]).position)):
        targets = set(cells.values())
        missed = sum(target not in ends and target not in survey.objects for target in targets)
        if missed and (column.evidence < FIRM or 4 * missed > len(targets)):
            continue
        if column.evidence >= SHARES or taken.isdisjoint(targets):
            kept.append((column, cells))
            taken |= targets
    return kept


def _record(survey: Survey, column: Column, cells: dict[Cell, int], ends: dict[int, int]) -> None:
    own = {target: ends[target] for target in cells.values() if target in ends}
    shared = {target for target in cells.values() if target not in ends and target in survey.objects}
    if _are_strings(survey, own, shared):
        for target in own:
            survey.objects.setdefault(target, "string")
    else:
        shared = {target for target in shared if survey.objects[target] != "string"}
        fits = {target: _sizes(survey, target, end) for target, end in own.items()}
        votes = Counter(size for sizes in fits.values() for size in sizes)
        votes[1] += sum(survey.objects[target] == "buffers" for target in shared)
        costs: Counter[int] = Counter()
        for sizes in fits.values():
            costs.update(sizes)
        order = sorted(votes, key=lambda size: (-votes[size], costs[size], size & (size - 1) != 0, -size))
        rank = {size: index for index, size in enumerate(order)}
        usual = next((size for size in order if size and votes[size]), 1)
        for target, sizes in fits.items():
            if survey.objects.setdefault(target, "vector") == "vector":
                has_room = target + 4 + usual * survey.probe.word(target) <= own[target]
                size = min(sizes, key=rank.__getitem__, default=usual if has_room else 1)
                survey.element_sizes.setdefault(target, size)
    for cell, target in cells.items():
        if target in own or target in shared:
            survey.pointers[cell.position] = target


def _are_strings(survey: Survey, own: dict[int, int], shared: set[int]) -> bool:
    """Whether a column is text, although its objects have at most one element and so could be vectors."""
    probe = survey.probe
    if any(survey.objects[target] != "string" for target in shared):
        return False
    if not all(probe.text(target) and 1 <= end - target - 4 - probe.word(target) < 8 for target, end in own.items()):
        return False
    if any(end - target >= 12 for target, end in own.items() if probe.word(target) == 1):
        return False
    characters = {probe.data[target + 4 : target + 5] for target in own if probe.word(target) == 1}
    has_empty = any(not probe.word(target) for target in own)
    if shared or has_empty:
        return True
    return all(char.isalpha() or (char.isdigit() and len(characters) > 1) for char in characters)
