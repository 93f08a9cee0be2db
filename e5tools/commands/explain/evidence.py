"""Says whether a fit could be chance, which other formulas the cases leave open, and which case would settle it.

Millions of formulas are tried, and with few cases one of them will fit anything. So a law is claimed only if it
is shorter, by a margin, than a list of the values. Each bit of margin halves the odds that noise passes.
"""

from __future__ import annotations

import math
import random
from collections import Counter
from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from e5tools.commands.explain import simplicity
from e5tools.commands.explain.formula import CEIL, FLOOR, MAX, MIN, MOD, Array, Call, Formula, exact, number, of, total

_MAX_MARGIN = 16
# A formula longer than the usual layouts has many close variants, so it needs spare cases to stand out.
_SHORT, _BITS_PER_CASE, _MOST_BITS_PER_CASE = 12, 2.0, 7.0
# Rows are known to be padded to 64 bytes, so that form needs less evidence than its length asks for.
_PADDED_ROW = 4.0

_MAX_SHOWN = 4
_MAX_COMPARED, _FEW_VALUES = 24, 8
_ALONG, _SCATTERED = 200, 600

Point = tuple[int, ...]


def arrangement_bits(values: Sequence[object]) -> float:
    """The number of bits that it takes to say which case has which of these values."""
    ways = math.lgamma(len(values) + 1) - sum(math.lgamma(uses + 1) for uses in Counter(values).values())
    return ways / math.log(2)


