"""Pairs the files of two bundles or cases, whose folders are named after hashes, builds and chips."""

from __future__ import annotations

import re
from collections import Counter
from pathlib import Path
from typing import Any

from e5tools.analysis.diff.model import Change
from e5tools.analysis.diff.residue import first_difference
from e5tools.analysis.facts import BYTES, PROVENANCE, STRUCTURE, UNKNOWN, WEIGHTS
from e5tools.files import Buffer, fingerprint, is_file, is_folder
from e5tools.store.file import File
from e5tools.store.folder import Folder
from e5tools.store.kinds.weights import WeightsFile
from e5tools.store.sources import CACHE_FOLDER

MAIN = ""
"""The role of the one program that a folder stands for."""

_VARYING = re.compile(rf"(?<={re.escape(CACHE_FOLDER)}/)[^/]+|\b[0-9A-Fa-f]{{64}}\b|[^/]+(?=\.bundle/|\.e5$)")
_SHOWN_TEXT = 200
_COMPILER_FILES = ("coremldata.bin", "metadata.json")
_XCODE_FILES = ("FeatureDescriptions.json", "Metadata.json")
# A hash can change while the weights and the E5 do not.
_ONLY_A_HASH = "which only names the Neural Engine's program: that program is not in the bundle, and was not compared"
_NO_COUNTERPART = "the other folder has several programs, so none was compared with it; name one of them"


def files_by_role(folder: Folder) -> dict[str, File[Any]]:
    """Each file under a name that its counterpart in a like folder has too; the main program first."""
    for file in folder.some_programs():
        if file.problem and is_folder(file.path or ""):  # a damaged package
            raise file.problem
    main = Path(folder.mains[0].path or "") if len(folder.mains) == 1 else None

    def role(path: Path) -> str:
        if folder.store.file(path) is folder.mains[0] and main:
            return MAIN
        if main and main.absolute().parent in path.absolute().parents:
            return path.absolute().relative_to(main.absolute().parent).as_posix()
        return _VARYING.sub("*", path.relative_to(folder.path).as_posix())

    roles = {path: role(path) for path in folder.files}
    uses = Counter(roles.values())
    unique = {name if uses[name] == 1 else f"./{path.relative_to(folder.path)}": path for path, name in roles.items()}
    return {name: folder.store.file(unique[name]) for name in sorted(unique, key=lambda name: name != MAIN)}


def opaque_change(role: str, old: File[Any] | None, new: File[Any] | None) -> Change | None:
    """For a file that only one side has, or that is no program."""
    ours, theirs = (file.data if file else None for file in (old, new))
    name, note = role.rpartition("/")[2], None
    if name.endswith(".anehash"):
        category, note = UNKNOWN, _ONLY_A_HASH
    elif all(_follows_from_form(file, alone=not (old and new)) for file in (old, new) if file):
        category = PROVENANCE
    elif "weight" in name or isinstance(old or new, WeightsFile):
        category = WEIGHTS
    else:
        category = PROVENANCE if name == "net.plist" else BYTES if old and new else STRUCTURE
    if ours is None or theirs is None:
        note = _NO_COUNTERPART if role == MAIN else note
        return Change(role or "program", _describe(ours), _describe(theirs), category, note=note)
    at = first_difference(ours, theirs)
    return None if at is None else Change(role, _describe(ours), _describe(theirs), category, at, at, note=note)


def _follows_from_form(file: File[Any], alone: bool) -> bool:
    """A package's own files, which hold random ids; and a compiled model's, if the other side has none to compare."""
    path = Path(file.path or "").absolute()
    if path.name == "Manifest.json":
        return is_folder(path.parent / "Data/com.apple.CoreML")
    if path.parent.name == "com.apple.CoreML":
        return path.name in _XCODE_FILES
    model = path.parent.parent if path.parent.name == "analytics" else path.parent
    return alone and path.name in _COMPILER_FILES and is_file(model / "model.mil")


def _describe(data: Buffer | None) -> str | None:
    if data is None:
        return None
    if 0 < len(data) <= _SHOWN_TEXT and data[:].isascii() and data[:].decode().isprintable():
        return data[:].decode()
    return fingerprint(data)
