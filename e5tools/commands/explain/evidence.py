"""Whether a fit could be chance, and what the cases leave in doubt.

Millions of formulas are tried, and with few cases one of them will fit anything. So a law is claimed only if it
is shorter, by a margin, than a list of the values. Each bit of margin halves the odds that noise passes.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence

from e5tools.commands.explain import simplicity
from e5tools.commands.explain.formula import CEIL, MAX, MIN, Array, Call, Formula, number, of, total

_MAX_MARGIN = 16
# Past the length of the usual layouts, a formula has so many near relations that it needs spare cases to stand out.
_SHORT, _BITS_PER_CASE, _MOST_BITS_PER_CASE = 12, 2.0, 7.0
# Rows are known to be padded to 64 bytes, so that form needs less evidence than its length asks for.
_PADDED_ROW = 4.0


def arrangement_bits(values: Sequence[object]) -> float:
    """The bits that say which case has which of these values."""
    ways = math.lgamma(len(values) + 1) - sum(math.lgamma(uses + 1) for uses in Counter(values).values())
    return ways / math.log(2)


def listing_bits(values: Sequence[int]) -> float:
    """The bits that it takes to list values that vary, as noise on an even scale."""
    distinct = sorted(set(values))
    low, high = distinct[0], distinct[-1]
    step, unit = math.gcd(*(value - low for value in distinct)), math.gcd(*distinct)
    span = (high - low) // step
    distinct = distinct[:: -(-len(distinct) // 64)]  # these alone outweigh any formula
    between = sum(math.log2((span - index) / index) for index in range(1, len(distinct) - 1))
    by_range = sum(map(simplicity.number_bits, (low, step, span))) + between
    one_by_one = simplicity.number_bits(unit) + sum(simplicity.number_bits(value // unit) + 1 for value in distinct)
    above = sum(simplicity.number_bits((value - low) // step) for value in distinct)
    from_least = simplicity.number_bits(low) + simplicity.number_bits(step) + above
    return min(by_range, one_by_one, from_least) + arrangement_bits(values) + math.log2(len(values) - 1)


def _settings(formula: Formula, columns: Array) -> list[int]:
    """Its value at each distinct setting of its own parameters. A case that differs only in another parameter
    says nothing of its form."""
    points = zip(*columns[sorted(formula.parameters())], strict=True)
    return list(dict(zip(points, formula.values(columns), strict=True)).values())


def support(formula: Formula, columns: Array) -> int:
    return max(len(_settings(formula, columns)) - formula.fitted(), 0)


def longest_supported(listing: float, cases: int) -> float:
    """About the bits of the longest formula that values with so long a list could support."""
    return min(listing - _MAX_MARGIN + _PADDED_ROW, _SHORT + _MOST_BITS_PER_CASE * (cases - 3))


def is_supported(formula: Formula, columns: Array) -> bool:
    bits = _bits(formula)
    # Many roundings split a few cases in two, so one of them may well match a column of two values.
    is_split = any(formula.calls()) and len(set(formula.values(columns))) == 2
    if _saving(formula, columns) < min(2 + bits / 2 + 2 * is_split, _MAX_MARGIN):
        return False
    if support(formula, columns) * _MOST_BITS_PER_CASE < bits - _SHORT:
        return False
    # In M*f(K) + N, the plain M and N explain much whatever f is. So f must be more than chance by itself.
    # So must what is left of a sum without any one term, or two terms could patch a law's one exception.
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
    """What the cases cannot show, whichever rivals were found."""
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
    """Two values show that a field changes, or that it does not, but not how."""
    if formula == of(*formula.parameters()) and len(formula.parameters()) == 1:
        return 3 if parameter in formula.parameters() else 0
    calls = [call for call in formula.calls() if parameter in of(call).parameters()]
    return 3 + len(calls)
