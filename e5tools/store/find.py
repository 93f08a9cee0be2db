"""Finds the programs under a path."""

from __future__ import annotations

from pathlib import Path

from e5tools.files import StrPath
from e5tools.store.loading import Store


def files_under(folder: StrPath) -> list[Path]:
    return Store().folder(folder).files


def program_kind(path: Path) -> str | None:
    with Store() as store:
        return store.file(path).kind if store.file(path).is_program else None


def programs_under(folder: StrPath) -> list[tuple[Path, str]]:
    with Store() as store:
        return [(Path(file.path or ""), file.kind) for file in store.folder(folder).programs]
