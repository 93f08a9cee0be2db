"""Integer formulas over a corpus's parameters: their form and their values."""

from __future__ import annotations

import functools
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


class Call(NamedTuple):
    """A rounding, a remainder, a minimum or a maximum."""

    op: str
    left: Formula
    right: Formula


Term = tuple["int | Call", ...]
"""A product. An integer is the index of a parameter."""


class Formula(NamedTuple):
    """The sum of each coefficient times its term, plus a constant. Make one with `total`, `of` or `number`."""

    parts: tuple[tuple[int, Term], ...]
    constant: int = 0

    def values(self, columns: Array) -> Array:
        """`columns` has a row for each parameter, as `exact` makes it."""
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
        """How many numbers were chosen to make it fit."""
        inner = sum(bool(call.left.constant) + (not call.right.parts) for call in self.calls())
        return len(self.parts) + bool(self.constant) + inner


def exact(numbers: Sequence[int] | Sequence[Sequence[int]]) -> Array:
    """An array of Python's integers, which cannot overflow."""
    return np.array(numbers, dtype=object)


def number(value: int) -> Formula:
    return Formula((), value)


def of(*factors: int | Call) -> Formula:
    return total([(1, factors)])


def total(parts: Iterable[tuple[int, Term]]) -> Formula:
    """Like terms are gathered and put in one order, so that equal sums compare equal."""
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


@functools.lru_cache(maxsize=1 << 12)
def _term_order(term: Term) -> tuple[Any, ...]:
    return len(term), [_factor_order(item) for item in term]
