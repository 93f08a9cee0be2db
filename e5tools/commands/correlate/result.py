"""What `correlate` finds."""

from __future__ import annotations

from dataclasses import dataclass

from e5tools.commands.correlate.ports import PortMatch
from e5tools.core.display import Result
from e5tools.core.verdict import PASSED

EQUIVALENT, DIFFERS, UNDECIDED = "equivalent", "differs", "undecided"


@dataclass(frozen=True)
class ExecutionMatch(Result):
    """The outcome of running an HWX and its source on the same inputs."""

    status: str
    """`equivalent`, `differs` or `undecided`."""
    error: float | None
    """The largest error of an output's element, as a share of its wanted magnitude plus the mean one."""
    reason: str
    operation: str | None = None
    """The name of the first operation whose value no task produces."""
    tasks: tuple[int, ...] = ()
    """The tasks that disagree with the source."""


@dataclass(frozen=True)
class OperationMatch(Result):
    name: str | None
    """Its name in the source, or None for a task that belongs to no operation."""
    kind: str
    status: str
    """`match`, `differs`, `missing` (no task is left for it) or `undecided`; for a task alone, `copy` or `extra`."""
    tasks: tuple[int, ...] = ()
    descriptions: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    formulas: tuple[str, ...] = ()


@dataclass(frozen=True)
class WeightMatch:
    name: str
    """The tensor's name as `weights` lists it."""
    source_name: str | None
    status: str
    """`match` (bit for bit, as fp16), `differs` or `undecided`."""
    note: str | None = None


@dataclass(frozen=True)
class Correlation(Result):
    path: str | None
    kind: str
    synthetic: bool
    source: str
    source_kind: str
    """`mil`, `plist` or `status`."""
    found: str
    """How the source was found."""
    ports: tuple[PortMatch, ...]
    warnings: tuple[str, ...]
    execution: ExecutionMatch | None = None
    """This and the next two are for an HWX whose source states what it computes."""
    operations: tuple[OperationMatch, ...] = ()
    """Each operation of the source with its tasks, and then the other tasks."""
    weights: tuple[WeightMatch, ...] = ()
    not_judged: tuple[str, ...] = ()
    verdict: str = PASSED

    @property
    def ok(self) -> bool:
        """Whether nothing was found to be wrong. `verdict` also tells whether everything could be judged."""
        return all(port.ok for port in self.ports) and not (self.execution and self.execution.status == DIFFERS)
