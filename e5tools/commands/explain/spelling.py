"""A formula as a Python expression over the parameters, `align`, `ceil_div`, `min` and `max`."""

from __future__ import annotations

import math
from collections.abc import Sequence

from e5tools.commands.explain.formula import CEIL, FLOOR, MOD, Call, Formula, Term

FUNCTIONS = ("align", "ceil_div", "min", "max")
# Rows are known to be padded to 64 bytes and files to pages, so a formula is spelt with those where it can be.
_USUAL_ALIGNMENTS = (64, 16384)


def spell(formula: Formula, names: Sequence[str]) -> str:
    pieces = [(coefficient < 0, _product(abs(coefficient), term, names)) for coefficient, term in formula.parts]
    if formula.constant or not pieces:
        pieces.append((formula.constant < 0, str(abs(formula.constant))))
    (is_negative, first), *others = sorted(pieces, key=lambda piece: piece[0])
    if is_negative:  # Python reads -K//8 as (-K)//8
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
    """`64*ceil_div(K, 32)` is spelt `align(2*K, 64)`: the coefficient goes into the roundings where it can.
    Returns what is left of it, and the element width of each factor that becomes an `align`."""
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
