"""Times work on a busy machine. It uses CPU time, lets the rivals take turns, and keeps the best of several rounds."""

from __future__ import annotations

import gc
import time
import tracemalloc
from collections.abc import Callable
from typing import NamedTuple

Work = Callable[[], object]


class Row(NamedTuple):
    what: str
    ratio: float
    detail: str
    at_least: float | None = None
    at_most: float | None = None

    @property
    def ok(self) -> bool:
        return (self.at_least or 0) <= self.ratio <= (self.at_most or self.ratio)


def seconds(
    *rivals: Work, rounds: int = 7, calls: int = 1, clock: Callable[[], float] = time.process_time
) -> list[float]:
    best = [float("inf")] * len(rivals)
    for _ in range(rounds):
        for index, work in enumerate(rivals):
            gc.collect()
            start = clock()
            for _ in range(calls):
                work()
            best[index] = min(best[index], (clock() - start) / calls)
    return best


def peak_bytes(work: Work) -> int:
    gc.collect()
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak
