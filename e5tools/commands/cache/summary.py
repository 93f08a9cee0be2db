"""What a scan needs of an E5, by the checked reader that `load` uses. What files have in common is decoded once."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from e5tools.commands.cache.identity import Provenance
from e5tools.commands.cache.skeleton import Skeleton
from e5tools.core.files import MIB
from e5tools.core.frozen import FrozenMap
from e5tools.e5.program import Program, build_program
from e5tools.e5.records import Decoded, decode, decode_with, paths_in_attributes
from e5tools.e5.schema import layout_of
from e5tools.flatbuffer.decode import Reader, Values, u32_at
from e5tools.flatbuffer.plans import Planner

_MEMO_WORK = MIB
_SKELETON_BYTES = 4 * MIB
_SKELETONS_OF_A_LENGTH = 32
# A skeleton takes time to make, which is lost in a cache whose files are all unlike. So after the first 60, one is
# made only for each file that fitted another, and for one in 30 that did not.
_FIRST_CREDIT, _SKELETON_COST = 1800, 30


class Outline(NamedTuple):
    """What all files of one skeleton share."""

    provenance: Provenance
    backends: tuple[str, ...]
    functions: tuple[tuple[str, frozenset[str]], ...]
    """The name of each, with the companions that its operations name."""
    companions: frozenset[str]
    guessed: frozenset[str]
    """The companions that are only strings which look like paths, or are read from a file of an unknown version."""


class Summary(NamedTuple):
    outline: Outline
    platform: int
    build_info: Mapping[str, str]


class Summaries:
    """Reads the files of one scan."""

    def __init__(self) -> None:
        self._layout = layout_of(None)
        self._records = _RecordMemo()
        self._skeletons: dict[int, list[tuple[Skeleton, Outline]]] = {}
        self._room, self._credit = _SKELETON_BYTES, _FIRST_CREDIT

    def of(self, data: bytes) -> Summary:
        """Raises what `load` would."""
        if known := self._skeletons.get(len(data)):
            number = int.from_bytes(data)
            for skeleton, outline in known:
                if skeleton.fits(number):
                    self._credit += _SKELETON_COST
                    return Summary(outline, skeleton.platform(data), FrozenMap(skeleton.build_info(data)))
        self._credit += 1
        learns = self._credit >= _SKELETON_COST and len(data) <= _SKELETON_BYTES // 16
        if learns:
            decoded = decode(data, self._layout)
        else:
            decoded = decode_with(_MemoReader(data, self._layout.planner, self._records), self._layout)
        program = build_program(decoded)
        outline = _outline(decoded, program)
        if learns:
            self._learn(decoded, outline)
        return Summary(outline, program.platform.id, program.build_info)

    def _learn(self, decoded: Decoded, outline: Outline) -> None:
        self._credit -= _SKELETON_COST
        self._room -= len(decoded.data)
        if self._room < 0:
            self._skeletons, self._room = {}, _SKELETON_BYTES
        known = self._skeletons.setdefault(len(decoded.data), [])
        known[:] = [(Skeleton(decoded), outline), *known[: _SKELETONS_OF_A_LENGTH - 1]]


def _outline(decoded: Decoded, program: Program) -> Outline:
    stated = {operation.id: operation.companion for operation in program.operations if operation.companion}
    others = [operation.id for operation in program.operations if not operation.companion]
    paths = [path for operation in others for path in paths_in_attributes(decoded, operation)]
    companions = frozenset([*stated.values(), *(path for path in paths if not leads_out(path))])
    return Outline(
        Provenance(decoded),
        tuple(sorted({operation.backend for operation in program.operations} - {"glue"})),
        tuple(
            (function.name, frozenset([stated[operation] for operation in function.operations if operation in stated]))
            for function in program.functions
        ),
        companions,
        companions.difference(stated.values()) if program.version == decoded.layout.version else companions,
    )


def leads_out(path: str) -> bool:
    return path.startswith("/") or ".." in path.split("/")


class _RecordMemo:
    """The records decoded so far, by their table and bytes, with the work that each took.

    Files that differ still share most records: those of operations, attributes and functions hold little
    but small indexes.
    """

    def __init__(self) -> None:
        self.records: dict[tuple[str, bytes], tuple[Values, int]] = {}
        self.room = _MEMO_WORK


class _MemoReader(Reader):
    """A record is a whole FlatBuffer, so its values and its soundness follow from its bytes alone.

    Its positions are those in the file where it was first met. A scan uses none of them.
    """

    __slots__ = ("memo",)

    def __init__(self, data: bytes, planner: Planner, memo: _RecordMemo) -> None:
        super().__init__(data, planner)
        self.memo = memo

    def record(self, table: str, start: int, limit: int) -> Values:
        if start + 4 > limit or (end := start + 4 + u32_at(self.data, start)[0]) > limit:
            return super().record(table, start, limit)
        memo, key = self.memo, (table, self.data[start:end])
        known = memo.records.get(key)
        if known and known[1] <= self.left:
            self.left -= known[1]
            return known[0]
        before = self.left
        values = self.root(table, start + 4, end)
        work = before - self.left
        memo.records[key] = values, work
        memo.room -= work + end - start
        if memo.room < 0:
            memo.records.clear()
            memo.room = _MEMO_WORK
        return values
