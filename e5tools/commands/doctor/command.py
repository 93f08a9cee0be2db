"""The `doctor` command, and its text for a terminal."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import click

from e5tools.apple.options import DOCTOR_TIMEOUT, PAUSE
from e5tools.commands.console import PATH, Output, examples, with_output
from e5tools.commands.doctor import Diagnosis, run_doctor
from e5tools.commands.doctor.trials import DISCOVERY
from e5tools.core.terminal import Cell, Line, Span, columns
from e5tools.core.verdict import judge

_STYLES = {"ok": "green", "warning": "yellow", "failed": "red", "skipped": "dim"}
_WIDTH, _MOST_LINES = 80, 24
# For these checks the text names only what is missing. --json also lists what exists.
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
    """Join short items into lines."""
    lines: list[str] = []
    for item in items:
        if lines and len(lines[-1]) + len(item) < _WIDTH:
            lines[-1] += f", {item}"
        else:
            lines.append(item)
    return lines if len(lines) <= _MOST_LINES else [*lines[:_MOST_LINES], "and more: --json lists all"]


@click.command("doctor", epilog=examples("e5dump doctor", "e5dump doctor --pack report.zip"))
@click.option("--pack", type=PATH, metavar="FILE.zip", help="Save the bundles and the results.")
@click.option("--containers", is_flag=True, help="Also look in other apps' containers. macOS may ask you.")
@click.option("--pause", default=PAUSE, metavar="S", show_default=True, help="Seconds to wait after a failure.")
@click.option("--timeout", default=DOCTOR_TIMEOUT, metavar="S", show_default=True, help="Seconds for each compile.")
@with_output
def command(output: Output, pack: str | None, **options: Any) -> str:
    """Check this machine, and check e5tools against its compiler.

    On a Mac it profiles the Neural Engine, looks for the private symbols, classes and caches, tries each way
    to compile, run and trace, and compares our reading of the results with their MIL and with Apple's runtime.
    Elsewhere it says what it skipped. None of this has run on a Mac yet.

    A pack holds no user name, and nothing is sent anywhere. The exit code is 1 if a check failed.
    """
    done = itertools.count(1)
    with output.progress("checking") as advance:
        result = run_doctor(pack=pack, progress=lambda check: advance(next(done), None), **options)
    output.result(lambda: result, lambda: diagnosis_lines(result))
    if pack is not None:
        output.note(f"wrote {pack}")
    return judge(failed=result.failed)
