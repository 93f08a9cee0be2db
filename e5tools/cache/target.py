"""The folder that a pull writes to: whether it may, and keeping other pulls out meanwhile."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from e5tools.cache.search import entry_at
from e5tools.errors import E5Error
from e5tools.files import is_folder, is_litter, locked
from e5tools.frozen import FrozenMap
from e5tools.store.corpus import FILE_NAME, Corpus, read_corpus, write_corpus
from e5tools.store.sources import CACHE_FOLDER

MARK = FrozenMap({"made_by": "e5dump cache pull"})
WORK = ".pull-work"

_PARTIAL = re.compile(rf"\.{re.escape(FILE_NAME)}\.[0-9]+\.partial")


def own_corpus(folder: Path) -> Corpus:
    """The corpus of earlier pulls, or an empty one. Any other folder is refused. Nothing is written."""

    def refusal(why: str) -> E5Error:
        return E5Error(f"{why}; choose another folder", path=str(folder))

    real = Path(os.path.realpath(folder))
    if CACHE_FOLDER in real.parts or entry_at(real):
        raise refusal("this lies in a cache, which is never changed")
    if os.path.lexists(folder) and not is_folder(folder):
        raise refusal("expected a folder for the corpus, found a file")
    if not os.path.lexists(folder / FILE_NAME):
        names = [item.name for item in folder.iterdir()] if is_folder(folder) else []
        if any(not is_litter(name) and not _PARTIAL.fullmatch(name) for name in names):
            raise refusal("this folder is not empty, and holds no corpus of `cache pull`")
        return Corpus(folder, (), MARK)
    if (folder / FILE_NAME).is_symlink():
        raise refusal(f"its {FILE_NAME} is a link")
    corpus = read_corpus(folder)
    if any(corpus.extra.get(key) != value for key, value in MARK.items()):
        raise refusal("this corpus was not made by `cache pull`")
    return corpus


@contextmanager
def claimed(folder: Path) -> Iterator[Corpus]:
    """Make the folder, lock it and mark it as ours."""
    with locked(folder, "pull"):
        corpus = own_corpus(folder)
        if not os.path.lexists(folder / FILE_NAME):
            write_corpus(corpus)
        for item in folder.iterdir():
            if _PARTIAL.fullmatch(item.name):
                item.unlink()
        yield corpus


@contextmanager
def stage_in(folder: Path) -> Iterator[Path]:
    """An empty folder in which files are made whole before they are moved into place."""
    stage = folder / WORK
    shutil.rmtree(stage, ignore_errors=True)  # A killed pull leaves it.
    stage.mkdir()
    try:
        yield stage
    finally:
        shutil.rmtree(stage, ignore_errors=True)
