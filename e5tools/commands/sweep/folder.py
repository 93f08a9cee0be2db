"""The folder of a sweep: checks that it is ours, tells which cases are done, and adds a case whole or not at all.

A case is made in a hidden folder, renamed into place, and only then listed. Nothing is written or removed at a
path read from `corpus.json`, since users edit that file. A case is only ever replaced if each of its files is known
to be ours: it is what was recorded, or it is what we would write again, perhaps cut short.
"""

from __future__ import annotations

import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from e5tools.apple.backend import HWX_NAME, compiled_file
from e5tools.apple.source import MIL_NAME, Params, Source
from e5tools.core.document import plain
from e5tools.core.errors import E5Error
from e5tools.core.files import CACHE_FOLDER, confined, file_sha256, is_file, is_folder, is_litter, pieces, read_or_map
from e5tools.e5.records import has_magic, resembles_e5
from e5tools.models.corpus import FILE_NAME, Case, Corpus, corpus_or_empty, refusal, remove_partials, write_corpus
from e5tools.models.redaction import REDACTED_KEY, must_redact
from e5tools.models.store import load

SETTINGS_KEY = "sweep"
FILES_KEY, HASHES_KEY = "bundle_files", "bundle_sha256"

_DIGEST_KEYS = ("e5_sha256", "hwx_sha256")
_WORK = ".sweep-work"
_SAME_MOMENT = 60


def compiled_files(folder: Path) -> dict[str, Path]:
    """The files that the compiler wrote for the case in `folder`, by the names that `corpus.json` lists them under."""
    cache = folder / CACHE_FOLDER
    base, found = (cache, cache.rglob("*")) if is_folder(cache) else (folder, folder.glob(f"{HWX_NAME}*"))
    return {
        file.relative_to(base).as_posix(): file for file in sorted(found) if is_file(file) and not is_litter(file.name)
    }


def bundle_record(folder: Path) -> dict[str, Any]:
    """The hashes and sizes by which a later run can tell whether a case's compiled files have changed."""
    if (program := compiled_file(folder)) is None:
        return {}
    files = compiled_files(folder)
    return {
        _DIGEST_KEYS[program == folder / HWX_NAME]: file_sha256(program).hex(),
        FILES_KEY: {name: file.stat().st_size for name, file in files.items()},
        HASHES_KEY: {name: file_sha256(file).hex() for name, file in files.items()},
    }


def _recorded(case: Case | None, key: str) -> Mapping[str, Any]:
    found = case.extra.get(key) if case else None
    return found if isinstance(found, dict) else {}


def _compare(folder: Path, case: Case | None) -> dict[Path, str]:
    """Compare each compiled file with its record. It is `same`, `shorter`, `changed`, or `unknown` if it has none."""
    sizes, hashes, states = _recorded(case, FILES_KEY), _recorded(case, HASHES_KEY), {}
    extra, files = case.extra if case else {}, compiled_files(folder)
    first_written = min((file.stat().st_mtime for file in files.values()), default=0)
    for name, file in files.items():
        status, size = file.stat(), sizes.get(name)
        of_program = extra.get(f"{file.suffix[1:]}_sha256") if file.name == HWX_NAME or file.suffix == ".e5" else None
        if not isinstance(size, int):
            states[file] = "unknown"
        elif status.st_size != size:
            states[file] = "shorter" if status.st_size < size else "changed"
        elif digest := hashes.get(name, of_program):
            states[file] = "same" if file_sha256(file).hex() == digest else "changed"
        else:
            # The corpus has no hash of this companion. A synthetic one can be made again and compared. Apple's
            # compiler may not repeat itself, so there a file counts as ours if it is as old as the others.
            is_as_old = not extra.get("synthetic") and status.st_mtime < first_written + _SAME_MOMENT
            states[file] = "same" if is_as_old else "unknown"
    return states


def _is_start_of(file: Path, whole: Path) -> bool:
    """Whether a file equals `whole` or is `whole` cut short. A file that is cut short is damaged, and nobody's work."""
    part, data = read_or_map(file), read_or_map(whole)
    pairs = zip(pieces(part, 0, len(part)), pieces(data, 0, len(part)), strict=True)
    return len(part) <= len(data) and all(one == other for one, other in pairs)


def _is_cut_e5(file: Path) -> bool:
    """Whether a file is an E5 that has lost its end, where the header lies. This needs no new compile to tell."""
    return file.suffix == ".e5" and resembles_e5(data := read_or_map(file)) and not has_magic(data)


