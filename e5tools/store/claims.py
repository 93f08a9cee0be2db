"""Whether a folder is free for a command that writes a corpus and later adds to it."""

from __future__ import annotations

import os
import re
from pathlib import Path

from e5tools.errors import E5Error
from e5tools.files import is_folder, is_litter
from e5tools.store.corpus import FILE_NAME, Corpus, read_corpus

# What `replacing` leaves when its process is killed.
_PARTIAL = re.compile(rf"\.{re.escape(FILE_NAME)}\.[0-9]+\.partial")


def refusal(folder: Path, why: str) -> E5Error:
    return E5Error(f"{why}; choose another folder", path=str(folder))


def corpus_or_empty(folder: Path, maker: str) -> Corpus | None:
    """The folder's corpus, or None if it is absent or empty. Any other is refused, as no corpus of `maker`."""
    real = Path(os.path.realpath(folder))  # `absent/../x` does not exist, but making it leads to `x`.
    if not os.path.lexists(folder) and not os.path.lexists(real):
        return None
    if not is_folder(real):
        raise refusal(folder, "expected a folder for the corpus, found a file")
    if (real / FILE_NAME).is_symlink():
        raise refusal(folder, f"its {FILE_NAME} is a link")
    if (real / FILE_NAME).exists():
        return read_corpus(folder)
    if any(not is_litter(item.name) and not _PARTIAL.fullmatch(item.name) for item in real.iterdir()):
        raise refusal(folder, f"this folder is not empty, and holds no corpus of {maker}")
    return None


def remove_partials(folder: Path) -> None:
    """Only for the holder of the folder's lock."""
    for item in folder.iterdir():
        if _PARTIAL.fullmatch(item.name):
            item.unlink()
