"""The products of parameters, plain and rounded, that a law is looked for among."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import combinations, combinations_with_replacement, product

from e5tools.analysis.laws.formula import Columns, Rounded, Term, term_cost

MAX_POWER = 24
_MAX_DEGREE = 5
# Each further kind of term is left out once the list would pass this.
_BUDGET = 30_000


def candidate_terms(columns: Columns) -> list[Term]:
    """The simplest first. A rounding of a whole term is not among them: the fit solves for that."""
    indexes = range(len(columns))
    terms: list[Term] = [
        term
        for degree in range(1, (_MAX_DEGREE if len(columns) <= 6 else 3) + 1)
        for term in combinations_with_replacement(indexes, degree)
        if len(term) - len(set(term)) <= 1
    ]
    subsets = [subset for size in range(2, 5) for subset in combinations(indexes, size)]
    for kind in (_one_rounded, _rounded_product, _several_rounded, _rounded_triple):
        more: list[Term] = []
        for term in (term for subset in subsets for term in kind(subset, columns)):
            more.append(term)
            if len(terms) + len(more) > _BUDGET:
                break
        terms += more
        if kind is _one_rounded:  # a square matrix, or a rounded value that is rounded again
            for index in indexes:
                terms += [(*rest, item) for item in _roundings((index,), columns) for rest in ((), (index,))]
    return sorted(terms, key=term_cost)


def _roundings(term: Term, columns: Columns, scale: int = 1) -> list[Rounded]:
    """Up to the first divisor that no case exceeds, since any greater one gives the same values."""
    greatest = scale * math.prod(max(map(abs, columns[index])) for index in term if isinstance(index, int))
    return [Rounded(term, 1 << power, scale) for power in range(1, min((greatest - 1).bit_length(), MAX_POWER) + 1)]


def _without(subset: Sequence[int], *taken: int) -> Term:
    return tuple(index for index in subset if index not in taken)


def _one_rounded(subset: Sequence[int], columns: Columns) -> Iterator[Term]:
    for index in subset:
        yield from ((*_without(subset, index), item) for item in _roundings((index,), columns))


def _rounded_triple(subset: Sequence[int], columns: Columns) -> Iterator[Term]:
    """Three bytes or three channels to an element."""
    for index in subset:
        yield from ((*_without(subset, index), item) for item in _roundings((index,), columns, 3))


def _rounded_product(subset: Sequence[int], columns: Columns) -> Iterator[Term]:
    for pair in combinations(subset, 2) if len(subset) > 2 else ():
        yield from ((*_without(subset, *pair), item) for item in _roundings(pair, columns))


def _several_rounded(subset: Sequence[int], columns: Columns) -> Iterator[Term]:
    for size in (2, 3):
        for chosen in combinations(subset, size):
            tiles = [_roundings((index,), columns)[: 10 if size == 2 else 7] for index in chosen]
            yield from ((*_without(subset, *chosen), *items) for items in product(*tiles))
