"""The files that a program names: an E5's companions, and a MIL program's weight files."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from e5tools.files import LFS_MESSAGE, confined, is_file, is_folder

if TYPE_CHECKING:
    from e5tools.store.file import File
    from e5tools.store.loading import Store

MODEL_PATH = "@model_path/"
"""How MIL names the folder that it lies in."""
_MAX_POINTER_SIZE = 1024


class Companion(NamedTuple):
    path: str
    """As the program spells it; for a file that it does not name, from the program's folder."""
    status: str
    """`present`, `missing`, `outside` (it leads out of the folder, and is not followed), `pointer` (Git LFS has left
    one in its place) or `unnamed`."""
    size: int | None


def locate(program: str, stored: str) -> Path | None:
    """The place of a file that `program` names; None if that is outside its folder."""
    return confined(Path(program).parent, stored.removeprefix(MODEL_PATH))


def is_lfs_pointer(file: File[Any]) -> bool:
    return file.problem is not None and file.problem.message == LFS_MESSAGE


def companions_of(file: File[Any]) -> tuple[Companion, ...]:
    """What a program names, and whatever else lies in its bundle."""
    if file.path is None:
        return ()
    places = {stored: locate(file.path, stored) for stored in dict.fromkeys(file.named_files()) if stored}
    companions = [_companion(file.store, stored, place) for stored, place in places.items()]
    if file.bundle:
        folder, known = file.store.folder(file.bundle), {Path(file.path), *places.values()}
        for other in folder.files:
            below = other.relative_to(folder.path)
            if known.isdisjoint((other, *other.parents[: len(below.parts) - 1])):
                companions.append(Companion(str(below), "unnamed", _size(other)))
    return tuple(companions)


def _companion(store: Store, stored: str, place: Path | None) -> Companion:
    if place is None:
        return Companion(stored, "outside", None)
    if is_folder(place):
        return Companion(stored, "present", sum(_size(file) or 0 for file in store.folder(place).files))
    if not is_file(place):
        return Companion(stored, "missing", None)
    size = _size(place)
    is_pointer = (size or 0) <= _MAX_POINTER_SIZE and is_lfs_pointer(store.file(place))
    return Companion(stored, "pointer" if is_pointer else "present", size)


def _size(file: Path) -> int | None:
    try:
        return os.path.getsize(file)  # noqa: PTH202 - half of pathlib's time
    except OSError:
        return None
