"""The result of a comparison."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import Any

from e5tools.core.frozen import NOT_IN_JSON
from e5tools.core.verdict import PASSED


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
class InterfaceChange:
    field: str
    """A function, its opset or a port."""
    old: str | None
    new: str | None
    category: str
    breaks: bool
    """Whether a caller of the old program can fail on the new one."""


@dataclass(frozen=True)
class OperationCount:
    file: str
    """Empty for the main program."""
    kind: str
    old: int
    new: int


@dataclass(frozen=True)
class TensorChange:
    name: str
    """That of the old tensor, if there is one. With `.values`, it is the `field` of one of the `changes`."""
    old: str | None
    new: str | None
    largest: float | None = None
    """The largest absolute difference. None where values cannot be compared one by one."""
    relative: float | None = None
    """The Euclidean norm of the difference, over that of the old tensor."""
    note: str | None = None


@dataclass(frozen=True)
class WeightChanges:
    changed: tuple[TensorChange, ...]
    """With those that were added or removed; the largest relative difference first."""
    unchanged: int
    not_compared: int
    """The warnings say why."""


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
    interface: tuple[InterfaceChange, ...] = ()
    operations: tuple[OperationCount, ...] = ()
    """The kinds of operation whose number differs."""
    weights: WeightChanges | None = None
    """None where neither side has a tensor, or weights are left out."""

    not_judged: tuple[str, ...] = ()
    """A message for each part that could not be compared. These are among the warnings too."""
    verdict: str = PASSED
