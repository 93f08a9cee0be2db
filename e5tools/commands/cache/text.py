"""The results of `cache scan` and `cache pull`, as text for a terminal."""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Iterator, Sequence
from itertools import islice

from e5tools.commands.cache.result import Bundle, DaemonCache, Entry, Pull, PulledCase, Recompile, Scan, Total
from e5tools.core.terminal import Cell, Line, Span, columns
from e5tools.core.text import count, size_text

SYNTHETIC = Span("synthetic", "magenta")
_ROWS, _DETAILS, _VALUES = 10, 5, 3
_STATE_STYLES = {"damaged": "red", "temporary": "yellow", "pointer": "dim", "purged": "dim"}
_PULL_STYLES = {"added": "green", "updated": "cyan", "unchanged": "dim", "failed": "red"}
_WASTE = {
    "abandoned": "temporary bundles of compiles that never ended",
    "older-build": "compiled under an earlier build of the OS",
    "source-gone": "the model is no longer at its recorded path",
    "duplicate": "every file is the same as in a newer entry of the same app",
    "leftover": "companions without their E5, or an E5 whose every function lacks a companion",
}
_ON_ANE = {
    "yes": Span("all compute is on the Neural Engine", "green"),
    "partly": Span("some compute is on the CPU or GPU", "yellow"),
    "no": Span("no compute is on the Neural Engine", "red"),
    "unknown": Span("an operation is of an unknown kind", "dim"),
}
_AGE_UNITS = (("d", 86400), ("h", 3600), ("min", 60))


def scan_lines(scan: Scan, *, in_full: bool = False) -> Iterator[Line]:
    """A summary of a scan. With `in_full`, every entry is listed and no table is cut short."""
    rows, details = (None, None) if in_full else (_ROWS, _DETAILS)
    yield from _headline(scan)
    if scan.entries:
        yield from _shares("By owner", scan.owners, scan, "(no owner in the path)", (), rows)
        marked = {entry.source for entry in scan.entries if entry.synthetic}
        yield from _shares("By source model", scan.sources, scan, "(none recorded)", marked, rows)
        yield from _waste(scan)
        yield from _recompiles(scan, details)
        yield from _engine(scan, details)
        damaged = [f"{entry.path}: {entry.reason}" for entry in scan.entries if entry.reason]
        yield from _section("Damaged", damaged, rows)
        lacking = [f"{b.path}: {missing_text(b)}" for entry in scan.entries for b in entry.bundles if b.missing]
        yield from _section("Missing companions", lacking, details)
        if in_full:
            yield from _entries(scan.entries)
    yield from _section("The Neural Engine daemon's cache, in no total", [*map(daemon_text, scan.daemon_caches)], None)
    yield from _section("Links, not followed", scan.links, details)
    yield from _section("E5 files outside any cache, for `cache pull` or `inspect`", scan.outside, details)


def missing_text(bundle: Bundle) -> str:
    lost = [name for name in bundle.missing if name not in bundle.doubtful]
    parts = {
        "{} will compile again": bundle.will_recompile,
        "it lacks {}": lost,
        "it may lack {} (a guess)": bundle.doubtful,
    }
    return "; ".join(text.format(", ".join(names)) for text, names in parts.items() if names)


def daemon_text(cache: DaemonCache) -> str:
    if cache.bytes is None:
        return f"{cache.path} could not be read: {cache.error}"
    if cache.error:
        return f"{cache.path}: at least {size_text(cache.bytes)}; a part could not be read: {cache.error}"
    return f"{cache.path}: {size_text(cache.bytes)}"


def unjudged_temporaries(scan: Scan) -> Iterator[str]:
    """Say how many temporary bundles, and how many entries in use, are not counted as waste."""
    wasted = {waste.path for entry in scan.entries for waste in entry.waste}
    kept = [item.running for entry in scan.entries for item in entry.temporaries if item.path not in wasted]
    reasons = {True: "whose process id is in use", None: "under a day old, in a tree that is not this user's home"}
    for running, reason in reasons.items():
        if running in kept:
            yield f"{count(kept.count(running), 'temporary bundle')} {reason}"
    if scan.in_use:
        yield f"{_entry_count(scan.in_use)} in use within the last week"


