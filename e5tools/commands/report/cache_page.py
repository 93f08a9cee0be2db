"""The data of a cache's page."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from e5tools.commands.cache.result import Entry, Scan, Waste
from e5tools.commands.cache.text import daemon_text, missing_text, unjudged_temporaries
from e5tools.commands.cache.waste import wasted_folders
from e5tools.commands.report.pages import WRITTEN_BY_US, CachePage
from e5tools.core.terminal import BACKEND_NAMES
from e5tools.core.text import count, figure, size_text

_BARS = 10
_WASTE_CHART = 2
_ON_ANE = {"yes": "wholly", "partly": "partly", "no": "not at all", "unknown": "unknown", None: "(no program)"}
_Group = Callable[[Entry], str]
_GROUPS: dict[str, _Group] = {
    "By owner": lambda entry: entry.owner or "(no owner in the path)",
    "By source model": lambda entry: entry.source or "(none recorded)",
    "By OS build": lambda entry: entry.os_build or "(none in the path)",
    "By state": lambda entry: entry.state,
    "Runs on the Neural Engine": lambda entry: _ON_ANE[entry.on_ane],
}


def cache_data(page: CachePage) -> dict[str, Any]:
    scan = page.scan
    entries = sorted(scan.entries, key=lambda entry: -entry.bytes)
    marked = sum(entry.synthetic for entry in entries)
    which = "Every entry was" if marked == len(entries) else f"{marked:,} of {len(entries):,} entries were"
    charts = [_chart(title, _shares(entries, group), scan) for title, group in _GROUPS.items()]
    wasted = [(w.kind, index, w.bytes, w.bytes) for index, entry in enumerate(entries) for w in entry.waste]
    charts.insert(_WASTE_CHART, _chart("Wasted", wasted, scan))
    kinds = [bar["name"] for bar in charts[_WASTE_CHART]["bars"]]
    return {
        "label": page.label,
        "badge": "Cache",
        "mark": f"{which} {WRITTEN_BY_US}." if marked else None,
        "figures": [
            ("in all", size_text(scan.bytes)),
            figure(len(entries), "entry", "entries"),
            ("wasted", size_text(sum(total.bytes for total in scan.waste))),
            figure(len(scan.recompiles), "program compiled again", "programs compiled again"),
        ],
        "facts": [("root", root) for root in scan.roots],
        "notices": [{"severity": severity, "text": text} for severity, text in _notices(scan)],
        "charts": charts,
        "compared": scan.compared,
        "data": {
            "members": [[bar.pop("members") for bar in chart["bars"]] for chart in charts],
            "entries": [_entry(entry) for entry in entries],
            "waste": _folders(wasted_folders(entries)),
            "wasteChart": _WASTE_CHART,
            "wasteOfKind": [_folders(wasted_folders(entries, [kind])) for kind in kinds],
            "recompiles": [
                {
                    "source": group.source,
                    "times": len(group.entries),
                    "size": size_text(group.bytes),
                    "differs": [
                        f"{name.replace('os_build', 'OS build')}: {', '.join(value or '(none)' for value in values)}"
                        for name, values in group.differs.items()
                    ],
                }
                for group in scan.recompiles
            ],
        },
    }


def _shares(entries: Sequence[Entry], group: _Group) -> Iterator[tuple[str, int, int, int]]:
    for index, entry in enumerate(entries):
        yield group(entry), index, entry.bytes, sum(waste.bytes for waste in entry.waste)


def _chart(title: str, shares: Iterable[tuple[str, int, int, int]], scan: Scan) -> dict[str, Any]:
    """Each share has the name of a bar, the index of an entry, its bytes in that bar, and how many are wasted."""
    sizes: Counter[str] = Counter()
    wasted: Counter[str] = Counter()
    members: dict[str, set[int]] = {}
    for name, index, size, waste in shares:
        sizes[name] += size
        wasted[name] += waste
        members.setdefault(name, set()).add(index)
    names = [name for name, _ in sizes.most_common()]
    groups = [(name, [name]) for name in names]
    if len(groups) > _BARS:
        groups[_BARS - 1 :] = [(f"({len(names) - _BARS + 1:,} others)", names[_BARS - 1 :])]
    bars = []
    for label, parts in groups:
        size, inside = sum(sizes[name] for name in parts), sorted(set().union(*(members[name] for name in parts)))
        share, lost = (round(100 * part / (scan.bytes or 1), 2) for part in (size, sum(wasted[n] for n in parts)))
        amount = {"size": size_text(size), "entries": count(len(inside), "entry", "entries")}
        bars.append({"name": label, "share": share, "waste": lost, "members": inside, **amount})
    return {"title": title, "bars": bars}


def _folders(folders: Iterable[Waste]) -> list[dict[str, str]]:
    return [
        {"size": size_text(waste.bytes), "kind": waste.kind, "path": waste.path, "reason": waste.reason}
        for waste in sorted(folders, key=lambda waste: -waste.bytes)
    ]


def _waste_note(entry: Entry, waste: Waste) -> str:
    if waste.path == entry.path:
        return f"{waste.kind}: {waste.reason}"
    return f"a part of it is {waste.kind}: {waste.path[len(entry.path) + 1 :]} ({size_text(waste.bytes)})"


def _entry(entry: Entry) -> dict[str, Any]:
    missing = [missing_text(bundle) for bundle in entry.bundles]
    notes = [entry.reason, *(_waste_note(entry, waste) for waste in entry.waste), *missing]
    return {
        "size": size_text(entry.bytes),
        "status": entry.state,
        "unusable": bool(entry.bundles) and not entry.usable,
        "owner": entry.owner,
        "build": entry.os_build,
        "chip": entry.chip,
        "backends": ", ".join(BACKEND_NAMES[backend] for backend in entry.backends),
        "source": entry.source,
        "path": entry.path,
        "synthetic": entry.synthetic,
        "notes": [note for note in notes if note],
    }


def _notices(scan: Scan) -> Iterator[tuple[str, str]]:
    yield from (("warning", f"not searched: {p.path}: {p.message}") for p in scan.problems if not p.is_root)
    if not scan.entries:
        yield "info", "no cache entries were found"
    if scan.sources_not_checked:
        which = count(scan.sources_not_checked, "entry", "entries")
        yield "info", f"whether the source is gone cannot be told for {which}, as in any copied tree"
    yield from (("info", f"not counted as waste: {text}") for text in unjudged_temporaries(scan))
    yield from (("info", f"the daemon's cache, in no total: {daemon_text(cache)}") for cache in scan.daemon_caches)
    if scan.links:
        yield "info", f"{count(len(scan.links), 'link')} not followed"
    if scan.outside:
        yield "info", f"{count(len(scan.outside), 'E5 file')} outside any cache, not counted"
