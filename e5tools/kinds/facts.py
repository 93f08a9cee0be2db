"""A file as named entities with named values: the common ground of `diff` and `explain`."""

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
"""Changes when an entity is added or removed, as the position in an operation's name does."""
OFFSET = "offset"
"""Changes when the program's content grows or shrinks."""
FILE_OFFSET = "file offset"
"""Changes when anything grows or shrinks, a recorded path included."""
COUNT = "count"
"""Is not stored at all. `explain` looks for its law, and `diff` leaves it out."""


class Members(tuple[str, ...]):
    """The paths of other entities, in order. Only their order is compared: each is added or removed on its own."""

    __slots__ = ()


class Fact(NamedTuple):
    value: Any
    category: str
    offset: int | None = None
    """None where the file does not store it, as with a default. For a vector, of its first element."""
    size: int = 0
    bookkeeping: str | None = None
    """`NUMBERING`, `OFFSET`, `FILE_OFFSET` or `COUNT`; None for content."""
    label: str | None = None
    """What the value stands for, such as a chip's name."""


@dataclass
class Entity:
    """An operand, an operation, a function, a section: what is added or removed as a whole."""

    summary: str
    offset: int | None
    category: str = STRUCTURE
    facts: dict[str, Fact] = field(default_factory=dict)
    """By the rest of their path, which starts with `.` or `[`, or is empty."""
    owners: tuple[str, ...] = ()
    """What it belongs to. When one of these is added or removed, it is not listed as well."""
    match_keys: tuple[Hashable, ...] = ()
    """Keys, the strictest first, by which it is paired with an entity of another name."""
    bookkeeping: str | None = None
    port: tuple[str, str] | None = None
    """Its function and name, if `correlate` knows it."""


@dataclass
class Facts:
    entities: dict[str, Entity] = field(default_factory=dict)
    regions: Callable[[], list[Region]] | None = None
    """For a binary file: the regions that tile it."""
    guesses: Counter[tuple[SlotId, bool]] = field(default_factory=Counter)
    """How often each unnamed slot was taken for an offset (True), and for a number."""
    _uses: dict[str, int] = field(default_factory=dict)

    def add(self, path: str, entity: Entity) -> str:
        """Add it under `path`, with `#2`, `#3` and so on where that is taken; return the path used."""
        used = path
        while used in self.entities:
            self._uses[path] = self._uses.get(path, 1) + 1
            used = f"{path}#{self._uses[path]}"
        self.entities[used] = entity
        return used


def ambiguous_slots(guesses: Counter[tuple[SlotId, bool]]) -> frozenset[SlotId]:
    """A number can look like an offset by chance. These slots did so, but looked like a number at least as often."""
    return frozenset(slot for (slot, is_offset), n in guesses.items() if is_offset and guesses[slot, False] >= n)


def file_entity(size: int, **counts: int) -> Entity:
    facts = {f".{name}": Fact(number, STRUCTURE, bookkeeping=COUNT) for name, number in counts.items()}
    return Entity("", None, facts={".size": Fact(size, BYTES, bookkeeping=FILE_OFFSET), **facts})


def value_path(function: str | None, name: str, reserved: set[str]) -> str:
    """A tensor of `main` goes by its bare name, and any other by `function/name`."""
    return name if function in ("main", None) and name not in reserved else f"{function or ''}/{name}"
