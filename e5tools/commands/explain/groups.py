"""Divides a corpus into groups of cases that have the same structure, and chooses the parameters of each group.

A law is first sought in all the cases. A field that has none there is tried in each series: the cases with the same
ports and the same word parameters, such as `target`. Within a series it is then tried for each set of operations and
element types. The parameters come from `corpus.json`, or else from the extents of each case's ports.
"""

from __future__ import annotations

import keyword
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from e5tools.commands.correlate import correlate_with
from e5tools.commands.correlate.stated import read_stated
from e5tools.commands.explain.cases import LoadedCase, LoadedCorpus
from e5tools.commands.explain.formula import FUNCTIONS
from e5tools.commands.explain.laws import Params, Solver
from e5tools.commands.explain.result import MEASUREMENT, Group, Law, Threshold, is_timing
from e5tools.core.errors import E5Error
from e5tools.core.text import count
from e5tools.models.sources import find_source

Traits = Mapping[str, str]
"""A description of a case. Each key is a respect in which cases may differ, and its value is text for a name."""
_MAX_GROUPS = 32


def _outline(read: LoadedCase) -> Traits:
    params = read.case.params
    labels = {f".{name}": f"{name}={value}" for name, value in params.items() if isinstance(value, str)}
    numbers = sorted(name for name, value in params.items() if type(value) is int)
    return {**labels, "ports": read.sample.outline, "parameters": f"over {', '.join(numbers) or 'no parameter'}"}


def _operations(read: LoadedCase) -> Traits:
    return {field: f"{field}={value}" for field, value in read.sample.structure.items()}


class Grouping:
    """Finds the laws and thresholds of a corpus, and divides it into groups where that gives more of them."""

    def __init__(self, corpus: LoadedCorpus) -> None:
        reads = self._reads = corpus.cases
        self._table, self._categories = corpus.table, corpus.sampler.categories
        self.notes: list[str] = []
        self.groups: list[Group] = []
        self.thresholds: list[Threshold] = []
        self.params: list[Params] = [{} for _ in reads]
        """For each case, the parameters that its formulas use."""
        everything = range(len(reads))
        series = self._split(everything, _outline)
        self._extents: dict[int, Params] = {}
        if not any(read.case.params for read in reads):
            remarks: dict[str, list[str]] = {}
            for name, cases in series.items() or [("", list(everything))]:
                found = _port_extents([reads[case] for case in cases], remarks.setdefault(name, []))
                self._extents.update(zip(cases, found, strict=True))
            for name, notes in remarks.items():
                self.notes += [n if all(n in own for own in remarks.values()) else f"in {name}: {n}" for n in notes]
        self.groups += [self._group(name, cases) for name, cases in series.items()]
        self.laws = self._explain(everything, None, self._table, series)
        settings = {setting for own in self.params for setting in own.items()}
        if len(settings) == len(dict(settings)):
            self.notes.append("no parameter varies, so no formula can be found")
        if self.groups:
            groups = count(len(self.groups), "group")
            self.notes.append(f"the cases differ in structure, so a field with no law in all is explained in {groups}")

    def _split(self, cases: Sequence[int], traits_of: Callable[[LoadedCase], Traits]) -> dict[str, list[int]]:
        """Group the cases by their traits, the largest group first. The result is empty if they are all alike.

        Each group is named by the traits in which it differs from the others.
        """
        traits = [traits_of(self._reads[case]) for case in cases]
        dividing: dict[tuple[int, ...], str] = {}
        for key in dict.fromkeys(key for own in traits for key in own):
            words = [own.get(key) for own in traits]
            distinct = len(set(words) - {None})
            # A word that is different in every case is a label, such as a comment.
            if distinct > 1 and (key == "ports" or distinct < len(cases)):
                numbers: dict[str | None, int] = {}
                dividing.setdefault(tuple(numbers.setdefault(word, len(numbers)) for word in words), key)
        keys = dividing.values()
        groups: dict[str, list[int]] = {}
        for case, own in zip(cases, traits, strict=True):
            groups.setdefault("; ".join(own[key] for key in keys if key in own) or "the rest", []).append(case)
        return dict(sorted(groups.items(), key=lambda item: -len(item[1]))) if len(groups) > 1 else {}

    def _group(self, name: str, cases: Sequence[int]) -> Group:
        return Group(name, tuple(self._reads[case].case.name for case in cases))

    def _solver(self, cases: Sequence[int], notes: list[str]) -> Solver:
        if self._extents:
            params = _distinct_extents([self._extents[case] for case in cases])
        else:
            params = _integer_parameters([self._reads[case].case.params for case in cases], notes)
        for case, own in zip(cases, params, strict=True):
            self.params[case] |= own
        solver = Solver(params)
        notes += solver.notes()
        return solver

    def _explain(
        self, cases: Sequence[int], name: str | None, fields: Iterable[str], series: Mapping[str, list[int]]
    ) -> list[Law]:
        """Explain the `fields` that vary in these cases, and try those that remain without a law in smaller groups."""
        notes: list[str] = []
        solver = self._solver(cases, notes)
        self.notes += [f"in {name}: {note}" if name else note for note in notes if note not in self.notes]
        columns = {field: tuple(self._table[field][case] for case in cases) for field in fields}
        laws = [
            solver.law(field, self._categories.get(field, MEASUREMENT), values)
            for field, values in columns.items()
            if len(set(values) - {None}) > 1
        ]
        steps = solver.structure([self._reads[case].sample for case in cases])
        steps += [step for law in laws for step in solver.thresholds(law)]
        known = {old.field for old in self.thresholds if old.group is None or f"{name}".startswith(f"{old.group}; ")}
        self.thresholds += [replace(step, group=name) for step in steps if step.field not in known]

        open_fields = [law.field for law in laws if not _is_settled(law)]
        parts = self._by_series(series, open_fields) if series else self._by_operations(cases, name, open_fields)
        solved = {law.field for law in parts if _is_settled(law)}
        own = [self._over_all_cases(law, cases, name) for law in laws if law.field not in solved]
        return own + [law for law in parts if law.field in solved]

    def _by_series(self, series: Mapping[str, list[int]], fields: Sequence[str]) -> list[Law]:
        several = [(name, cases) for name, cases in series.items() if len(cases) > 1]
        if len(several) > _MAX_GROUPS:
            self.notes.append(f"only the {_MAX_GROUPS} largest groups are explained")
        return [law for name, cases in several[:_MAX_GROUPS] for law in self._explain(cases, name, fields, {})]

    def _by_operations(self, cases: Sequence[int], name: str | None, fields: Sequence[str]) -> list[Law]:
        """Try the fields for each set of operations. Such a group is kept only if it gives a law."""
        laws = []
        for own, some in [*self._split(cases, _operations).items()][:_MAX_GROUPS] if fields else ():
            full = "; ".join(filter(None, (name, own)))
            notes, thresholds = len(self.notes), len(self.thresholds)
            found = self._explain(some, full, fields, {}) if len(some) > 2 else []
            if any(map(_is_settled, found)):
                self.groups.append(self._group(full, some))
                laws += found
            else:
                del self.notes[notes:], self.thresholds[thresholds:]
        return laws

    def _over_all_cases(self, law: Law, cases: Sequence[int], name: str | None) -> Law:
        values = dict(zip(cases, law.values, strict=True))
        return replace(law, values=tuple(map(values.get, range(len(self._reads)))), group=name)


