"""The parameters that formulas may use: from `corpus.json`, or else the extents of each case's ports."""

from __future__ import annotations

import keyword
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from e5tools.commands.correlate import correlate_with
from e5tools.commands.correlate.stated import read_stated
from e5tools.commands.explain.cases import Read
from e5tools.commands.explain.spelling import FUNCTIONS
from e5tools.core.errors import E5Error
from e5tools.kinds.file import File
from e5tools.models.corpus import Corpus
from e5tools.models.sources import find_source

Params = dict[str, int]


def integers(given: Sequence[Mapping[str, object]], notes: list[str]) -> list[Params]:
    """For each case, the integer parameters that every case has, under names that a formula can use."""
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
    return [{name: column[index] for name, column in kept.items()} for index in range(len(given))]


def _identifier(name: str, taken: Collection[str] = ()) -> str:
    usable = re.sub(r"\W", "_", name, flags=re.ASCII) if not name.isidentifier() else name
    usable = usable if usable.isidentifier() else f"_{usable}"
    while keyword.iskeyword(usable) or usable in FUNCTIONS or usable in taken:
        usable += "_"
    return usable


def extents(corpus: Corpus, reads: Sequence[Read], notes: list[str]) -> list[Params]:
    """Each extent of each port, as `<port>_<axis>`. A source and its program may number the axes differently, so
    they come from the sources only if every case has one that matches."""
    stated = [_stated(corpus, read, notes) for read in reads]
    if None not in stated:
        notes.append("the parameters are the extents of the ports, taken from each case's source")
        return [own or {} for own in stated]
    notes.append("the parameters are the extents of the ports, taken from the compiled programs, for want of a source")
    return [_compiled(read.file) if read.file and read.file.source_names else {} for read in reads]


def distinct_extents(found: Sequence[Params]) -> list[Params]:
    """Those that all these cases have and that vary, without those that only repeat another port's."""
    firsts: dict[tuple[int, ...], str] = {}
    kept = []
    for name in found[0]:
        if all(name in own for own in found) and len(set(column := tuple(own[name] for own in found))) > 1:
            port = name.rpartition("_")[0]
            kept += [name] if firsts.setdefault(column, port) == port else []
    return [{name: own[name] for name in kept} for own in found]


def _stated(corpus: Corpus, read: Read, notes: list[str]) -> Params | None:
    source = read.file
    try:
        if source and source.source_names:
            found = find_source(source, corpus.folder / read.case.path)
            if found and not correlate_with(source, found).ok:
                mismatch = "does not match its program, so it gives no parameters; `correlate` shows where"
                notes.append(f"the source of {read.case.name} {mismatch}")
                return None
            source = source.store.file(found.path) if found else None
        if source is None:
            return None
        stated = read_stated(source)
    except E5Error as error:
        notes.append(f"the source of {read.case.name} cannot be read, so its own ports stand in: {error}")
        return None
    shapes = ((port.name, port.shape) for ports in stated.functions.values() for port in ports)
    return _named(shapes) | {"depth": stated.depth}


def _compiled(file: File[Any]) -> Params:
    return _named((port.name, port.tensor.shape) for ports in file.ports().values() for port in ports)


def _named(shapes: Iterable[tuple[str, Sequence[int | None] | None]]) -> Params:
    named: Params = {}
    for name, shape in shapes:
        for axis, extent in enumerate(shape or ()):
            if extent is not None:
                named.setdefault(_identifier(f"{name.removesuffix('@output')}_{axis}"), extent)
    return named
