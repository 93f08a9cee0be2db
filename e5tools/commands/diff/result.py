"""The result of a comparison."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import Any

from e5tools.core.display import Result
from e5tools.core.frozen import NOT_IN_JSON
from e5tools.core.verdict import PASSED


@dataclass(frozen=True)
class Change(Result):
    field: str
    """A path made of names. A field of another file than the main program starts with `<file>:`."""
    old: Any
    """The old value, or None if the old file does not have the field."""
    new: Any
    category: str
    old_offset: int | None = None
    """The offset of the old value. It is None if the file does not store it, as with a default."""
    new_offset: int | None = None
    cause: str | None = None
    """The change in the source that led to this one."""
    port: tuple[str, str] | None = dataclasses.field(default=None, repr=False, compare=False, metadata=NOT_IN_JSON)
    note: str | None = None
    """What the values stand for, or what was not compared."""


@dataclass(frozen=True)
class InterfaceChange(Result):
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
    """The file that holds the operations. It is empty for the main program."""
    kind: str
    old: int
    new: int


@dataclass(frozen=True)
class TensorChange(Result):
    name: str
    """The name of the old tensor, or else of the new one. With `.values` added, it is the `field` of a change."""
    old: str | None
    new: str | None
    largest: float | None = None
    """The largest absolute difference. None where values cannot be compared one by one."""
    relative: float | None = None
    """The Euclidean norm of the difference, over that of the old tensor."""
    note: str | None = None


@dataclass(frozen=True)
class WeightChanges(Result):
    changed: tuple[TensorChange, ...]
    """The tensors that changed, were added or were removed. The largest relative difference comes first."""
    unchanged: int
    not_compared: int
    """How many tensors could not be compared. The warnings say why."""


@dataclass(frozen=True)
class Diff(Result):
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
    """How the weights differ. It is None if neither side has a tensor, or if weights are ignored."""
    renamed: int = 0
    """How many values of a MIL program have another name, at the same place in the graph."""
    not_judged: tuple[str, ...] = ()
    """A message for each part that could not be compared. These are among the warnings too."""
    verdict: str = PASSED
