"""Pairs the files of two bundles or cases, whose folders are named after hashes, builds and chips."""

from __future__ import annotations

import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from e5tools.analysis.diff.model import Change
from e5tools.analysis.diff.residue import first_difference
from e5tools.analysis.facts.model import BYTES, PROVENANCE, STRUCTURE, WEIGHTS
from e5tools.files import Buffer, StrPath, fingerprint, read_or_map
from e5tools.store.find import files_under, some_programs_under
from e5tools.store.kinds import kind_of
from e5tools.store.sources import CACHE_FOLDER

MAIN = ""
"""The role of the one program that a folder stands for."""

_VARYING = re.compile(rf"(?<={re.escape(CACHE_FOLDER)}/)[^/]+|\b[0-9A-Fa-f]{{64}}\b|[^/]+(?=\.bundle/|\.e5$)")
_SHOWN_TEXT = 200


class Held(NamedTuple):
    path: Path
    kind: str | None


def files_by_role(folder: StrPath) -> dict[str, Held]:
    """Each file under a name that its counterpart in a like folder has too; the main program first."""
    kinds = dict(some_programs_under(folder))
    held = [Held(file, kinds.get(file)) for file in files_under(folder)]
    first, top = next(iter(kinds.items()))
    main = first if sum(item.kind == top for item in held) == 1 else None

    def role(file: Path) -> str:
        if file == main:
            return MAIN
        if main and main.parent in file.parents:
            return file.relative_to(main.parent).as_posix()
        return _VARYING.sub("*", file.relative_to(folder).as_posix())

    roles = {item.path: role(item.path) for item in held}
    uses = Counter(roles.values())
    unique = {roles[i.path] if uses[roles[i.path]] == 1 else f"./{i.path.relative_to(folder)}": i for i in held}
    return dict(sorted(unique.items(), key=lambda item: item[0] != MAIN))


def opaque_change(role: str, old: StrPath | None, new: StrPath | None) -> Change | None:
    """For a file that only one side has, or that is no program."""
    ours, theirs = (read_or_map(path) if path else None for path in (old, new))
    name = role.rpartition("/")[2]
    is_weights = name.endswith(".anehash") or "weight" in name or kind_of(ours or theirs or b"") == "weights"
    category = WEIGHTS if is_weights else PROVENANCE if name == "net.plist" else BYTES
    if ours is None or theirs is None:
        return Change(
            role or "program", _describe(ours), _describe(theirs), STRUCTURE if category == BYTES else category
        )
    at = first_difference(ours, theirs)
    return None if at is None else Change(role, _describe(ours), _describe(theirs), category, at, at)


def _describe(data: Buffer | None) -> str | None:
    if data is None:
        return None
    if 0 < len(data) <= _SHOWN_TEXT and data[:].isascii() and data[:].decode().isprintable():
        return data[:].decode()
    return fingerprint(data)
