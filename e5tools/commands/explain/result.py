"""What `explain` returns."""

from __future__ import annotations

import dataclasses
from collections.abc import Hashable, Mapping
from dataclasses import dataclass

from e5tools.core.display import Result
from e5tools.core.frozen import EMPTY, NOT_IN_JSON

Value = int | float | None
MEASUREMENT = "measurement"
"""The category of a number that `corpus.json` gives and no file holds."""


def is_timing(field: str, category: str) -> bool:
    """Whether a field is a time or a rate. These differ from run to run, so they are plotted and get no law."""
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
class Group(Result):
    """Cases that have the same structure, and are explained apart from the others."""

    name: str
    cases: tuple[str, ...]


@dataclass(frozen=True)
class Law(Result):
    field: str
    category: str
    values: tuple[Value, ...]
    """The field's value in each case. It is None where the case lacks the field or is outside the group."""
    formula: str | None = None
    support: int = 0
    """How many cases agree with the formula beyond those needed to fit it."""
    alternatives: tuple[str, ...] = ()
    """Other formulas that fit every case too."""
    next_case: Mapping[str, int] | None = None
    """Parameters for which the formula and its alternatives disagree, or that test a fit that could be chance."""
    where_present: str | None = None
    """If some cases lack the field, this is its formula in the other cases."""
    note: str | None = None
    """Why there is no formula, or why the cases leave it in doubt."""
    group: str | None = None
    """The name of the group in which the law holds, or None if it holds in the whole corpus."""


@dataclass(frozen=True)
class Threshold(Result):
    field: str
    parameter: str
    """A parameter, or a product of them."""
    below: int
    """The parameter's greatest value before the change. `at` is its least value after the change."""
    at: int
    before: Hashable
    after: Hashable
    group: str | None = None


@dataclass(frozen=True)
class Explanation(Result):
    path: str
    synthetic: bool
    """Whether e5tools wrote any of the cases. If so, the laws are those of our writer and not of Apple's compiler."""
    cases: tuple[ExplainedCase, ...]
    skipped: tuple[SkippedCase, ...]
    laws: tuple[Law, ...]
    thresholds: tuple[Threshold, ...]
    notes: tuple[str, ...]
    groups: tuple[Group, ...] = ()
    """The groups that were explained separately. There are none if all cases were explained together."""
    table: Mapping[str, tuple[Value, ...]] = dataclasses.field(default=EMPTY, metadata=NOT_IN_JSON)
    """Each field that varies, with its value in each case."""
