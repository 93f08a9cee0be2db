"""Finds the exact integer formulas that fit a column of values."""

from __future__ import annotations

import bisect
import math
import random
from collections.abc import Iterator, Sequence
from itertools import combinations, islice, pairwise
from typing import NamedTuple

from e5tools.analysis.laws.evidence import supports
from e5tools.analysis.laws.formula import (
    Columns,
    Formula,
    Rounded,
    Term,
    parameters_of,
    roundings,
    term_cost,
    term_values,
)
from e5tools.analysis.laws.terms import MAX_POWER, candidate_terms

# Candidates are tried on this many cases first, and only those that pass on all of them.
_PROBES = 32
_CONSTANT_COST = 3
# How much more complicated than the simplest law another may be, and still count as its rival.
_RIVAL_COST = 3
_MAX_RIVALS = 40
_SCALES = (1, 3, 5, 7, 9, 11, 13, 15)
_MAX_SUMMANDS = 60


class Fit(NamedTuple):
    formulas: tuple[Formula, ...]
    """All fit every case; the simplest is first."""
    supported: bool
    """Whether the first is more than chance."""
    support: int


def cost(formula: Formula) -> int:
    return sum(term_cost(term) for _, term in formula.parts) + _CONSTANT_COST * bool(formula.constant)


class Fitter:
    """Fits fields over one set of distinct cases."""

    def __init__(self, columns: Columns) -> None:
        self._columns = columns
        self._terms = candidate_terms(columns)
        self._costs = [term_cost(term) for term in self._terms]
        count = len(columns[0])
        self._probes = sorted(random.Random(0).sample(range(count), min(count, _PROBES)))
        self._probe_columns = [[column[case] for case in self._probes] for column in columns]
        self._on_probes: list[Sequence[int]] = []
        self._factors: dict[int | Rounded, Sequence[int]] = {}
        self._fits: dict[tuple[int, ...], Fit] = {}
        self._found: dict[Term, None] = {}

    def fit(self, values: tuple[int, ...], *, sums: bool = False) -> Fit:
        """`values` must vary. With `sums`, a field with no law of one term is tried as two, and as a multiple."""
        if values not in self._fits:
            self._fits[values] = self._judge(values, self._single(values))
        if sums and not self._fits[values].supported:
            attempt = self._judge(values, [*islice(self._sums(values), _MAX_RIVALS), *self._multiples(values)])
            self._fits[values] = attempt if attempt.supported else self._fits[values]
        return self._fits[values]

    def _judge(self, values: tuple[int, ...], formulas: list[Formula]) -> Fit:
        if not formulas:
            return Fit((), False, 0)
        formulas.sort(key=lambda formula: (cost(formula), _oddness(formula)))
        best = formulas[0]
        used = parameters_of(tuple(factor for _, term in best.parts for factor in term))
        settings = zip(*(self._columns[index] for index in sorted(used)), strict=True)
        own = list(dict(zip(settings, values, strict=True)).values())
        simpler = self._terms[: bisect.bisect_right(self._costs, max(term_cost(term) for _, term in best.parts))]
        # Repeated settings show which parameters matter, so terms over the others were never in the running.
        tried = max(sum(len(own) == len(values) or parameters_of(term) <= used for term in simpler), 1)
        if not all(term in simpler for _, term in best.parts):
            tried *= MAX_POWER // 2
        supported = supports(own, best, tried ** len(best.parts))
        if supported:
            self._found.update(dict.fromkeys(term for _, term in best.parts))
        rivals = tuple(formula for formula in formulas if cost(formula) <= cost(best) + _RIVAL_COST)
        return Fit(rivals, supported, max(len(own) - best.constants, 0))

    def _probe(self, index: int) -> Sequence[int]:
        while len(self._on_probes) <= index:
            product: Sequence[int] | None = None
            for factor in self._terms[len(self._on_probes)]:
                if factor not in self._factors:
                    self._factors[factor] = term_values((factor,), self._probe_columns)
                values = self._factors[factor]
                product = values if product is None else list(map(int.__mul__, product, values))
            self._on_probes.append(product or ())
        return self._on_probes[index]

    def _single(self, values: tuple[int, ...]) -> list[Formula]:
        sample = [values[case] for case in self._probes]
        if len(set(sample)) == 1:  # a rare value: bring one such case among the probes, for this field and all after
            self._add_probe(next(case for case, value in enumerate(values) if value != sample[0]))
            sample = [values[case] for case in self._probes]
        order = sorted(range(len(sample)), key=sample.__getitem__)
        steps = [(low, high) for low, high in pairwise(order) if sample[low] != sample[high]]
        search = _Search(values, sample, order[0], order[-1], self._columns)
        found: dict[Formula, None] = {}
        limit = math.inf
        for index, term in enumerate(self._terms):
            if self._costs[index] > limit or len(found) >= _MAX_RIVALS:
                break
            probe = self._probe(index)
            # Every form here rises or falls with its term, which rules out nearly all terms at once.
            if probe[order[-1]] == probe[order[0]]:
                continue
            rising = probe[order[-1]] > probe[order[0]]
            for low, high in steps:
                if probe[high] <= probe[low] if rising else probe[high] >= probe[low]:
                    break
            else:
                for formula in search.over(term, probe, limit - self._costs[index]):
                    found[formula] = None
                    limit = min(limit, cost(formula) + _RIVAL_COST)
        return list(found)

    def _add_probe(self, case: int) -> None:
        self._probes.append(case)
        self._probe_columns = [[column[case] for case in self._probes] for column in self._columns]
        self._on_probes.clear()
        self._factors.clear()

    def _multiples(self, values: tuple[int, ...]) -> list[Formula]:
        """Divide by the first parameter that divides every value, and fit what is left."""
        for index, column in enumerate(self._columns):
            if all(column) and max(column) > 1 and not any(map(int.__mod__, values, column)):
                rest = tuple(map(int.__floordiv__, values, column))
                inner = (self._single(rest) or self._multiples(rest)) if len(set(rest)) > 1 else []
                # The factor explains much by itself, so what is left must be more than chance on its own.
                return [formula.times(index) for formula in inner] if self._judge(rest, inner).supported else []
        return []

    def _sums(self, values: tuple[int, ...]) -> Iterator[Formula]:
        plain = (term for term in self._terms if term_cost(term) <= 8 and not any(roundings(term)))
        terms = list(dict.fromkeys([*self._found, *islice(plain, _MAX_SUMMANDS)]))[:_MAX_SUMMANDS]
        probes = {term: term_values(term, self._probe_columns) for term in terms}
        sample = [values[case] for case in self._probes]
        for first, second in combinations(terms, 2):
            if solved := _solve_pair(probes[first], probes[second], sample):
                formula = Formula(((solved[0], first), (solved[1], second)), solved[2])
                if tuple(formula.values(self._columns)) == values:
                    yield formula


