"""`explain` as text."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from e5tools.analysis.laws import Explanation, Law
from e5tools.render.marks import SYNTHETIC, first_rows
from e5tools.render.terminal import Cell, Line, Span, columns
from e5tools.text import count

_SHOWN_VALUES = 8
_SHOWN_ROWS = 40


def explanation_lines(result: Explanation) -> Iterator[Line]:
    names = [name for name in result.cases[0].params if len({str(case.params.get(name)) for case in result.cases}) > 1]
    over = f" over {', '.join(names)}" if names else ""
    yield [Span(result.path, "bold"), f": {count(len(result.cases), 'case')}{over}"]
    if result.synthetic:
        yield [Span(f"{SYNTHETIC}. These laws are ours, not Apple's.", "yellow")]
    for case in result.skipped:
        yield [Span("left out: ", "yellow"), f"{case.name}: {case.reason}"]
    for note in result.notes:
        yield [Span("note: ", "yellow"), note]

    found = [law for law in result.laws if law.formula]
    rows: list[list[Cell]] = [
        [
            Span(law.field, "cyan"),
            law.formula or "",
            str(law.support),
            Span("not alone" if law.alternatives else "", "yellow"),
        ]
        for law in found
    ]
    yield from _section("laws", columns(rows, head=("field", "formula", "support"), right=(2,)), bool(rows))
    rivals = {(law.formula, law.alternatives): law for law in found if law.alternatives}
    yield from _section("several laws fit", (line for law in rivals.values() for line in _rivals(law)), bool(rivals))
    steps: list[list[Cell]] = [
        [Span(step.field, "cyan"), f"{step.before} up to {step.parameter} = {step.below}, {step.after} from {step.at}"]
        for step in result.thresholds
    ]
    yield from _section("thresholds", columns(steps), bool(steps))
    partial = [law for law in result.laws if law.where_present]
    rows = [[Span(law.field, "cyan"), law.where_present or "", Span(law.note or "", "dim")] for law in partial]
    yield from _section("in the cases that have them", first_rows(rows, _SHOWN_ROWS), bool(rows))
    lawless = [law for law in result.laws if not law.formula and not law.where_present]
    rows = [[Span(law.field, "cyan"), _values(law.values), Span(law.note or "", "dim")] for law in lawless]
    yield from _section("no law", first_rows(rows, _SHOWN_ROWS), bool(rows))
    yield ""
    yield f"{count(len(result.laws), 'field varies', 'fields vary')}; {len(found):,} with a law"


def _section(title: str, lines: Iterator[Line], wanted: bool) -> Iterator[Line]:
    if wanted:
        yield ""
        yield [Span(title, "bold")]
        yield from lines


def _rivals(law: Law) -> Iterator[Line]:
    yield f"  {law.formula}, or {', or '.join(law.alternatives)}"
    yield [Span(f"    to tell them apart, add {params_text(law.next_case or {})}", "yellow")]


def params_text(params: Mapping[str, object]) -> str:
    return " ".join(f"{name}={value}" for name, value in params.items())


def _values(values: Sequence[object]) -> str:
    shown = ", ".join("-" if value is None else str(value) for value in values[:_SHOWN_VALUES])
    return shown + (", ..." if len(values) > _SHOWN_VALUES else "")
