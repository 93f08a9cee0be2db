"""Finds the programs under a path."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

from e5tools.errors import E5Error
from e5tools.files import StrPath, is_folder, is_litter, map_file, os_error
from e5tools.store.kinds import PROGRAMS, kind_by_name, kind_of


def files_under(folder: StrPath) -> Iterator[Path]:
    """The regular files below a folder: each folder's own first, by name.

    macOS's litter is passed over. A link counts only where it leads to a file, so no loop is entered.
    """
    pending = [os.fspath(folder)]
    while pending:
        current = pending.pop()
        try:
            with os.scandir(current) as listing:
                entries = sorted((entry for entry in listing if not is_litter(entry.name)), key=lambda e: e.name)
        except OSError as error:
            raise os_error(error, current) from None
        pending += [entry.path for entry in reversed(entries) if entry.is_dir(follow_symlinks=False)]
        yield from (Path(entry.path) for entry in entries if _is_file(entry))


def _is_file(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_file()
    except OSError:  # a loop of links
        return False


def program_kind(path: Path) -> str | None:
    """`e5`, `hwx` or `mil` for a file met in a folder: by its content, or by its name if it is damaged."""
    # A report on a compile, of which no real one is at hand: a companion, and no reason to refuse its bundle.
    if path.name == "analytics.mil":
        return None
    try:
        kind = kind_of(map_file(path))
    except E5Error:
        kind = None
    return kind if kind in PROGRAMS else kind_by_name(path.name)


def programs_under(folder: StrPath) -> list[tuple[Path, str]]:
    """Each E5, HWX and MIL file below a folder with its kind, in that order of kinds."""
    found = [(file, kind) for file in files_under(folder) if (kind := program_kind(file))]
    return sorted(found, key=lambda item: PROGRAMS.index(item[1]))


def some_programs_under(folder: StrPath) -> list[tuple[Path, str]]:
    """As `programs_under`, but there must be one."""
    if found := programs_under(folder):
        return found
    raise E5Error("this folder holds no E5, HWX or MIL file", path=os.fspath(folder))


def find(path: StrPath) -> list[Path]:
    """A file itself; or the E5, HWX and MIL files below a folder, of which there must be one."""
    if not is_folder(path):
        return [Path(path)]
    found = some_programs_under(path)
    return [file for file, _ in found]


def find_main(path: StrPath) -> Path:
    """The one program that a path stands for. An E5 goes before its HWX companions, and both before MIL."""
    if not is_folder(path):
        return Path(path)
    found = some_programs_under(path)
    rivals = [file for file, kind in found if kind == found[0][1]]
    if len(rivals) > 1:
        names = ", ".join(str(file.relative_to(path)) for file in rivals[:3]) + (", ..." if rivals[3:] else "")
        message = f"expected one program, found {len(rivals)} {found[0][1].upper()} files ({names}); name one"
        raise E5Error(message, path=os.fspath(path))
    return rivals[0]
