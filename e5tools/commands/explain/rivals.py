"""The other formulas that the cases leave open, and the shape to compile next so that fewer are."""

from __future__ import annotations

import functools
import math
import random
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from e5tools.commands.explain.formula import CEIL, FLOOR, MAX, MIN, MOD, Array, Call, Formula, exact, number, of, total

_MAX_SHOWN = 4
_MAX_COMPARED, _FEW_VALUES = 24, 8
_ALONG, _SCATTERED = 200, 600

Point = tuple[int, ...]


class Rivals(NamedTuple):
    formulas: list[Formula]
    """They differ from the law, and from each other, within the range swept."""
    point: Point | None
    """Where the first of them differs from the law, and as many of the others as can."""
    beyond: Formula | None
    """One that differs from the law only outside that range."""


def neighbours(formula: Formula, columns: Array) -> Iterator[Formula]:
    """What fits as well with one small change: a parameter rounded to a factor that all its values share, or
    limited by another that it never passed, or a fitted constant moved. These are rivals however long they are."""
    values = formula.values(columns)

    def fitting(old: int | Call, new: Formula) -> Formula | None:
        changed = _replaced(formula, old, new)
        return changed if (changed.values(columns) == values).all() else None

    for index in sorted(formula.parameters()):
        if (common := math.gcd(*columns[index])) > 1:
            yield _replaced(formula, index, of(Call(CEIL, of(index), number(common))).times(common))
        for other, column in enumerate(columns):
            for op, low, high in ((MIN, columns[index], column), (MAX, column, columns[index])):
                if other != index and all(a <= b for a, b in zip(low, high, strict=True)) and low.max() > high.min():
                    yield _replaced(formula, index, of(Call(op, *map(of, sorted((index, other))))))
    for call in formula.calls():
        for move in _moves(call, len(set(call.left.values(columns)))):
            # The nearest may differ on too few shapes to be noticed, so the farthest is offered too.
            last = None
            for power in range(24):
                moved = move(1 << power)
                if not moved or not (changed := fitting(call, of(moved))):
                    break
                yield from () if power else [changed]
                last = changed
            yield from [last] if last else ()


def _moves(call: Call, values: int) -> Iterator[Callable[[int], Call | None]]:
    """`values` counts those that are rounded. If they are few, even a constant of zero is in doubt."""

    def shifted(sign: int, by: int) -> Call:
        return call._replace(left=call.left.plus(sign * by))

    def divided(sign: int, by: int) -> Call | None:
        return call._replace(right=call.right.plus(sign * by)) if call.right.constant + sign * by > 1 else None

    for sign in (1, -1) if call.op in (CEIL, FLOOR, MOD) else ():
        if call.left.constant or values < _FEW_VALUES:
            yield functools.partial(shifted, sign)
        if call.right.constant.bit_count() > 2:
            yield functools.partial(divided, sign)


def _replaced(formula: Formula, old: int | Call, new: Formula) -> Formula:
    """`new` is one term with its coefficient."""
    ((scale, factors),) = new.parts
    parts = []
    for coefficient, term in formula.parts:
        product: list[int | Call] = []
        for item in term:
            if item == old:
                coefficient *= scale
                product += factors
            elif isinstance(item, Call):
                product.append(Call(item.op, _replaced(item.left, old, new), _replaced(item.right, old, new)))
            else:
                product.append(item)
        parts.append((coefficient, tuple(product)))
    return total(parts).plus(formula.constant)


class Trials:
    """Shapes that the corpus lacks, on which formulas are compared."""

    def __init__(self, columns: Array, complete: Callable[[Point], Point | None]) -> None:
        """`complete` makes a shape obey the ties between parameters, or refuses it."""
        rng, cases = random.Random(0), set(zip(*columns, strict=True))
        ranges = [(column.min(), column.max()) for column in columns]

        def draw(low: int, high: int) -> int:
            """Small values as often as large ones."""
            return rng.randint(low, low + ((high - low) >> rng.choice((0, 0, 2, 4))))

        def usable(points: Sequence[Point]) -> Array:
            kept = [point for point in dict.fromkeys(map(complete, points)) if point and point not in cases]
            return exact(kept).reshape(-1, len(columns)).T

        base = min(cases, key=lambda case: (sum(case), case))
        along = [
            (*base[:index], value, *base[index + 1 :])
            for index, (low, high) in enumerate(ranges)
            for value in range(low, min(high, low + _ALONG) + 1)
        ]
        scattered = [tuple(draw(*ends) for ends in ranges) for _ in range(_SCATTERED)]
        # Small shapes first, since they compile fastest.
        self._within = usable(sorted(along + scattered, key=sum))
        wider = [(min(low, 1), 2 * abs(high)) for low, high in ranges]
        self._beyond = usable([tuple(draw(*ends) for ends in wider) for _ in range(_SCATTERED // 3)])

    def confirming(self, formula: Formula, columns: Array) -> Point | None:
        """A shape of middling size at which the formula foretells a value that no case has; or, while they are few,
        one with a new setting of its parameters."""
        own, seen = sorted(formula.parameters()), set(formula.values(columns))
        settings = set(zip(*columns[own], strict=True))
        novel = [index for index, value in enumerate(formula.values(self._within)) if value not in seen]
        if not novel and len(settings) < _FEW_VALUES:
            novel = [index for index, point in enumerate(self._within[own].T) if tuple(point) not in settings]
        return tuple(self._within[:, novel[len(novel) // 2]]) if novel else None

    def rivals(self, law: Formula, others: Sequence[Formula]) -> Rivals:
        own = law.values(self._within)
        distinct, same = {tuple(own): law}, []
        for formula in others[:_MAX_COMPARED]:
            if distinct.setdefault(tuple(formula.values(self._within)), formula) is law:
                same.append(formula)
            if len(distinct) > _MAX_SHOWN:
                break
        if len(distinct) == 1:
            outside = law.values(self._beyond)
            return Rivals([], None, next((one for one in same if (one.values(self._beyond) != outside).any()), None))
        outcomes = exact(list(distinct))
        differs = outcomes[1:] != own
        score = differs[0] * differs.sum(axis=0)
        best = max(np.flatnonzero(score == score.max())[:_ALONG], key=lambda point: len(set(outcomes[:, point])))
        return Rivals(list(distinct.values())[1:], tuple(self._within[:, best]), None)
