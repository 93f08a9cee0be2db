"""`cache pull`: copies bundles out of the caches into a corpus, one case for each."""

from __future__ import annotations

import errno
import hashlib
import os
import re
import shutil
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from itertools import count
from pathlib import Path, PurePosixPath
from typing import Any

from e5tools.commands.cache.case_files import CaseFiles, Options, Record, hash_file, records_of
from e5tools.commands.cache.places import public_name
from e5tools.commands.cache.result import Bundle, Entry, Omitted, Pull, PulledCase
from e5tools.commands.cache.scan import scan_in
from e5tools.commands.cache.search import entry_at
from e5tools.commands.cache.selection import EVERYTHING, Selection
from e5tools.commands.cache.shipped import is_shipped, model_of, read_shipped
from e5tools.core.document import plain
from e5tools.core.errors import E5Error
from e5tools.core.files import MIB, Paths, Progress, StrPath, confined, os_error, path_list
from e5tools.core.frozen import EMPTY, FrozenMap
from e5tools.core.outputs import locked
from e5tools.models.corpus import FILE_NAME, Case, Corpus, corpus_or_empty, refusal, remove_partials, write_corpus
from e5tools.models.redaction import REDACTED_KEY, must_redact
from e5tools.models.store import Store

LARGE = MIB
_MADE_BY = "e5dump cache pull"
_WORK = ".pull-work"
_UNSAFE = re.compile(r"[^A-Za-z0-9_]+")
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EROFS)


def pull_caches(
    *roots: Paths,
    into: StrPath,
    select: Selection = EVERYTHING,
    max_companion: int | None = LARGE,
    home: StrPath | None = None,
    jobs: int = 1,
    progress: Progress | None = None,
    containers: bool = True,
    redact: bool = False,
) -> Pull:
    """Copy the bundles that `scan_caches` chooses into the corpus `into`, which is new, empty or an earlier pull's.

    Bundles below a root that ship with the system or with an app are taken too. A companion over `max_companion` bytes
    is recorded but not copied, unless it is an `analytics.mil`; None copies them all. A case that exists already only
    gains the files that it lacks. A bundle that cannot be read is taken only if `select` names the state `damaged`.
    With `redact`, no file that is written holds a user name or a container id, and later pulls keep it so.
    """
    if not os.fspath(into):
        raise E5Error("expected a folder for the corpus, found an empty name")
    folder = Path(into)
    try:
        _own_corpus(folder, redact)  # Refuse a wrong folder before the scan, which may take long.
        with Store() as store:
            scan = scan_in(store, path_list(*roots), select, home, jobs, progress, containers)
            real = os.path.realpath(folder)
            outside = [file for file in scan.outside if not Path(file).resolve().is_relative_to(real)]
            shipped = read_shipped(filter(is_shipped, outside))
            entries = (*scan.entries, *filter(select.takes, shipped))
            wanted = [
                (e, bundle) for e in entries for bundle in e.bundles if "damaged" in select.states or not bundle.error
            ]
            with locked(folder, "pull"):
                corpus = _own_corpus(folder, redact)
                options = Options(max_companion, containers, corpus.extra.get(REDACTED_KEY) is True)
                cases = _Puller(corpus, options, store).pull_all(wanted, progress)
            others = tuple(file for file in outside if not is_shipped(file))
            found = scan.found + len(shipped)
            return store.shown(Pull(str(folder), cases, found, entries, scan.problems, others, options.redact))
    except OSError as error:
        raise os_error(error, error.filename or folder) from None


def _own_corpus(folder: Path, redact: bool) -> Corpus:
    """The corpus that earlier pulls made in `folder`, or an empty one. Any other folder is refused."""
    if entry_at(Path(os.path.realpath(folder))):  # An entry may have been copied out of its cache.
        raise refusal(folder, "it lies in a cache, which e5tools never changes")
    found = corpus_or_empty(folder, "`cache pull`")
    corpus = found or Corpus(folder, (), {"made_by": _MADE_BY})
    if corpus.extra.get("made_by") != _MADE_BY:
        raise refusal(folder, "this corpus was not made by `cache pull`")
    return replace(corpus, extra={**corpus.extra, REDACTED_KEY: True}) if must_redact(found, redact) else corpus


