"""`explain`: for each numeric field that varies in a corpus, the simplest exact formula over its parameters.

cases.py       the cases and their parameters      samples.py     the numbers in each case
terms.py       what is tried                       fit.py         the search
evidence.py    whether a fit could be chance       rivals.py      how to tell two fits apart
thresholds.py  steps                               formula.py     formulas and their spelling
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass

from e5tools.analysis.facts import ambiguous_slots
from e5tools.analysis.laws import cases
from e5tools.analysis.laws.fit import Fitter
from e5tools.analysis.laws.rivals import tell_apart, trial_points
from e5tools.analysis.laws.samples import Sample, Sampler
from e5tools.analysis.laws.thresholds import find_steps
from e5tools.errors import E5Error
from e5tools.files import StrPath
from e5tools.frozen import FrozenMap
from e5tools.store.corpus import FILE_NAME, Corpus
from e5tools.store.loading import SchemaSource, Store

__all__ = ["Explanation", "Law", "Threshold", "explain", "explain_in"]

Value = int | float | None
# FlatBuffers leaves a zero out, an HWX's unknown words are named only if they are not zero, and so are counts.
_ZERO_IF_ABSENT = re.compile(r"\.(slot_[0-9]+|word_0x\w+|\w+_count)$")
_SHOWN_RIVALS = 4
_MAX_FITTERS = 16


@dataclass(frozen=True)
class ExplainedCase:
    name: str
    params: Mapping[str, object]
    synthetic: bool


@dataclass(frozen=True)
class SkippedCase:
    name: str
    reason: str


@dataclass(frozen=True)
class Law:
    field: str
    category: str
    values: tuple[Value, ...]
    """One for each case; None where it does not have the field."""
    formula: str | None = None
    support: int = 0
    """How many cases agree with the formula beyond those needed to fit it."""
    alternatives: tuple[str, ...] = ()
    """Other formulas that fit every case too."""
    next_case: Mapping[str, int] | None = None
    """Parameters for which the formula and its alternatives disagree."""
    where_present: str | None = None
    """For a field that some cases lack: its formula in the others."""
    note: str | None = None


@dataclass(frozen=True)
class Threshold:
    field: str
    parameter: str
    """A parameter, or a product of them."""
    below: int
    """The greatest value before the change, as `at` is the least after it."""
    at: int
    before: Hashable
    after: Hashable


@dataclass(frozen=True)
class Explanation:
    path: str
    synthetic: bool
    """Whether any case carries our writer's mark. Its laws are then ours, not Apple's."""
    cases: tuple[ExplainedCase, ...]
    skipped: tuple[SkippedCase, ...]
    laws: tuple[Law, ...]
    thresholds: tuple[Threshold, ...]
    notes: tuple[str, ...]


def explain(
    corpus: StrPath, *, schema: SchemaSource = None, progress: Callable[[int, int | None], None] | None = None
) -> Explanation:
    """`corpus` is a `corpus.json` or a folder. `progress` is called with the cases read and their number."""
    with Store(schema) as store:
        return explain_in(store, corpus, progress)


def explain_in(store: Store, corpus: StrPath, progress: Callable[[int, int | None], None] | None = None) -> Explanation:
    listed, sampler = cases.open_corpus(store, corpus), Sampler()
    reads, skipped = _read(store, listed, sampler, progress)
    if numbers := ambiguous_slots(sampler.guesses):
        sampler = Sampler(numbers)
        reads, skipped = _read(store, listed, sampler, progress)
    if not reads:
        first = f"; {skipped[0].name}: {skipped[0].reason}" if skipped else ""
        raise E5Error(f"none of its {len(listed.cases)} cases can be read{first}", path=os.fspath(corpus))
    places = [listed.folder / case.path for case in listed.cases if case.status == "ok"]
    walked = places if (listed.folder / FILE_NAME).exists() else [listed.folder]
    notes = [warning for place in walked for warning in store.passed_over(place)]
    params = cases.parameters(listed, reads, notes)
    solver = _Solver(params, cases.varying(params, notes))
    if not solver.names:
        notes.append("no parameter varies, so no formula can be found")
    samples = [read.sample for read in reads]
    laws, thresholds = solver.solve(_columns(samples, sampler), sampler.categories)
    explained = tuple(
        ExplainedCase(read.case.name, FrozenMap({**read.case.params, **own}), read.sample.synthetic)
        for read, own in zip(reads, params, strict=True)
    )
    synthetic = any(case.synthetic for case in explained)
    thresholds = solver.structure(samples) + thresholds
    return Explanation(os.fspath(corpus), synthetic, explained, tuple(skipped), laws, tuple(thresholds), tuple(notes))


def _read(
    store: Store, corpus: Corpus, sampler: Sampler, progress: Callable[[int, int | None], None] | None
) -> tuple[list[cases.Read], list[SkippedCase]]:
    reads, skipped = [], []
    for done, case in enumerate(corpus.cases, 1):
        try:
            reads.append(cases.read_case(store, corpus, case, sampler))
        except E5Error as error:
            skipped.append(SkippedCase(case.name, str(error)))
        if progress:
            progress(done, len(corpus.cases))
    pairs = list(zip(reads, cases.lacking_parameters(reads), strict=True))
    skipped += [SkippedCase(read.case.name, f"it has no integer {', '.join(names)}") for read, names in pairs if names]
    return [read for read, names in pairs if not names], skipped


def _columns(samples: Sequence[Sample], sampler: Sampler) -> dict[str, tuple[Value, ...]]:
    fields: dict[str, object] = {}
    for sample in samples:
        fields.update(sample.numbers)
    columns = {}
    for field in fields:
        values: list[Value] = [sample.numbers.get(field) for sample in samples]
        if None in values and _ZERO_IF_ABSENT.search(field) and field.count(".slot_") <= 1:
            owner = sampler.owners.get(field)
            absent = [owner in sample.entities and field not in sample.entities for sample in samples]
            values = [0 if value is None and zero else value for value, zero in zip(values, absent, strict=True)]
        if len(set(values) - {None}) > 1:
            columns[field] = tuple(values)
    return columns


class _Solver:
    def __init__(self, params: Sequence[cases.Params], names: list[str]) -> None:
        self.names = names
        self._base = params[0]
        self._points = [tuple(case[name] for name in names) for case in params]
        self._columns = list(zip(*self._points, strict=True))
        self._fitters: dict[tuple[tuple[int, ...], ...], tuple[Fitter, list[tuple[int, ...]]]] = {}

    def solve(
        self, columns: dict[str, tuple[Value, ...]], categories: Mapping[str, str]
    ) -> tuple[tuple[Law, ...], list[Threshold]]:
        distinct = dict.fromkeys(columns.values())
        # Sums come second, since they draw on the terms found for other fields.
        first = {values: self._law(values, sums=False) for values in distinct}
        found = {values: law if law.formula else self._law(values, sums=True) for values, law in first.items()}
        laws, thresholds = [], []
        for field, values in columns.items():
            law = found[values]
            laws.append(Law(**{**vars(law), "field": field, "category": categories.get(field, "measurement")}))
            is_count = field.endswith("_count")
            # A count that steps is a change of structure, even where a rounding happens to describe it.
            is_step = law.formula is None or (is_count and "(" in law.formula)
            if is_step and all(isinstance(value, int) for value in values):
                thresholds += self._steps(field, values, exact=is_count)
        return tuple(laws), thresholds

    def structure(self, samples: Sequence[Sample]) -> list[Threshold]:
        """Steps in which operations and types a program has, and in whether each section or function exists."""
        thresholds = []
        for field in dict.fromkeys(field for sample in samples for field in sample.structure):
            values = [sample.structure.get(field) for sample in samples]
            thresholds += self._steps(field, values, exact=True) if None not in values else []
        sets = list(dict.fromkeys(sample.entities for sample in samples))
        for entity in sorted(frozenset.union(*sets) - frozenset.intersection(*sets)):
            if entity.startswith(("sections[", "segments[")):
                presence = ["present" if entity in sample.entities else "absent" for sample in samples]
                thresholds += self._steps(entity, presence, exact=True)
        return thresholds

    def _steps(self, field: str, values: Sequence[Hashable], *, exact: bool) -> list[Threshold]:
        steps = find_steps(values, self._columns, exact=exact) if self.names else []
        return [Threshold(field, step.quantity.text(self.names), *step[1:]) for step in steps]

    def _law(self, values: tuple[Value, ...], *, sums: bool) -> Law:
        def none(note: str | None) -> Law:
            return Law("", "", values, note=note)

        by_point: dict[tuple[int, ...], int] = {}
        for point, value in zip(self._points, values, strict=True):
            if isinstance(value, float):
                return none("its values are not integers")
            if value is not None and by_point.setdefault(point, value) != value:
                return none("cases with the same parameters have different values" if self.names else None)
        points, absent = tuple(by_point), values.count(None)
        lacking = f"{absent} of the cases do not have it" if absent else None
        if points not in self._fitters:
            if len(self._fitters) >= _MAX_FITTERS and absent:
                return none(lacking)
            columns = list(zip(*points, strict=True))
            self._fitters[points] = Fitter(columns), trial_points(columns)
        fitter, trials = self._fitters[points]
        fit = fitter.fit(tuple(by_point.values()), sums=sums)
        if not fit.formulas:
            return none(lacking)
        text = fit.formulas[0].text(self.names)
        if not fit.supported:
            return none(lacking or f"{text} fits, but with so few cases that could be chance")
        if absent:
            return Law("", "", values, support=fit.support, where_present=text, note=lacking)
        rivals, trial = tell_apart(fit.formulas, trials)
        others = tuple(rival.text(self.names) for rival in rivals[:_SHOWN_RIVALS])
        proposal = FrozenMap({**self._base, **dict(zip(self.names, trial, strict=True))}) if trial else None
        return Law("", "", values, text, fit.support, others, proposal)
