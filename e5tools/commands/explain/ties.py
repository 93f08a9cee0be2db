"""Parameters that always moved together, so that no case can say which of them a field follows."""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple


class Tie(NamedTuple):
    """In every case, the follower is `slope*leader + offset`."""

    leader: int
    follower: int
    slope: Fraction
    offset: Fraction

    def follow(self, point: Sequence[int]) -> Fraction:
        return self.slope * point[self.leader] + self.offset

    def text(self, names: Sequence[str]) -> str:
        return f"{names[self.leader]} and {names[self.follower]} always moved together and cannot be told apart"


def find_ties(columns: Sequence[Sequence[int]]) -> list[Tie]:
    ties: dict[int, Tie] = {}
    for follower, column in enumerate(columns):
        for leader, leading in enumerate(columns[:follower]):
            other = next((case for case, value in enumerate(leading) if value != leading[0]), None)
            if leader in ties or other is None:
                continue
            rise, run = column[other] - column[0], leading[other] - leading[0]
            if rise and all(
                (y - column[0]) * run == (x - leading[0]) * rise for x, y in zip(leading, column, strict=True)
            ):
                slope = Fraction(rise, run)
                ties[follower] = Tie(leader, follower, slope, column[0] - slope * leading[0])
                break
    return list(ties.values())


def obeying(ties: Sequence[Tie], point: Sequence[int]) -> tuple[int, ...] | None:
    """The point with each follower set by its leader, if they come out whole."""
    values = list(point)
    for tie in ties:
        value = tie.follow(values)
        if value.denominator != 1:
            return None
        values[tie.follower] = value.numerator
    return tuple(values)