class _Puller:
    """Adds bundles to a corpus. Files are copied to a staging folder, and moved into place once they are whole."""

    def __init__(self, corpus: Corpus, options: Options, store: Store) -> None:
        self.cases = list(corpus.cases)
        self._folder, self._stage = corpus.folder, corpus.folder / _WORK
        self._corpus, self._options, self._store = corpus, options, store
        self._taken = {name for case in self.cases for name in (case.name, *PurePosixPath(case.path).parts[:1])}
        self._by_origin: dict[str, list[int]] = defaultdict(list)
        for index, case in enumerate(self.cases):
            if isinstance(origin := case.extra.get("origin"), dict):
                self._by_origin[str(origin.get("path"))].append(index)

    def pull_all(self, wanted: list[tuple[Entry, Bundle]], progress: Progress | None) -> tuple[PulledCase, ...]:
        """Pull the bundles. However this ends, the cases that are whole get listed, and no partial file stays."""
        if not os.path.lexists(self._folder / FILE_NAME):
            write_corpus(self._corpus)
        remove_partials(self._folder)
        outcomes = []
        try:
            for entry, bundle in wanted:
                outcomes.append(self._pull(entry, bundle))
                if progress:
                    progress(len(outcomes), len(wanted))
        finally:
            shutil.rmtree(self._stage, ignore_errors=True)
            if tuple(self.cases) != self._corpus.cases:
                write_corpus(replace(self._corpus, cases=tuple(self.cases)))
        return tuple(outcomes)

    def _shown(self, value: Any) -> Any:
        """A value as `corpus.json` records it: paths lead into their archive, and are redacted if that was asked."""
        value = self._store.shown(value)
        return plain(value, private=True) if self._options.redact else value

    def _real_path(self, path: str) -> str:
        """One spelling for a path, by which a later pull knows the bundle again."""
        return str(self._shown(os.path.realpath(self._store.shown(path))))

    def _pull(self, entry: Entry, bundle: Bundle) -> PulledCase:
        try:
            origin = self._real_path(bundle.path)
            files = CaseFiles(entry, bundle, self._options)
            index = next((index for index in self._by_origin[origin] if files.match(self.cases[index])), None)
            shutil.rmtree(self._stage, ignore_errors=True)
            self._stage.mkdir()
            return self._add(files, origin) if index is None else self._complete(files, index)
        except OSError as error:
            if error.errno in _NO_ROOM:
                raise
            problem = os_error(error, error.filename or bundle.path)
        except E5Error as error:
            problem = error
        return PulledCase(None, bundle.path, "failed", bundle.synthetic, message=str(problem))

    def _add(self, files: CaseFiles, origin: str) -> PulledCase:
        entry, bundle = files.entry, files.bundle
        about = {
            "path": origin,
            "entry": self._real_path(entry.path),
            "owner": self._shown(entry.owner),
            "os_build": self._shown(entry.os_build),
            "chip": bundle.chip,
            "modified": _iso_time(entry.modified),
        }
        extra = FrozenMap({"origin": about, "synthetic": bundle.synthetic})
        blank = Case("", EMPTY, "", "failed" if bundle.error else "ok", self._shown(bundle.error or ""), extra=extra)
        case, copied = files.fill(blank, None, self._stage, self._shown)
        for name in _names(entry, bundle, origin):
            target = self._folder / name
            if name in self._taken:
                continue
            if files.cover(target, copied):  # An earlier pull was killed before it could list this case.
                shutil.rmtree(target)
            if not os.path.lexists(target):
                self._stage.rename(target)
                break
        self._taken.add(name)
        self.cases.append(replace(case, name=name, path=name))
        return _outcome(self.cases[-1], bundle, "added", copied)

    def _complete(self, files: CaseFiles, index: int) -> PulledCase:
        old, bundle = self.cases[index], files.bundle
        folder = confined(self._folder, old.path)
        if folder is None or folder == self._folder:
            raise E5Error(f"the path of the case {old.name} is no folder inside the corpus", path=str(self._folder))
        if folder.is_file():  # The user has pointed the case at one file.
            return _outcome(old, bundle, "unchanged", [])
        case, copied = files.fill(old, folder, self._stage, self._shown)
        for record in copied:
            target = confined(folder, record["path"])
            if target is None:
                raise E5Error("a link leads out of the case's folder", path=str(folder / record["path"]))
            target.parent.mkdir(parents=True, exist_ok=True)
            (self._stage / record["path"]).rename(target)
        self.cases[index] = case
        fresh = {record["path"] for record in copied}
        edited = [
            record["path"]
            for record in case.extra["files"]
            if record["path"] not in fresh and hash_file(folder / record["path"]) != record.get("sha256")
        ]
        message = f"changed in the corpus, and left so: {', '.join(edited)}" if edited else ""
        return _outcome(case, bundle, "updated" if copied else "unchanged", copied, message)


def _names(entry: Entry, bundle: Bundle, origin: str) -> Iterator[str]:
    """The names to try for a case. Of the text from a file, only letters, digits and underscores are kept."""
    model = public_name(str(PurePosixPath(bundle.source).parent)) if bundle.source else None
    if entry.path == bundle.path.rpartition("/")[0] and is_shipped(bundle.path):
        model = public_name(str(model_of(bundle.path).with_suffix("")))
    words = (
        _UNSAFE.sub("-", plain(model or entry.owner or "", private=True).removesuffix(".mlmodelc"))[:40].strip("-")
        or "bundle"
    )
    name = f"{words}-{hashlib.sha256(os.fsencode(origin)).hexdigest()[:8]}"
    yield name
    yield from (f"{name}-{number}" for number in count(2))


def _iso_time(moment: float) -> str | None:
    try:
        return datetime.fromtimestamp(moment, UTC).isoformat(timespec="seconds")
    except (ValueError, OverflowError, OSError):
        return None


def _outcome(case: Case, bundle: Bundle, status: str, copied: list[Record], message: str = "") -> PulledCase:
    omitted = tuple(Omitted(path, record["size"]) for path, record in records_of(case, "omitted").items())
    about = case.extra.get("source")
    about = about if isinstance(about, dict) else {}
    notes = [message, case.message, "the source is newer than the bundle" if about.get("newer_than_bundle") else ""]
    if isinstance(irregular := case.extra.get("not_followed"), list) and irregular:
        notes.append(f"not followed: {irregular[0]}" + (f" and {len(irregular) - 1:,} more" if irregular[1:] else ""))
    return PulledCase(
        case.name,
        bundle.path,
        status,
        bundle.synthetic,
        sum(record["size"] for record in copied),
        omitted,
        about.get("status"),
        "; ".join(filter(None, notes)),
    )
