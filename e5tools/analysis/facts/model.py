"""A file as named things with named values: the common ground of `diff` and `explain`."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from e5tools.regions import Region

LAYOUT, STRUCTURE, WEIGHTS, PROVENANCE, UNKNOWN, BYTES = CATEGORIES = (
    "layout", "structure", "weights", "provenance", "unknown", "bytes",
)  # fmt: skip

MOVES, ADDITIONS, COUNT = "moves", "additions", "count"


class Members(tuple[str, ...]):
    """The paths of other things, in order. Only their order is compared: each is added or removed on its own."""

    __slots__ = ()


class Fact(NamedTuple):
    value: Any
    category: str
    offset: int | None = None
    """None where the file does not store it, as with a default. For a vector, of its first element."""
    size: int = 0
    follows: str | None = None
    """For bookkeeping, what explains a change in it: `MOVES` (anything that grew, shrank or was added) or
    `ADDITIONS`. A `COUNT` is not stored at all, and is only for `explain`."""


@dataclass
class Thing:
    """An operand, an operation, a function, a section: what is added or removed as a whole."""

    summary: str
    offset: int | None
    category: str = STRUCTURE
    facts: dict[str, Fact] = field(default_factory=dict)
    """By the rest of their path, which starts with `.` or `[`, or is empty."""
    owners: tuple[str, ...] = ()
    """Things that it comes and goes with, and in whose wake it is not listed."""
    likeness: tuple[Hashable, ...] = ()
    """Keys, the strictest first, by which it is paired with a thing of another name."""
    follows: str | None = None
    port: tuple[str, str] | None = None
    """Its function and name, if `correlate` knows it."""


@dataclass
class Facts:
    things: dict[str, Thing] = field(default_factory=dict)
    regions: Callable[[], list[Region]] | None = None
    """For a binary file: the regions that tile it."""
    _uses: dict[str, int] = field(default_factory=dict)

    def add(self, path: str, thing: Thing) -> str:
        """Add it under `path`, with `#2`, `#3` and so on where that is taken; return the path used."""
        used = path
        while used in self.things:
            self._uses[path] = self._uses.get(path, 1) + 1
            used = f"{path}#{self._uses[path]}"
        self.things[used] = thing
        return used


def file_thing(size: int, **counts: int) -> Thing:
    facts = {f".{name}": Fact(number, STRUCTURE, follows=COUNT) for name, number in counts.items()}
    return Thing("", None, facts={".size": Fact(size, BYTES, follows=MOVES), **facts})


def value_path(function: str | None, name: str, reserved: set[str]) -> str:
    """A tensor of `main` goes by its bare name, and any other by `function/name`."""
    return name if function in ("main", None) and name not in reserved else f"{function or ''}/{name}"
