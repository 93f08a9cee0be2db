"""The checks of `doctor`, for a terminal."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from e5tools.render.terminal import Cell, Line, Span, columns
from e5tools.sweep.doctor import Diagnosis
from e5tools.sweep.doctor.verdicts import DISCOVERY

_STYLES = {"ok": "green", "warning": "yellow", "failed": "red", "skipped": "dim"}
_WIDTH, _MOST_LINES = 80, 24
# These checks name what is missing. What exists is left to --json.
_COUNTED = ("symbols", "classes", "selectors")


def diagnosis_lines(diagnosis: Diagnosis) -> Iterator[Line]:
    rows: list[list[Cell]] = []
    for check in diagnosis.checks:
        rows.append([Span(check.status, _STYLES[check.status]), check.name, check.detail])
        if not check.name.endswith(_COUNTED):
            rows += (["", "", Span(line, "dim")] for line in _packed(check.items))
    yield from columns(rows, indent=0)
    totals = Counter(check.status for check in diagnosis.checks)
    yield ""
    yield [Span(", ".join(f"{totals[status]} {status}" for status in _STYLES if totals[status]), "bold")]
    if not diagnosis.apple_compiler:
        yield "Apple's compiler did not run, so this says nothing of real E5 files."
    if any(DISCOVERY in check.detail for check in diagnosis.checks):
        yield "Your files have fields that our schema lacks. Please send us a pack, so that they can be named."
    if diagnosis.apple_compiler and diagnosis.pack is None:
        yield "`e5dump doctor --pack report.zip` saves these bundles and results for a report."


def _packed(items: Sequence[str]) -> list[str]:
    """Short items share a line."""
    lines: list[str] = []
    for item in items:
        if lines and len(lines[-1]) + len(item) < _WIDTH:
            lines[-1] += f", {item}"
        else:
            lines.append(item)
    return lines if len(lines) <= _MOST_LINES else [*lines[:_MOST_LINES], "and more: --json lists all"]
