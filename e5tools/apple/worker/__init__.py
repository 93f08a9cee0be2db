"""The worker process, which is the only one that loads Apple's code. This file has what all its jobs share.

__main__.py     does one job                        objc.py      sends Objective-C messages
espresso.py     compiles and runs through e5rt      ane.py       uses `_ANEInMemoryModel`, with surfaces.py
anecompiler.py  calls `ANECCompile`                 coreml.py    uses Core ML, and traces the calls that it makes
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from ctypes import CDLL, CFUNCTYPE, c_char_p, c_void_p
from typing import Any, Protocol, TypedDict

UNWRITTEN = 0xFF
"""The byte that fills each output before a run. It makes every float a NaN."""
WARM_UP = 3
_LONGEST_TEXT = 4096


class Refusal(Exception):
    """A library cannot be loaded, lacks something, or has reported a failure."""


class Report(Protocol):
    def __call__(self, **values: object) -> None:
        """Send values to the parent now. A later value replaces an earlier one, but `calls` and `predict_ms` grow."""


class Port(TypedDict):
    name: str
    direction: str
    """`input`, `output` or `state`."""
    shape: list[int]
    item_size: int
    file: str
    """The file of its elements, without padding. An input is read from it, an output written, and a state both."""


class Evaluation(TypedDict):
    """What to run after a compile."""

    function: str
    ports: list[Port]
    runs: int


class Libraries:
    """Loads libraries, and finds their C symbols, classes and methods."""

    def __init__(self, paths: Sequence[str], report: Report) -> None:
        self.report = report
        self._libraries = []
        for path in paths:  # Apple's libraries lie in the dyld cache and not in files, so loading is the only test.
            report(call=f"the loading of {path}")
            try:
                self._libraries.append(CDLL(path))
            except (OSError, ValueError) as error:
                raise Refusal(str(error)) from None

    def has(self, name: str) -> bool:
        """Whether a C symbol exists, or a method that is written as in `-[Class selector]`."""
        return bool(self.method(name)) if " " in name else any(hasattr(library, name) for library in self._libraries)

    def _library_with(self, symbol: str) -> CDLL:
        for library in self._libraries:
            if hasattr(library, symbol):
                return library
        raise Refusal(f"the library has no symbol {symbol}")

    def c_function(self, name: str, result: Any, *arguments: Any) -> Any:
        """A C function with this signature. The same function may be asked for again with another signature."""
        return CFUNCTYPE(result, *arguments)((name, self._library_with(name)))

    def variable(self, name: str) -> c_void_p:
        """A pointer that a library exports."""
        return c_void_p.in_dll(self._library_with(name), name)

    def find_class(self, name: str) -> c_void_p:
        return c_void_p(self.c_function("objc_getClass", c_void_p, c_char_p)(name.encode()))

    def selector(self, name: str) -> c_void_p:
        return c_void_p(self.c_function("sel_registerName", c_void_p, c_char_p)(name.encode()))

    def method(self, name: str) -> c_void_p:
        """The method that is written as in `-[Class selector]`, or NULL."""
        owner, selector = name[2:-1].split()
        getter = "class_getClassMethod" if name[0] == "+" else "class_getInstanceMethod"
        find, found = self.c_function(getter, c_void_p, c_void_p, c_void_p), self.find_class(owner)
        return c_void_p(find(found, self.selector(selector)) if found else None)

    def type_encoding(self, method: c_void_p) -> str:
        return text(self.c_function("method_getTypeEncoding", c_char_p, c_void_p)(method))


def text(data: bytes | None) -> str:
    return (data or b"")[:_LONGEST_TEXT].decode("utf-8", "backslashreplace")


def ms_since(start: float) -> float:
    return round((time.perf_counter() - start) * 1000, 6)


def timed(step: Callable[[], object]) -> float:
    """Call a function, and return how many milliseconds it took."""
    start = time.perf_counter()
    step()
    return ms_since(start)


@contextmanager
def compile_time(report: Report) -> Iterator[None]:
    """Report the time of the `with` block as `compile_seconds`, even if the compile fails."""
    start = time.perf_counter()
    try:
        yield
    finally:
        report(compile_seconds=round(time.perf_counter() - start, 6))


def time_runs(evaluate: Callable[[], float], clear_outputs: Callable[[], None], runs: int) -> list[float]:
    """Warm up, and return the time that `evaluate` gives for each later run. Only those runs can fill the outputs."""
    clear_outputs()
    for _ in range(WARM_UP):
        evaluate()
    clear_outputs()
    return [evaluate() for _ in range(runs)]
