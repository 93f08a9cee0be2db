"""The result of `sweep` and of `compile`, and its text for a terminal."""

from __future__ import annotations

import shlex
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from e5tools.core.display import Result
from e5tools.core.frozen import EMPTY
from e5tools.core.terminal import Cell, Line, Span, columns
from e5tools.core.text import count, size_text
from e5tools.models.corpus import Case

STATUS = "status"
FAILURES_KEY = "failures"
"""The key of a case in `corpus.json` that holds the message of each failed try."""
_TIMES = ("load_ms", "run_ms", "tflops")
_MOST_TIMED = 40


@dataclass(frozen=True)
class Edge:
    """Two values of a parameter between which something changes."""

    field: str
    """What changes: a field as `explain` names it, or `status` where cases start or stop failing."""
    parameter: str
    below: int
    """The greatest value known to lie before the change. `at` is the least value known to lie after it."""
    at: int
    before: Hashable
    after: Hashable
    params: Mapping[str, object] = EMPTY
    """Where it was found: the target, and for `status` the other parameters that vary."""


@dataclass(frozen=True)
class Refinement(Result):
    added: tuple[str, ...]
    """The names of the cases that refining added."""
    budget_spent: bool
    """Whether it stopped although another case would have said more."""
    rivals_left: tuple[str, ...]
    """The fields that still have more than one formula."""
    edges: tuple[Edge, ...]


@dataclass(frozen=True)
class Sweep(Result):
    path: str | None
    backend: str
    synthetic: bool
    dry_run: bool
    case_count: int
    """How many cases the arguments ask for. The corpus may hold more, from earlier runs."""
    kept: int
    """How many of them an earlier run had finished."""
    disk_bytes: int
    """An estimate of the disk space that the remaining cases need."""
    warnings: tuple[str, ...]
    cases: tuple[Case, ...] = ()
    """The cases that were asked for, and then any that refining added. After a dry run there are none."""
    stand_in: str | None = None
    """The library that this run loaded in place of Apple's."""
    refinement: Refinement | None = None

    @property
    def failed(self) -> tuple[Case, ...]:
        return tuple(case for case in self.cases if case.status == "failed")


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 1000 else f"{value:.3g}"


def stand_in_lines(library: str | None) -> Iterator[Line]:
    if library:
        yield [Span("stand-in: ", "yellow"), f"{library} was loaded in place of Apple's library."]


def sweep_lines(sweep: Sweep) -> Iterator[Line]:
    if sweep.dry_run:
        needs = f"about {size_text(sweep.disk_bytes)} of disk space needed"
        yield f"{count(sweep.case_count, 'case')}{_kept(sweep)}; {needs}"
        yield [Span("This was a dry run: nothing was written.", "dim")]
        return
    yield from _outcome(sweep)
    if sweep.refinement:
        yield from _refinement(sweep.refinement)
    if len(sweep.cases) - len(sweep.failed) > 1:
        yield _next("explain", sweep.path or "")


def compile_lines(result: Sweep) -> Iterator[Line]:
    yield from _outcome(result)
    good = [str(Path(result.path or "", case.path)) for case in result.cases if case.status == "ok"]
    if good:
        yield _next("diff" if good[1:] else "placement" if result.backend == "coreml" else "inspect", *good[:2])


def _refinement(result: Refinement) -> Iterator[Line]:
    left = result.rivals_left
    rivals = f"{count(len(left), 'field')} with a rival left: {_some(left)}" if left else "no rival is left"
    yield [Span("refined: ", "bold"), f"{count(len(result.added), 'case')} added; {rivals}"]
    alike: dict[tuple[object, ...], list[Edge]] = {}
    for edge in result.edges:
        sides = (edge.before, edge.after) if edge.field == STATUS else None
        alike.setdefault((edge.parameter, edge.below, edge.at, sides), []).append(edge)
    yield from columns(map(_edge_row, alike.values()))
    if result.budget_spent:
        yield "The budget is spent. The same command goes on from here."
    elif left:
        yield "No case that this sweep can compile tells those apart. Untie or vary more parameters."


def _edge_row(edges: list[Edge]) -> list[Cell]:
    first = edges[0]
    places = [" ".join(f"{name}={value}" for name, value in edge.params.items()) for edge in edges if edge.params]
    changes = [("" if edge.field == STATUS else f"{edge.field}: ") + f"{edge.before} -> {edge.after}" for edge in edges]
    what = _some(changes, "; ") + (f", at {_some(places, '; ')}" if places else "")
    exact = "exact" if first.at - first.below == 1 else ""
    return [f"{first.parameter} {first.below:,} -> {first.at:,}", exact, what]


def _some(items: Sequence[str], joint: str = ", ") -> str:
    items = list(dict.fromkeys(items))
    return joint.join(items[:3]) + (f" and {len(items) - 3:,} more" if items[3:] else "")


def _next(*words: str) -> Line:
    return [Span(f"Next: e5dump {shlex.join(words)}", "dim")]


def _kept(sweep: Sweep) -> str:
    return f", {sweep.kept:,} of them from an earlier run" if sweep.kept else ""


def _outcome(sweep: Sweep) -> Iterator[Line]:
    good = count(len(sweep.cases) - len(sweep.failed), "case")
    failed: list[Cell] = ["; ", Span(f"{len(sweep.failed):,} failed", "red")] if sweep.failed else []
    yield [Span(sweep.path or "", "bold"), f"  {good} compiled by {sweep.backend}{_kept(sweep)}", *failed]
    timed = [case for case in sweep.cases if "run_ms" in case.measurements]
    rows = (
        [case.name, *(figure(case.measurements[key]) if key in case.measurements else "" for key in _TIMES)]
        for case in timed[:_MOST_TIMED]
    )
    yield from columns(rows, head=["case", "load ms", "run ms", "TFLOPS"], right=[1, 2, 3])
    if timed[_MOST_TIMED:]:
        yield f"  and {len(timed) - _MOST_TIMED:,} more, in corpus.json"
    yield from columns(
        [case.name, Span(case.status, "red" if case.status == "failed" else "yellow"), _remark(case)]
        for case in sweep.cases
        if _remark(case) or case.status == "failed"
    )
    if sweep.synthetic:
        yield [Span("synthetic: ", "yellow"), "e5tools wrote these bundles. Their laws are ours, not Apple's."]
    yield from stand_in_lines(sweep.stand_in)
    if sweep.failed:
        yield "The same command tries the failed cases again. corpus.json has what the compiler said."


def _remark(case: Case) -> str:
    failures = case.extra.get(FAILURES_KEY)
    if case.status == "ok" and isinstance(failures, list) and failures:
        return "; ".join(filter(None, [f"passed only on its second try; the first: {failures[0]}", case.message]))
    return case.message
