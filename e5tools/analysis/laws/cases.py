"""The cases of a corpus and their parameters: from `corpus.json`, or else from each case's source."""

from __future__ import annotations

import keyword
import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from e5tools.analysis.correlate.stated import read_stated
from e5tools.analysis.kinds import analysis_of
from e5tools.analysis.laws.samples import Sample, Sampler
from e5tools.errors import E5Error
from e5tools.files import StrPath, is_folder
from e5tools.store.corpus import FILE_NAME, Case, Corpus, read_corpus
from e5tools.store.file import File
from e5tools.store.loading import Store
from e5tools.store.sources import find_source

Params = dict[str, int]
_NO_PROGRAM = Sample({}, frozenset(), {}, False)
_MAX_PARAMETERS = 12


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


def parameters(corpus: Corpus, reads: Sequence[Read], notes: list[str]) -> list[Params]:
    """For each case, the integer parameters that every case has, under names that a formula can use."""
    if any(read.case.params for read in reads):
        given: list[Mapping[str, object]] = [read.case.params for read in reads]
    else:
        given = list(_derived(corpus, reads, notes))
    kept: dict[str, list[int]] = {}
    for name in dict.fromkeys(name for params in given for name in params):
        values = [params.get(name) for params in given]
        column = [value for value in values if type(value) is int]
        if len(column) < len(values):
            if any(value != values[0] for value in values):
                notes.append(f"the parameter {name} is not an integer in every case, so no formula uses it")
            continue
        usable = _identifier(name, kept)
        if usable != name:
            notes.append(f"the parameter {name} is called {usable} in formulas")
        kept[usable] = column
    return [{name: column[index] for name, column in kept.items()} for index in range(len(reads))]


def varying(params: Sequence[Params], notes: list[str]) -> list[str]:
    names = [name for name in params[0] if len({case[name] for case in params}) > 1]
    if len(names) > _MAX_PARAMETERS:
        notes.append(f"only the first {_MAX_PARAMETERS} of the {len(names)} parameters that vary are used")
    return names[:_MAX_PARAMETERS]


def _identifier(name: str, taken: Mapping[str, object]) -> str:
    usable = re.sub(r"\W", "_", name, flags=re.ASCII) if not name.isidentifier() else name
    usable = usable if usable.isidentifier() else f"_{usable}"
    while keyword.iskeyword(usable) or usable in ("align", "ceil_div") or usable in taken:
        usable += "_"
    return usable


def _derived(corpus: Corpus, reads: Sequence[Read], notes: list[str]) -> list[Params]:
    """Each extent of each port that varies, as `<port>_<axis>`, without those that only repeat another."""
    origins: set[str] = set()
    found = [_extents(corpus, read, origins, notes) for read in reads]
    columns: dict[tuple[int, ...], str] = {}
    for name in found[0]:
        if all(name in extents for extents in found) and len(set(column := tuple(e[name] for e in found))) > 1:
            columns.setdefault(column, name)
    notes.append(f"the parameters are the extents of the ports, taken from {' and '.join(sorted(origins))}")
    return [{name: column[index] for column, name in columns.items()} for index in range(len(found))]


def _extents(corpus: Corpus, read: Read, origins: set[str], notes: list[str]) -> Params:
    if read.file is None:
        return {}
    source: File[Any] | None = read.file
    compiled = []
    if read.file.source_names:
        found = find_source(read.file, corpus.folder / read.case.path)
        source = read.file.store.file(found.path) if found else None
        compiled = [(p.name, p.tensor.shape) for ports in analysis_of(read.file).ports().values() for p in ports]
    shapes: Sequence[tuple[str, Sequence[int | None] | None]] = compiled
    depth = {}
    try:
        if source:
            stated = read_stated(source)
            shapes = [(port.name, port.shape) for ports in stated.functions.values() for port in ports]
            depth = {"depth": stated.depth}
            if _contradict(shapes, compiled):
                notes.append(f"the source of {read.case.name} does not match its program; `correlate` shows where")
    except E5Error as error:
        notes.append(f"the source of {read.case.name} cannot be read, so its own ports stand in: {error}")
    origins.add("each case's source" if depth else "the compiled programs, for want of a source")
    extents: Params = {}
    for name, shape in shapes:
        for axis, extent in enumerate(shape or ()):
            if extent is not None:
                extents.setdefault(_identifier(f"{name.removesuffix('@output')}_{axis}", {}), extent)
    return extents | depth


Shapes = Sequence[tuple[str, Sequence[int | None] | None]]


def _contradict(stated: Shapes, compiled: Shapes) -> bool:
    ours = {name: shape or () for name, shape in compiled}
    return any(
        name in ours and extent not in (None, 1, *ours[name]) for name, shape in stated for extent in shape or ()
    )
