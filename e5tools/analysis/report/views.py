"""Decides what a path is: a program, a corpus or a cache."""

from __future__ import annotations

import os
from pathlib import Path

from e5tools.cache.search import Search, entry_at
from e5tools.files import is_file, is_folder, text_encoding
from e5tools.store.corpus import FILE_NAME
from e5tools.store.loading import Store
from e5tools.store.sources import CACHE_FOLDER

VIEWS = ("program", "diff", "corpus", "cache")


def view_of(store: Store, path: str) -> str:
    if not is_folder(path):
        head = store.file(path).data[:512]
        is_json = head.decode(text_encoding(head), "replace").lstrip("\ufeff \t\r\n").startswith("{")
        return "corpus" if is_json else "program"
    if os.path.lexists(Path(path, FILE_NAME)):
        return "corpus"
    folder = Path(os.path.realpath(path))
    if folder.suffix == ".bundle":
        return "program"
    if entry_at(folder):
        return "program" if store.folder(path).programs else "cache"
    if _holds_cache(store, folder):
        return "cache"
    compiled = [Path(file.path or "") for file in store.folder(path).compiled]
    # One compile for several chips is one bundle with an E5 for each.
    return "corpus" if len({_outer_bundle(file, Path(path)) for file in compiled}) > 1 else "program"


def _holds_cache(store: Store, folder: Path) -> bool:
    """A case has a cache of its own, but with its source beside it."""
    if folder.name == CACHE_FOLDER:
        return True
    search = Search(lambda found: None, store.listing)
    search.add_root(str(folder))
    for entry in map(Path, search.entries):
        cache = entry.parent.parent
        if not (folder in cache.parents and is_file(cache.parent / "model.mil")):
            return True
    return False


def _outer_bundle(file: Path, folder: Path) -> Path:
    below = Path(os.path.relpath(file, folder))
    return next((parent for parent in reversed(below.parents) if parent.suffix == ".bundle"), below)
