"""The files that `cache pull` recorded as left out, and which are therefore not missing."""

from __future__ import annotations

import os
from pathlib import Path

from e5tools.errors import E5Error
from e5tools.files import is_file
from e5tools.store.companions import locate
from e5tools.store.corpus import FILE_NAME, read_corpus

_DEPTH = 8


class Omitted:
    """Reads each corpus once, and only when a file of it is not there."""

    def __init__(self) -> None:
        self._by_corpus: dict[Path, set[Path]] = {}

    def has(self, program: str | None, stored: str) -> bool:
        place = locate(program, stored) if program else None
        if program is None or place is None:
            return False
        for folder in Path(os.path.realpath(program)).parents[:_DEPTH]:
            if is_file(folder / FILE_NAME):
                if folder not in self._by_corpus:
                    self._by_corpus[folder] = _recorded(folder)
                return Path(os.path.realpath(place)) in self._by_corpus[folder]
        return False


def _recorded(folder: Path) -> set[Path]:
    try:
        cases = read_corpus(folder).cases
    except E5Error:  # with no record that can be read, the file is reported as missing
        return set()
    places: set[Path] = set()
    for case in cases:
        entries = case.extra.get("omitted")
        for entry in entries if isinstance(entries, list) else ():
            if isinstance(entry, dict) and isinstance(entry.get("path"), str):
                place = Path(os.path.normpath(folder / case.path / entry["path"]))
                places.update((place, *place.parents[:_DEPTH]))  # a companion may be a folder
    return places
