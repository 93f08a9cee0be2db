"""The cases of a corpus and their parameters: from `corpus.json`, or else from each case's source."""

from __future__ import annotations

import keyword
import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from e5tools.analysis.correlate import compiled_ports
from e5tools.analysis.correlate.stated import read_stated
from e5tools.analysis.laws.samples import Sample, Sampler
from e5tools.errors import E5Error
from e5tools.files import StrPath, is_folder
from e5tools.flatbuffer.schema import Schema
from e5tools.store.corpus import FILE_NAME, Case, Corpus, read_corpus
from e5tools.store.find import programs_under
from e5tools.store.loading import load, opened
from e5tools.store.sources import find_source

Params = dict[str, int]
_NO_PROGRAM = Sample({}, frozenset(), {}, False)
_MAX_PARAMETERS = 12


class Read(NamedTuple):
    case: Case
    sample: Sample
    file: str | None


def open_corpus(path: StrPath) -> Corpus:
    """A folder with no `corpus.json` has one case for each compiled program below it."""
    if not is_folder(path) or os.path.lexists(Path(path, FILE_NAME)):
        return read_corpus(path)
    folder = Path(path)
    by_top: dict[Path, list[tuple[Path, str]]] = {}
    for file, kind in programs_under(folder):
        by_top.setdefault(folder / file.relative_to(folder).parts[0], []).append((file, kind))
    cases = []
    for top, found in sorted(by_top.items()):
        mains = [file for file, kind in found if kind == found[0][1] and kind != "mil"]
        if top.is_dir() and len(mains) <= 1:
            mains = [top]
        cases += [Case(name := main.relative_to(folder).as_posix(), {}, name) for main in mains]
    if not cases:
        raise E5Error(f"expected a {FILE_NAME} or compiled programs in this folder", path=str(folder))
    return Corpus(folder, tuple(cases))


def read_case(corpus: Corpus, case: Case, sampler: Sampler) -> Read:
    if case.status != "ok":
        raise E5Error(f"it failed{': ' if case.message else ''}{case.message}")
    path = corpus.folder / case.path
    sample, file = _NO_PROGRAM, None
    # The in-memory backend leaves measurements and no compiled program.
    if not case.measurements or not is_folder(path) or any(kind != "mil" for _, kind in programs_under(path)):
        with opened(path) as found:
            sample, file = sampler.sample(found), found.path
    if case.measurements:
        sample = sample._replace(numbers=sample.numbers | dict(case.measurements))
    return Read(case, sample, file)


def lacking_parameters(reads: Sequence[Read]) -> list[list[str]]:
    """For each case, the integer parameters that it lacks and most cases have."""
    own = [{name for name, value in read.case.params.items() if type(value) is int} for read in reads]
    usual = [name for name, uses in Counter(name for names in own for name in names).items() if 2 * uses > len(reads)]
    return [sorted(name for name in usual if name not in names) for names in own]


def parameters(corpus: Corpus, reads: Sequence[Read], schema: Schema | None, notes: list[str]) -> list[Params]:
    """For each case, the integer parameters that every case has, under names that a formula can use."""
    if any(read.case.params for read in reads):
        given: list[Mapping[str, object]] = [read.case.params for read in reads]
    else:
        given = list(_derived(corpus, reads, schema, notes))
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


def _derived(corpus: Corpus, reads: Sequence[Read], schema: Schema | None, notes: list[str]) -> list[Params]:
    """Each extent of each port that varies, as `<port>_<axis>`, without those that only repeat another."""
    origins: set[str] = set()
    found = [_extents(corpus, read, schema, origins, notes) for read in reads]
    columns: dict[tuple[int, ...], str] = {}
    for name in found[0]:
        if all(name in extents for extents in found) and len(set(column := tuple(e[name] for e in found))) > 1:
            columns.setdefault(column, name)
    notes.append(f"the parameters are the extents of the ports, taken from {' and '.join(sorted(origins))}")
    return [{name: column[index] for column, name in columns.items()} for index in range(len(found))]


def _extents(corpus: Corpus, read: Read, schema: Schema | None, origins: set[str], notes: list[str]) -> Params:
    if read.file is None:
        return {}
    program = load(read.file, schema=schema)
    source: StrPath | None = read.file
    compiled = []
    if program.kind == "e5" or program.kind == "hwx":
        found = find_source(read.file, program.kind, program.source, corpus.folder / read.case.path)
        source = found.path if found else None
        compiled = [(port.name, port.tensor.shape) for _, ports in compiled_ports(program) for port in ports]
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
