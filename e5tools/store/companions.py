"""The files that a program names: an E5's companions, and a MIL program's weight files."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from e5tools.files import confined, is_file, is_folder
from e5tools.store.find import files_under

if TYPE_CHECKING:
    from e5tools.store.loading import Loaded

_MODEL_PATH = "@model_path/"


class Companion(NamedTuple):
    path: str
    """As the program spells it; for a file that it does not name, from the program's folder."""
    status: str
    """`present`, `missing`, `outside` (it leads out of the folder, and is not followed) or `unnamed`."""
    size: int | None


def in_bundle(path: str) -> bool:
    return Path(path).absolute().parent.suffix == ".bundle"


def locate(program: str, stored: str) -> Path | None:
    """The place of a file that `program` names; None if that is outside its folder."""
    return confined(Path(program).parent, stored.removeprefix(_MODEL_PATH))


def companions_of(program: Loaded) -> tuple[Companion, ...]:
    """What a program names, and whatever else lies in an E5's bundle. Files are measured, never read."""
    if program.path is None:
        return ()
    named: Iterable[str | None] = ()
    if program.kind == "e5":
        named = (operation.companion for operation in program.operations)
    elif program.kind == "mil":
        named = (blob.path for _, _, blob in program.blobs())
    places = {stored: locate(program.path, stored) for stored in dict.fromkeys(named) if stored}
    companions = [_companion(stored, place) for stored, place in places.items()]
    if program.kind == "e5" and in_bundle(program.path):
        folder, known = Path(program.path).parent, {Path(program.path), *places.values()}
        companions += [
            Companion(str(file.relative_to(folder)), "unnamed", _size(file))
            for file in files_under(folder)
            if known.isdisjoint((file, *file.parents[: len(file.relative_to(folder).parts) - 1]))
        ]
    return tuple(companions)


def _companion(stored: str, place: Path | None) -> Companion:
    if place is None:
        return Companion(stored, "outside", None)
    if is_folder(place):
        return Companion(stored, "present", sum(_size(file) or 0 for file in files_under(place)))
    return Companion(stored, "present", _size(place)) if is_file(place) else Companion(stored, "missing", None)


def _size(file: Path) -> int | None:
    try:
        return os.lstat(file).st_size
    except OSError:
        return None
