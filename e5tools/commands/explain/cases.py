"""The cases of a corpus: from `corpus.json`, or else one for each compiled program in a folder."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from e5tools.commands.explain.samples import Sample, Sampler
from e5tools.core.errors import E5Error
from e5tools.core.files import StrPath, is_folder
from e5tools.kinds.file import File
from e5tools.models.corpus import FILE_NAME, Case, Corpus, read_corpus
from e5tools.models.store import Store

_NO_PROGRAM = Sample({}, frozenset(), {}, False, "no program")


class Read(NamedTuple):
    case: Case
    sample: Sample
    file: File[Any] | None


def open_corpus(store: Store, path: StrPath) -> Corpus:
    """A folder with no `corpus.json` has one case for each compiled program below it."""
    if not is_folder(path) or os.path.lexists(Path(path, FILE_NAME)):
        return read_corpus(path)
    folder = store.folder(path)
    programs = {id(file) for file in folder.programs}
    tops = {file.relative_to(folder.path).parts[0] for file in folder.files if id(store.file(file)) in programs}
    names = []
    for top in sorted(tops):
        if not is_folder(folder.path / top):
            names += [top] if store.file(folder.path / top).source_names else []
        elif len(compiled := store.folder(folder.path / top).compiled) > 1:
            names += [Path(os.path.relpath(file.path or "", folder.path)).as_posix() for file in compiled]
        else:
            names.append(top)
    if not names:
        raise E5Error(f"expected a {FILE_NAME} or compiled programs in this folder", path=str(folder.path))
    return Corpus(folder.path, tuple(Case(name, {}, name) for name in names))


def read_case(store: Store, corpus: Corpus, case: Case, sampler: Sampler) -> Read:
    if case.status != "ok":
        raise E5Error(f"it failed{': ' if case.message else ''}{case.message}")
    path = corpus.folder / case.path
    sample, file = _NO_PROGRAM, None
    # The in-memory backend leaves measurements and no compiled program.
    if not case.measurements or not is_folder(path) or store.folder(path).compiled:
        file = store.main(path)
        sample = sampler.sample(file)
    if case.measurements:
        sample = sample._replace(numbers=sample.numbers | dict(case.measurements))
    return Read(case, sample, file)


def lacking_parameters(reads: Sequence[Read]) -> list[list[str]]:
    """For each case, the integer parameters that it lacks and most cases have."""
    own = [{name for name, value in read.case.params.items() if type(value) is int} for read in reads]
    usual = [name for name, uses in Counter(name for names in own for name in names).items() if 2 * uses > len(reads)]
    return [sorted(name for name in usual if name not in names) for names in own]