def _oddness(formula: Formula) -> tuple[int, ...]:
    """Among laws of one cost: an alignment before a bare division, and a coarser rounding before a finer."""
    coefficient, term = formula.parts[0]
    divisors = math.prod(item.divisor for item in roundings(term))
    return coefficient % divisors != 0, -divisors


class _Search:
    """The forms that one field may have over one term."""

    def __init__(self, values: tuple[int, ...], sample: list[int], low: int, high: int, columns: Columns) -> None:
        self._values, self._sample, self._low, self._high, self._columns = values, sample, low, high, columns
        self._step = math.gcd(*(value - values[0] for value in values))
        # What a shifted rounding may be multiplied by, with the cost of that form: the step leaves a constant outside.
        self._units = {self._step: 6 + _CONSTANT_COST, math.gcd(*values): 6}

    def over(self, term: Term, probe: Sequence[int], room: float) -> Iterator[Formula]:
        if formula := self._affine(term, probe):
            yield formula
        if room < 3:
            return
        rise, run = self._sample[self._high] - self._sample[self._low], abs(probe[self._high] - probe[self._low])
        ends = probe[self._low], probe[self._high]
        greatest = max(map(abs, ends))
        for scale in _SCALES if room >= 7 else _SCALES[:1]:
            for divisor in (1 << power for power in range(1, min((scale * greatest).bit_length(), MAX_POWER) + 1)):
                span = abs(-scale * ends[1] // divisor - -scale * ends[0] // divisor)
                if span and rise % span == 0 and self._step % (rise // span) == 0:
                    rounded = [-(-scale * value // divisor) for value in probe]
                    if formula := self._affine((Rounded(term, divisor, scale),), rounded):
                        yield formula
                # The rounded value rises by the term's run over the divisor, give or take one.
                for unit, needed in self._units.items():
                    if room >= needed and abs(rise // unit * divisor - scale * run) < divisor:
                        yield from self._shifted(term, probe, divisor, scale, unit)

    def _affine(self, term: Term, probe: Sequence[int]) -> Formula | None:
        sample, low = self._sample, self._low
        coefficient, rest = divmod(sample[self._high] - sample[low], probe[self._high] - probe[low])
        constant = sample[low] - coefficient * probe[low]
        if rest or any(coefficient * x + constant != y for x, y in zip(probe, sample, strict=True)):
            return None
        return self._checked(Formula(((coefficient, term),), constant))

    def _shifted(self, term: Term, probe: Sequence[int], divisor: int, scale: int, unit: int) -> Iterator[Formula]:
        """`unit * ceil_div(scale * term + shift, divisor) + rest`, with the roundest shift that every case allows."""

        def slack(inner: Sequence[int], values: Sequence[int]) -> tuple[int, int]:
            gaps = [value // unit * divisor - scale * x for x, value in zip(inner, values, strict=True)]
            return max(gaps) - divisor + 1, min(gaps)

        least, most = slack(probe, self._sample)
        if least <= most:
            least, most = slack(term_values(term, self._columns), self._values)
        if least <= most and not least <= 0 <= most:
            near, far = sorted((abs(least), abs(most)))
            shift = next(far >> bit << bit for bit in range(far.bit_length(), -1, -1) if far >> bit << bit >= near)
            rounded = Rounded(term, divisor, scale, shift if least > 0 else -shift)
            if formula := self._checked(Formula(((unit, (rounded,)),), self._values[0] % unit)):
                yield formula

    def _checked(self, formula: Formula) -> Formula | None:
        return formula if tuple(formula.values(self._columns)) == self._values else None


def _solve_pair(first: Sequence[int], second: Sequence[int], values: Sequence[int]) -> tuple[int, int, int] | None:
    """Integers a, b and c, with neither a nor b zero, such that `a * first + b * second + c` gives `values`."""
    rows = [(x - first[0], y - second[0], z - values[0]) for x, y, z in zip(first[:12], second, values, strict=False)]
    for (x1, y1, z1), (x2, y2, z2) in combinations(rows[1:], 2):
        if determinant := x1 * y2 - x2 * y1:
            (a, left), (b, right) = divmod(z1 * y2 - z2 * y1, determinant), divmod(x1 * z2 - x2 * z1, determinant)
            c = values[0] - a * first[0] - b * second[0]
            fits = (
                not left
                and not right
                and all(a * x + b * y + c == z for x, y, z in zip(first, second, values, strict=True))
            )
            return (a, b, c) if fits and a and b else None
    return None
