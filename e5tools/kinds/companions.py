"""The files that a program names: an E5's companions, and a MIL program's weight files."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from e5tools.core.files import StrPath, absolute, confined, is_file, is_folder

MODEL_PATH = "@model_path/"
"""How MIL names the folder that it lies in."""
ANALYTICS = "analytics.mil"
"""The compiler's report of where each operation runs."""
METADATA = "metadata.json"
"""The description of a compiled model."""
PROBLEMS = {"outside": "not followed", "missing": "missing", "pointer": "Git LFS pointer"}
"""How each status that needs the user's attention is shown."""

_MAX_POINTER_SIZE = 1024


class Companion(NamedTuple):
    path: str
    """The path as the program spells it. For a file that it does not name, the path from the program's folder."""
    status: str
    """One of `present`, `missing`, `outside` (it leads out of the folder, and is not followed), `pointer` (Git LFS has
    left one in its place) and `unnamed`."""
    size: int | None


def locate(program: str, stored: str) -> Path | None:
    """The place of a file that `program` names, or None if that is outside its folder.

    The members of a compiled pipeline share their weights through `..`, so their folder is the whole `.mlmodelc`.
    """
    folder, name = Path(program).parent, stored.removeprefix(MODEL_PATH)
    if name.startswith("../") and absolute(folder).parent.suffix == ".mlmodelc":
        return confined(os.path.normpath(folder / ".."), name.removeprefix("../"))
    return confined(folder, name)


def companions_of(
    program: str,
    named: Iterable[str],
    bundle: str | None,
    files_below: Callable[[StrPath], list[Path]],
    is_pointer: Callable[[Path], bool],
) -> tuple[Companion, ...]:
    """The files that a program names, followed by whatever else lies in its bundle."""

    def companion(stored: str, place: Path | None) -> Companion:
        if place is None:
            return Companion(stored, "outside", None)
        if is_folder(place):
            return Companion(stored, "present", sum(_size(file) or 0 for file in files_below(place)))
        if not is_file(place):
            return Companion(stored, "missing", None)
        size = _size(place)
        return Companion(
            stored, "pointer" if (size or 0) <= _MAX_POINTER_SIZE and is_pointer(place) else "present", size
        )

    places = {stored: locate(program, stored) for stored in dict.fromkeys(named) if stored}
    companions = [companion(stored, place) for stored, place in places.items()]
    known = {Path(program), *places.values()}
    for other in files_below(bundle) if bundle else ():
        below = other.relative_to(bundle or "")
        if known.isdisjoint((other, *other.parents[: len(below.parts) - 1])):
            companions.append(Companion(str(below), "unnamed", _size(other)))
    return tuple(companions)


def _size(file: Path) -> int | None:
    try:
        return os.path.getsize(file)  # noqa: PTH202 - this takes half of pathlib's time
    except OSError:
        return None
