"""Steps: a value, or a thing's presence, that changes where one parameter or product passes a point."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator, Sequence
from itertools import combinations, groupby
from typing import NamedTuple

from e5tools.commands.explain.evidence import arrangement_bits

_MAX_STEPS = 3
_MARGIN = 1.5


class Step(NamedTuple):
    quantity: tuple[int, ...]
    """The indexes of the parameters that it is the product of."""
    below: int
    """The greatest value of the quantity before the step, as `at` is the least after it."""
    at: int
    before: Hashable
    after: Hashable


def find_steps(values: Sequence[Hashable], columns: Sequence[Sequence[int]], *, exact: bool) -> list[Step]:
    """`exact` values, such as which operations exist, cannot be noise, so any step in them is reported."""
    distinct = len(set(values))
    if not 1 < distinct <= _MAX_STEPS + 1:
        return []
    for tried, term in enumerate(_quantities(len(columns)), 1):
        if not exact and arrangement_bits(values) < math.log2(tried * math.factorial(distinct)) + _MARGIN:
            break
        quantity = map(math.prod, zip(*(columns[index] for index in term), strict=True))
        by_quantity: dict[int, Hashable] = {}
        if all(by_quantity.setdefault(x, value) == value for x, value in zip(quantity, values, strict=True)):
            runs = [(value, list(run)) for value, run in groupby(sorted(by_quantity), key=by_quantity.__getitem__)]
            if len(runs) == distinct:
                return [
                    Step(term, runs[i - 1][1][-1], runs[i][1][0], runs[i - 1][0], runs[i][0])
                    for i in range(1, len(runs))
                ]
    return []


def _quantities(parameters: int) -> Iterator[tuple[int, ...]]:
    for size in (1, 2, 3):
        yield from combinations(range(parameters), size)
