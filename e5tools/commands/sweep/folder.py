"""The folder of a sweep: checks that it is ours, tells which cases are done, and adds a case whole or not at all.

A case is made in a hidden folder, renamed into place, and only then listed. Nothing is written or removed at a
path read from `corpus.json`, since users edit that file.
"""

from __future__ import annotations

import hashlib
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from e5tools.apple.backend import HWX_NAME, compiled_file
from e5tools.apple.source import MIL_NAME, Params, Source
from e5tools.core.errors import E5Error
from e5tools.core.files import CACHE_FOLDER, confined, is_file, is_folder, is_litter, read_or_map
from e5tools.models.corpus import FILE_NAME, Case, Corpus, corpus_or_empty, refusal, remove_partials, write_corpus
from e5tools.models.store import Store

SETTINGS_KEY = "sweep"
FILES_KEY = "bundle_files"

_DIGEST_KEYS = ("e5_sha256", "hwx_sha256")
_WORK = ".sweep-work"


def _hwx_files(folder: Path) -> list[Path]:
    """The case's `model.hwx`, and the files that the compiler wrote beside it with names that start the same way."""
    return sorted(file for file in folder.glob(f"{HWX_NAME}*") if is_file(file))


def bundle_record(folder: Path) -> dict[str, Any]:
    """The hashes and sizes by which a later run can tell whether a case's compiled files have changed."""
    if (file := compiled_file(folder)) is None:
        return {}
    key = _DIGEST_KEYS[file == folder / HWX_NAME]
    return {key: hashlib.sha256(read_or_map(file)).hexdigest(), FILES_KEY: _bundle_sizes(folder)}


def _bundle_sizes(folder: Path) -> dict[str, int]:
    cache = folder / CACHE_FOLDER
    base, files = (cache, Store().folder(cache).files) if is_folder(cache) else (folder, _hwx_files(folder))
    return {file.relative_to(base).as_posix(): file.stat().st_size for file in files}


def _recorded_sizes(case: Case | None) -> Mapping[str, object] | None:
    sizes = case.extra.get(FILES_KEY) if case else None
    return sizes if isinstance(sizes, dict) else None


class CorpusFolder:
    """A corpus on disk. Opening it writes nothing, and refuses a folder that was not made with these `settings`."""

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

    def is_done(self, params: Params, source: Source, needs_program: bool, needs_times: bool) -> bool:
        case = self.listed(params)
        folder = confined(self.path, case.path) if case and case.status == "ok" else None
        if case is None or folder is None or (needs_times and "run_ms" not in case.measurements):
            return False
        if is_file(folder):  # The user has pointed the entry at a single file.
            return True
        sizes = source.file_sizes
        if not all(is_file(folder / name) for name in sizes):
            return False
        wrong = {name for name, size in sizes.items() if (folder / name).stat().st_size != size}
        if wrong and not _is_edited(folder / MIL_NAME, source):
            return False
        if not needs_program:
            return bool(case.measurements)
        found = bundle_record(folder)
        return (
            bool(found)
            and all(found[key] == case.extra.get(key, found[key]) for key in _DIGEST_KEYS if key in found)
            and all(found[FILES_KEY].get(name) == size for name, size in (_recorded_sizes(case) or {}).items())
        )

    def check_free(self, name: str, params: Params, source: Source) -> None:
        """Refuse unless the case's place is free, or holds only what an earlier try at it left."""
        target = self.path / name
        if (other := self._by_folder.get(name)) and self._key(other.params) != self._key(params):
            message = f"the case {other.name!r} has the folder {name} but other parameters; correct or remove it"
            raise E5Error(message, path=str(self.path / FILE_NAME))
        if os.path.lexists(target) and (problem := _foreign(target, source, self.listed(params))):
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
        if (self.path / _WORK).is_symlink():
            (self.path / _WORK).unlink()
        remove_partials(self.path)

    def stage(self, name: str) -> Path:
        """Make a folder to compile in. All have paths of one length, since a longer path moves an E5's offsets."""
        stage = self.path.absolute() / _WORK / hashlib.sha256(name.encode()).hexdigest()[:12]
        stage.mkdir(parents=True)
        return stage

    def add(self, case: Case, stage: Path) -> None:
        """List `case`, and move its files into place. A failure does not take the place of an earlier bundle."""
        target, old = self.path / case.path, stage.with_name("old")
        if case.status == "ok" or not compiled_file(target):
            if os.path.lexists(target):
                target.rename(old)
            stage.rename(target)
        for folder in (old, stage):
            shutil.rmtree(folder, ignore_errors=True)
        index = self._by_params.get(self._key(case.params), len(self.cases))
        self.cases[index : index + 1] = [case]
        self._by_params[self._key(case.params)] = index

    def save(self) -> None:
        write_corpus(Corpus(self.path, tuple(self.cases), self._extra))


def _own_corpus(path: Path, settings: Mapping[str, Any]) -> Corpus | None:
    if (corpus := corpus_or_empty(path, "a sweep")) is None:
        return None
    found = corpus.extra.get(SETTINGS_KEY)
    if not isinstance(found, dict):
        raise refusal(path, "this corpus was not made by a sweep")
    for key in (*settings, *found):
        if found.get(key) != settings.get(key) and (
            key in settings or key in ("op", "template_sha256", "model_sha256")
        ):
            if key == "model_sha256":
                raise refusal(path, "this corpus is of another model")
            there, here = (str(side.get(key))[:64] for side in (found, settings))
            raise refusal(path, f"this corpus is of another sweep: its {key} is {there}, not {here}")
    return corpus


def _foreign(target: Path, source: Source, earlier: Case | None) -> str | None:
    """Why `target` is not ours to replace, if it is not."""
    if target.is_symlink() or not is_folder(target):
        return "this is not a folder that a sweep made"
    # A bundle's folders are named anew by each compile, and a kill can leave one that is newer than its record.
    recorded, found = _recorded_sizes(earlier) or {}, _bundle_sizes(target)
    bundle = found if found.keys().isdisjoint(recorded) else recorded
    ours = {*source.file_sizes, *(name if source.target else f"{CACHE_FOLDER}/{name}" for name in bundle)}
    for folder, _, files in os.walk(target):
        for name in files:
            relative = Path(folder, name).relative_to(target).as_posix()
            if relative not in ours and not is_litter(name):
                return f"its folder holds {relative}, which no sweep wrote"
    return f"its {MIL_NAME} has been edited" if _is_edited(target / MIL_NAME, source) else None


def _is_edited(mil: Path, source: Source) -> bool:
    """A text that is merely cut short is damage, and nobody's work."""
    return is_file(mil) and not source.text.encode().startswith(read_or_map(mil)[:])