def _headline(scan: Scan) -> Iterator[Line]:
    if not scan.roots:
        yield "No cache at the places where macOS keeps them. To scan a copied tree, name its folder."
    elif not scan.found:
        yield "No cache entries in the folders that could be read." if scan.problems else "No cache entries."
    else:
        among = f" of {scan.found:,}" if len(scan.entries) < scan.found else ""
        states = ", ".join(f"{total.entries:,} {total.name}" for total in scan.states)
        states += f"; {sum(entry.usable for entry in scan.entries):,} usable" if scan.entries else ""
        yield [Span(f"{_entry_count(len(scan.entries))}{among}, {size_text(scan.bytes)}", "bold"), f"  {states}"]
    if marked := sum(entry.synthetic for entry in scan.entries):
        yield [SYNTHETIC, f": {_entry_count(marked)} written by e5tools, not by Apple's compiler"]
    if scan.problems:
        yield [Span("incomplete", "yellow"), f": {count(len(scan.problems), 'folder')} could not be read"]


def _entry_count(number: int) -> str:
    return count(number, "entry", "entries")


def _title(text: str, note: str = "") -> Iterator[Line]:
    yield ""
    yield [Span(text, "bold"), f"  {note}"]


def _more(items: Sequence[object], most: int | None) -> Iterator[Line]:
    if most is not None and len(items) > most:
        yield [Span(f"  and {len(items) - most:,} more; --list shows all", "dim")]


def _section(title: str, lines: Sequence[str], most: int | None) -> Iterator[Line]:
    if lines:
        yield from _title(title)
        yield from (f"  {line}" for line in lines[:most])
        yield from _more(lines, most)


def _amount(total: Total) -> list[Cell]:
    return [size_text(total.bytes), _entry_count(total.entries)]


def _shares(
    title: str, totals: Sequence[Total], scan: Scan, nameless: str, marked: Container[str | None], most: int | None
) -> Iterator[Line]:
    yield from _title(title)
    rows: list[list[Cell]] = []
    for total in totals[:most]:
        share = Span(f"{total.bytes / (scan.bytes or 1):.0%}", "dim")
        mark = SYNTHETIC if total.name in marked else ""
        rows.append([share, *_amount(total), total.name or Span(nameless, "dim"), mark])
    yield from columns(rows, right=(0, 1, 2))
    yield from _more(totals, most)


def _waste(scan: Scan) -> Iterator[Line]:
    found = [total for total in scan.waste if total.entries]
    wasted = size_text(sum(total.bytes for total in found))
    yield from _title("Wasted", f"{wasted}; `--waste all --print0` gives the paths" if found else "nothing found")
    rows = [[*_amount(total), str(total.name), Span(_WASTE[str(total.name)], "dim")] for total in found]
    yield from columns(rows, right=(0, 1))
    for text in unjudged_temporaries(scan):
        yield [Span(f"  Not counted: {text}.", "dim")]
    if scan.sources_not_checked:
        which = _entry_count(scan.sources_not_checked)
        yield [Span(f"  Whether the source is gone cannot be told for {which}, as in any copied tree.", "dim")]


def _recompiles(scan: Scan, most: int | None) -> Iterator[Line]:
    if not scan.recompiles:
        return
    yield from _title("Compiled more than once", count(len(scan.recompiles), "program"))
    for group in scan.recompiles[:most]:
        yield from _recompile(group, in_full=most is None)
    yield from _more(scan.recompiles, most)
    yield [Span(f"  Compared: {scan.compared}.", "dim")]


def _recompile(group: Recompile, *, in_full: bool) -> Iterator[Line]:
    amount = f"  {len(group.entries):,} times, {size_text(group.bytes)}  "
    yield [amount, group.source or Span("(no source recorded)", "dim"), "  ", SYNTHETIC if group.synthetic else ""]
    for name, values in group.differs.items():
        shown = [value or "(none)" for value in islice(values, None if in_full else _VALUES)]
        if len(values) > len(shown):
            shown.append(f"and {len(values) - len(shown):,} more")
        label = f"    {name.replace('os_build', 'OS build')} differs: "
        # Paths go one below the other, where the part that differs stands out.
        first, *others = shown if name == "path" else [", ".join(shown)]
        yield [Span(label, "cyan"), first]
        yield from (" " * len(label) + other for other in others)
    if not group.differs:
        yield "    nothing recorded differs; Core ML also compiles again for a model that was replaced in place"
    if in_full:
        yield from (f"      {path}" for path in group.entries)


