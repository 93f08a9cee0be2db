"""The laws and the thresholds of some cases that share their parameters."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence

from e5tools.commands.explain.fit import Fit, Fitter
from e5tools.commands.explain.parameters import Params
from e5tools.commands.explain.result import Law, Threshold, Value, is_timing
from e5tools.commands.explain.samples import Sample
from e5tools.commands.explain.thresholds import find_steps
from e5tools.commands.explain.ties import find_ties
from e5tools.core.frozen import FrozenMap

_MAX_PARAMETERS = 12
# Each set of cases that have some field needs a search of its own, which takes time to set up.
_MAX_FITTERS = 16


class Solver:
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
        # A step stays one where a division happens to describe it: if that is in doubt, or the field counts things.
        formula, is_open = law.formula or "", bool(law.alternatives or law.note) or len(set(law.values)) == 2
        is_rounded = any(mark in formula for mark in ("(", "//", "%"))
        is_step = not formula or (is_rounded and (is_count or (is_open and "align(" not in formula)))
        if not is_step or is_timing(law.field, law.category) or not all(type(one) is int for one in law.values):
            return []
        return self._steps(law.field, law.values, exact=is_count)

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
        return [
            Threshold(field, "*".join(self.names[index] for index in step.quantity), *step[1:])
            for step in find_steps(values, self._columns, exact=exact)
        ]
