"""The terms among which a law is sought, and the `Target` of one search.

A term is a multiplier times a call, such as `M` times `ceil_div(K, 32)`. There are tens of thousands, so they are held
as arrays, the simplest first, and one becomes a `Term` only when it is picked. Their values are floats, which are good
enough for ruling terms out. A formula that remains is then checked exactly.
"""

from __future__ import annotations

import bisect
import functools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import combinations, combinations_with_replacement, permutations
from typing import NamedTuple

import numpy as np

from e5tools.commands.explain import simplicity
from e5tools.commands.explain.formula import CEIL, FLOOR, MAX, MIN, MOD, Array, Call, Formula, Term, number, of, total

_MAX_PRODUCTS = 50_000
_MAX_CALLS = 16_000
_MAX_CACHED_CASES = 160
_OPS = (CEIL, FLOOR, MOD, MIN, MAX)
ROUND_NUMBERS = sorted(
    {base << power for base in (1, 3) for power in range(25)}
    | {base << power for base in (5, 7, 9) for power in range(8)}
    | {*range(2, 17), 30, 50, 60, 100, 200, 500, 1000, 10_000}
)[1:]

_SAMPLE = 32
_MAX_KEPT = 12


class _Constants(NamedTuple):
    """The numbers in `op(scale*left + shift, factor*right)`, for a family of calls."""

    rows: Array
    bits: Array


def _constants(triples: Iterable[tuple[int, int, int]], *, is_divisor: bool = True) -> _Constants:
    rows = list(triples)
    last = simplicity.divisor_bits if is_divisor else simplicity.scale_bits
    bits = [simplicity.scale_bits(a) + simplicity.shift_bits(b) + last(c) for a, b, c in rows]
    return _Constants(np.array(rows), np.array(bits))


_ROUND = _constants((1, 0, value) for value in ROUND_NUMBERS)
_DIVISORS = _constants((1, 0, value) for value in sorted({*range(2, 129), *range(136, 513, 8), *ROUND_NUMBERS}))
_LIMITS = _constants((1, 0, value) for value in sorted({*range(1, 513), *range(516, 1025, 4), *ROUND_NUMBERS}))
_SCALED = _constants(
    (scale, 0, value)
    for scale in (2, 3, 4, 5, 7, 9)
    for value in ROUND_NUMBERS
    if math.gcd(scale, value) == 1 and value > scale and (scale < 5 or value.bit_count() == 1)
)
_SHIFTED = _constants((1, shift, value) for value in (3, 4, 5, 6, 8, 16, 32, 64) for shift in range(1, value - 1))
_PLAIN = _constants([(1, 0, 1)], is_divisor=False)
_RATIOS = _constants(
    [(1, 0, 1), *(t for n in (2, 3, 4, 8, 16, 32, 64) for t in ((n, 0, 1), (1, 0, n)))], is_divisor=False
)


