"""What a pull did, for a terminal."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from e5tools.commands.cache.result import Pull, PulledCase
from e5tools.commands.cache.text import SYNTHETIC
from e5tools.core.terminal import Cell, Line, Span, columns
from e5tools.core.text import count, size_text

_STYLES = {"added": "green", "updated": "cyan", "unchanged": "dim", "failed": "red"}


def pull_lines(pull: Pull) -> Iterator[Line]:
    yield from columns([_row(case) for case in pull.cases if case.status != "unchanged" or case.message], indent=0)
    pulled = {case.origin for case in pull.cases}
    passed = [entry for entry in pull.entries if pulled.isdisjoint(bundle.path for bundle in entry.bundles)]
    for entry in pull.entries:
        if entry.reason:
            yield [Span("damaged  ", "red"), f"{entry.path}: {entry.reason}"]
    statuses = Counter(case.status for case in pull.cases)
    done = ", ".join(f"{statuses[status]:,} {status}" for status in _STYLES if statuses[status])
    chosen = f"no bundle to pull: {len(pull.entries):,} of {count(pull.found, 'entry', 'entries')} chosen"
    copied = f"{done}; {size_text(sum(case.bytes for case in pull.cases))} copied"
    yield [Span(pull.folder, "bold"), f"  {copied if pull.cases else chosen}"]
    if marked := sum(case.synthetic for case in pull.cases):
        yield [SYNTHETIC, f": {count(marked, 'bundle')} written by e5tools, not by Apple's compiler"]
    if passed:
        states = Counter(entry.state for entry in passed)
        yield "Entries passed over: " + ", ".join(f"{number:,} {state}" for state, number in states.most_common())
    if pull.outside:
        which = count(len(pull.outside), "E5 file")
        yield f"Not copied: {which} in neither a cache nor a shipped bundle, such as {pull.outside[0]}"
    if omitted := [file.size for case in pull.cases for file in case.omitted]:
        left = f"Left out, and recorded in corpus.json: {count(len(omitted), 'file')}, {size_text(sum(omitted))}"
        yield [left, Span("  --all-companions takes a bundle's own, but never a source's weights", "dim")]


def _row(case: PulledCase) -> list[Cell]:
    notes = [f"source: {case.source_status}"] if case.source_status else []
    if case.omitted:
        notes.append(f"{count(len(case.omitted), 'file')} left out")
    if case.message and case.status != "failed":
        notes.append(case.message)
    mark = SYNTHETIC if case.synthetic else ""
    return [Span(case.status, _STYLES[case.status]), case.name or case.origin, mark, "; ".join(notes)]
