"""What the jobs of worker.py share."""

from __future__ import annotations

import ctypes
from typing import Any, Protocol

_LONGEST_TEXT = 4096


class Refusal(Exception):
    """A library cannot be loaded, lacks something, or has said no."""


class Report(Protocol):
    def __call__(self, **values: object) -> None:
        """Send these to the parent now."""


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
