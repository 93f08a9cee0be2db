"""Finds the source that a compiled program came from."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from e5tools.errors import E5Error
from e5tools.files import StrPath, confined, is_file, is_folder, text_encoding
from e5tools.store.corpus import FILE_NAME
from e5tools.store.file import File

CACHE_FOLDER = "com.apple.e5rt.e5bundlecache"
_DEPTH = 10
_PACKAGE_NAMES = ("model.mlpackage", "model.mlmodel")
NEARBY = ("beside it", "in a folder above it")


class Found(NamedTuple):
    path: Path
    how: str


def is_plist(head: bytes) -> bool:
    start = head[:512].decode(text_encoding(head), "replace").lstrip("\ufeff \t\r\n")
    return start.startswith(("bplist", "<?xml", "<!DOCTYPE plist", "<plist"))


def find_source(file: File[Any], given: StrPath | None = None) -> Found | None:
    """The source of a compiled program. `given` is the path that the user named, which may be a folder."""
    return next(_candidates(file, given), None) if file.path and file.source_names else None


def _candidates(file: File[Any], given: StrPath | None) -> Iterator[Found]:
    path = Path(os.path.abspath(file.path or ""))  # noqa: PTH100 - keeps links
    for folder in _own_folders(path):
        # The system ships `X.mlmodelc.bundle` beside `X.mlmodelc`.
        places = [folder, folder.with_suffix("")] if folder.name.endswith(".mlmodelc.bundle") else [folder]
        for source in (place / name for place in places for name in file.source_names):
            if is_file(source):
                yield Found(source, NEARBY[folder != path.parent])
        for source in (folder / name for name in _PACKAGE_NAMES):
            if model := _model_at(source, file):
                yield Found(model, NEARBY[folder != path.parent])
    if given is not None and is_folder(given):
        texts = [other for other in file.store.folder(given).programs if not other.source_names]
        texts = [other for other in texts if type(other) is type(texts[0])]
        if len(texts) == 1:
            yield Found(Path(texts[0].path or ""), "in the folder given")
    if recorded := file.recorded_source:
        place = Path(recorded) if Path(recorded).is_absolute() else confined(path.parent, recorded)
        # Any path can be written into a file, so it is used only if it does lead to a source.
        if place and is_file(place) and _is_source(file.store.file(place), file):
            yield Found(place, "at the recorded path")
        elif place and place.suffix == ".mlpackage" and (model := _model_at(place, file)):
            yield Found(model, "at the recorded path")


def _model_at(place: Path, file: File[Any]) -> Path | None:
    """The ML program that is this `.mlmodel`, or that this package holds."""
    if is_folder(place):
        from e5tools.mil.package.manifest import root_model

        try:
            place = root_model(place, lambda path: file.store.file(path).data)
        except E5Error:
            return None
    return place if is_file(place) and _is_source(file.store.file(place), file) else None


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


def _is_source(other: File[Any], file: File[Any]) -> bool:
    if other.problem or (other.kind, other.told_by) == ("mil", "content"):
        return not other.problem and not other.older_model
    return "net.plist" in file.source_names and is_plist(other.data[:512]) and other.data.find(b"Networks") >= 0
