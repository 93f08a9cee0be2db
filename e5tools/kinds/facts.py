"""Describes any program as named entities with named values. `diff` and `explain` compare these facts."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from e5tools.core.regions import Region
from e5tools.flatbuffer.nodes import SlotId

LAYOUT, STRUCTURE, WEIGHTS, PROVENANCE, UNKNOWN, BYTES, PLACEMENT = CATEGORIES = (
    "layout", "structure", "weights", "provenance", "unknown", "bytes", "placement",
)  # fmt: skip


# Bookkeeping is a value that follows from the rest of the file. `diff` lists a change in it as a mere consequence.
NUMBERING = "numbering"
"""The value changes when an entity is added or removed, as the number in an operation's name does."""
OFFSET = "offset"
"""The value changes when the program's content grows or shrinks."""
FILE_OFFSET = "file offset"
"""The value changes when anything in the file grows or shrinks, even a recorded path."""
COUNT = "count"
"""The value is counted, not stored. `explain` looks for its formula, and `diff` leaves it out."""


class Members(tuple[str, ...]):
    """The paths of other entities. Only their order is compared, since each entity reports its own absence."""

    __slots__ = ()


class Fact(NamedTuple):
    value: Any
    category: str
    offset: int | None = None
    """Where the value, or a vector's first element, is stored. It is None for a default that is not stored."""
    size: int = 0
    bookkeeping: str | None = None
    """One of `NUMBERING`, `OFFSET`, `FILE_OFFSET` and `COUNT`, or None if the value is real content."""
    label: str | None = None
    """What the value stands for, such as a chip's name."""


@dataclass
class Entity:
    """A part of a program that is added or removed as a whole, such as an operand, an operation or a section."""

    summary: str
    offset: int | None
    category: str = STRUCTURE
    facts: dict[str, Fact] = field(default_factory=dict)
    """Its facts, each under the text that follows the entity's path, such as `.shape`."""
    owners: tuple[str, ...] = ()
    """The paths of the entities that it belongs to. If one of them is added or removed, only that one is listed."""
    match_keys: tuple[Hashable, ...] = ()
    """Keys, the strictest first, by which it is paired with an entity of another name."""
    bookkeeping: str | None = None
    port: tuple[str, str] | None = None
    """For a port, the name of its function and its own name."""


@dataclass
class Facts:
    entities: dict[str, Entity] = field(default_factory=dict)
    regions: Callable[[], list[Region]] | None = None
    """Gives the regions of a binary file. It is None for text."""
    guesses: Counter[tuple[SlotId, bool]] = field(default_factory=Counter)
    """How often each unnamed slot was taken for an offset (True), and for a number."""
    _uses: dict[str, int] = field(default_factory=dict)

    def add(self, path: str, entity: Entity) -> str:
        """Add an entity and return its path. If the path is taken, `#2`, `#3` and so on is appended."""
        used = path
        while used in self.entities:
            self._uses[path] = self._uses.get(path, 1) + 1
            used = f"{path}#{self._uses[path]}"
        self.entities[used] = entity
        return used


def ambiguous_slots(guesses: Counter[tuple[SlotId, bool]]) -> frozenset[SlotId]:
    """The slots that looked like an offset in some tables, but like a plain number at least as often."""
    return frozenset(slot for (slot, is_offset), n in guesses.items() if is_offset and guesses[slot, False] >= n)


def file_entity(size: int, **counts: int) -> Entity:
    facts = {f".{name}": Fact(number, STRUCTURE, bookkeeping=COUNT) for name, number in counts.items()}
    return Entity("", None, facts={".size": Fact(size, BYTES, bookkeeping=FILE_OFFSET), **facts})


def value_path(function: str | None, name: str, reserved: set[str]) -> str:
    """A tensor of `main` goes by its bare name, and any other by `function/name`."""
    return name if function in ("main", None) and name not in reserved else f"{function or ''}/{name}"
