"""Finds sums of two and three terms without trying every pair.

If the values are `a*s + b*t + c`, then `s` and `t` become parallel once the values and a constant are eliminated
from them, as in Gaussian elimination. So each term is reduced to its direction, and sorting brings such pairs
together. A third term is guessed and eliminated first. The arithmetic is modulo a prime, and so exact, on a few
random combinations of the cases (a sketch).
"""

from __future__ import annotations

import functools
import random
from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np

from e5tools.commands.explain import simplicity
from e5tools.commands.explain.formula import Array, total
from e5tools.commands.explain.terms import Target, Terms

_PRIME = (1 << 28) - 57  # A sum of 64 products of two residues fits in 63 bits.
_CASES, _ROWS = 64, 5
_MAX_COEFFICIENT = 1 << 24
_MAX_PAIRS, _MAX_ALIKE = 12, 3
_GUESSES, _PLAIN_GUESSES, _TERMS_BESIDE_PLAIN = 6, 10, 2000
_BITS_FOR_GUESSING = 26
_LEAST_TERM = simplicity.PARAMETER + simplicity.FURTHER_TERM


class Sums:
    """Finds sums of terms. It works only for a target that has all the cases."""

    def __init__(self, terms: Terms) -> None:
        self._terms = terms
        self._count = min(terms.columns.shape[1], _CASES)
        rng = random.Random(0)
        rows = [[rng.randrange(_PRIME) for _ in range(self._count - 1)] for _ in range(_ROWS)]
        # Each row adds up to zero, so that a constant term drops out.
        self._weights = np.array([[*row, -sum(row) % _PRIME] for row in rows])
        # Terms that differ in these cases only by a coefficient and a constant form one class.
        sketch = terms.sketch(self._weights, _PRIME)
        self._scales = _inverses(sketch[0])
        sketch = sketch * self._scales % _PRIME
        keys = sketch[1] * _PRIME + sketch[2]
        self._by_class = np.argsort(keys, kind="stable")
        _, starts, sizes = np.unique(keys[self._by_class], return_index=True, return_counts=True)
        order = np.argsort(self._by_class[starts])
        order = order[sketch[0, self._by_class[starts[order]]] != 0]
        self._starts, self._sizes = starts[order], sizes[order]
        self._first = self._by_class[self._starts]
        """The simplest term of each class. The classes are in the order of these terms."""
        self._sketch = sketch[:, self._first]

    def pairs(self, target: Target) -> None:
        self._search(target, None, len(self._first))

    def triples(self, target: Target) -> None:
        if target.budget < 3 * _LEAST_TERM or self._count < 8:
            return
        count = self._classes_within(target.budget - 2 * _LEAST_TERM)
        for third in range(min(count, _PLAIN_GUESSES) if self._terms.is_sparse else 0):
            self._search(target, third, min(count, _TERMS_BESIDE_PLAIN))
        if self._count >= 12 and target.budget >= _BITS_FOR_GUESSING:
            for third in self._likely(target):
                self._search(target, third, len(self._first))

    def _classes_within(self, bits: float) -> int:
        return int(np.searchsorted(self._first, self._terms.within(bits)))

    def _search(self, target: Target, third: int | None, count: int) -> None:
        spent = 0 if third is None else self._terms.bits[self._first[third]] + simplicity.FURTHER_TERM
        count = min(count, self._classes_within(target.budget - spent - _LEAST_TERM))
        wanted = self._weights @ (target.values[: self._count] % _PRIME).astype(np.int64) % _PRIME
        sketch, rest = self._sketch[:, :count], wanted
        if third is not None:
            sketch, rest = (_eliminate(m, self._sketch[:, third]) for m in (sketch, wanted[:, None]))
            rest = rest[:, 0]
        if count < 2 or not rest[0]:
            return
        first, second = _parallel(_eliminate(sketch[:4], rest[:4]))
        # Two terms that were parallel before the elimination say nothing about the values.
        useful = (sketch[0, first] * sketch[1, second] - sketch[1, first] * sketch[0, second]) % _PRIME != 0
        first, second = first[useful], second[useful]
        bits = self._terms.bits[self._first[first]] + self._terms.bits[self._first[second]]
        for pair in np.argsort(bits, kind="stable")[:_MAX_PAIRS]:
            if spent + bits[pair] + simplicity.FURTHER_TERM <= target.budget:
                self._offer(target, [first[pair], second[pair], *([] if third is None else [third])], wanted)

    def _offer(self, target: Target, classes: Sequence[int], wanted: Array) -> None:
        weights = _solve(np.column_stack([self._sketch[:, classes], wanted])[: len(classes)].tolist())
        choices = [list(self._members(one, weight)) for one, weight in zip(classes, weights, strict=False)]
        for chosen in product(*choices) if weights else ():
            if sum(bits + simplicity.FURTHER_TERM for bits, _, _ in chosen) - simplicity.FURTHER_TERM <= target.budget:
                formula = total((coefficient, self._terms.term(index)) for _, coefficient, index in chosen)
                target.offer(formula.plus(target.values[0] - formula.values(target.columns[:, :1])[0]))

    def _members(self, one: int, weight: int) -> Iterator[tuple[float, int, int]]:
        """The simplest terms of a class whose coefficient is an integer. A fraction shows as a very large residue."""
        indexes = self._by_class[self._starts[one] :][: min(self._sizes[one], 40)]
        coefficients = (weight * self._scales[indexes] + _PRIME // 2) % _PRIME - _PRIME // 2
        whole = (coefficients != 0) & (np.abs(coefficients) <= _MAX_COEFFICIENT)
        options = [
            (self._terms.bits[index] + max(simplicity.number_bits(coefficient) - 4, 0), coefficient, index)
            for coefficient, index in zip(coefficients[whole].tolist(), indexes[whole].tolist(), strict=True)
        ]
        yield from sorted(options)[:_MAX_ALIKE]

    def _likely(self, target: Target) -> list[int]:
        """Guess the third term: choose the classes whose residuals correlate best with the residuals of the values.

        Every rounding is close to a plain product, so roundings differ only in what is left when the plain products are
        subtracted.
        """
        plain, residuals = self._residuals
        left = target.levels[: self._count] - plain @ (plain.T @ target.levels[: self._count])
        likeness = np.abs(np.einsum("nt,n->t", residuals, (left / max(np.linalg.norm(left), 1e-9)).astype(np.float32)))
        # One of three terms has a third of the variance or more. With many cases, noise has no such term.
        if self._count == _CASES and likeness.max() < 0.55:
            return []
        score = likeness - self._terms.bits[self._first] / 100
        return [int(one) for one in np.argsort(-score)[:_GUESSES]]

    @functools.cached_property
    def _residuals(self) -> tuple[Array, Array]:
        count = sum(simplicity.term_bits(term) <= 3 * simplicity.PARAMETER for term in self._terms.monomials)
        basis = self._terms.monomial_values(min(count, self._count // 2))[:, : self._count]
        basis = np.vstack([np.ones(self._count), basis / np.maximum(np.abs(basis).max(axis=1, keepdims=True), 1)])
        vectors, sizes, _ = np.linalg.svd(basis.T, full_matrices=False)
        plain = vectors[:, sizes > 1e-9]
        values = np.array([self._terms.at(case, self._first) for case in range(self._count)])
        whole = np.linalg.norm(values, axis=0)
        # The threads of `@` would go on spinning after so short a job, and einsum uses none.
        values -= np.einsum("nk,kt->nt", plain, np.einsum("nk,nt->kt", plain, values))
        return plain, (values / (np.linalg.norm(values, axis=0) + whole * 1e-9 + 1e-9)).astype(np.float32)


def _eliminate(sketch: Array, vector: Array) -> Array:
    return np.asarray((sketch[1:] * vector[0] - vector[1:, None] * sketch[0]) % _PRIME)


def _inverses(residues: Array) -> Array:
    """Invert many residues at once by Montgomery's trick, which inverts products of pairs. Zero gives one."""
    residues = np.where(residues == 0, 1, residues)
    if len(residues) <= 16:
        return np.array([pow(residue, -1, _PRIME) for residue in residues.tolist()], dtype=np.int64)
    halves = np.append(residues, [1] * (len(residues) % 2)).astype(np.int64).reshape(2, -1)
    return np.ravel(halves[::-1] * _inverses(halves[0] * halves[1] % _PRIME) % _PRIME)[: len(residues)]


def _parallel(sketch: Array) -> tuple[Array, Array]:
    """Find the parallel columns. Each is paired with the first column that has its direction."""
    columns = np.flatnonzero(sketch[0])
    keys = np.sort((sketch[1] * _inverses(sketch[0]) % _PRIME)[columns] << 32 | columns)
    is_repeat = np.diff(keys >> 32, prepend=-1) == 0
    repeats, starts = np.flatnonzero(is_repeat), np.flatnonzero(~is_repeat)
    first, second = keys[starts[np.searchsorted(starts, repeats) - 1]] & 0xFFFFFFFF, keys[repeats] & 0xFFFFFFFF
    # Among so many, some ratios are equal by chance.
    truly = (sketch[0, first] * sketch[2, second] - sketch[2, first] * sketch[0, second]) % _PRIME == 0
    return first[truly], second[truly]


def _solve(rows: list[list[int]]) -> list[int]:
    """Solve an augmented matrix by Gauss-Jordan. Its rows are random, so a zero pivot means that it is singular."""
    for index in range(len(rows)):
        if not rows[index][index]:
            return []
        inverse = pow(rows[index][index], -1, _PRIME)
        pivot = [value * inverse % _PRIME for value in rows[index]]
        rows = [[(a - row[index] * b) % _PRIME for a, b in zip(row, pivot, strict=True)] for row in rows]
        rows[index] = pivot
    return [row[-1] for row in rows]
