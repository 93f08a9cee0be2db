"""Finds the simplest exact formulas for a column of values. Each solver offers what it finds to the target."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from e5tools.commands.explain import simplicity
from e5tools.commands.explain.formula import MAX, MIN, Array, Call, Formula, Term, number, of, total
from e5tools.commands.explain.roundings import remainders, rounded_sums, rounded_terms
from e5tools.commands.explain.sums import Sums
from e5tools.commands.explain.terms import Target, Terms

_MAX_LINES = 100
_MAX_DEPTH = 3
_MAX_INNER = 4
_MANY_CASES, _LONG = 200, 45
_FACTORS, _FACTORS_SCREENED, _FACTORS_FOLLOWED = 1500, 8, 2


class Search:
    """Searches for formulas over one set of distinct cases, which must be in random order."""

    def __init__(self, columns: Array) -> None:
        self._terms = Terms(columns)
        self._sums = Sums(self._terms)
        self._all = np.arange(columns.shape[1])

    def formulas(self, values: Array, budget: float) -> list[Formula]:
        """Find the simplest formula of at most `budget` bits that fits, followed by those that are nearly as simple."""
        self._solved: dict[tuple[object, ...], list[Formula]] = {}
        return self._solve(self._all, values, budget, 0)

    def _solve(self, cases: Array, values: Array, budget: float, depth: int) -> list[Formula]:
        if budget < simplicity.PARAMETER or not len(values) or values.min() == values.max():
            return []
        key = (cases.tobytes(), *values)
        if key not in self._solved:
            target = Target(self._terms, cases, values, budget)
            solvers: list[Callable[[Target], None]] = [_lines, _polynomial, rounded_terms, remainders, rounded_sums]
            if depth < _MAX_DEPTH:
                solvers += [partial(self._limits, depth=depth), partial(self._multiples, depth=depth)]
            if len(cases) == len(self._all) and depth <= 1:
                solvers += [self._sums.pairs, self._sums.triples]
            for solver in solvers:
                solver(target)
                # With so many cases, no formula of another form will fit too.
                if target.found and len(cases) >= _MANY_CASES and not self._terms.is_sparse and target.budget < _LONG:
                    break
            self._solved[key] = target.simplest()
        return self._solved[key]

    def _limits(self, target: Target, depth: int) -> None:
        """Look for a `min` or a `max`: a bound that several cases reach, and a formula for the other cases."""
        for op, limit in _bounds(target):
            free = target.values != limit.values(target.columns)
            if 2 < free.sum() < len(free) - 1 and _is_plateau(target, free, limit):
                budget = target.budget - simplicity.OPERATIONS[op] - simplicity.PARAMETER
                for inner in self._solve(target.cases[free], target.values[free], budget, depth + 2)[:_MAX_INNER]:
                    target.offer(min(_capped(op, inner, limit), key=simplicity.bits))

    def _multiples(self, target: Target, depth: int) -> None:
        """Look for `factor*formula + constant`, with the factors that leave the least to explain."""
        options = []
        for factor in _possible_factors(target):
            column = of(*factor).values(target.columns)
            kept = column != 0
            for constant in _constants(column, target.values):
                rest = (target.values[kept] - constant) // column[kept]
                if len(rest) > 2 and (spread := rest.max() - rest.min()):
                    gain = math.log2(target.levels.max() * math.gcd(*(rest - rest[0])) / spread) * kept.sum()
                    bits = simplicity.bits(of(*factor).plus(constant))
                    if gain > bits:
                        options.append((bits - gain, bits, factor, constant, kept, rest))
        for _, bits, factor, constant, kept, rest in sorted(options, key=lambda one: one[0])[:_FACTORS_FOLLOWED]:
            for inner in self._solve(target.cases[kept], rest, target.budget - bits, depth + 1)[:_MAX_INNER]:
                target.offer(inner.times(1, factor).plus(constant))


def _lines(target: Target) -> None:
    """Look for `a*term + b`."""
    low, high = target.sample[:2]
    indexes = target.near_line(target.followed, target.term_values, 0)
    starts = target.term_values(low, indexes)
    slopes = float(target.values[high] - target.values[low]) / (target.term_values(high, indexes) - starts)
    whole = np.flatnonzero(np.abs(slopes - np.rint(slopes)) < 1e-6)[:_MAX_LINES]
    for index, offset in zip(indexes[whole], np.rint(slopes[whole]) * starts[whole], strict=True):
        constant = target.least - int(offset) if abs(offset) < 1 << 52 else 0
        if target.terms.bits[index] + simplicity.constant_bits(constant) > target.budget:
            continue
        term = of(*target.terms.term(index))
        start, end = term.values(target.columns[:, [low, high]])
        if start != end:
            slope = (target.values[high] - target.values[low]) // (end - start)
            target.offer(term.times(slope).plus(target.least - slope * start))


def _polynomial(target: Target) -> None:
    """Look for a sum of any number of plain products, if there are enough cases to solve for all of them."""
    count, levels = len(target.columns), target.levels[:96]
    for size in sorted({count, count * (count + 1) // 2, count * (count + 3) // 2, 18, 34}):
        basis = target.terms.monomial_values(size)[:, target.cases[:96]]
        if len(basis) + 2 > len(levels):
            return
        basis = basis - basis[:, :1]
        norms = np.maximum(np.abs(basis).max(axis=1), 1)
        slopes = np.linalg.lstsq(basis.T / norms, levels - levels[0], rcond=None)[0] / norms * target.step
        if np.abs(slopes - np.rint(slopes)).max() < 1e-3:
            formula = total(zip(map(round, slopes.tolist()), target.terms.monomials, strict=False))
            target.offer(formula.plus(target.values[0] - formula.values(target.columns[:, :1])[0]))
            return


def _bounds(target: Target) -> Iterator[tuple[str, Formula]]:
    """The tightest bounds above and below the values that are a constant or a multiple of a parameter."""
    yield from ((MIN, number(target.values.max())), (MAX, number(target.least)))
    for index, column in enumerate(target.terms.floats[:, target.cases]):
        if column.min() > 0 and not target.found:
            ratios = (target.levels * target.step + target.least) / column
            for op, ratio in ((MIN, ratios.max()), (MAX, ratios.min())):
                if ratio > 0 and ratio.is_integer() and len(set(column[ratios == ratio])) > 2:
                    yield op, of(index).times(int(ratio))


def _is_plateau(target: Target, free: Array, limit: Formula) -> bool:
    """Whether more cases lie at the limit than the share that any one value would have without a cap."""
    return bool(limit.parts) or len(free) < 100 or (~free).sum() * len(set(target.levels[free])) > 1.2 * free.sum()


def _capped(op: str, inner: Formula, limit: Formula) -> Iterator[Formula]:
    """The two ways to write a capped formula. For example, `min(2*K + 8, 72)` is also `2*min(K, 32) + 8`."""
    yield of(Call(op, inner, limit))
    common = math.gcd(limit.constant - inner.constant, *(own for own, _ in inner.parts + limit.parts))
    if all(coefficient < 0 for coefficient, _ in inner.parts):
        common, op = -common, MAX if op == MIN else MIN
    left, right = (
        total((own // common, term) for own, term in (*side.parts, (side.constant - inner.constant, ())))
        for side in (inner, limit)
    )
    yield of(Call(op, left, right)).times(common).plus(inner.constant)


def _possible_factors(target: Target) -> list[Term]:
    """The factors worth trying: the parameters and, until a formula is found, the calls that pass a test.

    The test is that a common divisor of a factor in two cases divides the difference of their values.
    """
    parameters: list[Term] = [(index,) for index in range(len(target.columns))]
    if target.found or target.levels.max() >= 1 << 52:
        return parameters
    indexes, sample = target.terms.factors[len(parameters) : _FACTORS], target.sample[:24]
    factors = np.abs([target.term_values(position, indexes) for position in sample]).clip(0, 2.0**62).astype(np.int64)
    factors //= np.maximum(np.gcd.reduce(factors), 1)
    values = target.levels[sample].astype(np.int64)
    for case in range(1, len(sample)):
        common, gaps = np.gcd(factors[:case], factors[case]), (values[:case] - values[case])[:, None]
        kept = np.where(common == 0, gaps == 0, gaps % np.maximum(common, 1) == 0).all(axis=0)
        indexes, factors = indexes[kept], factors[:, kept]
        if not len(indexes):
            return parameters
    # Dividing by a true factor leaves values that are more alike.
    spreads = (np.log2(values + 1)[:, None] - np.log2(factors + 0.5)).var(axis=0)
    likeliest = np.argsort(target.terms.bits[indexes] + len(sample) * spreads)[:_FACTORS_SCREENED]
    return parameters + [target.terms.term(index) for index in indexes[likeliest]]


def _constants(factors: Array, values: Array) -> list[int]:
    """Find the constants whose subtraction leaves each value a multiple of its factor (Chinese remainder theorem)."""
    residue, modulus = 0, 1
    for factor, value in zip(map(abs, factors[:64]), values[:64], strict=True):
        if not factor or modulus >> 80:
            residue, modulus = (residue, modulus) if factor else (value, 0)
            break
        common = math.gcd(modulus, factor)
        if (value - residue) % common:
            return []
        more = factor // common
        residue += modulus * ((value - residue) // common * pow(modulus // common, -1, more) % more)
        modulus *= more
    zero = factors == 0
    return [
        constant
        for constant in {residue, residue - modulus if residue else 0}
        if abs(constant) <= abs(values[:64]).max()
        and (values[zero] == constant).all()
        and not ((values[~zero] - constant) % factors[~zero]).any()
    ]
