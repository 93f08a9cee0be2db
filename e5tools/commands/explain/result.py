"""What `explain` returns."""

from __future__ import annotations

import dataclasses
from collections.abc import Hashable, Mapping
from dataclasses import dataclass

from e5tools.core.frozen import EMPTY, NOT_IN_JSON

Value = int | float | None
MEASUREMENT = "measurement"
"""The category of a number that `corpus.json` gives and no file holds."""


def is_timing(field: str, category: str) -> bool:
    """A time or a rate. It differs from run to run, so it is plotted and has no exact law."""
    return category == MEASUREMENT and (field.endswith("_ms") or field == "tflops")


@dataclass(frozen=True)
class ExplainedCase:
    name: str
    params: Mapping[str, object]
    synthetic: bool


@dataclass(frozen=True)
class SkippedCase:
    name: str
    reason: str


@dataclass(frozen=True)
class Group:
    """Cases of one structure."""

    name: str
    cases: tuple[str, ...]


@dataclass(frozen=True)
class Law:
    field: str
    category: str
    values: tuple[Value, ...]
    """One for each case; None where it does not have the field, or is not of the group."""
    formula: str | None = None
    support: int = 0
    """How many cases agree with the formula beyond those needed to fit it."""
    alternatives: tuple[str, ...] = ()
    """Other formulas that fit every case too."""
    next_case: Mapping[str, int] | None = None
    """Parameters for which the formula and its alternatives disagree, or that test a fit that could be chance."""
    where_present: str | None = None
    """For a field that some cases lack: its formula in the others."""
    note: str | None = None
    """Why there is no formula, or why the cases leave it in doubt."""
    group: str | None = None
    """The name of the group that it holds in, if not in the whole corpus."""


@dataclass(frozen=True)
class Threshold:
    field: str
    parameter: str
    """A parameter, or a product of them."""
    below: int
    """The greatest value before the change, as `at` is the least after it."""
    at: int
    before: Hashable
    after: Hashable
    group: str | None = None


@dataclass(frozen=True)
class Explanation:
    path: str
    synthetic: bool
    """Whether any case carries our writer's mark. Its laws are then ours, not Apple's."""
    cases: tuple[ExplainedCase, ...]
    skipped: tuple[SkippedCase, ...]
    laws: tuple[Law, ...]
    thresholds: tuple[Threshold, ...]
    notes: tuple[str, ...]
    groups: tuple[Group, ...] = ()
    """Empty if the cases are explained as one."""
    table: Mapping[str, tuple[Value, ...]] = dataclasses.field(default=EMPTY, metadata=NOT_IN_JSON)
    """Each field that varies, with its value in each case."""
