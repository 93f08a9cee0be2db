"""Finds the source that a compiled program came from."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from e5tools.core.errors import E5Error
from e5tools.core.files import (
    CACHE_FOLDER,
    Buffer,
    StrPath,
    absolute,
    confined,
    first_text,
    is_file,
    is_folder,
)
from e5tools.kinds.file import File
from e5tools.models.corpus import FILE_NAME

_DEPTH = 10
_PACKAGE_NAMES = ("model.mlpackage", "model.mlmodel")
NEARBY = ("beside it", "in a folder above it")


class Found(NamedTuple):
    path: Path
    how: str


def is_plist(data: Buffer) -> bool:
    return first_text(data).startswith(("bplist", "<?xml", "<!DOCTYPE plist", "<plist"))


def find_source(file: File[Any], given: StrPath | None = None) -> Found | None:
    """Look for the source of a compiled program. `given` is the path that the user named, which may be a folder."""
    return next(_candidates(file, given), None) if file.path and file.source_names else None


def _candidates(file: File[Any], given: StrPath | None) -> Iterator[Found]:
    path = absolute(file.path or "")
    for folder in own_folders(path, lambda folder: is_file(folder / FILE_NAME)):
        # The system ships `X.mlmodelc.bundle` beside `X.mlmodelc`.
        places = [folder, folder.with_suffix("")] if folder.name.endswith(".mlmodelc.bundle") else [folder]
        for source in (place / name for place in places for name in file.source_names):
            if is_file(source):
                yield Found(source, NEARBY[folder != path.parent])
        for source in (folder / name for name in _PACKAGE_NAMES):
            if model := _model_at(source, file):
                yield Found(model, NEARBY[folder != path.parent])
    others = file.store.programs_below(given) if given is not None and is_folder(given) else []
    texts = [other for other in others if not other.source_names]
    if len(texts := [other for other in texts if type(other) is type(texts[0])]) == 1:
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


def own_folders(file: Path, has_corpus: Callable[[Path], bool]) -> list[Path]:
    """The file's folder and those above it, up to the one that holds its bundle, its cache or its case."""
    folders = list(file.parents[:_DEPTH])
    top = 0
    for level, folder in enumerate(folders):
        if has_corpus(folder):
            return folders[: max(level, top + 1)]
        if folder.name == CACHE_FOLDER or (folder.suffix == ".bundle" and level <= top + 2):
            top = level + 1
    return folders[: top + 1]


def _is_source(other: File[Any], file: File[Any]) -> bool:
    if other.problem or (other.kind, other.told_by) == ("mil", "content"):
        return not other.problem and not other.older_model
    return "net.plist" in file.source_names and is_plist(other.data) and other.data.find(b"Networks") >= 0
