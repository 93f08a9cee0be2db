"""Decides which slots lead to tables, to strings and to vectors of those, and which bytes these objects own.

It judges a column at a time, which is one slot across all the tables that were reached in the same way. A number may by
chance be the distance to an object in one table, but hardly in every table of a column.
"""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from e5tools.core.regions import is_zero
from e5tools.flatbuffer.guess.probe import Layout, Probe, check_depth, frames_in

SHARES = 2
"""A column needs this much evidence to lead to an object that another column leads to already."""
FIRM = 4
"""This much evidence is taken to rule out chance."""


class Cell(NamedTuple):
    """One field of one table."""

    position: int
    room: int
    before: int | None
    """The position of the field in the slot before, if that is present. A union's tag would lie there."""
    tag: int | None
    """The value of that field, if it is one byte wide."""


@dataclass(slots=True)
class Column:
    cells: list[Cell]
    depth: int
    targets: dict[Cell, int] = field(default_factory=dict)
    """For each cell that could be an offset, the position that it leads to."""
    evidence: int = 0
    """How unlikely it is that numbers would lead where these cells do."""


def evidence_of(distances: Iterable[int]) -> int:
    """Score the distances. Equal ones count once. Small or round ones count half, as numbers often look so."""
    return sum(1 if value < 64 or value.bit_count() == 1 or value % 100 == 0 else 2 for value in set(distances))


class _Claim(NamedTuple):
    """One possible reading of a column. Its kind is `string`, `table`, `strings`, `tables` or `buffers`."""

    kind: str
    column: Column
    targets: dict[Cell, int]
    leaves: list[int]
    """The positions of the strings or tables that it leads to, directly or through vectors."""
    evidence: int


