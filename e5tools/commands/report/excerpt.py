"""Chooses the bytes that go into a report. A large file loses the middle of each long region, such as its weights."""

from __future__ import annotations

import bisect
from collections.abc import Iterator

from e5tools.commands.hex import ByteMap
from e5tools.commands.report.privacy import Gate
from e5tools.core.files import MIB

WHOLE = 4 * MIB
# With more than this, the hex view would be too tall for a browser, and the file too large for an issue tracker.
MAX_BYTES, MAX_REGIONS = 6 * MIB, 400_000
_ROW, _LONG, _HEAD = 16, 2048, 256
_CONTEXT = 1024
"""The length of macOS's longest path. A span may start inside a path, so this much around it is searched too."""


class Excerpt:
    def __init__(self, found: ByteMap) -> None:
        self.found = found
        self.spans: list[tuple[int, int]] = []
        """The spans that are shown, in order. They do not overlap, and each starts a row of the hex view."""
        self.regions = 0
        """How many of the file's regions are shown. Those after them are left out."""
        self._pieces: list[bytes] = []
        self._is_redacted = False
        self.hidden: list[tuple[int, int]] = []
        """The spans that `take` redacted, in order. They do not overlap."""
        size, start, end, kept = len(found.data), 0, 0, 0
        for region in found.regions[:MAX_REGIONS]:
            if kept + region.offset - start > MAX_BYTES:
                break
            self.regions += 1
            end = region.offset + region.size
            if size > WHOLE and region.size > _LONG:
                stop = (region.offset + _HEAD) // _ROW * _ROW
                self.spans.append((start, stop))
                kept += stop - start
                start = (end - 1) // _ROW * _ROW
        self.spans.append((start, end))

    def windows(self) -> Iterator[tuple[int, bytes]]:
        """The bytes of each span together with their context, and the offset at which they start."""
        for start, end in self.spans:
            first = max(start - _CONTEXT, 0)
            yield first, self.found.data[first : end + _CONTEXT]

    def take(self, gate: Gate) -> None:
        """Read the spans, with an `x` for each private byte so that no offset moves."""
        self._is_redacted = gate.redact
        for (start, end), (first, window) in zip(self.spans, self.windows(), strict=True):
            masked = bytearray(window)
            for low, high in gate.private_spans(window):
                masked[low:high] = b"x" * (high - low)
                low, high = max(first + low, start), min(first + high, end)
                if low >= high:
                    continue
                if self.hidden and low <= self.hidden[-1][1]:
                    before = self.hidden.pop()
                    low, high = before[0], max(before[1], high)
                self.hidden.append((low, high))
            self._pieces.append(bytes(masked[start - first : end - first]))

    @property
    def content(self) -> bytes:
        return b"".join(self._pieces)

    def hides(self, start: int, end: int) -> bool:
        index = bisect.bisect_left(self.hidden, (end, 0))
        return index > 0 and self.hidden[index - 1][1] > start

    def read(self, start: int, end: int) -> bytes:
        """The redacted bytes from `start` to `end`, or fewer if the span ends earlier."""
        index = bisect.bisect_right(self.spans, start, key=lambda span: span[0]) - 1
        first = self.spans[index][0]
        return self._pieces[index][start - first : end - first]

    def withholds(self, start: int, end: int) -> bool:
        """Whether a value from these bytes must stay out of the report, since they may hold a user's name."""
        return self._is_redacted and not self.shows(start, end)

    def shows(self, start: int, end: int) -> bool:
        """Whether these bytes are in the report as they are in the file."""
        end = min(end, len(self.found.data))
        return len(self.read(start, end)) == end - start and not self.hides(start, end)