def _loads(program: Path) -> bool:
    try:
        load(program)
    except E5Error:
        return False
    return True


class CorpusFolder:
    """A corpus on disk. Opening it writes nothing, and refuses a folder that was not made with these `settings`."""

    def __init__(
        self, path: Path, settings: Mapping[str, Any], defaults: Mapping[str, int | None], redact: bool = False
    ) -> None:
        self.path, self._defaults, self._seed = path, defaults, settings["seed"]
        corpus = corpus_or_empty(path, "a sweep")
        self.redact = must_redact(corpus, redact)
        settings = plain(settings, private=True) if self.redact else dict(settings)
        if corpus:
            _check_settings(corpus, settings)
        self._extra = dict(corpus.extra) if corpus else {SETTINGS_KEY: settings}
        if self.redact:
            self._extra[REDACTED_KEY] = True
        self.changed: list[Path] = []
        """The compiled files of finished cases that `is_done` found changed, and that are left as they are."""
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
        is_short = any((folder / name).stat().st_size < size for name, size in sizes.items())
        if is_short and not self._edited_source(folder, source):
            return False
        if not needs_program:
            return bool(case.measurements)
        program, states = compiled_file(folder), _compare(folder, case)
        if not program or "shorter" in states.values() or _recorded(case, FILES_KEY).keys() - compiled_files(folder):
            return False
        if states.get(program) == "changed" and not _loads(program):
            return False
        self.changed += [file for file, state in states.items() if state == "changed"]
        return True

    def _edited_source(self, folder: Path, source: Source) -> str | None:
        """The name of a source file that the user has edited. The seed fixes the weights, so they are made again."""
        with tempfile.TemporaryDirectory(prefix="e5tools-") as scratch:
            replace(source, copied={}).write(Path(scratch), self._seed)
            for name in source.file_sizes:
                if is_file(folder / name) and not _is_start_of(
                    folder / name, source.copied.get(name, Path(scratch, name))
                ):
                    return name
        # Some editors drop the last line end. That shortens the text, but does not damage it.
        text, mil = source.text.encode(), folder / MIL_NAME
        return MIL_NAME if is_file(mil) and text.rstrip() == read_or_map(mil)[:] != text else None

    def check_free(self, name: str, params: Params, source: Source) -> None:
        """Refuse unless the case's place is free, or holds only what an earlier try at it left."""
        target = self.path / name
        if (other := self._by_folder.get(name)) and self._key(other.params) != self._key(params):
            message = f"the case {other.name!r} has the folder {name} but other parameters; correct or remove it"
            raise E5Error(message, path=str(self.path / FILE_NAME))
        if os.path.lexists(target) and (problem := self._users_work(target, source, self.listed(params))):
            raise _in_the_way(target, problem)

    def _users_work(self, target: Path, source: Source, earlier: Case | None) -> str | None:
        """Say what of the user's would be lost if `target` were replaced. `add` judges the files in doubt."""
        if target.is_symlink() or not is_folder(target):
            return "this is not a folder that a sweep made"
        states, compiled, recorded = _compare(target, earlier), compiled_files(target), _recorded(earlier, FILES_KEY)
        # A kill can leave a bundle that is newer than its record, and each compile names a bundle's folders anew.
        is_newer = recorded.keys().isdisjoint(compiled)
        ours = {file for name, file in compiled.items() if is_newer or name in recorded}
        ours |= {target / name for name in source.file_sizes}
        for file in target.rglob("*"):
            if file.is_symlink() or not (file in ours or is_folder(file) or is_litter(file.name)):
                return f"its folder holds {file.relative_to(target)}, which no sweep wrote"
        edited = next((file.name for file, state in states.items() if state == "changed"), None)
        edited = edited or self._edited_source(target, source)
        return f"its {edited} has been edited" if edited else None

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
        earlier, fresh = _compare(target, self.listed(case.params)), compiled_files(stage).values()
        if case.status == "ok" or not earlier:
            for file, state in earlier.items():
                if (
                    state != "same"
                    and not _is_cut_e5(file)
                    and not any(_is_start_of(file, new) for new in fresh if new.name == file.name)
                ):
                    raise _in_the_way(target, f"its {file.name} may have been edited")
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


def _in_the_way(target: Path, problem: str) -> E5Error:
    return E5Error(f"this case has to be compiled, but {problem}; move it away", path=str(target))


def _check_settings(corpus: Corpus, settings: Mapping[str, Any]) -> None:
    """Refuse a corpus that was made from another program, or with another backend, seed or options."""
    path = corpus.folder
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
