"""Tests what the bytes at one position could be, without regard to any other object."""

from __future__ import annotations

import re
import struct
from typing import NamedTuple

from e5tools.core.errors import LimitError
from e5tools.flatbuffer.decode import i32_at, u32_at

MAX_DEPTH = 100
"""How deep tables and nested buffers may go together. FlatBuffers' own verifier stops at 64."""
SMALLEST_BUFFER = 12

_VTABLE_HEAD = struct.Struct("<HH").unpack_from
_CONTROL = re.compile(rb"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]")


class Budget:
    """A limit on work that grows with the size of the input. A buffer shares it with the buffers nested in it."""

    def __init__(self, size: int) -> None:
        self._left = 4 * size + 50_000

    def spend(self, steps: int, offset: int) -> None:
        self._left -= steps
        if self._left < 0:
            raise LimitError(
                "objects overlap or are shared so often that the work is out of proportion to the size",
                offset=offset,
            )


def check_depth(depth: int, offset: int) -> None:
    if depth > MAX_DEPTH:
        raise LimitError(f"tables are nested more than {MAX_DEPTH} deep", offset=offset)


class Layout(NamedTuple):
    """What a vtable says about its tables."""

    offset: int
    size: int
    table_size: int
    fields: tuple[tuple[int, int, int], ...]
    """For each field, its slot, its offset in the table, and the room up to the next field or the table's end."""
    last: int
    """The highest offset of any field, or 0 if there is no field."""


class Frame(NamedTuple):
    """Where a buffer lies. `start` is before any size prefix."""

    start: int
    end: int
    size_prefixed: bool

    @property
    def head(self) -> int:
        """The position of the root offset."""
        return self.start + 4 * self.size_prefixed

    @property
    def origin(self) -> int:
        """The position that alignment counts from. A prefix may be added later, but the end is always aligned."""
        return self.end if self.size_prefixed and (self.end - self.start) % 4 == 0 else self.start


class Probe:
    """Tests on the bytes of one buffer. Each test checks its bounds, and the slow ones are cached."""

    def __init__(self, data: bytes, frame: Frame, budget: Budget) -> None:
        self.data = data
        self.frame = frame
        self.budget = budget
        self.end = frame.end
        self._first = frame.head + 4
        self._layouts: dict[int, Layout | None] = {}
        self._texts: dict[int, bool] = {}
        self._elements: dict[int, tuple[int, ...] | None] = {}

    def word(self, position: int) -> int:
        value: int = u32_at(self.data, position)[0]
        return value

    def target(self, position: int) -> int | None:
        """Where the word at `position` leads. It can be an offset only if that is ahead, aligned and in bounds."""
        if position + 4 > self.end or (position - self.frame.start) & 3:
            return None
        value = self.word(position)
        return position + value if value and not value & 3 and position + value + 4 <= self.end else None

    def root(self) -> int | None:
        root = self.target(self.frame.head)
        return root if root is not None and self.table(root) else None

    def table(self, position: int) -> Layout | None:
        vtable = position - i32_at(self.data, position)[0]
        if not self._first <= vtable <= self.end - 4 or (position - vtable) & 1:
            return None
        if vtable not in self._layouts:
            self._layouts[vtable] = self._layout(vtable)
        layout = self._layouts[vtable]
        if layout is None or position + layout.last >= self.end:
            return None
        apart = vtable + layout.size <= position or vtable >= position + max(4, layout.last + 1)
        return layout if apart else None

    def _layout(self, vtable: int) -> Layout | None:
        size, table_size = _VTABLE_HEAD(self.data, vtable)
        if size < 4 or size & 1 or table_size < 4 or vtable + size > self.end:
            return None
        places: dict[int, int] = {}
        entries = struct.iter_unpack("<H", memoryview(self.data)[vtable + 4 : vtable + size])
        for slot, (offset,) in enumerate(entries):
            if offset:
                if not 4 <= offset < table_size or offset in places:
                    self.budget.spend(slot, vtable)
                    return None
                places[offset] = slot
        self.budget.spend(size // 2, vtable)
        order = sorted(places)
        # The first field follows the link to the vtable, after less padding than the widest alignment in use.
        if (order[0] if order else table_size) > 4 + 32:
            return None
        ends = [*order[1:], table_size]
        fields = sorted((places[offset], offset, end - offset) for offset, end in zip(order, ends, strict=False))
        return Layout(vtable, size, table_size, tuple(fields), order[-1] if order else 0)

    def length(self, position: int) -> int | None:
        """The length of a vector at `position`, if at least that many bytes follow."""
        length = self.word(position)
        return length if position + 4 + length <= self.end else None

    def terminated(self, position: int) -> bool:
        nul = position + 4 + self.word(position)
        return nul < self.end and self.data[nul] == 0

    def text(self, position: int) -> bool:
        """Whether a UTF-8 string without control characters lies here. It may be empty."""
        if position not in self._texts:
            self._texts[position] = self.terminated(position) and self._is_text(position + 4)
        return self._texts[position]

    def _is_text(self, start: int) -> bool:
        end = start + self.word(start - 4)
        control = _CONTROL.search(self.data, start, end)
        self.budget.spend(((control.start() if control else end) - start) // 16, start)
        if control:
            return False
        try:
            self.data[start:end].decode()
        except UnicodeDecodeError:
            return False
        return True

    def elements(self, position: int) -> tuple[int, ...] | None:
        """Where the elements lead, if a vector of offsets can be here."""
        if position not in self._elements:
            self._elements[position] = self._follow(position)
        return self._elements[position]

    def _follow(self, position: int) -> tuple[int, ...] | None:
        end = position + 4 + 4 * self.word(position)
        if end > self.end:
            return None
        targets: list[int] = []
        for element in range(position + 4, end, 4):
            target = self.target(element)
            if target is None or target < end:
                self.budget.spend(len(targets), position)
                return None
            targets.append(target)
        self.budget.spend(len(targets), position)
        return tuple(targets)


def record_frame(data: bytes, start: int, end: int, budget: Budget) -> Frame | None:
    """The size-prefixed buffer at `start`, if it has a root table and ends by `end`."""
    if start < 0 or start + 4 + SMALLEST_BUFFER > end:
        return None
    frame = Frame(start, start + 4 + u32_at(data, start)[0], True)
    return frame if frame.end <= end and Probe(data, frame, budget).root() is not None else None


def frames_in(data: bytes, start: int, end: int, budget: Budget) -> list[Frame]:
    """The buffers that fill a run of bytes, if any do. They are size-prefixed ones in a row, or one plain one."""
    if end - start < SMALLEST_BUFFER or u32_at(data, start)[0] > end - start:
        return []
    frames = []
    position = start
    while frame := record_frame(data, position, end, budget):
        budget.spend(4, position)
        frames.append(frame)
        position = frame.end
        # A writer may pad between records. No size prefix is zero, so zeros can be skipped.
        while position + 4 <= min(end, frame.end + 60) and not u32_at(data, position)[0]:
            position += 4
    if frames and end - position < 4 and not any(data[position:end]):
        return frames
    plain = Frame(start, end, False)
    return [plain] if Probe(data, plain, budget).root() is not None else []
