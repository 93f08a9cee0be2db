"""Reads the E5 of a bundle, with the checked reader that `load` uses."""

from __future__ import annotations

import os
import posixpath
from hashlib import sha256

from e5tools.cache.identity import without_provenance
from e5tools.cache.model import Bundle
from e5tools.e5.model import Program
from e5tools.e5.program import build_program
from e5tools.e5.records import MAX_SIZE, decode_with
from e5tools.e5.schema import layout_of
from e5tools.errors import E5Error
from e5tools.files import MIB, check_size, os_error, read_up_to
from e5tools.flatbuffer.decode import Reader, Values, u32_at
from e5tools.flatbuffer.plans import Planner
from e5tools.store.kinds import classify
from e5tools.store.kinds.e5 import E5File
from e5tools.store.kinds.mil import ANALYTICS

# The file may have been swapped for a link or a FIFO since it was listed.
READ_FLAGS = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
_MEMO_WORK = MIB


class RecordMemo:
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

    def __init__(self, data: bytes, planner: Planner, memo: RecordMemo) -> None:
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


def read_small(path: str, size: int) -> bytes:
    descriptor = os.open(path, READ_FLAGS)
    try:
        return read_up_to(descriptor, size)
    finally:
        os.close(descriptor)


def read_bundle(path: str, size: int, companions: tuple[tuple[str, int], ...], memo: RecordMemo) -> Bundle:
    """Damage becomes `Bundle.error`. A file that is gone raises `FileNotFoundError`."""
    layout = layout_of(None)
    data = None
    try:
        check_size(size, MAX_SIZE, "an E5")
        data = read_small(path, size)
        decoded = decode_with(_MemoReader(data, layout.planner, memo), layout)
        program = build_program(decoded)
    except FileNotFoundError:
        raise
    except OSError as error:
        return Bundle(path, os_error(error, path).message, companions=companions)
    except E5Error as error:
        return Bundle(path, _explained(error, data, path), companions=companions)
    identity = sha256(without_provenance(decoded))
    identity.update(ascii([item for item in companions if not item[0].endswith(ANALYTICS)]).encode())
    return Bundle(
        path,
        None,
        program.platform.chip or f"{program.platform.id:#x}",
        program.source or None,
        tuple(sorted({operation.backend for operation in program.operations} - {"glue"})),
        program.synthetic,
        sha256(data).hexdigest(),
        _missing(program, companions),
        identity.hexdigest(),
        program.build_info,
        companions,
    )


def _explained(error: E5Error, data: bytes | None, path: str) -> str:
    """An empty file or a Git LFS pointer is named as one, as `load` does."""
    if data is None:
        return error.detail
    of, told_by, problem = classify(data, path)
    if told_by == "content" and of is not E5File:
        return f"expected an E5, found a file of the kind {of.kind}"
    return (problem or error).detail


def _missing(program: Program, companions: tuple[tuple[str, int], ...]) -> tuple[str, ...]:
    """Judged by the listing, so that no stored path reaches the file system. A companion may be a folder."""
    named = {operation.companion for operation in program.operations if operation.companion}
    absent = named.difference([name for name, _ in companions])
    if not absent:
        return ()
    present = set()
    for name, _ in companions:
        while name and name not in present:
            present.add(name)
            name = name.rpartition("/")[0]
    return tuple(sorted(name for name in absent if posixpath.normpath(name) not in present))