def _is_settled(law: Law) -> bool:
    return bool(law.formula or law.where_present) or is_timing(law.field, law.category)


def _integer_parameters(given: Sequence[Mapping[str, object]], notes: list[str]) -> list[Params]:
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


def _port_extents(reads: Sequence[LoadedCase], notes: list[str]) -> list[Params]:
    """Make a parameter `<port>_<axis>` of each extent of each port.

    A source and its program may number the axes differently, so the extents come from the sources only if every case
    has a source that matches its program.
    """
    stated = [_stated(read, notes) for read in reads]
    if None not in stated:
        notes.append("the parameters are the extents of the ports, taken from each case's source")
        return [own or {} for own in stated]
    notes.append("the parameters are the extents of the ports, taken from the compiled programs for lack of a source")
    ports = (read.file.ports() if read.file and read.file.source_names else {} for read in reads)
    return [_extents_by_name((port.name, port.tensor.shape) for some in own.values() for port in some) for own in ports]


def _distinct_extents(found: Sequence[Params]) -> list[Params]:
    """Keep the extents that all these cases have and that vary, unless they only repeat another port's."""
    firsts: dict[tuple[int, ...], str] = {}
    kept = []
    for name in found[0]:
        if all(name in own for own in found) and len(set(column := tuple(own[name] for own in found))) > 1:
            port = name.rpartition("_")[0]
            kept += [name] if firsts.setdefault(column, port) == port else []
    return [{name: own[name] for name in kept} for own in found]


def _stated(read: LoadedCase, notes: list[str]) -> Params | None:
    source = read.file
    try:
        if source and source.source_names:
            found = find_source(source, read.path)
            if found and not correlate_with(source, found).ok:
                mismatch = "does not match its program, so it gives no parameters; `correlate` shows where"
                notes.append(f"the source of {read.case.name} {mismatch}")
                return None
            source = source.store.file(found.path) if found else None
        if source is None:
            return None
        stated = read_stated(source)
    except E5Error as error:
        notes.append(f"the source of {read.case.name} cannot be read, so the compiled ports are used: {error}")
        return None
    shapes = ((port.name, port.shape) for ports in stated.functions.values() for port in ports)
    return _extents_by_name(shapes) | {"depth": stated.depth}


def _extents_by_name(shapes: Iterable[tuple[str, Sequence[int | None] | None]]) -> Params:
    named: Params = {}
    for name, shape in shapes:
        for axis, extent in enumerate(shape or ()):
            if extent is not None:
                named.setdefault(_identifier(f"{name.removesuffix('@output')}_{axis}"), extent)
    return named
