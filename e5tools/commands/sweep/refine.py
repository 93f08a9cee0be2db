"""`sweep --refine`: compiles more cases, until each field has one formula and each edge is exact.

A rival is another formula that fits the cases so far. An edge lies between two values of a parameter, where a field
jumps or where cases start to fail.
"""

from __future__ import annotations

import math
import random
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice, pairwise
from typing import NamedTuple

from e5tools.apple.source import TARGET, Params
from e5tools.commands.explain import Explanation, Law, Threshold, explain
from e5tools.commands.sweep.folder import CorpusFolder
from e5tools.commands.sweep.grid import Grid, case_name, parse_expression
from e5tools.commands.sweep.job import Job, check_space
from e5tools.commands.sweep.result import STATUS, Edge, Refinement, Sweep
from e5tools.core.errors import E5Error
from e5tools.core.frozen import FrozenMap

_TRIES = 256
"""How many points to consider, without compiling them, in search of one that the program and the ties allow."""
_FUNCTIONS: dict[str, Callable[..., int]] = {
    "align": lambda value, to: value + -value % to, "ceil_div": lambda value, by: -(-value // by),
    "min": min, "max": max,
}  # fmt: skip


class _Question(NamedTuple):
    next_case: Params | None
    """The case that would answer the question, or None if no further case can say more."""
    edge: Edge | None = None


def refine(job: Job, grid: Grid, budget: int, folder: CorpusFolder, sweep: Sweep) -> Sweep:
    """Add up to `budget` cases. Each round spends one on the rivals, one on a threshold and one on a failure."""
    added: list[Params] = []
    explanation, is_stale = _explain(folder), False
    while True:
        state = _State(job, grid, folder)
        laws, thresholds = (explanation.laws, explanation.thresholds) if explanation else ((), ())
        groups = {group.name: {*group.cases} for group in explanation.groups} if explanation else {}
        steps = [state.threshold(found, groups.get(found.group or "")) for found in thresholds]
        failures = state.failures()
        asked = {"to test a formula": state.against_rivals(laws), "to narrow a threshold": _narrowest(steps)}
        wanted = {**asked, "to narrow a failure": _narrowest(failures)}
        is_over = not any(wanted.values()) or len(added) >= budget
        if is_over and not is_stale:
            break
        for reason, point in wanted.items():
            for params in state.cases_at(point) if point else ():
                if len(added) < budget and not folder.listed(params):
                    check_space(folder.path, job.plan(folder, [params])[0])
                    job.add(folder, [params], f"refining: {case_name(params)}, {reason}")
                    added.append(params)
        # `explain` can take longer than a compile, and bisecting a failure does not need it.
        is_stale = not is_over and not any(asked.values())
        if not is_stale:
            explanation = _explain(folder)
    cases = tuple(case for params in added if (case := folder.listed(params)))
    edges = tuple(question.edge for question in (*steps, *failures) if question.edge)
    rivals = tuple(dict.fromkeys(law.field for law in laws if law.alternatives))
    refinement = Refinement(tuple(case.name for case in cases), any(wanted.values()), rivals, edges)
    return replace(sweep, cases=(*sweep.cases, *cases), refinement=refinement)


def _explain(folder: CorpusFolder) -> Explanation | None:
    return explain(folder.path) if any(case.status == "ok" for case in folder.cases) else None


def _narrowest(questions: Sequence[_Question]) -> Params | None:
    """Choose the narrowest edge, so that even a small budget makes some edges exact."""
    unsettled = [item for item in questions if item.next_case]
    widths = [item.edge.at - item.edge.below if item.edge else 0 for item in unsettled]
    return unsettled[widths.index(min(widths))].next_case if unsettled else None


def _from_middle(low: int, high: int) -> Iterator[int]:
    """The numbers between these two, those nearest to the middle first."""
    middle = (low + high) // 2
    around = (middle + (step + 1) // 2 * (1 if step % 2 else -1) for step in range(min(high - low, _TRIES)))
    return (value for value in around if low < value < high)


class _State:
    """Chooses what to compile next, given the corpus so far. A point has a value for each untied parameter."""

    def __init__(self, job: Job, grid: Grid, folder: CorpusFolder) -> None:
        self._job, self._grid, self._folder = job, grid, folder
        self._cases: list[tuple[Params, bool]] = []
        for case in folder.cases:
            point = {name: case.params.get(name, job.family.defaults[name]) for name in grid.axes}
            target = {TARGET: case.params.get(TARGET)} if job.targets else {}
            is_ours = all(type(value) is int for value in point.values()) and {*target.values()} <= {*job.targets}
            if is_ours and (params := self._completed({**point, **target})) and folder.listed(params) is case:
                self._cases.append((params, case.status == "ok"))
        ranges = {name: sorted({params[name] for params, _ in self._cases}) for name in grid.axes}
        self._ranges = {name: (values[0], values[-1]) for name, values in ranges.items() if len(values) > 1}

    def _completed(self, point: Params) -> Params | None:
        try:
            return {**point, **self._grid.complete(point)}
        except E5Error:
            return None

    def cases_at(self, point: Params) -> list[Params]:
        """The cases to compile for a point. If it names no target, there is one for every target."""
        numbers = self._grid.complete(point)
        is_named = self._job.targets and point.get(TARGET) in self._job.targets
        return [{**numbers, TARGET: point[TARGET]}] if is_named else self._job.for_targets([numbers])

    def _first_new(self, points: Iterable[Params], helps: Callable[[Params], bool] = bool) -> Params | None:
        for params in filter(None, map(self._completed, points)):
            cases = self.cases_at(params)
            if helps(params) and not all(map(self._folder.listed, cases)):
                try:
                    self._job.source(cases[0])
                except E5Error:  # The program refuses this point, as when groups do not divide the channels.
                    continue
                return params
        return None

    def against_rivals(self, laws: Sequence[Law]) -> Params | None:
        """The case that the most laws ask for."""
        asking = [law for law in laws if law.next_case and self._grid.axes.keys() <= law.next_case.keys()]
        votes = Counter(FrozenMap(law.next_case or {}) for law in asking)
        distinct = {
            (law.formula or law.where_present, law.alternatives, FrozenMap(law.next_case or {})): law for law in asking
        }
        for (_, _, proposal), law in sorted(distinct.items(), key=lambda item: -votes[item[0][2]]):
            if point := self._telling_apart(law, proposal):
                return point
        return None

    def _telling_apart(self, law: Law, proposal: Params) -> Params | None:
        """Take the case that `explain` proposes. If that is refused, find another at which the formulas differ."""
        if self._completed(proposal) == proposal and (point := self._first_new([proposal])):
            return point
        texts = (law.formula or law.where_present or "", *law.alternatives)
        formulas = [parse_expression(text, _FUNCTIONS) for text in texts]
        usable = [formula for formula in formulas if formula and set(formula.names) <= proposal.keys()]
        generator = random.Random(f"refine/{self._job.seed}")
        draws = ({name: generator.randint(*ends) for name, ends in self._ranges.items()} for _ in range(_TRIES))

        def differ(params: Params) -> bool:
            try:
                return len({formula.value(params) for formula in usable}) > 1
            except E5Error:
                return False

        return self._first_new(chain([proposal], ({**proposal, **draw} for draw in draws)), differ)

    def threshold(self, found: Threshold, group: set[str] | None) -> _Question:
        """Find a case that halves the gap of a threshold. `group` names the cases that show it; None means all."""
        names, middle = found.parameter.split("*"), (found.below + found.at) // 2

        def quantity(point: Params) -> int:
            params = self._completed(point) or {}
            return int(math.prod(params.get(name, 0) for name in names))

        own = [
            params
            for params, ok in self._cases
            if ok and (group is None or ((case := self._folder.listed(params)) and case.name in group))
        ]
        targets = {params[TARGET] for params in own} if self._job.targets and group else set()
        where = FrozenMap({TARGET: targets.pop()} if len(targets) == 1 else {})

        def points() -> Iterator[Params]:
            """Start at each case beside the threshold, and move along each axis until the quantity is halfway."""
            beside = (params for params in own if quantity(params) in (found.below, found.at))
            for params in islice(beside, 8):
                base = {**{name: params[name] for name in self._grid.axes}, **where}
                for axis, (low, high) in self._ranges.items():
                    along = range(low, high + 1)
                    at = low + bisect_left(along, middle, key=lambda value: quantity({**base, axis: value}))
                    reach = min(at - low, high - at, _TRIES // 2) + 2
                    yield from ({**base, axis: n} for n in _from_middle(at - reach, at + reach) if n in along)

        point = None
        if found.at - found.below > 1:
            point = self._first_new(points(), lambda params: found.below < quantity(params) < found.at)
        edge = Edge(found.field, found.parameter, found.below, found.at, found.before, found.after, where)
        return _Question(point, edge)

    def failures(self) -> list[_Question]:
        """Find a case between each good case and failed case that are neighbours along an axis."""
        edges: list[tuple[Params, Edge]] = []
        for axis in self._ranges:
            lines: dict[FrozenMap[str, object], list[tuple[Params, bool]]] = {}
            for params, ok in sorted(self._cases, key=lambda item: int(item[0][axis])):
                others = {name: params[name] for name in (*self._grid.axes, TARGET) if name != axis and name in params}
                lines.setdefault(FrozenMap(others), []).append((params, ok))
            for where, line in lines.items():
                shown = FrozenMap({name: value for name, value in where.items() if name in (*self._ranges, TARGET)})
                for (low, ok), (high, then_ok) in pairwise(line):
                    if ok != then_ok:
                        sides = ("ok", "failed") if ok else ("failed", "ok")
                        edges.append((low, Edge(STATUS, axis, low[axis], high[axis], *sides, shown)))
        exact = {(edge.parameter, n) for _, edge in edges if edge.at - edge.below == 1 for n in (edge.below, edge.at)}
        questions = []
        for base, edge in edges:
            # A limit is often the same at other values of the other parameters, so try the known limits first.
            likely = sorted(n for axis, n in exact if axis == edge.parameter and edge.below < n < edge.at)
            values = chain(likely[:1], _from_middle(edge.below, edge.at))
            questions.append(_Question(self._first_new({**base, edge.parameter: n} for n in values), edge))
        return questions or [_Question(self._first_new(self._bridges()))]

    def _bridges(self) -> Iterator[Params]:
        """Step from a failed case towards the nearest good one. In a sample, no two cases differ on one axis only."""
        failed = [params for params, ok in self._cases if not ok][-_TRIES // 8 :]
        pairs = (
            (bad, good, [axis for axis in self._ranges if bad[axis] != good[axis]])
            for bad in failed
            for good, ok in self._cases
            if ok and (not self._job.targets or bad[TARGET] == good[TARGET])
        )
        for bad, good, axes in sorted(pairs, key=lambda pair: len(pair[2]))[:_TRIES]:
            yield from ({**bad, axis: good[axis]} for axis in axes)
