"""`cache scan`: what the caches hold, what is wasted, and what was compiled more than once."""

from __future__ import annotations

import os
import time
from collections import Counter
from collections.abc import Callable, Iterable

from e5tools.commands.cache import daemon
from e5tools.commands.cache.jobs import read_entries
from e5tools.commands.cache.layout import is_local
from e5tools.commands.cache.places import home_folder, search_places
from e5tools.commands.cache.recompiles import find_recompiles
from e5tools.commands.cache.result import Entry, Problem, Scan, Total
from e5tools.commands.cache.search import Search
from e5tools.commands.cache.selection import EVERYTHING, WASTE_KINDS, Selection
from e5tools.commands.cache.waste import Judge
from e5tools.core.errors import E5Error
from e5tools.core.files import Paths, StrPath, path_list
from e5tools.core.memory import without_collection

Progress = Callable[[int, int | None], None]
"""Called with the work done and its total, which is None while it is not known."""


@without_collection
def scan_caches(
    *roots: Paths,
    select: Selection = EVERYTHING,
    home: StrPath | None = None,
    jobs: int = 1,
    progress: Progress | None = None,
    containers: bool = True,
) -> Scan:
    """Scan the trees at `roots`, or with none the known places under `home`. It only reads.

    `home` is by default the user's own. Only its caches count as this machine's, whose sources can be gone
    and whose process ids are looked up. macOS may ask before an app's container is opened: `containers=False`
    leaves them out.
    Up to `jobs` processes share a large scan.
    A folder that cannot be read is in `Scan.problems`; if no root can be, that is an `E5Error`.
    """
    report = progress or (lambda done, total: None)
    top = home_folder(home)
    search = Search(lambda found: report(found, None), containers=containers)
    searched = _search(search, path_list(*roots), top, containers)
    real_home = os.path.realpath(top)
    marked = {place: place._replace(local=is_local(place.device, real_home)) for place in set(search.entries.values())}
    places = {path: marked[place] for path, place in sorted(search.entries.items())}
    found = read_entries(list(places.items()), time.time(), jobs, lambda done: report(done, len(places)))
    judge = Judge(found, places, real_home, containers)
    entries = tuple(filter(select.takes, judge.judged()))
    chosen = {entry.path for entry in entries}
    return Scan(
        roots=searched,
        found=len(found),
        bytes=sum(entry.bytes for entry in entries),
        entries=entries,
        owners=_totals(entries, lambda entry: entry.owner),
        sources=_totals(entries, lambda entry: entry.source),
        states=_totals(entries, lambda entry: entry.state),
        on_ane=_totals([entry for entry in entries if entry.on_ane], lambda entry: entry.on_ane),
        waste=tuple(_wasted(entries, kind) for kind in WASTE_KINDS),
        sources_not_checked=sum(judge.source_exists(entry) is None for entry in entries if entry.source),
        recompiles=tuple(group for group in find_recompiles(found) if not chosen.isdisjoint(group.entries)),
        outside=tuple(sorted(search.outside)),
        links=tuple(sorted(search.links)),
        problems=tuple(problem for _, problem in sorted(search.problems.items())),
        daemon_caches=tuple(filter(None, map(daemon.measure_daemon_cache, sorted(search.daemon_caches)))),
    )


def _search(search: Search, roots: list[str], home: str, containers: bool) -> tuple[str, ...]:
    """Fill `search`, and return the roots."""
    if "" in roots:
        raise E5Error("expected a folder, found an empty name")
    if not roots:
        search.daemon_caches.add(daemon.SYSTEM_FOLDER)
        places = search_places(home, containers=containers)
        roots = [str(cache) for cache in places.caches]
        for error in places.problems:
            search.problems[str(error.path)] = Problem(str(error.path), error.message, not roots)
    roots = list(dict.fromkeys(roots))
    for root in roots:
        search.add_root(root)
    failed = {path: problem for path, problem in search.problems.items() if problem.is_root}
    if failed and all(root in failed for root in roots):
        first, *others = failed.values()
        more = f" ({len(others):,} more cannot be read either)" if others else ""
        raise E5Error(first.message + more, path=first.path)
    return tuple(roots)


def _totals(entries: Iterable[Entry], name_of: Callable[[Entry], str | None]) -> tuple[Total, ...]:
    counts: Counter[str | None] = Counter()
    sizes: Counter[str | None] = Counter()
    for entry in entries:
        name = name_of(entry)
        counts[name] = counts.get(name, 0) + 1
        sizes[name] = sizes.get(name, 0) + entry.bytes
    return tuple(Total(name, counts[name], size) for name, size in sizes.most_common())


def _wasted(entries: Iterable[Entry], kind: str) -> Total:
    found = [(entry.path, waste.bytes) for entry in entries for waste in entry.waste if waste.kind == kind]
    return Total(kind, len({path for path, _ in found}), sum(size for _, size in found))
