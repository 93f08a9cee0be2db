"""What the jobs share."""

from __future__ import annotations

import ctypes
import time
from collections.abc import Callable
from typing import Any, Protocol, TypedDict

UNWRITTEN = 0xFF
"""The byte that fills each output before a run. It makes a NaN of every float."""
WARM_UP = 3
_LONGEST_TEXT = 4096


class Refusal(Exception):
    """A library cannot be loaded, lacks something, or has said no."""


class Report(Protocol):
    def __call__(self, **values: object) -> None:
        """Send these to the parent now. A later value replaces an earlier one, but `calls` and `predict_ms` add up."""


class Port(TypedDict):
    name: str
    direction: str
    shape: list[int]
    item_size: int
    file: str
    """Its elements, dense: an input is read from there, and an output is written there."""


class Evaluation(TypedDict):
    """What to run after a compile."""

    function: str
    ports: list[Port]
    runs: int


def load(path: str, report: Report) -> ctypes.CDLL:
    """Apple's libraries lie in the dyld cache and are no files, so trying is the only test."""
    report(call=f"the loading of {path}")
    try:
        return ctypes.CDLL(path)
    except (OSError, ValueError) as error:
        raise Refusal(str(error)) from None


def function(library: ctypes.CDLL, name: str, result: Any, *arguments: Any) -> Any:
    """A function of `library` with one signature. Another call gives the same function another."""
    if not hasattr(library, name):
        raise Refusal(f"the library has no symbol {name}")
    return ctypes.CFUNCTYPE(result, *arguments)((name, library))


def text(data: bytes | None) -> str:
    return (data or b"")[:_LONGEST_TEXT].decode("utf-8", "backslashreplace")


def ms_since(start: float) -> float:
    return round((time.perf_counter() - start) * 1000, 6)


def time_runs(evaluate: Callable[[], None], clear_outputs: Callable[[], None], runs: int) -> list[float]:
    """The time of each warm run. The outputs are cleared again after the warm-up, so they are the timed runs' own."""
    for turn in (WARM_UP, runs):
        clear_outputs()
        times = []
        for _ in range(turn):
            start = time.perf_counter()
            evaluate()
            times.append(ms_since(start))
    return times
