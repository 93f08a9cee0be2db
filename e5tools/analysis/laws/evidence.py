"""Whether a fit could be chance.

Thousands of formulas are tried, and with few cases one of them will fit anything. So a law is claimed only
if the values hold more information, in bits, than it takes to pick that formula from those tried.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence

from e5tools.analysis.laws.formula import Formula, roundings

# Beyond the choice of the formula. Each bit halves the odds that values at the very edge pass by chance.
_MARGIN, _MARGIN_EXPECTED = 7, 4
_MOST_FOR_STEP = 3


def arrangement_bits(values: Sequence[object]) -> float:
    """The bits that say which case has which of these values."""
    ways = math.lgamma(len(values) + 1) - sum(math.lgamma(uses + 1) for uses in Counter(values).values())
    return ways / math.log(2)


def is_expected(formula: Formula) -> bool:
    """A form that layouts usually have: a line in one parameter, one parameter rounded, or a product aligned."""
    (coefficient, term), *others = formula.parts
    if others or len(term) != 1:
        return False
    factor = term[0]
    if isinstance(factor, int):
        return True
    is_bare = not any(roundings(factor.term)) and (factor.scale, factor.shift) == (1, 0)
    is_alignment = coefficient in (factor.divisor, 2 * factor.divisor, 4 * factor.divisor)
    is_simple = len(factor.term) == 1 and coefficient > 0 and coefficient.bit_count() == 1
    return is_bare and not formula.constant and (is_alignment or is_simple)


def supports(values: Sequence[int], formula: Formula, tried: int) -> bool:
    """`values` has one for each setting of the parameters that the formula uses: a case that differs only in
    another says nothing of its form. `tried` counts the formulas that were as simple or simpler."""
    expected = is_expected(formula)
    is_rounded = any(any(roundings(term)) for _, term in formula.parts)
    # An expected rounding has only powers of two to choose from, which is hardly fitting.
    spare = 0 if expected and is_rounded else 2 if is_rounded or len(formula.parts) > 1 else 1
    if len(values) < formula.constants + spare:
        return False
    return _bits(values, formula) >= math.log2(tried) + (_MARGIN_EXPECTED if expected else _MARGIN)


def _bits(values: Sequence[int], formula: Formula) -> float:
    low, high, distinct = min(values), max(values), len(set(values))
    step = math.gcd(*(value - low for value in values))
    each = math.log2((high - low) // step + 1)
    # A free coefficient and constant can place any two values, though not at an integer slope.
    bits = arrangement_bits(values) + (distinct - 1) * each - 1 - math.lgamma(distinct - 1) / math.log(2)
    coefficient, term = formula.parts[0]
    if not formula.constant:
        unit = math.gcd(*values)
        whole = sum(math.log2(abs(value) // unit + 1) for value in set(values))
        bits = max(bits + math.log2(max(-low, high) // step + 1), whole)
        if len(formula.parts) == len(term) == 1 and isinstance(term[0], int):
            # The parameter accounts for the values' common factor too, and equality is the first thing tried.
            bits += min(math.log2(max(unit / abs(coefficient), 1)), _MOST_FOR_STEP) + 2 * (coefficient == 1)
    # Noise in a layout is a multiple of 64 too, so beside a rounding a power of two counts only as its alignment.
    is_telling = all(coefficient % item.divisor == 0 for item in roundings(term))
    if is_telling and coefficient > 0 and coefficient.bit_count() == 1:
        bits += math.log2(coefficient + 1) - math.log2(coefficient.bit_length())
    bits -= (len(formula.parts) - 1) * 2 * each
    for item in (item for _, part in formula.parts for item in roundings(part)):
        bits -= math.log2(item.scale)
        bits -= math.log2(abs(item.shift) // (item.shift & -item.shift) + 1) + 4 if item.shift else 0
    return bits
