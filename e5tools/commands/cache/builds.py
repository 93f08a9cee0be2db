"""The names of OS builds, such as 25A354. An E5 does not state one, but the compiler's cache has a folder for each."""

from __future__ import annotations

import re
from pathlib import Path

from e5tools.core.files import StrPath

OS_BUILD = re.compile(r"([0-9]{2})([A-Z])([0-9]{1,7})([a-z]?)")


def build_above(path: StrPath) -> str | None:
    """The nearest folder above `path` that is named as a build is."""
    return next((part for part in reversed(Path(path).absolute().parent.parts) if OS_BUILD.fullmatch(part)), None)


def build_order(build: str | None) -> tuple[int, str, bool, int, str] | None:
    """A key by which later OS builds sort later; None for a name of another form."""
    parts = OS_BUILD.fullmatch(build or "")
    if parts is None:
        return None
    # Betas are numbered from 5000 and end in a letter: 25A5279m came before 25A354.
    is_beta = bool(parts[4]) and 5000 <= int(parts[3]) < 10000
    return int(parts[1]), parts[2], not is_beta, int(parts[3]), parts[4]