def _engine(scan: Scan, most: int | None) -> Iterator[Line]:
    if scan.on_ane:
        yield from _title("Runs on the Neural Engine")
        rows = [[*_amount(total), str(total.name), _ON_ANE[str(total.name)]] for total in scan.on_ane]
        yield from columns(rows, right=(0, 1))
    largest = sorted((entry for entry in scan.entries if entry.on_ane in ("partly", "no")), key=lambda e: -e.bytes)
    off = list(dict.fromkeys(f"{', '.join(e.backends) or 'no compute'}: {e.source or e.path}" for e in largest))
    yield from _section("Not wholly on it", off, most)
    analytics = [path for entry in scan.entries for path in entry.analytics]
    yield from _section("Each operation's backend, and the reason, should be in", analytics, most)


def _entries(entries: Sequence[Entry]) -> Iterator[Line]:
    yield from _title("Entries")
    ordered = sorted(entries, key=lambda entry: -entry.bytes)
    rows = [
        [
            size_text(entry.bytes),
            _age_text(entry.age),
            Span(entry.state, _STATE_STYLES.get(entry.state, "")),
            "yes" if entry.usable else "no",
            entry.owner or "-",
            entry.os_build or "-",
            ", ".join(dict.fromkeys(bundle.chip for bundle in entry.bundles if bundle.chip)) or "-",
            "+".join(entry.backends) or "-",
            Span(", ".join(dict.fromkeys(waste.kind for waste in entry.waste)) or "-", "yellow"),
            SYNTHETIC if entry.synthetic else "",
            ", ".join(dict.fromkeys(bundle.source for bundle in entry.bundles if bundle.source)) or "-",
            Span(entry.path, "dim"),
        ]
        for entry in ordered
    ]
    head = ("size", "age", "state", "usable", "owner", "OS build", "chip", "backends", "waste", "", "source", "path")
    yield from columns(rows, head=head, right=(0, 1))


def _age_text(seconds: int) -> str:
    return next((f"{seconds // length} {unit}" for unit, length in _AGE_UNITS if seconds >= length), f"{seconds} s")


def pull_lines(pull: Pull) -> Iterator[Line]:
    yield from columns([_case_row(case) for case in pull.cases if case.status != "unchanged" or case.message], indent=0)
    pulled = {case.origin for case in pull.cases}
    passed = [entry for entry in pull.entries if pulled.isdisjoint(bundle.path for bundle in entry.bundles)]
    for entry in pull.entries:
        if entry.reason:
            yield [Span("damaged  ", "red"), f"{entry.path}: {entry.reason}"]
    statuses = Counter(case.status for case in pull.cases)
    done = ", ".join(f"{statuses[status]:,} {status}" for status in _PULL_STYLES if statuses[status])
    chosen = f"no bundle to pull: {len(pull.entries):,} of {count(pull.found, 'entry', 'entries')} chosen"
    copied = f"{done}; {size_text(sum(case.bytes for case in pull.cases))} copied"
    yield [Span(pull.folder, "bold"), f"  {copied if pull.cases else chosen}"]
    if marked := sum(case.synthetic for case in pull.cases):
        yield [SYNTHETIC, f": {count(marked, 'bundle')} written by e5tools, not by Apple's compiler"]
    if passed:
        states = Counter(entry.state for entry in passed)
        yield "Entries passed over: " + ", ".join(f"{number:,} {state}" for state, number in states.most_common())
    if pull.redacted:
        yield "The corpus is redacted: user names and container ids are taken out of its files."
    if pull.outside:
        which = count(len(pull.outside), "E5 file")
        yield f"Not copied: {which} in neither a cache nor a shipped bundle, such as {pull.outside[0]}"
    if omitted := [file.size for case in pull.cases for file in case.omitted]:
        left = f"Left out, and recorded in corpus.json: {count(len(omitted), 'file')}, {size_text(sum(omitted))}"
        yield [left, Span("  --all-companions takes a bundle's own, but never a source's weights", "dim")]


def _case_row(case: PulledCase) -> list[Cell]:
    notes = [f"source: {case.source_status}"] if case.source_status else []
    if case.omitted:
        notes.append(f"{count(len(case.omitted), 'file')} left out")
    if case.message and case.status != "failed":
        notes.append(case.message)
    mark = SYNTHETIC if case.synthetic else ""
    return [Span(case.status, _PULL_STYLES[case.status]), case.name or case.origin, mark, "; ".join(notes)]
