"""The unit of judgement: one slot of all the tables that were reached the same way.

A number may by chance be the distance to an object, but hardly in each table of a column.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

SHARES = 2
"""The evidence that a column needs to lead to an object that has an owner already."""
FIRM = 4
"""The evidence that is taken to rule out chance."""


class Cell(NamedTuple):
    """One field of one table."""

    position: int
    room: int
    before: int | None
    """Where the field of the slot before is, if present: a union's tag would be there."""
    tag: int | None
    """That field's value, if it is one byte wide."""


@dataclass(slots=True)
class Column:
    cells: list[Cell]
    depth: int
    targets: dict[Cell, int] = field(default_factory=dict)
    """Where the cells that can be offsets lead."""
    evidence: int = 0
    """How unlikely it is that numbers would lead where these cells do."""


def evidence_of(distances: Iterable[int]) -> int:
    """Equal distances count once, and small or round ones, which real numbers often are, count half."""
    return sum(1 if value < 64 or value.bit_count() == 1 or value % 100 == 0 else 2 for value in set(distances))
