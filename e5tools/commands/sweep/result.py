"""What `sweep` and `compile` return."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass

from e5tools.core.frozen import EMPTY
from e5tools.models.corpus import Case

STATUS = "status"
FAILURES_KEY = "failures"
"""Of a case: the message of each try that failed."""


@dataclass(frozen=True)
class Edge:
    field: str
    """What changes: a field as `explain` names it, or `status` where cases start or stop failing."""
    parameter: str
    below: int
    """The greatest value before the change, as `at` is the least after it."""
    at: int
    before: Hashable
    after: Hashable
    params: Mapping[str, object] = EMPTY
    """Where it was found: the target, and for `status` the other parameters that vary."""


@dataclass(frozen=True)
class Refinement:
    added: tuple[str, ...]
    """The names of the cases."""
    budget_spent: bool
    """Whether it stopped although another case would have said more."""
    rivals_left: tuple[str, ...]
    """The fields that still have more than one formula."""
    edges: tuple[Edge, ...]


@dataclass(frozen=True)
class Sweep:
    path: str | None
    backend: str
    synthetic: bool
    dry_run: bool
    case_count: int
    """The cases that the arguments ask for. The corpus may hold more, from earlier runs."""
    kept: int
    """How many of them an earlier run had finished."""
    disk_bytes: int
    """An estimate of what the others need."""
    warnings: tuple[str, ...]
    cases: tuple[Case, ...] = ()
    """Those, and then any that refining added. Empty after a dry run."""
    stand_in: str | None = None
    """The library that this run loaded in place of Apple's."""
    refinement: Refinement | None = None

    @property
    def failed(self) -> tuple[Case, ...]:
        return tuple(case for case in self.cases if case.status == "failed")
