"""Reads a bundle's E5, and holds the companions that it names against the files beside it."""

from __future__ import annotations

import os
import posixpath
import unicodedata
from hashlib import sha256

from e5tools.commands.cache.result import Bundle
from e5tools.commands.cache.summary import Outline, Summaries, leads_out
from e5tools.core.errors import E5Error
from e5tools.core.files import check_size, os_error, read_up_to
from e5tools.e5.names import CHIPS, SOURCE_KEY, has_synthetic_mark
from e5tools.e5.records import MAX_SIZE
from e5tools.kinds import classify
from e5tools.kinds.companions import ANALYTICS
from e5tools.kinds.e5 import E5File

# The file may have been swapped for a link or a FIFO since it was listed.
READ_FLAGS = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
Files = tuple[tuple[str, int], ...]


def read_small(path: str, size: int) -> bytes:
    descriptor = os.open(path, READ_FLAGS)
    try:
        return read_up_to(descriptor, size)
    finally:
        os.close(descriptor)


def read_bundle(path: str, size: int, companions: Files, summaries: Summaries) -> Bundle:
    """Damage becomes `Bundle.error`. A file that is gone raises `FileNotFoundError`."""
    data = None
    try:
        check_size(size, MAX_SIZE, "an E5")
        data = read_small(path, size)
        outline, platform, build_info = summaries.of(data)
    except FileNotFoundError:
        raise
    except OSError as error:
        return Bundle(path, os_error(error, path).message, companions=companions)
    except E5Error as error:
        return Bundle(path, _explained(error, data, path), companions=companions)
    identity = sha256(outline.provenance.removed_from(data))
    identity.update(ascii([item for item in companions if not item[0].endswith(ANALYTICS)]).encode())
    missing, doubtful, incomplete = _missing(outline, companions)
    return Bundle(
        path,
        None,
        CHIPS.get(platform) or f"{platform:#x}",
        build_info.get(SOURCE_KEY) or None,
        outline.backends,
        has_synthetic_mark(data),
        sha256(data).hexdigest(),
        missing,
        identity.hexdigest(),
        build_info,
        companions,
        doubtful,
        tuple([name for name, _ in outline.functions]),
        incomplete,
    )


def _explained(error: E5Error, data: bytes | None, path: str) -> str:
    """An empty file or a Git LFS pointer is named as one, as `load` does."""
    if data is None:
        return error.detail
    of, told_by, problem = classify(data, path)
    if told_by == "content" and of is not E5File:
        return f"expected an E5, found a file of the kind {of.kind}"
    return (problem or error).detail


def _missing(outline: Outline, companions: Files) -> tuple[tuple[str, ...], tuple[str, ...], tuple[str, ...]]:
    """The companions that are missing, the doubtful ones among them, and the functions that need the others.

    Judged by the listing, so that no stored path reaches the file system. A companion may be a folder.
    """
    absent = outline.companions.difference([name for name, _ in companions])
    if not absent:
        return (), (), ()
    present = {"."}
    for name, _ in companions:
        while name and name not in present:
            present.add(name)
            name = name.rpartition("/")[0]
    missing = sorted(name for name in absent if posixpath.normpath(name) not in present)
    similar = set(map(_loosely, present))
    doubtful = [name for name in missing if name in outline.guessed or leads_out(name) or _loosely(name) in similar]
    lost = set(missing).difference(doubtful)
    return tuple(missing), tuple(doubtful), tuple([name for name, needs in outline.functions if needs & lost])


def _loosely(path: str) -> str:
    """APFS ignores case and Unicode's forms, and a Neural Engine program is kept as itself or as its hash."""
    return unicodedata.normalize("NFD", posixpath.normpath(path)).casefold().replace(".anehash", ".hwx")
