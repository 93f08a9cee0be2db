"""Compares the time of `diff` on two exports of one model with the time to read both."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import e5tools
from benchmarks.speed.measure import Row, peak_bytes, seconds
from tests.exports import export

OPERATIONS = 50_000


def exports(folder: Path) -> Iterator[Row]:
    """The second export has other numbers in all its names, and one operation more."""
    layers = OPERATIONS // 10
    old, new = export(folder / "old", layers), export(folder / "new", layers, first=7, insert_in={layers // 2})

    def read() -> object:
        return e5tools.load(old), e5tools.load(new)

    def compare() -> object:
        return e5tools.diff(old, new)

    comparing, reading = seconds(compare, read, rounds=2)
    yield Row("diff of two exports / reading both, time", comparing / reading, f"{comparing:.1f} s", at_most=3)
    peak = peak_bytes(compare)
    yield Row("diff of two exports / reading both, memory", peak / peak_bytes(read), f"{peak / 1e6:.0f} MB", at_most=3)
