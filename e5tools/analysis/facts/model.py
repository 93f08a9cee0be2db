"""A file as named things with named values: the common ground of `diff` and `explain`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from e5tools.flatbuffer.nodes import SlotId
from e5tools.regions import Region

LAYOUT, STRUCTURE, WEIGHTS, PROVENANCE, UNKNOWN, BYTES = CATEGORIES = (
    "layout", "structure", "weights", "provenance", "unknown", "bytes",
)  # fmt: skip

PATHS, MOVES, ADDITIONS, COUNT = "paths", "moves", "additions", "count"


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
    """For bookkeeping, what explains a change in it: `ADDITIONS`; `MOVES`, which is also whatever grew or shrank
    apart from provenance; or `PATHS`, which is that too. A `COUNT` is not stored, and is only for `explain`."""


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
    guesses: Counter[tuple[SlotId, bool]] = field(default_factory=Counter)
    """How often each unnamed slot was taken for an offset (True), and for a number."""
    _uses: dict[str, int] = field(default_factory=dict)

    def add(self, path: str, thing: Thing) -> str:
        """Add it under `path`, with `#2`, `#3` and so on where that is taken; return the path used."""
        used = path
        while used in self.things:
            self._uses[path] = self._uses.get(path, 1) + 1
            used = f"{path}#{self._uses[path]}"
        self.things[used] = thing
        return used


def disputed(guesses: Counter[tuple[SlotId, bool]]) -> frozenset[SlotId]:
    """The slots that were taken for both, and no more often for an offset. A number can lead somewhere by chance."""
    return frozenset(slot for (slot, is_offset), n in guesses.items() if is_offset and guesses[slot, False] >= n)


def file_thing(size: int, **counts: int) -> Thing:
    facts = {f".{name}": Fact(number, STRUCTURE, follows=COUNT) for name, number in counts.items()}
    return Thing("", None, facts={".size": Fact(size, BYTES, follows=PATHS), **facts})


def value_path(function: str | None, name: str, reserved: set[str]) -> str:
    """A tensor of `main` goes by its bare name, and any other by `function/name`."""
    return name if function in ("main", None) and name not in reserved else f"{function or ''}/{name}"
