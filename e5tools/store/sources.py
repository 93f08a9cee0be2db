"""Finds the source that a compiled program came from."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from e5tools.errors import E5Error
from e5tools.files import StrPath, confined, is_file, is_folder, map_file, text_encoding
from e5tools.store.corpus import FILE_NAME
from e5tools.store.find import programs_under
from e5tools.store.kinds import kind_of

CACHE_FOLDER = "com.apple.e5rt.e5bundlecache"
_NAMES = {"e5": ("model.mil",), "hwx": ("net.plist", "model.mil")}
_DEPTH = 10
NEARBY = ("beside it", "in a folder above it")


class Found(NamedTuple):
    path: Path
    how: str


def is_plist(head: bytes) -> bool:
    start = head[:512].decode(text_encoding(head), "replace").lstrip("\ufeff \t\r\n")
    return start.startswith(("bplist", "<?xml", "<!DOCTYPE plist", "<plist"))


def find_source(file: StrPath, kind: str, recorded: str | None, given: StrPath | None = None) -> Found | None:
    """The source of the E5 or HWX at `file`. `given` is the path that the user named, which may be a folder."""
    return next(_candidates(Path(os.path.abspath(file)), kind, recorded, given), None)  # noqa: PTH100 - keeps links


def _candidates(file: Path, kind: str, recorded: str | None, given: StrPath | None) -> Iterator[Found]:
    for folder in _own_folders(file):
        # The system ships `X.mlmodelc.bundle` beside `X.mlmodelc`.
        places = [folder, folder.with_suffix("")] if folder.name.endswith(".mlmodelc.bundle") else [folder]
        for source in (place / name for place in places for name in _NAMES[kind]):
            if is_file(source):
                yield Found(source, NEARBY[folder != file.parent])
    if given is not None and is_folder(given):
        texts = [path for path, of in programs_under(given) if of == "mil"]
        if len(texts) == 1:
            yield Found(texts[0], "in the folder given")
    if recorded:
        place = Path(recorded) if Path(recorded).is_absolute() else confined(file.parent, recorded)
        # Any path can be written into a file, so it is used only if it does lead to a source.
        if place and _is_source(place, kind):
            yield Found(place, "at the recorded path")


def _own_folders(file: Path) -> list[Path]:
    """The file's folder and those above it, up to the one that holds its bundle, its cache or its case."""
    folders = list(file.parents[:_DEPTH])
    top = 0
    for level, folder in enumerate(folders):
        if is_file(folder / FILE_NAME):
            return folders[: max(level, top + 1)]
        if folder.name == CACHE_FOLDER or (folder.suffix == ".bundle" and level <= top + 2):
            top = level + 1
    return folders[: top + 1]


def _is_source(path: Path, kind: str) -> bool:
    try:
        data = map_file(path)
    except (E5Error, ValueError):
        return False
    return kind_of(data) == "mil" or (kind == "hwx" and is_plist(data[:512]) and data.find(b"Networks") >= 0)