class Terms:
    def __init__(self, columns: Array) -> None:
        self.columns = columns
        self.floats = columns.astype(float)
        self.is_sparse = columns.shape[1] < 32 or min(len(set(column)) for column in columns) < 16
        count = len(columns)
        self.monomials = _monomials(count)
        """The products of parameters, the simplest first."""
        self.arguments = [number(1), *_arguments(count)]
        """The formulas to which a call may be applied."""
        self.argument_values = np.array([formula.values(columns) for formula in self.arguments], dtype=float)
        self._list_calls()
        tiles = [
            (Call(CEIL, of(index), number(1 << power)),)
            for index in range(count)
            for power in range(1, 8)
            if 1 << power < self.floats[index].max()
        ]
        self._multipliers: list[Term] = [(), *self.monomials, *tiles]
        self._multiplier_values = np.array([of(*term).values(columns) for term in self._multipliers], dtype=float)
        self._list_products()
        is_parameter = (self._call == 0) & (self._multiplier <= count)
        self.factors = np.flatnonzero(is_parameter | (self._multiplier == 0))
        """The terms that are one parameter or one call."""
        self._calls_at = functools.lru_cache(_MAX_CACHED_CASES)(self._call_values)

    def within(self, bits: float) -> int:
        """The number of terms that take at most this many bits."""
        return int(np.searchsorted(self.bits, bits, "right"))

    def term(self, index: int) -> Term:
        multiplier = self._multipliers[int(self._multiplier[index])]
        if not self._call[index]:
            return multiplier
        op, left, right, scale, shift, factor = self._calls[:, self._call[index] - 1].tolist()
        sides = self.arguments[left].times(scale).plus(shift), self.arguments[right].times(factor)
        return (*multiplier, Call(_OPS[op], *sides))

    def at(self, case: int, indexes: Array | slice) -> Array:
        """The values of those terms in one case."""
        calls: Array = self._calls_at(case).take(self._call[indexes])
        calls *= self._multiplier_values[:, case].take(self._multiplier[indexes])
        return calls

    def sketch(self, weights: Array, modulus: int) -> Array:
        """For each row of `weights` and each term, the weighted sum of the term's values in the first cases."""

        def residues(values: Array) -> Array:
            return values.clip(-(2.0**62), 2.0**62).astype(np.int64) % modulus

        cases = weights.shape[1]
        calls = residues(np.array([self._calls_at(case) for case in range(cases)]).T.copy())
        sums = np.empty((len(weights), len(self.bits)), dtype=np.int64)
        for index, values in enumerate(residues(self._multiplier_values[:, :cases])):
            own = np.flatnonzero(self._multiplier == index)
            sums[:, own] = np.einsum("rn,tn->rt", weights * values % modulus, calls[self._call[own]])
        return sums % modulus

    def monomial_values(self, count: int) -> Array:
        return self._multiplier_values[1 : 1 + min(count, len(self.monomials))]

    def _list_calls(self) -> None:
        values = self.argument_values
        greatest = np.abs(values).max(axis=1)
        own_bits = [simplicity.argument_bits(formula) for formula in self.arguments]
        rows, bits = [], []
        for op, left, right, constants in self._families():
            scale, shift, factor = constants.rows.T
            if op not in (MIN, MAX):  # Any greater divisor would give the same values.
                wanted = factor * values[right].min() <= scale * greatest[left] + shift
            else:  # Each side must be the lesser one in some case.
                ratios = values[left] / np.maximum(values[right], 1e-9)
                wanted = (scale * ratios.min() < factor) & (factor < scale * ratios.max())
            rows.append(np.array(np.broadcast_arrays(_OPS.index(op), left, right, scale, shift, factor))[:, wanted])
            fixed = simplicity.OPERATIONS[op] + own_bits[left] + (own_bits[right] if right else 0)
            bits.append(fixed + constants.bits[wanted])
        calls, call_bits = np.concatenate(rows, axis=1), np.concatenate(bits)
        kept = np.sort(np.argsort(call_bits, kind="stable")[:_MAX_CALLS])
        self._calls, self._call_bits = calls[:, kept], np.concatenate([[0], call_bits[kept]])
        self._numbers = self._calls[3:].astype(float)
        self._op_ends = np.searchsorted(self._calls[0], range(len(_OPS) + 1))

    def _families(self) -> Iterator[tuple[str, int, int, _Constants]]:
        """List the calls in the order of `_OPS`. Argument 0 is the number 1, and the parameters come next."""
        count = len(self.columns)
        used = [formula.parameters() for formula in self.arguments]
        for op in _OPS:
            is_limit = op in (MIN, MAX)
            for left in range(1, len(self.arguments)):
                is_parameter = left <= count
                yield op, left, 0, _ROUND if not is_parameter else _LIMITS if is_limit else _DIVISORS
                if op == CEIL or (is_parameter and not is_limit):
                    yield op, left, 0, _SCALED
                if is_parameter and op == CEIL:
                    yield op, left, 0, _SHIFTED
                for right in range(1, count + 1):
                    if right - 1 in used[left]:
                        continue
                    if is_limit and (left < right or not is_parameter):
                        yield op, left, right, _RATIOS
                    elif not is_limit and self.floats[right - 1].min() >= 1:
                        yield op, left, right, _PLAIN

    def _list_products(self) -> None:
        """List the terms: every call alone, every multiplier alone, and the simplest of their products."""
        order = np.argsort(self._call_bits, kind="stable")
        call_bits = self._call_bits[order]
        own = np.array([simplicity.term_bits(term) for term in self._multipliers])

        def counts(limit: float) -> Array:
            return np.asarray(np.searchsorted(call_bits, limit - own[1:], "right")).clip(1)

        limit = bisect.bisect(range(240), _MAX_PRODUCTS, key=lambda tenths: counts(tenths / 10).sum()) / 10
        calls = [order[1:], *(order[:count] for count in counts(limit))]
        call, multiplier = np.concatenate(calls), np.repeat(np.arange(len(calls)), [len(some) for some in calls])
        bits = self._call_bits[call] + own[multiplier]
        order = np.argsort(bits, kind="stable")
        self._call, self._multiplier, self.bits = call[order], multiplier[order], bits[order]

    def _call_values(self, case: int) -> Array:
        arguments, (scale, shift, factor) = self.argument_values[:, case], self._numbers
        left, right = arguments.take(self._calls[1]) * scale + shift, arguments.take(self._calls[2]) * factor
        ceil, floor, mod, least, most = (slice(*self._op_ends[op : op + 2]) for op in range(len(_OPS)))
        return np.concatenate(
            [
                [1.0],
                np.ceil(left[ceil] / right[ceil]),
                np.floor(left[floor] / right[floor]),
                left[mod] - np.floor(left[mod] / right[mod]) * right[mod],
                np.minimum(left[least], right[least]),
                np.maximum(left[most], right[most]),
            ]
        )


