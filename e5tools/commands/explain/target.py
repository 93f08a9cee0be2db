"""The values that one search must fit, and how long a formula it may still offer."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import numpy as np

from e5tools.commands.explain import simplicity
from e5tools.commands.explain.formula import MAX, MIN, Array, Call, Formula, of
from e5tools.commands.explain.terms import Terms

_SAMPLE = 32
_MAX_KEPT = 12


class Target:
    def __init__(self, terms: Terms, cases: Array, values: Array, room: float) -> None:
        """`values` has an exact integer for each of `cases`, and they vary."""
        self.terms, self.cases, self.values = terms, cases, values
        self.room = room
        """In bits. Once a formula is found, it is what a rival of the simplest may take."""
        self.columns = terms.columns[:, cases]
        self.least: int = values.min()
        self.step = math.gcd(*(values - self.least))
        self.levels: Array = ((values - self.least) // self.step).astype(float)
        """The values as steps above the least."""
        self.found: dict[Formula, float] = {}
        self._refused: set[Formula] = set()

    def offer(self, formula: Formula) -> None:
        """Keep it, if it is simple enough and fits every case."""
        if formula in self.found or formula in self._refused:
            return
        bits = simplicity.bits(formula)
        if bits <= self.room and self._fits(formula) and not any(map(self._is_idle, formula.calls())):
            self.found[formula] = bits
            lengths = sorted(self.found.values())
            self.room = min([lengths[0] + simplicity.RIVAL_MARGIN, *lengths[_MAX_KEPT - 1 : _MAX_KEPT]])
        else:
            self._refused.add(formula)

    def _fits(self, formula: Formula) -> bool:
        batches = [slice(None)] if len(self.cases) <= 2 * _SAMPLE else [slice(_SAMPLE), slice(_SAMPLE, None)]
        return all((formula.values(self.columns[:, some]) == self.values[some]).all() for some in batches)

    def _is_idle(self, call: Call) -> bool:
        """Whether no case shows it at work. Any law could be padded with such calls."""
        if call.op in (MIN, MAX):
            gaps = call.left.values(self.columns) - call.right.values(self.columns)
            return bool(gaps.min() >= 0 or gaps.max() <= 0)
        return len(set(of(call).values(self.columns))) == 1

    def simplest(self) -> list[Formula]:
        return sorted((one for one, bits in self.found.items() if bits <= self.room), key=self.found.__getitem__)

    @functools.cached_property
    def sample(self) -> list[int]:
        """Positions of a few cases: the least value, the greatest, others that differ, and then any."""
        firsts = np.sort(np.unique(self.levels, return_index=True)[1])[: _SAMPLE // 2].tolist()
        ends = int(self.levels.argmin()), int(self.levels.argmax())
        return list(dict.fromkeys([*ends, *firsts, *range(min(len(self.cases), _SAMPLE))]))[:_SAMPLE]

    def term_values(self, position: int, indexes: Array) -> Array:
        return self.terms.at(int(self.cases[position]), indexes)

    @functools.cached_property
    def followed(self) -> Array:
        """The terms that the values follow as a rounding of them would, the simplest first."""
        return self.near_line(np.arange(self.terms.within(self.room)), self.term_values, 1)

    def near_line(self, kept: Array, values_at: Callable[[int, Array], Array], slack: float) -> Array:
        """Those of the quantities `kept` that the values follow in a straight line, give or take `slack` steps."""
        low, high, *others = self.sample
        top, start = self.levels[high], values_at(low, kept)
        run = values_at(high, kept) - start
        run[run == 0] = np.nan
        level, before = 0, np.zeros(len(kept))
        for position in others:
            if not len(kept):
                break
            share = (values_at(position, kept) - start) / run
            allowed = slack * np.maximum(np.maximum(share, 1 - share), 1) + top * 1e-11
            near = np.abs(share * top - self.levels[position]) <= allowed
            if self.levels[position] != level:
                near &= share > before if self.levels[position] > level else share < before
            level, near = self.levels[position], np.flatnonzero(near)
            kept, start, run, before = kept[near], start[near], run[near], share[near]
        return np.extract(~np.isnan(run), kept)
