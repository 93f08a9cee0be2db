"""Measures a formula's description length: about the number of bits that it takes to write it down.

This one measure orders the search, picks the law among the formulas that fit, and says which others are its rivals. `K`
takes 2.5 bits, `align(2*K, 64)` takes 9, and `M*((K + 3)//24) + 100` takes 37.
"""

from __future__ import annotations

import functools
import math

from e5tools.commands.explain.formula import CEIL, FLOOR, MAX, MIN, MOD, Call, Formula, Term

PARAMETER, FURTHER_TERM = 2.5, 2.0
OPERATIONS = {CEIL: 2.0, FLOOR: 2.5, MOD: 3.5, MIN: 3.5, MAX: 3.5}
# A constant inside a rounding can be chosen to suit a few cases, and compilers seldom have one.
_SHIFT = 6.5
# A coefficient inside a call, or a nested call, can also be chosen to suit a few cases.
_SCALE, _NESTED = 2.5, 2.0
RIVAL_MARGIN = 7.0
"""A formula counts as a rival if it is at most this many bits longer than the simplest."""


@functools.lru_cache(maxsize=1 << 14)
def number_bits(value: int) -> float:
    """The length of a number. Small numbers are short, and so are those that are round in binary or decimal."""
    if value <= 0:
        return 2 + number_bits(-value) if value else 0
    twos = (value & -value).bit_length() - 1
    odd = math.log2(value >> twos)
    bits = 1 + math.log2(1 + twos) + odd + 1.5 * math.log2(1 + odd)
    tens = len(str(value)) - len(str(value).rstrip("0"))
    return min(bits, 4 + tens + number_bits(value // 10**tens)) if tens else bits


def divisor_bits(value: int) -> float:
    """The length of a divisor or a limit. Among the powers of two up to 64, a larger one is slightly shorter."""
    if value > 0 and value.bit_count() == 1:
        return 3 - value.bit_length() / 100 if value <= 64 else number_bits(value) - 0.5
    return max(number_bits(value), 3)


def scale_bits(value: int) -> float:
    """The length of a coefficient inside a call."""
    return _SCALE + number_bits(value) if value != 1 else 0


def shift_bits(value: int) -> float:
    return _SHIFT + number_bits(abs(value)) if value else 0


def constant_bits(value: int) -> float:
    return FURTHER_TERM + number_bits(value) if value else 0


def bits(formula: Formula) -> float:
    parts = sum(FURTHER_TERM + term_bits(term) + _coefficient_bits(own, term) for own, term in formula.parts)
    return parts - FURTHER_TERM + constant_bits(formula.constant)


@functools.lru_cache(maxsize=1 << 14)
def term_bits(term: Term) -> float:
    repeated = len(term) - len(set(term))
    return repeated + sum(PARAMETER if isinstance(item, int) else _call_bits(item) for item in term)


def argument_bits(formula: Formula) -> float:
    if not formula.parts:
        return divisor_bits(formula.constant)
    parts = sum(FURTHER_TERM + term_bits(term) + scale_bits(own) for own, term in formula.parts)
    return parts - FURTHER_TERM + shift_bits(formula.constant) + (_NESTED if any(formula.calls()) else 0)


def _call_bits(call: Call) -> float:
    # A parameter is seldom a divisor.
    unusual = 3 if call.right.parts and call.op not in (MIN, MAX) else 0
    return OPERATIONS[call.op] + argument_bits(call.left) + argument_bits(call.right) + unusual


def _coefficient_bits(coefficient: int, term: Term) -> float:
    """The length of a coefficient. One that undoes a division, as in `align`, costs almost nothing."""
    rest = coefficient
    for item in term:
        is_division = isinstance(item, Call) and item.op in (CEIL, FLOOR) and not item.right.parts
        if isinstance(item, Call) and is_division and rest % item.right.constant == 0:
            rest //= item.right.constant
    return min(number_bits(coefficient), number_bits(rest) + 0.25) - 1
