"""Ten times the input may cost at most twelve times the time and the memory."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import e5tools
from benchmarks.speed import inputs
from benchmarks.speed.measure import Row, peak_bytes, seconds
from e5tools.commands.hex.command import hex_lines
from e5tools.core.terminal import paint
from e5tools.flatbuffer.fbs import parse_schema


def _hex(data: bytes) -> None:
    for line in hex_lines(e5tools.byte_map(data), None, full=False, private=False):
        paint(line)


def scaling(folder: Path) -> Iterator[Row]:
    def one(make: Callable[[int], Any]) -> Callable[[int], tuple[Any, ...]]:
        return lambda size: (make(size),)

    def two(make: Callable[[int, int], bytes]) -> Callable[[int], tuple[Any, ...]]:
        return lambda size: (make(size, 77), make(size, 200))

    def cases(size: int) -> Path:
        inputs.corpus(folder / f"cases{size}", size)
        return folder / f"cases{size}"

    jobs: list[tuple[str, Callable[..., object], Callable[[int], tuple[Any, ...]], int]] = [
        ("load E5", e5tools.load, one(inputs.e5), 100),
        ("load HWX", e5tools.load, one(inputs.hwx), 500),
        ("load MIL", e5tools.load, one(inputs.mil), 3000),
        ("load weights", e5tools.load, one(inputs.weights), 1000),
        ("load .fbs", parse_schema, one(inputs.schema), 500),
        ("diff E5", e5tools.diff, two(inputs.e5), 20),
        ("diff HWX", e5tools.diff, two(inputs.hwx), 200),
        ("diff MIL", e5tools.diff, two(inputs.mil), 1000),
        ("hex E5", _hex, one(inputs.e5), 20),
        ("hex HWX", _hex, one(inputs.hwx), 200),
        ("hex --no-schema", functools.partial(e5tools.byte_map, no_schema=True), one(inputs.e5), 20),
        ("explain", e5tools.explain, one(cases), 100),
    ]
    for name, work, make, size in jobs:
        small, large = (functools.partial(work, *make(n)) for n in (size, 10 * size))
        fast, slow = seconds(small, large, rounds=5)
        yield Row(f"10x input, time: {name}", slow / fast, f"{slow * 1e3:,.0f} ms", at_most=12)
        little, much = peak_bytes(small), peak_bytes(large)
        yield Row(f"10x input, memory: {name}", much / little, f"{much / 1e6:.1f} MB", at_most=12)
