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

from e5tools.commands.cache.case_files import CaseFiles, Record, hash_file, records_of
from e5tools.commands.cache.places import public_name
from e5tools.commands.cache.result import Bundle, Entry, Omitted, Pull, PulledCase
from e5tools.commands.cache.scan import scan_caches
from e5tools.commands.cache.search import entry_at
from e5tools.commands.cache.selection import EVERYTHING, Selection
from e5tools.commands.cache.shipped import is_shipped, model_of, read_shipped
from e5tools.core.errors import E5Error
from e5tools.core.files import CACHE_FOLDER, MIB, Paths, Progress, StrPath, confined, os_error
from e5tools.core.frozen import EMPTY, FrozenMap
from e5tools.core.outputs import locked
from e5tools.models.corpus import FILE_NAME, Case, Corpus, corpus_or_empty, refusal, remove_partials, write_corpus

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
) -> Pull:
    """Copy the bundles that `scan_caches` chooses into the corpus `into`, which is new, empty or an earlier pull's.

    Bundles below a root that ship with the system or with an app are taken too. A companion over `max_companion` bytes
    is recorded but not copied, unless it is an `analytics.mil`; None copies them all. A case that exists already only
    gains the files that it lacks. A bundle that cannot be read is taken only if `select` names the state `damaged`.
    """
    if not os.fspath(into):
        raise E5Error("expected a folder for the corpus, found an empty name")
    folder = Path(into)
    try:
        _own_corpus(folder)  # Refuse a wrong folder before the scan, which may take long.
        scan = scan_caches(*roots, select=select, home=home, jobs=jobs, progress=progress, containers=containers)
        outside = [file for file in scan.outside if Path(os.path.realpath(folder)) not in Path(file).resolve().parents]
        shipped = read_shipped(filter(is_shipped, outside))
        entries = (*scan.entries, *filter(select.takes, shipped))
        takes_damaged = "damaged" in select.states
        wanted = [(e, bundle) for e in entries for bundle in e.bundles if takes_damaged or not bundle.error]
        cases = []
        with locked(folder, "pull"):
            corpus = _own_corpus(folder)
            if not os.path.lexists(folder / FILE_NAME):
                write_corpus(corpus)
            remove_partials(folder)
            puller = _Puller(corpus, max_companion, containers)
            try:
                for done, (entry, bundle) in enumerate(wanted, 1):
                    cases.append(puller.pull(entry, bundle))
                    if progress:
                        progress(done, len(wanted))
            finally:
                shutil.rmtree(folder / _WORK, ignore_errors=True)
                if tuple(puller.cases) != corpus.cases:
                    write_corpus(replace(corpus, cases=tuple(puller.cases)))
    except OSError as error:
        raise os_error(error, error.filename or folder) from None
    others = tuple(file for file in outside if not is_shipped(file))
    return Pull(str(folder), tuple(cases), scan.found + len(shipped), entries, scan.problems, others)


def _own_corpus(folder: Path) -> Corpus:
    """The corpus that earlier pulls made in `folder`, or an empty one. Any other folder is refused."""
    real = Path(os.path.realpath(folder))
    if CACHE_FOLDER in real.parts or entry_at(real):
        raise refusal(folder, "this lies in a cache, which is never changed")
    corpus = corpus_or_empty(folder, "`cache pull`") or Corpus(folder, (), {"made_by": _MADE_BY})
    if corpus.extra.get("made_by") != _MADE_BY:
        raise refusal(folder, "this corpus was not made by `cache pull`")
    return corpus


class _Puller:
    """Adds bundles to a corpus. Files are copied to a staging folder, and moved into place once they are whole."""

    def __init__(self, corpus: Corpus, max_companion: int | None, containers: bool) -> None:
        self.cases = list(corpus.cases)
        self._folder, self._stage = corpus.folder, corpus.folder / _WORK
        self._max_companion, self._containers = max_companion, containers
        self._taken = {name for case in self.cases for name in (case.name, *PurePosixPath(case.path).parts[:1])}
        self._by_origin: dict[str, list[int]] = defaultdict(list)
        for index, case in enumerate(self.cases):
            if isinstance(origin := case.extra.get("origin"), dict):
                self._by_origin[str(origin.get("path"))].append(index)

    def pull(self, entry: Entry, bundle: Bundle) -> PulledCase:
        try:
            origin = os.path.realpath(bundle.path)
            files = CaseFiles(entry, bundle, self._max_companion, self._containers)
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
            "entry": os.path.realpath(entry.path),
            "owner": entry.owner,
            "os_build": entry.os_build,
            "chip": bundle.chip,
            "modified": _iso_time(entry.modified),
        }
        extra = FrozenMap({"origin": about, "synthetic": bundle.synthetic})
        blank = Case("", EMPTY, "", "failed" if bundle.error else "ok", bundle.error or "", extra=extra)
        case, copied = files.fill(blank, None, self._stage)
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
        case, copied = files.fill(old, folder, self._stage)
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
        model = model_of(bundle.path).stem
    words = _UNSAFE.sub("-", (model or entry.owner or "").removesuffix(".mlmodelc"))[:40].strip("-") or "bundle"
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
