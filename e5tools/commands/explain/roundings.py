"""Solves for a rounding or a remainder of a whole term or sum, with any divisor and any constant inside."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator
from itertools import combinations, permutations, product

import numpy as np

from e5tools.commands.explain import simplicity
from e5tools.commands.explain.formula import CEIL, FLOOR, MOD, Array, Call, Formula, number, of, total
from e5tools.commands.explain.terms import ROUND_NUMBERS, Target

_LEAST_BITS = simplicity.OPERATIONS[CEIL] + simplicity.divisor_bits(64)
_SCALES = sorted(range(1, 33), key=simplicity.scale_bits)
_MAX_SCREENED, _MAX_SOLVED, _MAX_DIVISORS = 150, 8, 3
_SUMMANDS, _MAX_WEIGHT = 18, 1024
_TERMS_DIVIDED = 400
_DIVIDEND_WEIGHTS = (1, 2), (1, 3), (1, 4), (2, 3)
_SMALL_WEIGHTS = {
    size: np.array([weights for weights in product(choices, repeat=size) if max(weights) > 0])
    for size, choices in {2: (-2, -1, *range(1, 9), 16), 3: (-1, 1, 2, 3, 4), 4: (1, 2)}.items()
}


def rounded_terms(target: Target) -> None:
    """Look for `a*ceil_div(s*term + t, d) + b`, or the same with `//`."""
    indexes = target.followed[target.followed < target.terms.within(target.budget - _LEAST_BITS)][:_MAX_SCREENED]
    if len(indexes):
        sampled = np.array([target.term_values(position, indexes) for position in target.sample]).T
        _solve(target, sampled, lambda row: of(*target.terms.term(indexes[row])))


def rounded_sums(target: Target) -> None:
    """Look for a rounded sum of two to four products. Least squares suggests the products and their weights."""
    basis = target.terms.monomial_values(_SUMMANDS)[:, target.cases]
    monomials = target.terms.monomials
    own = np.array([simplicity.term_bits(term) + simplicity.FURTHER_TERM for term in monomials[: len(basis)]])
    for size, small in _SMALL_WEIGHTS.items():
        pool = len(basis) if size < 4 else min(len(target.columns), 6)
        subsets = np.array(list(combinations(range(pool), size)), dtype=int).reshape(-1, size)
        subsets = subsets[own[subsets].sum(axis=1) - simplicity.FURTHER_TERM + _LEAST_BITS <= target.budget]
        # With so few cases, some weights would fit anything.
        if not len(subsets) or len(target.cases) < 2 * size + 1:
            return
        slopes, errors = _least_squares(basis[:, :96], target.levels[:96], subsets)
        # The error of a rounding is spread over one step, so a right subset has a small error.
        close = np.flatnonzero(errors <= min(0.5, 0.8 * target.levels[:96].std()))
        simplest = close[np.argsort(own[subsets[close]].sum(axis=1), kind="stable")[:5]]
        for row in dict.fromkeys([*simplest, *close[np.argsort(errors[close])[:2]]]):
            if own[subsets[row]].sum() - simplicity.FURTHER_TERM + _LEAST_BITS <= target.budget:
                guessed = np.rint(np.outer(ROUND_NUMBERS, slopes[row]))
                guessed = guessed[np.abs(guessed).max(axis=1) <= _MAX_WEIGHT].astype(int)
                _weighted(target, subsets[row], basis[subsets[row]], np.concatenate([small, guessed]))


def _least_squares(basis: Array, levels: Array, subsets: Array) -> tuple[Array, Array]:
    """Fit each subset of the rows of `basis`. Return the slopes, and the root mean square of the errors."""
    centred, wanted = basis - basis.mean(axis=1, keepdims=True), levels - levels.mean()
    norms = np.maximum(np.linalg.norm(centred, axis=1), 1e-9)
    unit = centred / norms[:, None]
    grams = (unit @ unit.T)[subsets[:, :, None], subsets[:, None, :]] + 1e-14 * np.eye(subsets.shape[1])
    slopes = np.linalg.solve(grams, (unit @ wanted)[subsets][..., None])[..., 0]
    errors = np.einsum("sk,skn->sn", slopes, unit[subsets]) - wanted
    return slopes / norms[subsets], np.sqrt((errors**2).mean(axis=1))


def _weighted(target: Target, subset: Array, basis: Array, weights: Array) -> None:
    weights = weights[(weights != 0).all(axis=1)]
    weights = weights // np.gcd.reduce(weights, axis=1, keepdims=True)
    weights = weights[target.near_line(np.arange(len(weights)), lambda at, rows: weights[rows] @ basis[:, at], 1)]
    rows = sorted(set(map(tuple, weights.tolist())), key=lambda row: (sum(map(simplicity.scale_bits, row)), row))
    if rows:
        terms = [target.terms.monomials[index] for index in subset]
        _solve(target, np.array(rows) @ basis[:, target.sample], lambda row: total(zip(rows[row], terms, strict=True)))


def _solve(target: Target, sampled: Array, inner_of: Callable[[int], Formula]) -> None:
    """Solve for the divisor. `sampled` has a row of values for each candidate dividend, the simplest first."""
    levels = target.levels[target.sample]
    signs = np.sign(sampled[:, 1] - sampled[:, 0])
    upper, lower = np.nonzero(levels[:, None] >= levels)
    rise, runs = levels[upper] - levels[lower], (sampled[:, upper] - sampled[:, lower]) * signs[:, None]
    # Between two cases, the rounded value rises by the run over the divisor, give or take less than one.
    least = np.maximum((runs / (rise + 1)).max(axis=1), 1)
    most = (runs[:, rise > 1] / (rise[rise > 1] - 1)).min(axis=1, initial=np.inf)
    most = np.minimum(most, 2 * np.abs(sampled).max(axis=1))
    possible = (least < most * (1 + 1e-12)) & (runs[:, rise == 1] > 0).all(axis=1)
    for row in np.flatnonzero(possible)[:_MAX_SOLVED]:
        inner = inner_of(row)
        needed = simplicity.argument_bits(inner) + _LEAST_BITS
        if needed > target.budget:
            return
        values, unit = inner.values(target.columns), int(signs[row]) * target.step
        floats, steps = values.astype(float), signs[row] * target.levels
        solved = 0
        for scale in _SCALES:
            if needed + simplicity.scale_bits(scale) > target.budget:
                break
            divisors = [d for d in _round_numbers(scale * least[row], scale * most[row]) if math.gcd(d, scale) == 1]
            # A few cases allow many fractions, so from here on only those that make an alignment are tried.
            if solved >= _MAX_DIVISORS:
                divisors = [d for d in divisors if unit % d == 0 and solved < 2 * _MAX_DIVISORS]
            if divisors:
                widths = np.ptp(np.outer(np.array(divisors, dtype=float), steps) - scale * floats, axis=1)
                fitting = [d for d, width in zip(divisors, widths, strict=True) if width < d]
                for divisor in sorted(fitting, key=simplicity.divisor_bits)[:_MAX_DIVISORS]:
                    if needed - 3 + simplicity.scale_bits(scale) + simplicity.divisor_bits(divisor) <= target.budget:
                        solved += 1
                        _offer_shifts(target, inner.times(scale), scale * values, divisor, unit)


def _round_numbers(above: float, below: float) -> list[int]:
    """All the integers between two bounds, or the roundest of them if they are many."""
    first, last = math.floor(above * (1 - 1e-12)) + 1, math.ceil(below * (1 + 1e-12)) - 1
    if last - first < 16:
        return list(range(first, last + 1))
    strides = 1 << (last - first).bit_length() - 3, 10 ** (len(str(last - first)) - 1)
    return sorted({value for stride in strides for value in range(-(-first // stride) * stride, last + 1, stride)})


def _offer_shifts(target: Target, inner: Formula, values: Array, divisor: int, unit: int) -> None:
    """Offer the shortest choices of constants. Multiples of the divisor can move between inside and outside."""
    gaps = target.values // unit * divisor - values
    least, most = gaps.max(), gaps.min() + divisor - 1
    options = []
    for op, bias in ((CEIL, divisor - 1), (FLOOR, 0)):
        for moved in {0, (most - bias) // divisor, (most - bias) // divisor + 1}:
            for shift in _roundest(least - bias - moved * divisor, most - bias - moved * divisor):
                constant = target.least % unit + moved * unit
                bits = simplicity.OPERATIONS[op] + simplicity.shift_bits(shift) + simplicity.constant_bits(constant)
                options.append((bits, op, shift, constant))
    for _, op, shift, constant in sorted(options)[:2]:
        target.offer(Formula(((unit, (Call(op, inner.plus(shift), number(divisor)),)),), constant))


def _roundest(least: int, most: int) -> Iterator[int]:
    if least <= 0 <= most:
        yield 0
    elif least <= most:
        near, far = sorted((abs(least), abs(most)))
        power = ((near - 1) ^ far).bit_length() - 1
        yield (far >> power << power) * (1 if least > 0 else -1)


def remainders(target: Target) -> None:
    """Look for `a*((x + t) % d) + b`. Between any two cases, `x` less the remainder differs by a multiple of `d`."""
    terms, top = target.terms, int(target.levels.max())
    if top >= 1 << 52:
        return
    basis = terms.argument_values[:, target.cases[target.sample]]
    weights = _dividends(len(basis), len(target.columns))
    indexes = np.arange(min(terms.within(target.budget - _LEAST_BITS), _TERMS_DIVIDED))
    others = np.array([target.term_values(position, indexes) for position in target.sample]).T
    sampled = np.concatenate([np.einsum("wa,an->wn", weights, basis), others]).clip(-(2.0**61), 2.0**61)
    gaps = sampled.astype(np.int64) - target.levels[target.sample].astype(np.int64)
    multiples = np.gcd.reduce(gaps - gaps[:, :1], axis=1)
    for row in np.flatnonzero(multiples > top)[: 3 * _MAX_SOLVED].tolist():
        if row < len(weights):
            scaled = (one.times(int(own)) for one, own in zip(terms.arguments, weights[row], strict=True) if own)
            inner = total(part for one in scaled for part in one.parts)
        else:
            inner = of(*terms.term(row - len(weights)))
        if simplicity.argument_bits(inner) + _LEAST_BITS <= target.budget:
            _offer_remainders(target, inner, int(multiples[row]), int(gaps[row, 0]))


@functools.cache
def _dividends(arguments: int, parameters: int) -> Array:
    """Rows of weights for `Terms.arguments`. Each makes a small multiple of one, or a sum of two parameters."""
    one = np.eye(arguments)[1:]
    multiples = [scale * one for scale in (1, -1, 2, 3, 4, 5, 7)]
    sums = [[a * one[i] + b * one[j]] for i, j in permutations(range(parameters), 2) for a, b in _DIVIDEND_WEIGHTS]
    return np.concatenate([*multiples, *sums])


def _offer_remainders(target: Target, inner: Formula, multiple: int, gap: int) -> None:
    """Offer remainders by the large divisors of `multiple`. `gap` is `inner` in the case with the least value."""
    top = int(target.levels.max())
    for divisor in (multiple // part for part in range(1, 9) if multiple % part == 0 and multiple // part > top):
        for least in {gap % divisor, target.least // target.step, 0}:
            if 0 <= least < divisor - top:
                for shift in {(least - gap) % divisor, -((gap - least) % divisor)}:
                    call = Call(MOD, inner.plus(shift), number(divisor))
                    target.offer(of(call).plus(-least).times(target.step).plus(target.least))
