"""Whether a fit could be chance.

Thousands of formulas are tried, and with few cases one of them will fit anything. So a law is claimed only
if the values hold more information, in bits, than it takes to pick that formula from those tried.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence

from e5tools.analysis.laws.formula import Formula, roundings, term_cost

# Beyond the choice of the formula. Each bit halves the odds that values at the very edge pass by chance.
_MARGIN, _MARGIN_PLAIN = 7, 4
_MOST_FOR_STEP = 3
_SIMPLE = 5
"""The cost of one rounded parameter. A rounding that is any more needs two spare cases."""


def arrangement_bits(values: Sequence[object]) -> float:
    """The bits that say which case has which of these values."""
    ways = math.lgamma(len(values) + 1) - sum(math.lgamma(uses + 1) for uses in Counter(values).values())
    return ways / math.log(2)


class Evidence:
    """What one field's values, one for each distinct set of parameters, can support."""

    def __init__(self, values: Sequence[int]) -> None:
        low, high = min(values), max(values)
        self._cases = len(values)
        self._step = math.gcd(*(value - low for value in values))
        self._each = math.log2((high - low) // self._step + 1)
        self._size = math.log2(max(-low, high) // self._step + 1)
        # A free coefficient and constant can place any two values, though not at an integer slope.
        self._pattern = arrangement_bits(values) + (len(set(values)) - 2) * self._each + self._each - 1
        self._pattern -= math.lgamma(max(len(set(values)) - 2, 0) + 1) / math.log(2)

    def supports(self, formula: Formula, tried: int) -> bool:
        """`tried` counts the formulas that were as simple or simpler."""
        is_simple = sum(term_cost(term) for _, term in formula.parts) <= _SIMPLE or not any(
            any(roundings(term)) for _, term in formula.parts
        )
        if self._cases - formula.constants < (1 if is_simple else 2):
            return False
        bits = self._pattern - (len(formula.parts) - 1) * 2 * self._each
        bits += 0 if formula.constant else self._size
        coefficient, term = formula.parts[0]
        if coefficient > 0 and coefficient.bit_count() == 1:
            bits += math.log2(coefficient + 1) - math.log2(coefficient.bit_length())
        plain = len(formula.parts) == 1 and len(term) == 1 and isinstance(term[0], int)
        if plain and not formula.constant:  # the parameter also accounts for the step between the values
            bits += min(math.log2(max(self._step / abs(coefficient), 1)), _MOST_FOR_STEP)
        bits -= sum(
            math.log2(abs(item.shift) // (item.shift & -item.shift) + 1) + 4 for item in roundings(term) if item.shift
        )
        return bits >= math.log2(tried) + (_MARGIN_PLAIN if plain else _MARGIN)
