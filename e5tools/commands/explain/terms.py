"""The terms that a law is looked for among: a multiplier times a call, such as `M` times `ceil_div(K, 32)`.

There are tens of thousands, so they are held as arrays, the simplest first, and one becomes a `Term` only when
it is picked. Their values are floats, which are good for ruling terms out. What is left is checked exactly.
"""

from __future__ import annotations

import bisect
import functools
import math
from collections.abc import Iterable, Iterator, Sequence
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
        """What a call may be applied to."""
        self.argument_values = np.array([self._floats(formula) for formula in self.arguments])
        self._list_calls()
        tiles = [
            (Call(CEIL, of(index), number(1 << power)),)
            for index in range(count)
            for power in range(1, 8)
            if 1 << power < self.floats[index].max()
        ]
        self._multipliers: list[Term] = [(), *self.monomials, *tiles]
        self._multiplier_values = np.array([self._floats(of(*term)) for term in self._multipliers])
        self._list_products()
        self._cached: dict[int, Array] = {}

    def within(self, bits: float) -> int:
        """How many of the terms are that simple."""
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

    def sketch(self, weights: Array, modulus: int, count: int) -> Array:
        """For each row of `weights`, which are for the first cases: the weighted sum of each of the first terms."""

        def residues(values: Array) -> Array:
            whole: Array = values.clip(-(2.0**62), 2.0**62).astype(np.int64)
            whole %= modulus
            return whole

        cases = weights.shape[1]
        calls = residues(np.array([self._calls_at(case) for case in range(cases)]).T.copy())
        sums = np.empty((len(weights), count), dtype=np.int64)
        for index, values in enumerate(residues(self._multiplier_values[:, :cases])):
            own = np.flatnonzero(self._multiplier[:count] == index)
            sums[:, own] = np.einsum("rn,tn->rt", weights * values % modulus, calls[self._call[own]])
        return sums % modulus

    def monomial_values(self, count: int) -> Array:
        return self._multiplier_values[1 : 1 + min(count, len(self.monomials))]

    @functools.cached_property
    def factors(self) -> Array:
        """The terms that are one parameter or one call."""
        is_parameter = (self._call == 0) & (self._multiplier <= len(self.columns))
        return np.flatnonzero(is_parameter | (self._multiplier == 0))

    def _floats(self, formula: Formula) -> Array:
        if any(formula.calls()):
            return formula.values(self.columns).astype(float)
        products = (own * self.floats[list(term)].prod(axis=0) for own, term in formula.parts)
        return sum(products, np.full(self.floats.shape[1], float(formula.constant)))

    def _list_calls(self) -> None:
        values = self.argument_values
        greatest = np.abs(values).max(axis=1)
        own_bits = [simplicity.argument_bits(formula) for formula in self.arguments]
        rows, bits = [], []
        for op, left, right, constants in self._families():
            scale, shift, factor = constants.rows.T
            if op not in (MIN, MAX):  # any greater divisor gives the same values
                wanted = factor * values[right].min() <= scale * greatest[left] + shift
            else:  # each side must be the lesser in some case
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
        """In the order of `_OPS`. Argument 0 is the number 1, and the parameters come next."""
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
        """Every call alone and every multiplier alone, and the simplest of their products."""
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

    def _calls_at(self, case: int) -> Array:
        if case not in self._cached:
            if len(self._cached) >= _MAX_CACHED_CASES:
                self._cached.popitem()
            self._cached[case] = self._call_values(case)
        return self._cached[case]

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
