"""A sweep's corpus on disk: whose it is, which cases are done, and adding one whole or not at all.

A case is made in a hidden folder, renamed into place, and only then listed. Nothing is written or removed at a
path read from `corpus.json`, since users edit that file.
"""

from __future__ import annotations

import hashlib
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from e5tools.errors import E5Error
from e5tools.files import confined, is_file, is_folder, is_litter, read_or_map
from e5tools.store.corpus import FILE_NAME, Case, Corpus, read_corpus, write_corpus
from e5tools.store.find import programs_under
from e5tools.store.sources import CACHE_FOLDER
from e5tools.sweep.source import MIL_NAME, Params, Source

SETTINGS_KEY = "sweep"
DIGEST_KEY = "e5_sha256"

_WORK = ".sweep-work"
_PARTIAL = re.compile(rf"\.{re.escape(FILE_NAME)}\.[0-9]+\.partial")
_ELSEWHERE = "choose another folder"


def bundle_file(folder: Path) -> Path | None:
    """The E5 of a finished compile below `folder`."""
    found = (file for file, kind in programs_under(folder) if kind == "e5") if is_folder(folder) else ()
    return next((file for file in found if ".tmp." not in str(file.relative_to(folder))), None)


def bundle_digest(folder: Path) -> str | None:
    file = bundle_file(folder / CACHE_FOLDER)
    return hashlib.sha256(read_or_map(file)).hexdigest() if file else None


class CorpusFolder:
    """Making one changes nothing on disk. It refuses a folder that is neither empty nor of these `settings`."""

    def __init__(self, path: Path, settings: Mapping[str, Any], defaults: Mapping[str, int | None]) -> None:
        self.path = path
        self._defaults = defaults
        corpus = _own_corpus(path, settings)
        self._extra = corpus.extra if corpus else {SETTINGS_KEY: dict(settings)}
        self.cases = list(corpus.cases) if corpus else []
        self._by_params = {self._key(case.params): index for index, case in enumerate(self.cases)}
        self._by_folder = {os.path.normpath(case.path).split("/")[0]: case for case in self.cases}

    def _key(self, params: Mapping[str, object]) -> tuple[object, ...]:
        return tuple(params.get(name, default) for name, default in self._defaults.items())

    def listed(self, params: Params) -> Case | None:
        index = self._by_params.get(self._key(params))
        return None if index is None else self.cases[index]

    def is_done(self, params: Params, source: Source, needs_bundle: bool) -> bool:
        case = self.listed(params)
        folder = confined(self.path, case.path) if case and case.status == "ok" else None
        if case is None or folder is None:
            return False
        if is_file(folder):  # the user has pointed the entry at one file
            return True
        sizes = source.file_sizes
        if not all(is_file(folder / name) for name in sizes):
            return False
        wrong = {name for name, size in sizes.items() if (folder / name).stat().st_size != size}
        if wrong and not _is_edited(folder / MIL_NAME, source):
            return False
        if not needs_bundle:
            return bool(case.measurements)
        digest = bundle_digest(folder)
        return digest is not None and digest == case.extra.get(DIGEST_KEY, digest)

    def check_free(self, name: str, params: Params, source: Source) -> None:
        """Refuse unless the case's place is free, or holds only what an earlier try at it left."""
        target = self.path / name
        if (other := self._by_folder.get(name)) and self._key(other.params) != self._key(params):
            message = f"the case {other.name!r} has the folder {name} but other parameters; correct or remove it"
            raise E5Error(message, path=str(self.path / FILE_NAME))
        if os.path.lexists(target) and (problem := _foreign(target, source)):
            raise E5Error(f"this case has to be compiled, but {problem}; move it away", path=str(target))

    @contextmanager
    def working(self) -> Iterator[None]:
        """Claim the folder, and clear away what a killed run left and what this one leaves."""
        self._clear()
        self.save()
        try:
            yield
        finally:
            self._clear()

    def _clear(self) -> None:
        shutil.rmtree(self.path / _WORK, ignore_errors=True)
        for entry in self.path.iterdir():
            if _PARTIAL.fullmatch(entry.name) or (entry.name == _WORK and entry.is_symlink()):
                entry.unlink()

    def stage(self, name: str) -> Path:
        """An empty folder for a case. All have paths of one length: an E5 holds the path, which moves its offsets."""
        stage = self.path.absolute() / _WORK / hashlib.sha256(name.encode()).hexdigest()[:12]
        stage.mkdir(parents=True)
        return stage

    def add(self, case: Case, stage: Path) -> None:
        target, old = self.path / case.path, stage.with_name("old")
        if os.path.lexists(target):
            target.rename(old)
        stage.rename(target)
        shutil.rmtree(old, ignore_errors=True)
        index = self._by_params.get(self._key(case.params), len(self.cases))
        self.cases[index : index + 1] = [case]
        self._by_params[self._key(case.params)] = index

    def save(self) -> None:
        write_corpus(Corpus(self.path, tuple(self.cases), self._extra))


def _own_corpus(path: Path, settings: Mapping[str, Any]) -> Corpus | None:
    if not os.path.lexists(path):
        return None
    if not is_folder(path):
        raise E5Error(f"expected a folder for the corpus, found a file; {_ELSEWHERE}", path=str(path))
    if not os.path.lexists(path / FILE_NAME):
        if any(not is_litter(entry.name) and not _PARTIAL.fullmatch(entry.name) for entry in path.iterdir()):
            raise E5Error(f"this folder is not empty, and holds no corpus of a sweep; {_ELSEWHERE}", path=str(path))
        return None
    if (path / FILE_NAME).is_symlink():
        raise E5Error(f"its {FILE_NAME} is a link, which no sweep wrote; {_ELSEWHERE}", path=str(path))
    corpus = read_corpus(path)
    found = corpus.extra.get(SETTINGS_KEY)
    if not isinstance(found, dict):
        raise E5Error(f"this corpus was not made by a sweep; {_ELSEWHERE}", path=str(path))
    for key in (*settings, *found):
        if found.get(key) != settings.get(key) and (key in settings or key in ("op", "template_sha256")):
            there, here = (str(side.get(key))[:64] for side in (found, settings))
            raise E5Error(
                f"this corpus is of another sweep: its {key} is {there}, not {here}; {_ELSEWHERE}", path=str(path)
            )
    return corpus


def _foreign(target: Path, source: Source) -> str | None:
    """Why `target` is not ours to replace, if it is not."""
    if target.is_symlink() or not is_folder(target):
        return "this is not a folder that a sweep made"
    ours = source.file_sizes
    for folder, subfolders, files in os.walk(target):
        if Path(folder) == target and CACHE_FOLDER in subfolders:
            subfolders.remove(CACHE_FOLDER)
        for name in files:
            relative = Path(folder, name).relative_to(target).as_posix()
            if relative not in ours and not is_litter(name):
                return f"its folder holds {relative}, which no sweep wrote"
    return f"its {MIL_NAME} has been edited" if _is_edited(target / MIL_NAME, source) else None


def _is_edited(mil: Path, source: Source) -> bool:
    """A text that is merely cut short is damage, and nobody's work."""
    return is_file(mil) and not source.text.encode().startswith(read_or_map(mil)[:])
