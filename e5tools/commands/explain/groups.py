"""Explains a corpus whose cases may not all be of one series.

A law is first sought in all the cases. A field that has none there is tried in each group of one structure: by
ports and by parameters such as `target`, and within those by the kinds of operation and the element types.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

from e5tools.commands.explain import parameters
from e5tools.commands.explain.cases import Read
from e5tools.commands.explain.result import MEASUREMENT, Group, Law, Threshold, Value, is_timing
from e5tools.commands.explain.solver import Solver
from e5tools.core.text import count
from e5tools.models.corpus import Corpus

Traits = Mapping[str, str]
"""What a case is like, in words, by the respect in which it is so."""
_MAX_GROUPS = 32


def _outline(read: Read) -> Traits:
    params = read.case.params
    labels = {f".{name}": f"{name}={value}" for name, value in params.items() if isinstance(value, str)}
    numbers = sorted(name for name, value in params.items() if type(value) is int)
    return {**labels, "ports": read.sample.outline, "parameters": f"over {', '.join(numbers) or 'no parameter'}"}


def _operations(read: Read) -> Traits:
    return {field: f"{field}={value}" for field, value in read.sample.structure.items()}


class Grouping:
    def __init__(
        self,
        corpus: Corpus,
        reads: Sequence[Read],
        table: Mapping[str, tuple[Value, ...]],
        categories: Mapping[str, str],
    ) -> None:
        self._reads, self._table, self._categories = reads, table, categories
        self.notes: list[str] = []
        self.groups: list[Group] = []
        self.thresholds: list[Threshold] = []
        self.params: list[parameters.Params] = [{} for _ in reads]
        """For each case, those that its formulas use."""
        everything = range(len(reads))
        series = self._split(everything, _outline)
        self._extents: dict[int, parameters.Params] = {}
        if not any(read.case.params for read in reads):
            said: dict[str, list[str]] = {}
            for name, cases in series.items() or [("", list(everything))]:
                found = parameters.extents(corpus, [reads[case] for case in cases], said.setdefault(name, []))
                self._extents.update(zip(cases, found, strict=True))
            for name, notes in said.items():
                self.notes += [n if all(n in own for own in said.values()) else f"in {name}: {n}" for n in notes]
        self.groups += [self._group(name, cases) for name, cases in series.items()]
        self.laws = self._explain(everything, None, table, series)
        if not any(len(set(own)) > 1 for own in self._parameter_columns()):
            self.notes.append("no parameter varies, so no formula can be found")
        if self.groups:
            groups = count(len(self.groups), "group")
            self.notes.append(f"the cases differ in structure, so a field with no law in all is explained in {groups}")

    def _parameter_columns(self) -> Iterable[list[int]]:
        names = {name for own in self.params for name in own}
        return ([own[name] for own in self.params if name in own] for name in names)

    def _split(self, cases: Sequence[int], traits_of: Callable[[Read], Traits]) -> dict[str, list[int]]:
        """The largest group first, each named by how it differs from the others. Nothing if they are all alike."""
        traits = [traits_of(self._reads[case]) for case in cases]
        dividing: dict[tuple[int, ...], str] = {}
        for key in dict.fromkeys(key for own in traits for key in own):
            words = [own.get(key) for own in traits]
            distinct = len(set(words) - {None})
            # A word that is different in every case is a label, such as a comment.
            if distinct > 1 and (key == "ports" or distinct < len(cases)):
                numbers: dict[str | None, int] = {}
                dividing.setdefault(tuple(numbers.setdefault(word, len(numbers)) for word in words), key)
        telling = dividing.values()
        groups: dict[str, list[int]] = {}
        for case, own in zip(cases, traits, strict=True):
            groups.setdefault("; ".join(own[key] for key in telling if key in own) or "the rest", []).append(case)
        return dict(sorted(groups.items(), key=lambda item: -len(item[1]))) if len(groups) > 1 else {}

    def _group(self, name: str, cases: Sequence[int]) -> Group:
        return Group(name, tuple(self._reads[case].case.name for case in cases))

    def _solver(self, cases: Sequence[int], notes: list[str]) -> Solver:
        if self._extents:
            params = parameters.distinct_extents([self._extents[case] for case in cases])
        else:
            params = parameters.integers([self._reads[case].case.params for case in cases], notes)
        for case, own in zip(cases, params, strict=True):
            self.params[case] |= own
        solver = Solver(params)
        notes += solver.notes()
        return solver

    def _explain(
        self, cases: Sequence[int], name: str | None, fields: Iterable[str], series: Mapping[str, list[int]]
    ) -> list[Law]:
        """Those of the fields that vary in these cases, which are of one series unless `series` divides them."""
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
        known = {
            step.field for step in self.thresholds if step.group is None or f"{name}".startswith(f"{step.group}; ")
        }
        self.thresholds += [replace(step, group=name) for step in steps if step.field not in known]

        open_fields = [law.field for law in laws if not _is_settled(law)]
        parts = self._by_series(series, open_fields) if series else self._by_operations(cases, name, open_fields)
        solved = {law.field for law in parts if _is_settled(law)}
        own = [self._widened(law, cases, name) for law in laws if law.field not in solved]
        return own + [law for law in parts if law.field in solved]

    def _by_series(self, series: Mapping[str, list[int]], fields: Sequence[str]) -> list[Law]:
        several = [(name, cases) for name, cases in series.items() if len(cases) > 1]
        if len(several) > _MAX_GROUPS:
            self.notes.append(f"only the {_MAX_GROUPS} largest groups are explained")
        return [law for name, cases in several[:_MAX_GROUPS] for law in self._explain(cases, name, fields, {})]

    def _by_operations(self, cases: Sequence[int], name: str | None, fields: Sequence[str]) -> list[Law]:
        """These groups are named only where they give a law."""
        laws = []
        for own, some in [*self._split(cases, _operations).items()][:_MAX_GROUPS] if fields else ():
            full, said = "; ".join(filter(None, (name, own))), (len(self.notes), len(self.thresholds))
            found = self._explain(some, full, fields, {}) if len(some) > 2 else []
            if any(map(_is_settled, found)):
                self.groups.append(self._group(full, some))
                laws += found
            else:
                del self.notes[said[0] :], self.thresholds[said[1] :]
        return laws

    def _widened(self, law: Law, cases: Sequence[int], name: str | None) -> Law:
        if name is None:
            return law
        values = dict(zip(cases, law.values, strict=True))
        return replace(law, values=tuple(map(values.get, range(len(self._reads)))), group=name)


def _is_settled(law: Law) -> bool:
    return bool(law.formula or law.where_present) or is_timing(law.field, law.category)