class Survey:
    """The decisions about one buffer. A `cautious` survey trusts a table's stated size unless that is disproved."""

    def __init__(self, probe: Probe, *, cautious: bool = False) -> None:
        self._cautious = cautious
        self.probe = probe
        self.objects: dict[int, str] = {}
        """The kind of the object at each position: a claim's kind, `vtable`, `vector` (of scalars) or `named`."""
        self.pointers: dict[int, int] = {}
        """The fields that are offsets, and where they lead."""
        self.element_sizes: dict[int, int] = {}
        self.columns: list[Column] = []
        self.undecided: list[Column] = []
        """The columns that may still be vectors of scalars. Only the gaps between the other objects can show that."""
        self.tails: dict[int, int] = {}
        """For each table that may be longer than the bytes it owns, this maps their end to its stated end."""
        self._base = probe.frame.start
        self._owned = bytearray(probe.end - self._base)
        self._queue: list[tuple[int, tuple[int, int, bool], int, _Claim]] = []
        self._backward_vtables = False
        self.claim(self._base, probe.frame.head + 4)

    def claim(self, start: int, end: int) -> None:
        start, end = max(start, self._base), min(end, self.probe.end)
        if start < end:
            self._owned[start - self._base : end - self._base] = b"\1" * (end - start)

    def next_owned(self, start: int, end: int) -> int:
        """The first claimed byte from `start` on, or `end`."""
        found = self._owned.find(1, start - self._base, end - self._base)
        found = end if found < 0 else found + self._base
        self.probe.budget.spend(max(0, found - start) >> 9, start)
        return found

    def gap_start(self, position: int) -> int:
        return self._owned.rfind(1, 0, position - self._base) + 1 + self._base

    def is_free(self, start: int, end: int) -> bool:
        return self.next_owned(start, end) == end

    def claim_table(self, position: int, layout: Layout) -> None:
        end = self._table_end(position, layout)
        self.claim(position, end)
        if end < position + layout.table_size:
            self.tails[end] = min(position + layout.table_size, self.probe.end)
        if layout.offset not in self.objects:
            self.objects[layout.offset] = "vtable"
            self.claim(layout.offset, layout.offset + layout.size)
        self._backward_vtables |= _far_behind(position, layout)

    def _table_end(self, position: int, layout: Layout) -> int:
        """Some builders share a vtable between tables of unequal size, so only an adjacent one's size is trusted."""
        size = layout.table_size
        if layout.offset + layout.size != position:
            room = size - layout.last
            size = layout.last + (4 if room >= 4 else 2 if room >= 2 else 1)
        return min(position + size, self.probe.end)

    def add_tables(self, positions: Iterable[int], depth: int) -> None:
        """Add tables that are believed to be of one type, and weigh the evidence for each of their columns."""
        columns: dict[int, list[Cell]] = defaultdict(list)
        data, limit = self.probe.data, self.probe.end
        for position in positions:
            layout = self.probe.table(position)
            if layout is None or position in self.objects:
                continue
            check_depth(depth, position)
            self.probe.budget.spend(len(layout.fields), position)
            self.objects[position] = "table"
            self.claim_table(position, layout)
            end = min(position + layout.table_size, limit)
            last_slot, before, tag = -2, 0, None
            for slot, offset, room in layout.fields:
                at = position + offset
                follows = slot == last_slot + 1
                cell = Cell(at, min(room, end - at), before if follows else None, tag if follows else None)
                columns[slot].append(cell)
                last_slot, before, tag = slot, at, data[at] if room < 4 else None
        for cells in columns.values():
            self.add_column(cells, depth)

    def add_column(self, cells: list[Cell], depth: int) -> None:
        column = Column(cells, depth)
        self.columns.append(column)
        for cell in cells:
            if (target := self._target(cell)) is not None:
                column.targets[cell] = target
        if 3 * len(column.targets) < 2 * len(cells):
            return
        column.evidence = evidence_of(target - cell.position for cell, target in column.targets.items())
        # A builder pads a field by less than its width, so a field with eight bytes of room is likely a wide number.
        wide = all(cell.room >= 8 and not self.probe.word(cell.position + 4) for cell in cells)
        if wide:
            column.evidence = 0
        claims = self._claims(column)
        for claim in claims:
            # Claims are settled by address. An object's true owner lies before it, and so is in the queue by then.
            rank = (-claim.evidence, -len(claim.leaves), claim.kind not in ("strings", "tables"))
            heapq.heappush(self._queue, (min(claim.leaves), rank, -min(claim.targets).position, claim))
        if not wide and (not claims or claims[0].kind == "buffers"):
            self.undecided.append(column)

    def _target(self, cell: Cell) -> int | None:
        target = self.probe.target(cell.position) if cell.room >= 4 else None
        if target is None or cell.room == 4:
            return target
        # What follows an offset is padding, unless a shared vtable has overstated the table's size.
        after, end = cell.position + 4, cell.position + cell.room
        overstated = after in self.tails and (not self._cautious or target == after or after in self.objects)
        return target if overstated or is_zero(self.probe.data, after, end) else None

    def _claims(self, column: Column) -> list[_Claim]:
        whole = len(column.targets) == len(column.cells)
        readings = []
        for kind in ("string", "table", "tables", "strings"):
            if (claim := self._reading(kind, column)) is not None:
                if whole and len(claim.targets) == len(column.cells):
                    return [claim]
                readings.append(claim)
        if whole and all(cell.tag for cell in column.cells):
            members = [claim for claim in readings if claim.kind in ("string", "table")]
            if _parted_by_tag(members, column):
                return members
        # One damaged cell must not turn a whole column into numbers.
        are_vectors = whole and all(self.probe.length(target) is not None for target in column.targets.values())
        for claim in readings:
            few = len(column.cells) - len(claim.targets)
            if claim.evidence >= FIRM and 4 * few <= len(column.cells) and not are_vectors:
                return [claim]
        nested = {cell: target for cell, target in column.targets.items() if self._nests(target)}
        if nested and whole:
            return [_Claim("buffers", column, nested, list(nested.values()), column.evidence)]
        return []

    def _nests(self, target: int) -> bool:
        probe = self.probe
        length = probe.length(target)
        return bool(length and frames_in(probe.data, target + 4, target + 4 + length, probe.budget))

    def _reading(self, kind: str, column: Column) -> _Claim | None:
        probe, targets = self.probe, column.targets
        if kind in ("string", "table"):
            leaves = self._strings(targets.values(), 2) if kind == "string" else self._tables(targets.values())
            good = set(leaves)
            kept = {cell: target for cell, target in targets.items() if target in good}
        else:
            vectors = {target: probe.elements(target) for target in set(targets.values())}
            reached = [leaf for elements in vectors.values() for leaf in elements or ()]
            probe.budget.spend(len(reached), column.cells[0].position)
            good = set(self._strings(reached, 1) if kind == "strings" else self._tables(reached))
            vectors = {at: to for at, to in vectors.items() if to is not None and good.issuperset(to)}
            kept = {cell: target for cell, target in targets.items() if target in vectors}
            leaves = [leaf for elements in vectors.values() for leaf in elements or ()]
        if not leaves:
            return None
        evidence = column.evidence and evidence_of(target - cell.position for cell, target in kept.items())
        return _Claim(kind, column, kept, leaves, evidence)

    def _strings(self, targets: Iterable[int], shortest: int) -> list[int]:
        """The targets that are strings. Short ones alone could be vectors, but among real text any bytes pass."""
        probe = self.probe
        ended = [target for target in targets if probe.terminated(target)]
        texts = [target for target in ended if probe.text(target)]
        telling = sum(probe.word(target) >= shortest for target in texts)
        if not telling:
            return []
        return ended if telling >= 3 * (len(ended) - len(texts)) else texts

    def _tables(self, targets: Iterable[int]) -> list[int]:
        """The targets that are tables. A vector's length can look like a link to a vtable far behind it."""
        tables = {target: layout for target in targets if (layout := self.probe.table(target))}
        # Most builders never link that far back, so such links count only if the buffer is known to have them.
        if (
            not self._backward_vtables
            and len({target - layout.offset for target, layout in tables.items()}) < 3
            and all(_far_behind(target, layout) for target, layout in tables.items())
            and all(self.probe.length(target) is not None for target in tables)
        ):
            return []
        return list(tables)

    def settle(self) -> None:
        """Grant each queued claim that overlaps no object. The tables that it finds add their own claims."""
        while self._queue:
            claim = heapq.heappop(self._queue)[-1]
            if not self._grant(claim) and claim.column.evidence and claim.kind != "buffers":
                self.undecided.append(claim.column)

    def _grant(self, claim: _Claim) -> bool:
        kind, leaf_kind = claim.kind, claim.kind.removesuffix("s")
        is_list = kind in ("strings", "tables")
        fitting = {target for target in set(claim.targets.values()) if self._fits(target, kind, claim.evidence)}
        if is_list:
            elements = {target: self.probe.elements(target) or () for target in fitting}
            evidence = claim.evidence if len(set(claim.leaves)) == 1 and kind == "tables" else SHARES
            good = {leaf for leaf in set(claim.leaves) if self._fits(leaf, leaf_kind, evidence)}
            fitting = {target for target in fitting if good.issuperset(elements[target])}
        kept = {cell: target for cell, target in claim.targets.items() if target in fitting}
        lost = len(claim.targets) - len(kept)
        if lost and (claim.evidence < FIRM or 4 * lost > len(claim.targets)):
            return False
        types: dict[int | None, list[int]] = defaultdict(list)
        for cell, target in kept.items():
            self.pointers[cell.position] = target
            if target in self.objects:
                continue
            if kind == "table":
                types[cell.tag].append(target)
                continue
            self._take(target, kind)
            if kind == "tables":
                for tag, leaf in zip(self._tags(cell, target), elements[target], strict=True):
                    types[tag].append(leaf)
            elif kind == "strings":
                for leaf in elements[target]:
                    self._take(leaf, "string")
        for positions in types.values():
            self.add_tables(positions, claim.column.depth + 1)
        return True

    def _tags(self, cell: Cell, vector: int) -> Sequence[int | None]:
        """The tags of a vector of unions, which are a byte vector of the same length in the slot before."""
        length = self.probe.word(vector)
        tags = None if cell.before is None else self.probe.target(cell.before)
        if tags is not None and self.probe.length(tags) == length and not self.probe.elements(tags):
            values = self.probe.data[tags + 4 : tags + 4 + length]
            if all(values):
                return values
        return [None] * length

    def _end(self, position: int, kind: str) -> int:
        length = self.probe.word(position)
        return position + 4 + (4 * length if kind in ("strings", "tables") else length + (kind == "string"))

    def _take(self, position: int, kind: str) -> None:
        if position not in self.objects:
            end = self._end(position, kind)
            self.probe.budget.spend((end - position) >> 6, position)
            self.objects[position] = kind
            self.claim(position, end)

    def _fits(self, position: int, kind: str, evidence: int) -> bool:
        if position in self.objects:
            return self.objects[position] == kind and evidence >= SHARES
        if kind != "table":
            return self.is_free(position, self._end(position, kind))
        layout = self.probe.table(position)
        if layout is None or not self.is_free(position, self._table_end(position, layout)):
            return False
        return self.objects.get(layout.offset) == "vtable" or self.is_free(layout.offset, layout.offset + layout.size)


def _far_behind(position: int, layout: Layout) -> bool:
    return layout.offset + layout.size + 4 <= position


def _parted_by_tag(members: list[_Claim], column: Column) -> bool:
    """Whether the column is a union of tables and strings, in which each tag always goes with the same kind."""
    kinds = {cell: claim.kind for claim in members for cell in claim.targets}
    if len(kinds) != sum(len(claim.targets) for claim in members) or 2 * len(kinds) < len(column.cells):
        return False
    pairs = {(cell.tag, kinds.get(cell)) for cell in column.cells}
    return len(pairs) == len({tag for tag, _ in pairs})
