"""Finds the law of each field in a group of cases, with all that casts doubt on it, and finds thresholds."""

from __future__ import annotations

import math
import random
from collections.abc import Hashable, Iterator, Mapping, Sequence
from itertools import combinations, pairwise
from typing import NamedTuple

from e5tools.commands.explain import evidence, simplicity
from e5tools.commands.explain.cases import Sample
from e5tools.commands.explain.evidence import Point, TrialShapes, find_ties, neighbours
from e5tools.commands.explain.formula import exact, spell
from e5tools.commands.explain.result import Law, Threshold, Value, is_timing
from e5tools.commands.explain.search import Search
from e5tools.core.frozen import FrozenMap

Params = dict[str, int]

_MAX_PARAMETERS = 12
_MAX_STEPS, _STEP_MARGIN = 3, 1.5
# Each set of cases that have some field needs a search of its own, which takes time to set up.
_MAX_FITTERS = 16

_MAX_BITS = 130
# A fit that is too weak to be a law is still named in a note, if it is short and hardly longer than a list of the
# values.
_NAMED_IF_WEAK, _LONGEST_NAMED = 2, 24


class Solver:
    """Finds laws and thresholds in a group of cases, given the parameters of each."""

    def __init__(self, params: Sequence[Params]) -> None:
        self._base = params[0]
        self._varying = [name for name in params[0] if len({case[name] for case in params}) > 1]
        self.names = self._varying[:_MAX_PARAMETERS]
        self._points = [tuple(case[name] for name in self.names) for case in params]
        self._columns = list(zip(*self._points, strict=True))
        self._fitters: dict[tuple[tuple[int, ...], ...], Fitter] = {}
        self._fits: dict[tuple[Value, ...], Fit] = {}

    def notes(self) -> Iterator[str]:
        if len(self._varying) > len(self.names):
            yield f"only the first {len(self.names)} of the {len(self._varying)} parameters that vary are used"
        yield from (tie.text(self.names) for tie in find_ties(self._columns))
        for name, column in zip(self.names, self._columns, strict=True):
            if len(set(column)) == 2:
                yield f"{name} has only 2 values, which is too few to show how a field follows it"

    def law(self, field: str, category: str, values: tuple[Value, ...]) -> Law:
        if is_timing(field, category):
            return Law(field, category, values, note="it is timed, so no exact law is sought")
        if values not in self._fits:
            self._fits[values] = self._fit(values)
        formula, support, alternatives, next_case, note = self._fits[values]
        proposal = FrozenMap({**self._base, **next_case}) if next_case else None
        if absent := values.count(None):
            note = "; ".join(filter(None, (f"{absent} of the cases do not have it", note)))
            return Law(field, category, values, None, support, alternatives, proposal, formula, note)
        return Law(field, category, values, formula, support, alternatives, proposal, None, note)

    def _fit(self, values: tuple[Value, ...]) -> Fit:
        by_point: dict[tuple[int, ...], int] = {}
        for point, value in zip(self._points, values, strict=True):
            if value is not None and value != int(value):
                return Fit(note="its values are not integers")
            if value is not None and by_point.setdefault(point, int(value)) != value:
                return Fit(note="cases with the same parameters have different values" if self.names else None)
        points = tuple(by_point)
        if points not in self._fitters:
            if len(self._fitters) >= _MAX_FITTERS and None in values:
                return Fit(note="no law was sought, since so many fields are absent from different cases")
            self._fitters[points] = Fitter(self.names, points)
        return self._fitters[points].fit(list(by_point.values()))

    def thresholds(self, law: Law) -> list[Threshold]:
        is_count = law.field.endswith("_count")
        # A step is reported even if a division describes it, when that formula is in doubt or the field is a count.
        formula, is_open = law.formula or "", bool(law.alternatives or law.note) or len(set(law.values)) == 2
        is_rounded = any(mark in formula for mark in ("(", "//", "%"))
        is_step = not formula or (is_rounded and (is_count or (is_open and "align(" not in formula)))
        if not is_step or is_timing(law.field, law.category) or not all(type(one) is int for one in law.values):
            return []
        return self._steps(law.field, law.values, exact=is_count)

    def structure(self, samples: Sequence[Sample]) -> list[Threshold]:
        """Find thresholds in a program's operations and element types, and in whether each section exists."""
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
        """Find a parameter, or a product of up to three, along which the values change in a few steps.

        `exact` values, such as which operations exist, cannot be noise, so any step in them is reported.
        """
        distinct = len(set(values))
        if not 1 < distinct <= _MAX_STEPS + 1:
            return []
        products = (term for size in (1, 2, 3) for term in combinations(range(len(self.names)), size))
        for tried, term in enumerate(products, 1):
            needed = math.log2(tried * math.factorial(distinct)) + _STEP_MARGIN
            if not exact and evidence.arrangement_bits(values) < needed:
                break
            quantities = (math.prod(point[index] for index in term) for point in self._points)
            at: dict[int, Hashable] = {}
            if all(at.setdefault(x, value) == value for x, value in zip(quantities, values, strict=True)):
                steps = [(low, high) for low, high in pairwise(sorted(at)) if at[low] != at[high]]
                if len(steps) == distinct - 1:
                    name = "*".join(self.names[index] for index in term)
                    return [Threshold(field, name, low, high, at[low], at[high]) for low, high in steps]
        return []


