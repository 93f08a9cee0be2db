"""Keeps user names and container ids out of the files of a corpus that is made with `--redact`.

In a file and in a file's name, each private byte becomes `x`. No offset moves, so a redacted E5 still loads and still
names its companions.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from e5tools.core.errors import E5Error
from e5tools.core.files import is_file, pieces, read_or_map
from e5tools.core.outputs import replacing
from e5tools.core.text import redact_bytes
from e5tools.models.corpus import Corpus, refusal

REDACTED_KEY = "redacted"
"""The key in `corpus.json` that is true if the corpus is redacted."""


def must_redact(corpus: Corpus | None, asked: bool) -> bool:
    """Whether to redact what is added to a corpus. A corpus is redacted as a whole or not at all."""
    if corpus is None:
        return asked
    if corpus.extra.get(REDACTED_KEY) is True:
        return True
    for file in corpus.folder.rglob("*") if asked else ():
        name = file.relative_to(corpus.folder).as_posix()
        if redact_string(name) != name or (is_file(file) and _holds_names(file)):
            raise refusal(corpus.folder, f"it was made without --redact, and {name} holds a user name or an id")
    return asked


def redact_string(text: str) -> str:
    """Redact a file's name or its text exactly as the same bytes are redacted inside another file."""
    return redact_bytes(text.encode("utf-8", "surrogateescape")).decode("utf-8", "surrogateescape")


def redact_pieces(content: Iterable[bytes]) -> Iterator[bytes]:
    return map(redact_bytes, _whole_strings(content))


def _whole_strings(content: Iterable[bytes]) -> Iterator[bytes]:
    """Cut the content anew, only at four NULs or a line end, so that no path is split between two pieces."""
    held: list[bytes] = []
    for piece in content:
        if end := max(piece.rfind(bytes(4)), piece.rfind(b"\n")) + 1:
            yield b"".join([*held, piece[:end]])
            held.clear()
        held.append(piece[end:])
    yield b"".join(held)


def _content(file: Path) -> Iterator[bytes]:
    data = read_or_map(file)
    return pieces(data, 0, len(data))


def _holds_names(file: Path) -> bool:
    return any(redact_bytes(piece) != piece for piece in _whole_strings(_content(file)))


def redact_file(folder: Path, name: str) -> None:
    """Redact, in place, the content and the name of a file that we have just made in `folder`."""
    file, target = folder / name, folder / redact_string(name)
    if _holds_names(file):
        with replacing(file) as stream:
            stream.writelines(redact_pieces(_content(file)))
    if target != file:
        if os.path.lexists(target):
            raise E5Error("two files differ only in an id in their names, so they cannot be redacted", path=str(file))
        os.renames(file, target)
