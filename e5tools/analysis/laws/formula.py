"""Integer formulas over a corpus's parameters: their form, their values and their spelling."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

Columns = Sequence[Sequence[int]]
"""For each parameter, its value in each case."""

# Rows are known to be padded to 64 bytes and files to pages, so a formula is spelt with those where it can be.
_USUAL_ALIGNMENTS = (64, 16384)


class Rounded(NamedTuple):
    """`ceil_div(scale * term + shift, divisor)`, with a divisor that is a power of two."""

    term: Term
    divisor: int
    scale: int = 1
    shift: int = 0


Term = tuple["int | Rounded", ...]
"""A product. An integer is the index of a parameter."""


class Formula(NamedTuple):
    """The sum of each coefficient times its term, plus a constant."""

    parts: tuple[tuple[int, Term], ...]
    constant: int = 0

    def values(self, columns: Columns) -> list[int]:
        total = [self.constant] * len(columns[0])
        for coefficient, term in self.parts:
            total = [
                so_far + coefficient * value for so_far, value in zip(total, term_values(term, columns), strict=True)
            ]
        return total

    def times(self, parameter: int) -> Formula:
        parts = (*self.parts, (self.constant, ())) if self.constant else self.parts
        return Formula(tuple((coefficient, (parameter, *term)) for coefficient, term in parts))

    def text(self, names: Sequence[str]) -> str:
        """A Python expression over the parameters, `align` and `ceil_div`."""
        pieces = [(coefficient < 0, _product(abs(coefficient), term, names)) for coefficient, term in self.parts]
        pieces += [(self.constant < 0, str(abs(self.constant)))] if self.constant else []
        pieces.sort(key=lambda piece: piece[0])
        return "".join(f" {'-' if minus else '+'} {text}" for minus, text in pieces).removeprefix(" + ").strip()

    @property
    def constants(self) -> int:
        """How many numbers were fitted to make it."""
        rounded = sum(1 + bool(item.shift) for _, term in self.parts for item in roundings(term))
        return len(self.parts) + bool(self.constant) + rounded


def roundings(term: Term) -> Iterator[Rounded]:
    for factor in term:
        if isinstance(factor, Rounded):
            yield factor
            yield from roundings(factor.term)


def parameters_of(term: Term) -> frozenset[int]:
    return frozenset().union(*({item} if isinstance(item, int) else parameters_of(item.term) for item in term))


def term_cost(term: Term) -> int:
    """How complicated a term is. Simpler laws are preferred, and need less evidence."""
    return sum(
        2 if isinstance(factor, int) else 3 + term_cost(factor.term) + 4 * (factor.scale != 1) + 3 * bool(factor.shift)
        for factor in term
    )


def term_values(term: Term, columns: Columns) -> Sequence[int]:
    product: Sequence[int] | None = None
    for factor in term:
        if isinstance(factor, int):
            values = columns[factor]
        else:
            inner, divisor, scale, shift = factor
            values = [-(-(scale * value + shift) // divisor) for value in term_values(inner, columns)]
        product = values if product is None else [a * b for a, b in zip(product, values, strict=True)]
    return [1] * len(columns[0]) if product is None else product


def _product(coefficient: int, term: Term, names: Sequence[str]) -> str:
    """`64*ceil_div(K, 32)` is spelt `align(2*K, 64)`: the coefficient goes into the roundings where it can."""
    aligned: Counter[int] = Counter()
    rounded = [(index, factor) for index, factor in enumerate(term) if isinstance(factor, Rounded)]
    rounded.sort(key=lambda item: -item[1].divisor)
    for index, factor in rounded:
        if coefficient % factor.divisor == 0:
            coefficient //= factor.divisor
            aligned[index] = 1
    for index, factor in rounded:
        if aligned[index]:
            widths = [width for width in (2, 4) if coefficient % width == 0]
            usual = [width for width in (1, *widths, coefficient) if width * factor.divisor in _USUAL_ALIGNMENTS]
            aligned[index] = usual[0] if usual else coefficient if coefficient in widths and len(rounded) == 1 else 1
            coefficient //= aligned[index]
    texts = [str(coefficient)] if coefficient != 1 or not term else []
    for index, item in enumerate(term):
        if isinstance(item, int):
            texts.append(names[item])
        else:
            width = max(aligned[index], 1)
            inner = Formula(((item.scale * width, item.term),), item.shift * width).text(names)
            texts.append(f"{'align' if aligned[index] else 'ceil_div'}({inner}, {item.divisor * width})")
    return "*".join(texts)