def listing_bits(values: Sequence[int]) -> float:
    """The number of bits that it takes to list the values, if they are taken for evenly spread noise."""
    distinct = sorted(set(values))
    low, high = distinct[0], distinct[-1]
    step, unit = math.gcd(*(value - low for value in distinct)), math.gcd(*distinct)
    span = (high - low) // step
    distinct = distinct[:: -(-len(distinct) // 64)]  # 64 values take more bits than any formula.
    between = sum(math.log2((span - index) / index) for index in range(1, len(distinct) - 1))
    by_range = sum(map(simplicity.number_bits, (low, step, span))) + between
    one_by_one = simplicity.number_bits(unit) + sum(simplicity.number_bits(value // unit) + 1 for value in distinct)
    above = sum(simplicity.number_bits((value - low) // step) for value in distinct)
    from_least = simplicity.number_bits(low) + simplicity.number_bits(step) + above
    return min(by_range, one_by_one, from_least) + arrangement_bits(values) + math.log2(len(values) - 1)


def _settings(formula: Formula, columns: Array) -> list[int]:
    """The formula's value at each distinct setting of the parameters that it uses.

    Cases that differ only in other parameters count once, since they say nothing more about its form.
    """
    points = zip(*columns[sorted(formula.parameters())], strict=True)
    return list(dict(zip(points, formula.values(columns), strict=True)).values())


def support(formula: Formula, columns: Array) -> int:
    """The number of settings that agree with the formula, beyond those that were needed to fit it."""
    return max(len(_settings(formula, columns)) - formula.fitted(), 0)


def longest_supported(listing: float, cases: int) -> float:
    """Estimate the length of the longest formula that could be accepted for values that take `listing` bits to list."""
    return min(listing - _MAX_MARGIN + _PADDED_ROW, _SHORT + _MOST_BITS_PER_CASE * (cases - 3))


def is_supported(formula: Formula, columns: Array) -> bool:
    """Whether a formula that fits is so much shorter than a list of its values that it is unlikely to be chance."""
    bits = _bits(formula)
    # Many roundings split a few cases in two, so one of them may well match a column of two values.
    is_split = any(formula.calls()) and len(set(formula.values(columns))) == 2
    if _saving(formula, columns) < min(2 + bits / 2 + 2 * is_split, _MAX_MARGIN):
        return False
    if support(formula, columns) * _MOST_BITS_PER_CASE < bits - _SHORT:
        return False
    # In M*f(K) + N, the plain M and N explain much whatever f is, so f must be better than chance by itself. The same
    # goes for a sum without any one of its terms, or two terms could cover up one exception to a law.
    parts = formula.parts
    shorter = [Formula(parts[:index] + parts[index + 1 :]) for index in range(len(parts) if len(parts) > 2 else 0)]
    rests = [_without_plain(one) for one in (formula, *shorter)]
    return all(not rest.parts or _saving(rest, columns) >= 0 for rest in rests)


def _saving(formula: Formula, columns: Array) -> float:
    values = _settings(formula, columns)
    if len(set(values)) < 2:
        return -math.inf
    return listing_bits(values) - _bits(formula)


def _bits(formula: Formula) -> float:
    rows = [Call(CEIL, of(index), number(32)) for index in formula.parameters()]
    is_padded = any(own == 64 and item in rows for own, term in formula.parts for item in term)
    return simplicity.bits(formula) - _PADDED_ROW * is_padded


def _inside_calls(formula: Formula) -> set[int]:
    return {index for call in formula.calls() for index in of(call).parameters()}


def _without_plain(formula: Formula) -> Formula:
    parts = [(own, term) for own, term in formula.parts if any(of(*term).calls())]
    common = {item for item in formula.parameters() - _inside_calls(formula) if all(item in term for _, term in parts)}
    return total((own, tuple(item for item in term if item not in common)) for own, term in parts)


def doubts(formula: Formula, columns: Array, names: Sequence[str]) -> Iterator[str]:
    """The weaknesses of the cases as evidence for this formula, whether or not a rival was found."""
    inside = _inside_calls(formula)
    for index, column in enumerate(columns):
        distinct = set(column)
        if 1 < len(distinct) < _values_needed(formula, index):
            yield f"{names[index]} has only {len(distinct)} values"
        elif index in inside and all(value.bit_count() == 1 for value in distinct):
            yield f"{names[index]} has only powers of two"
    if support(formula, columns) * _BITS_PER_CASE < simplicity.bits(formula) - _SHORT:
        yield "the cases are few for so long a formula"
    for call in formula.calls():
        uses = Counter(of(call).values(columns))
        if len(uses) == 2 and min(uses.values()) == 1 and columns.shape[1] > 3:
            yield "a step in it rests on a single case"
        if call.op in (MIN, MAX):
            left, right = call.left.values(columns), call.right.values(columns)
            sides = left < right, left > right
            if min(len(set(zip(left[side], right[side], strict=True))) for side in sides) < 2:
                yield f"one side of its {call.op} rests on a single value"


def _values_needed(formula: Formula, parameter: int) -> int:
    """How many values a parameter needs. Two show whether a field changes with it, but not how."""
    if formula == of(*formula.parameters()) and len(formula.parameters()) == 1:
        return 3 if parameter in formula.parameters() else 0
    calls = [call for call in formula.calls() if parameter in of(call).parameters()]
    return 3 + len(calls)


class Tie(NamedTuple):
    """Two parameters that always moved together: in every case, the follower is `slope*leader + offset`."""

    leader: int
    follower: int
    slope: Fraction
    offset: Fraction

    def text(self, names: Sequence[str]) -> str:
        return f"{names[self.leader]} and {names[self.follower]} always moved together and cannot be told apart"


def find_ties(columns: Sequence[Sequence[int]]) -> list[Tie]:
    ties: dict[int, Tie] = {}
    for follower, column in enumerate(columns):
        for leader, leading in enumerate(columns[:follower]):
            other = next((case for case, value in enumerate(leading) if value != leading[0]), None)
            if leader in ties or other is None:
                continue
            rise, run = column[other] - column[0], leading[other] - leading[0]
            pairs = zip(leading, column, strict=True)
            if rise and all((y - column[0]) * run == (x - leading[0]) * rise for x, y in pairs):
                slope = Fraction(rise, run)
                ties[follower] = Tie(leader, follower, slope, column[0] - slope * leading[0])
                break
    return list(ties.values())


def _with_ties(ties: Sequence[Tie], point: Sequence[int]) -> tuple[int, ...] | None:
    """Set each follower from its leader. The result is None if a follower would not be an integer."""
    values = list(point)
    for tie in ties:
        value = tie.slope * values[tie.leader] + tie.offset
        if value.denominator != 1:
            return None
        values[tie.follower] = value.numerator
    return tuple(values)


class Rivals(NamedTuple):
    formulas: list[Formula]
    """Other formulas that fit. They differ from the law, and from each other, within the range swept."""
    point: Point | None
    """Parameters at which the first of those formulas differs from the law, with as many of the others as possible."""
    beyond: Formula | None
    """A formula that differs from the law only outside the range swept."""


def neighbours(formula: Formula, columns: Array) -> Iterator[Formula]:
    """The formulas that fit as well after one small change. These are rivals however long they are.

    A change rounds a parameter to a factor that all its values share, limits it by another parameter that it never
    exceeded, or moves a fitted constant.
    """
    values = formula.values(columns)
    for index in sorted(formula.parameters()):
        if (common := math.gcd(*columns[index])) > 1:
            yield _replaced(formula, index, of(Call(CEIL, of(index), number(common))).times(common))
        for other, column in enumerate(columns):
            for op, low, high in ((MIN, columns[index], column), (MAX, column, columns[index])):
                if other != index and all(a <= b for a, b in zip(low, high, strict=True)) and low.max() > high.min():
                    yield _replaced(formula, index, of(Call(op, *map(of, sorted((index, other))))))
    for call in formula.calls():
        for moves in _moved_constants(call, len(set(call.left.values(columns)))):
            changed = (_replaced(formula, call, of(moved)) for moved in moves)
            fitting = list(takewhile(lambda other: (other.values(columns) == values).all(), changed))
            # The nearest may differ on too few shapes to be noticed, so the farthest is offered too.
            yield from fitting[:1] + fitting[-1:]


def _moved_constants(call: Call, values: int) -> Iterator[Iterator[Call]]:
    """For each constant of a call and each direction, the call with that constant moved by 1, 2, 4 and so on.

    `values` is the number of distinct values that are rounded. If they are few, even a shift of zero is in doubt.
    """
    for sign in (1, -1) if call.op in (CEIL, FLOOR, MOD) else ():
        distances = [sign << power for power in range(24)]
        if call.left.constant or values < _FEW_VALUES:
            yield (call._replace(left=call.left.plus(by)) for by in distances)
        if call.right.constant.bit_count() > 2:
            yield (call._replace(right=call.right.plus(by)) for by in distances if call.right.constant + by > 1)


def _replaced(formula: Formula, old: int | Call, new: Formula) -> Formula:
    """Replace a factor wherever it occurs. `new` must be a single term with its coefficient."""
    ((scale, factors),) = new.parts
    parts = []
    for coefficient, term in formula.parts:
        product: list[int | Call] = []
        for item in term:
            if item == old:
                coefficient *= scale
                product += factors
            elif isinstance(item, Call):
                product.append(Call(item.op, _replaced(item.left, old, new), _replaced(item.right, old, new)))
            else:
                product.append(item)
        parts.append((coefficient, tuple(product)))
    return total(parts).plus(formula.constant)


class TrialShapes:
    """Shapes that the corpus lacks, on which formulas are compared."""

    def __init__(self, columns: Array, ties: Sequence[Tie]) -> None:
        rng, cases = random.Random(0), set(zip(*columns, strict=True))
        ranges = [(column.min(), column.max()) for column in columns]

        def draw(low: int, high: int) -> int:
            """Draw a value, with small ones more likely than they would be in an even draw."""
            return rng.randint(low, low + ((high - low) >> rng.choice((0, 0, 2, 4))))

        def usable(points: Sequence[Point]) -> Array:
            tied = dict.fromkeys(_with_ties(ties, point) for point in points)
            kept = [point for point in tied if point and point not in cases]
            return exact(kept).reshape(-1, len(columns)).T

        base = min(cases, key=lambda case: (sum(case), case))
        along = [
            (*base[:index], value, *base[index + 1 :])
            for index, (low, high) in enumerate(ranges)
            for value in range(low, min(high, low + _ALONG) + 1)
        ]
        scattered = [tuple(draw(*ends) for ends in ranges) for _ in range(_SCATTERED)]
        # Small shapes come first, since they compile fastest.
        self._within = usable(sorted(along + scattered, key=sum))
        wider = [(min(low, 1), 2 * abs(high)) for low, high in ranges]
        self._beyond = usable([tuple(draw(*ends) for ends in wider) for _ in range(_SCATTERED // 3)])

    def confirming(self, formula: Formula, columns: Array) -> Point | None:
        """Choose a shape of middling size for which the formula predicts a value that no case has.

        If there is none and the settings of its parameters are few, any new setting will do.
        """
        own, seen = sorted(formula.parameters()), set(formula.values(columns))
        settings = set(zip(*columns[own], strict=True))
        novel = [index for index, value in enumerate(formula.values(self._within)) if value not in seen]
        if not novel and len(settings) < _FEW_VALUES:
            novel = [index for index, point in enumerate(self._within[own].T) if tuple(point) not in settings]
        return tuple(self._within[:, novel[len(novel) // 2]]) if novel else None

    def rivals(self, law: Formula, others: Sequence[Formula]) -> Rivals:
        own = law.values(self._within)
        distinct, same = {tuple(own): law}, []
        for formula in others[:_MAX_COMPARED]:
            if distinct.setdefault(tuple(formula.values(self._within)), formula) is law:
                same.append(formula)
            if len(distinct) > _MAX_SHOWN:
                break
        if len(distinct) == 1:
            outside = law.values(self._beyond)
            return Rivals([], None, next((one for one in same if (one.values(self._beyond) != outside).any()), None))
        outcomes = exact(list(distinct))
        differs = outcomes[1:] != own
        score = differs[0] * differs.sum(axis=0)
        best = max(np.flatnonzero(score == score.max())[:_ALONG], key=lambda point: len(set(outcomes[:, point])))
        return Rivals(list(distinct.values())[1:], tuple(self._within[:, best]), None)
