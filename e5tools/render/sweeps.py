"""The outcome of a sweep, for a terminal."""

from __future__ import annotations

import shlex
from collections.abc import Iterator

from e5tools.render.terminal import Cell, Line, Span, columns
from e5tools.sweep.run import Sweep
from e5tools.text import count, size_text


def sweep_lines(sweep: Sweep) -> Iterator[Line]:
    kept = f", {sweep.kept:,} of them from an earlier run" if sweep.kept else ""
    if sweep.dry_run:
        yield f"{count(sweep.case_count, 'case')}{kept}; about {size_text(sweep.disk_bytes)} of disk space needed"
        yield [Span("This was a dry run: nothing was written.", "dim")]
        return
    good = len(sweep.cases) - len(sweep.failed)
    failed: list[Cell] = ["; ", Span(f"{len(sweep.failed):,} failed", "red")] if sweep.failed else []
    yield [Span(sweep.path or "", "bold"), f"  {count(good, 'case')} compiled by {sweep.backend}{kept}", *failed]
    yield from columns(
        [case.name, Span(case.status, "red" if case.status == "failed" else "yellow"), case.message]
        for case in sweep.cases
        if case.message or case.status == "failed"
    )
    if sweep.synthetic:
        yield [Span("synthetic: ", "yellow"), "e5tools wrote these bundles. Their laws are ours, not Apple's."]
    if sweep.stand_in:
        yield [Span("stand-in: ", "yellow"), f"{sweep.stand_in} was loaded in place of Apple's library."]
    if sweep.failed:
        yield "The same command tries the failed cases again. corpus.json has what the compiler said."
    if good > 1:
        yield [Span(f"Next: e5dump explain {shlex.quote(sweep.path or '')}", "dim")]