def _monomials(count: int) -> list[Term]:
    terms: list[Term] = [
        term
        for degree in range(1, (5 if count <= 6 else 3) + 1)
        for term in combinations_with_replacement(range(count), degree)
        if len(term) - len(set(term)) <= (2 if count <= 4 and degree <= 4 else 1)
    ]
    return sorted(terms, key=simplicity.term_bits)


def _arguments(count: int) -> Iterator[Formula]:
    def added(indexes: Sequence[int], weights: Sequence[int]) -> Formula:
        return total((weight, (index,)) for weight, index in zip(weights, indexes, strict=True))

    yield from map(of, range(count))
    yield from (of(*pair) for pair in combinations_with_replacement(range(count), 2))
    yield from (added(pair, (1, 1)) for pair in combinations(range(count), 2))
    if count <= 6:
        yield from (added(pair, (1, -1)) for pair in permutations(range(count), 2))
        yield from (of(*triple) for triple in combinations(range(count), 3))
        yield from (added(triple, (1, 1, 1)) for triple in combinations(range(count), 3))


class Target:
    """The values that one search must fit, and the formulas that have been found for them."""

    def __init__(self, terms: Terms, cases: Array, values: Array, budget: float) -> None:
        """`values` has an exact integer for each of `cases`, and is not constant."""
        self.terms, self.cases, self.values = terms, cases, values
        self.budget = budget
        """The greatest length, in bits, that a formula may have. It shrinks as simpler formulas are found."""
        self.columns = terms.columns[:, cases]
        self.least: int = values.min()
        self.step = math.gcd(*(values - self.least))
        self.levels: Array = ((values - self.least) // self.step).astype(float)
        """Each value as a number of steps above the least value."""
        self.found: dict[Formula, float] = {}
        self._refused: set[Formula] = set()
        ends = int(self.levels.argmin()), int(self.levels.argmax())
        distinct = np.sort(np.unique(self.levels, return_index=True)[1])[: _SAMPLE // 2].tolist()
        self.sample = list(dict.fromkeys([*ends, *distinct, *range(min(len(cases), _SAMPLE))]))[:_SAMPLE]
        """The positions of a few cases to screen terms on. Those with the least and the greatest value come first."""
        self.followed = self.near_line(np.arange(terms.within(budget)), self.term_values, 1)
        """The terms of which the values may be a rounding, the simplest first."""

    def offer(self, formula: Formula) -> None:
        """Keep the formula if it is simple enough and fits every case."""
        if formula in self.found or formula in self._refused:
            return
        bits = simplicity.bits(formula)
        if bits <= self.budget and self._fits(formula) and not any(map(self._is_idle, formula.calls())):
            self.found[formula] = bits
            lengths = sorted(self.found.values())
            self.budget = min([lengths[0] + simplicity.RIVAL_MARGIN, *lengths[_MAX_KEPT - 1 : _MAX_KEPT]])
        else:
            self._refused.add(formula)

    def _fits(self, formula: Formula) -> bool:
        batches = [slice(None)] if len(self.cases) <= 2 * _SAMPLE else [slice(_SAMPLE), slice(_SAMPLE, None)]
        return all((formula.values(self.columns[:, some]) == self.values[some]).all() for some in batches)

    def _is_idle(self, call: Call) -> bool:
        """Whether the call has no effect in any case. Any formula could be padded with such calls."""
        if call.op in (MIN, MAX):
            gaps = call.left.values(self.columns) - call.right.values(self.columns)
            return bool(gaps.min() >= 0 or gaps.max() <= 0)
        return len(set(of(call).values(self.columns))) == 1

    def simplest(self) -> list[Formula]:
        return sorted((one for one, bits in self.found.items() if bits <= self.budget), key=self.found.__getitem__)

    def term_values(self, position: int, indexes: Array) -> Array:
        return self.terms.at(int(self.cases[position]), indexes)

    def near_line(self, kept: Array, values_at: Callable[[int, Array], Array], slack: float) -> Array:
        """Keep the candidates of which the values are a linear function, give or take `slack` steps."""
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
