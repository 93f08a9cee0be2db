"""Where several laws fit: the shape to compile next, so that only one does."""

from __future__ import annotations

from collections.abc import Sequence

from e5tools.analysis.laws.formula import Columns, Formula


def trial_points(columns: Columns) -> list[tuple[int, ...]]:
    """Shapes that the corpus lacks, those nearest to its smallest case first. None has an extent below 1."""
    cases = set(zip(*columns, strict=True))
    base = min(cases, key=sum)
    choices = [
        [
            value
            for value in dict.fromkeys((low + 1, low + 13, max(column) + 1, 2 * max(column) + 1, low - 1))
            if value > 0
        ]
        for low, column in zip(base, columns, strict=True)
    ]
    points = [(*base[:index], value, *base[index + 1 :]) for index, values in enumerate(choices) for value in values]
    points.append(tuple(low + 1 + 2 * index for index, low in enumerate(base)))
    points.append(tuple(2 * max(column) + 1 + 2 * index for index, column in enumerate(columns)))
    return [point for point in dict.fromkeys(points) if point not in cases]


def tell_apart(
    formulas: Sequence[Formula], points: Sequence[tuple[int, ...]]
) -> tuple[list[Formula], tuple[int, ...] | None]:
    """The formulas that are truly other than the first, and the point that leaves the fewest of them standing."""
    if len(formulas) < 2 or not points:
        return [], None
    columns = list(zip(*points, strict=True))
    distinct: dict[tuple[int, ...], Formula] = {}
    for formula in formulas:
        distinct.setdefault(tuple(formula.values(columns)), formula)
    if len(distinct) < 2:
        return [], None
    outcomes = list(zip(*distinct, strict=True))
    best = min(range(len(points)), key=lambda i: (outcomes[i].count(outcomes[i][0]), -len(set(outcomes[i]))))
    return list(distinct.values())[1:], points[best]
