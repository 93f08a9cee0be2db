"""The result of a comparison."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import Any

from e5tools.frozen import NOT_IN_JSON


@dataclass(frozen=True)
class Change:
    field: str
    """A path made of names. A field of another file than the main program starts with `<file>:`."""
    old: Any
    """None where that side does not have it."""
    new: Any
    category: str
    old_offset: int | None = None
    """None where the file does not store the value: it is absent, or has its default."""
    new_offset: int | None = None
    cause: str | None = None
    """The change in the source that it comes from."""
    port: tuple[str, str] | None = dataclasses.field(default=None, repr=False, compare=False, metadata=NOT_IN_JSON)
    note: str | None = None
    """What the values stand for, or what was not compared."""


@dataclass(frozen=True)
class Diff:
    old: str | None
    new: str | None
    synthetic: bool
    """Whether either side carries our writer's mark."""
    changes: tuple[Change, ...]
    consequences: tuple[Change, ...]
    """Offsets, sizes and numbering that moved only because of `changes`."""
    ignored: int
    """How many changes were left out on request."""
    warnings: tuple[str, ...]
