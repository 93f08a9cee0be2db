"""One field's law: the simplest formula that fits, and all that speaks against it."""

from __future__ import annotations

import functools
import random
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from e5tools.commands.explain import evidence, simplicity
from e5tools.commands.explain.formula import exact
from e5tools.commands.explain.rivals import Point, Trials, neighbours
from e5tools.commands.explain.search import Search
from e5tools.commands.explain.spelling import spell
from e5tools.commands.explain.ties import find_ties, obeying

_MAX_BITS = 130
# A fit that is too weak to be a law is still named, if it is short, and hardly longer than a list of the values.
_NAMED_IF_WEAK, _LONGEST_NAMED = 2, 24


class Fit(NamedTuple):
    formula: str | None = None
    support: int = 0
    alternatives: tuple[str, ...] = ()
    next_case: Mapping[str, int] | None = None
    note: str | None = None


class Fitter:
    """Fits fields over one set of distinct cases."""

    def __init__(self, names: Sequence[str], points: Sequence[Point]) -> None:
        columns = dict(zip(names, zip(*points, strict=True), strict=True))
        # Formulas use the parameters that vary and repeat no other. They are put first.
        useful = {column: name for name, column in reversed(columns.items()) if len(set(column)) > 1}
        self._names = sorted(names, key=lambda name: name not in useful.values())
        self._useful = len(useful)
        # The search looks at the first cases before the rest, and in a grid those are much alike.
        self._order = random.Random(0).sample(range(len(points)), len(points))
        self._columns = exact([columns[name] for name in self._names])[:, self._order]
        self._ties = find_ties(self._columns.tolist())

    @functools.cached_property
    def _search(self) -> Search:
        return Search(self._columns[: self._useful])

    @functools.cached_property
    def _trials(self) -> Trials:
        return Trials(self._columns, functools.partial(obeying, self._ties))

    def _named(self, point: Point | None) -> dict[str, int] | None:
        return dict(zip(self._names, point, strict=True)) if point else None

    def fit(self, values: Sequence[int]) -> Fit:
        """`values` has one for each case, and they vary."""
        listing = evidence.listing_bits(values)
        named = min(listing + _NAMED_IF_WEAK, _LONGEST_NAMED) if len(values) > 2 else _LONGEST_NAMED
        room = max(named, min(evidence.longest_supported(listing, len(values)), _MAX_BITS))
        formulas = self._search.formulas(exact(values)[self._order], room)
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
        rivals = self._trials.rivals(law, others) if others else None
        doubts = list(evidence.doubts(law, self._columns[: self._useful], self._names))
        leaders = {tie.leader for tie in self._ties if {tie.leader, tie.follower} & law.parameters()}
        doubts += [tie.text(self._names) for tie in self._ties if tie.leader in leaders]
        if rivals and rivals.beyond:
            doubts.append(f"{spell(rivals.beyond, self._names)} fits too, and differs outside the range swept")
        return Fit(
            text,
            evidence.support(law, self._columns),
            tuple(spell(rival, self._names) for rival in rivals.formulas) if rivals else (),
            self._named(rivals.point) if rivals else None,
            "; ".join(dict.fromkeys(doubts)) or None,
        )