class Fit(NamedTuple):
    formula: str | None = None
    support: int = 0
    alternatives: tuple[str, ...] = ()
    next_case: Mapping[str, int] | None = None
    note: str | None = None


class Fitter:
    """Fits formulas to fields over one set of cases, no two of which have the same parameters."""

    def __init__(self, names: Sequence[str], points: Sequence[Point]) -> None:
        columns = dict(zip(names, zip(*points, strict=True), strict=True))
        # Formulas use only the parameters that vary and that equal no earlier one. These are put first.
        useful = {column: name for name, column in reversed(columns.items()) if len(set(column)) > 1}
        self._names = sorted(names, key=lambda name: name not in useful.values())
        self._useful = len(useful)
        # The search screens formulas on the first cases. Those of a grid are much alike, so they are shuffled.
        self._order = random.Random(0).sample(range(len(points)), len(points))
        self._columns = exact([columns[name] for name in self._names])[:, self._order]
        self._ties = find_ties(self._columns.tolist())
        self._search = Search(self._columns[: self._useful])
        self._trials = TrialShapes(self._columns, self._ties)

    def _named(self, point: Point | None) -> dict[str, int] | None:
        return dict(zip(self._names, point, strict=True)) if point else None

    def fit(self, values: Sequence[int]) -> Fit:
        """Find the simplest formula for `values`, which has one integer for each case and is not constant."""
        listing = evidence.listing_bits(values)
        named = min(listing + _NAMED_IF_WEAK, _LONGEST_NAMED) if len(values) > 2 else _LONGEST_NAMED
        budget = max(named, min(evidence.longest_supported(listing, len(values)), _MAX_BITS))
        formulas = self._search.formulas(exact(values)[self._order], budget)
        if not formulas:
            return Fit()
        law, *others = formulas
        text = spell(law, self._names)
        if not evidence.is_supported(law, self._columns):
            if simplicity.bits(law) > _LONGEST_NAMED:
                return Fit()
            test = self._named(self._trials.confirming(law, self._columns))
            return Fit(next_case=test, note=f"{text} fits, but with so few cases that could be chance")
        others = sorted(dict.fromkeys([*others, *neighbours(law, self._columns)]), key=simplicity.bits)
        rivals = self._trials.rivals(law, others)
        doubts = list(evidence.doubts(law, self._columns[: self._useful], self._names))
        leaders = {tie.leader for tie in self._ties if {tie.leader, tie.follower} & law.parameters()}
        doubts += [tie.text(self._names) for tie in self._ties if tie.leader in leaders]
        if rivals.beyond:
            doubts.append(f"{spell(rivals.beyond, self._names)} fits too, and differs outside the range swept")
        alternatives = tuple(spell(rival, self._names) for rival in rivals.formulas)
        note = "; ".join(dict.fromkeys(doubts)) or None
        return Fit(text, evidence.support(law, self._columns), alternatives, self._named(rivals.point), note)
