"""Integer formulas over a corpus's parameters: their form, their values, and their text as Python expressions."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

CEIL, FLOOR, MOD, MIN, MAX = "ceil_div", "//", "%", "min", "max"
_FUNCTIONS: dict[str, Callable[[Array, Array], Array]] = {
    CEIL: lambda left, right: -(-left // right),
    FLOOR: operator.floordiv,
    MOD: operator.mod,
    MIN: np.minimum,
    MAX: np.maximum,
}

FUNCTIONS = ("align", "ceil_div", "min", "max")
# Rows are known to be padded to 64 bytes and files to pages, so a formula is spelt with those where it can be.
_USUAL_ALIGNMENTS = (64, 16384)


class Call(NamedTuple):
    """A function of two formulas: a rounded division, a remainder, a minimum or a maximum."""

    op: str
    left: Formula
    right: Formula


Term = tuple["int | Call", ...]
"""A product of factors. A factor that is an integer is the index of a parameter."""


class Formula(NamedTuple):
    """The sum of each coefficient times its term, plus a constant. Make one with `total`, `of` or `number`."""

    parts: tuple[tuple[int, Term], ...]
    constant: int = 0

    def values(self, columns: Array) -> Array:
        """The exact value in each case. `columns` comes from `exact`, and has a row for each parameter."""
        result = np.full(columns.shape[1], self.constant, dtype=object)
        for coefficient, term in self.parts:
            product: Any = coefficient
            for item in term:
                if isinstance(item, int):
                    product = product * columns[item]
                else:
                    product = product * _FUNCTIONS[item.op](item.left.values(columns), item.right.values(columns))
            result = result + product
        return result

    def times(self, coefficient: int, factors: Term = ()) -> Formula:
        if coefficient and not factors:
            return Formula(tuple((coefficient * own, term) for own, term in self.parts), coefficient * self.constant)
        return total((coefficient * own, term + factors) for own, term in (*self.parts, (self.constant, ())))

    def plus(self, constant: int) -> Formula:
        return Formula(self.parts, self.constant + constant)

    def calls(self) -> Iterator[Call]:
        for _, term in self.parts:
            for item in term:
                if isinstance(item, Call):
                    yield from (item, *item.left.calls(), *item.right.calls())

    def parameters(self) -> set[int]:
        sums = self, *(side for call in self.calls() for side in (call.left, call.right))
        return {item for one in sums for _, term in one.parts for item in term if isinstance(item, int)}

    def fitted(self) -> int:
        """The number of coefficients and constants that were chosen to make the formula fit."""
        inner = sum(bool(call.left.constant) + (not call.right.parts) for call in self.calls())
        return len(self.parts) + bool(self.constant) + inner


def exact(numbers: Sequence[int] | Sequence[Sequence[int]]) -> Array:
    """An array of Python's integers, which cannot overflow."""
    return np.array(numbers, dtype=object)


def number(value: int) -> Formula:
    return Formula((), value)


def of(*factors: int | Call) -> Formula:
    """The formula that is the product of these factors."""
    return total([(1, factors)])


def total(parts: Iterable[tuple[int, Term]]) -> Formula:
    """Add up terms. Like terms are gathered and sorted, so that equal sums compare equal."""
    sums: dict[Term, int] = {}
    for coefficient, factors in parts:
        term = tuple(sorted(factors, key=_factor_order)) if len(factors) > 1 else factors
        sums[term] = sums.get(term, 0) + coefficient
    constant = sums.pop((), 0)
    terms = sorted((term for term in sums if sums[term]), key=_term_order)
    return Formula(tuple((sums[term], term) for term in terms), constant)


def _factor_order(item: int | Call) -> tuple[Any, ...]:
    if isinstance(item, int):
        return 0, item
    return 1, [_term_order(term) for _, term in item.left.parts], item.op, item.right.constant


def _term_order(term: Term) -> tuple[Any, ...]:
    return len(term), [_factor_order(item) for item in term]


def spell(formula: Formula, names: Sequence[str]) -> str:
    """Write the formula as a Python expression, which may call `align`, `ceil_div`, `min` and `max`."""
    pieces = [(coefficient < 0, _product(abs(coefficient), term, names)) for coefficient, term in formula.parts]
    if formula.constant or not pieces:
        pieces.append((formula.constant < 0, str(abs(formula.constant))))
    (is_negative, first), *others = sorted(pieces, key=lambda piece: piece[0])
    if is_negative:  # Python reads -K//8 as (-K)//8.
        first = f"-({first})" if FLOOR in first or MOD in first else f"-{first}"
    return first + "".join(f" {'-' if minus else '+'} {text}" for minus, text in others)


def _product(coefficient: int, term: Term, names: Sequence[str]) -> str:
    coefficient, widths = _alignments(coefficient, term)
    texts = [str(coefficient)] if coefficient != 1 else []
    is_alone = len(texts) + len(term) == 1
    for index, item in enumerate(term):
        if isinstance(item, int):
            texts.append(names[item])
        elif index in widths:
            inner = _argument(item.left.times(widths[index]), names)
            texts.append(f"align({inner}, {item.right.constant * widths[index]})")
        elif item.op in (FLOOR, MOD):
            text = f"{_operand(item.left, names)}{item.op}{_operand(item.right, names)}"
            texts.append(text if is_alone else f"({text})")
        else:
            texts.append(f"{item.op}({_argument(item.left, names)}, {_argument(item.right, names)})")
    return "*".join(texts)


def _alignments(coefficient: int, term: Term) -> tuple[int, dict[int, int]]:
    """Move the coefficient into the roundings, so that `64*ceil_div(K, 32)` is written as `align(2*K, 64)`.

    Return what is left of the coefficient, and the element width of each factor that becomes an `align`.
    """
    divisors = {
        index: item.right.constant
        for index, item in enumerate(term)
        if isinstance(item, Call) and item.op == CEIL and not item.right.parts
    }
    widths = {}
    for index in sorted(divisors, key=lambda index: -divisors[index]):
        if coefficient % divisors[index] == 0:
            coefficient //= divisors[index]
            widths[index] = 1
    for index in widths:
        sizes = [size for size in (2, 4) if coefficient % size == 0]
        usual = [size for size in (1, *sizes, coefficient) if size * divisors[index] in _USUAL_ALIGNMENTS]
        widths[index] = usual[0] if usual else coefficient if coefficient in sizes and len(divisors) == 1 else 1
        coefficient //= widths[index]
    return coefficient, widths


def _argument(formula: Formula, names: Sequence[str]) -> str:
    common = math.gcd(*(coefficient for coefficient, _ in formula.parts))
    if len(formula.parts) < 2 or common == 1 or formula.constant:
        return spell(formula, names)
    return f"{common}*({spell(Formula(tuple((own // common, term) for own, term in formula.parts)), names)})"


def _operand(formula: Formula, names: Sequence[str]) -> str:
    text = spell(formula, names)
    return text if text.isidentifier() or text.isdigit() else f"({text})"
