"""The folder that a pull writes to: whether it may, and keeping other pulls out meanwhile."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from e5tools.commands.cache.search import entry_at
from e5tools.core.files import CACHE_FOLDER
from e5tools.core.frozen import FrozenMap
from e5tools.core.outputs import locked
from e5tools.models.corpus import FILE_NAME, Corpus, corpus_or_empty, refusal, remove_partials, write_corpus

MARK = FrozenMap({"made_by": "e5dump cache pull"})
WORK = ".pull-work"


def own_corpus(folder: Path) -> Corpus:
    """The corpus of earlier pulls, or an empty one. Any other folder is refused. Nothing is written."""
    real = Path(os.path.realpath(folder))
    if CACHE_FOLDER in real.parts or entry_at(real):
        raise refusal(folder, "this lies in a cache, which is never changed")
    corpus = corpus_or_empty(folder, "`cache pull`") or Corpus(folder, (), MARK)
    if any(corpus.extra.get(key) != value for key, value in MARK.items()):
        raise refusal(folder, "this corpus was not made by `cache pull`")
    return corpus


@contextmanager
def claimed(folder: Path) -> Iterator[Corpus]:
    """Make the folder, lock it and mark it as ours."""
    with locked(folder, "pull"):
        corpus = own_corpus(folder)
        if not os.path.lexists(folder / FILE_NAME):
            write_corpus(corpus)
        remove_partials(folder)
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
