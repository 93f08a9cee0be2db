"""`cache scan`: what the caches hold, what is wasted, and what was compiled more than once."""

from __future__ import annotations

import os
import signal
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import repeat
from threading import Thread

from e5tools.commands.cache.entry import read_entry
from e5tools.commands.cache.places import Place, home_folder
from e5tools.commands.cache.recompiles import find_recompiles
from e5tools.commands.cache.result import Entry, Scan, Total
from e5tools.commands.cache.search import Search, measure_daemon_cache
from e5tools.commands.cache.selection import EVERYTHING, WASTE_KINDS, Selection
from e5tools.commands.cache.waste import Judge
from e5tools.core.errors import E5Error
from e5tools.core.files import Paths, Progress, StrPath, no_progress, path_list
from e5tools.models.store import Store

ENTRIES_PER_JOB = 1000
"""A worker process takes about as long to start as half this many entries take to read."""


def scan_caches(
    *roots: Paths,
    select: Selection = EVERYTHING,
    home: StrPath | None = None,
    jobs: int = 1,
    progress: Progress | None = None,
    containers: bool = True,
) -> Scan:
    """Scan the folders or archives at `roots`. With none, scan the places under `home` where macOS keeps caches.

    `home` is by default the user's own. Only for its caches are sources and process ids looked up on this machine.
    macOS may ask before an app's container is opened, and `containers=False` leaves those out. Up to `jobs` processes
    share a large scan, so a script that asks for several needs the usual `if __name__ == "__main__"`.
    A folder that cannot be read is listed in `Scan.problems`. If no root can be read, that is an `E5Error`.
    """
    with Store() as store:
        return store.shown(scan_in(store, path_list(*roots), select, home, jobs, progress, containers))


def scan_in(
    store: Store,
    roots: list[str],
    select: Selection,
    home: StrPath | None,
    jobs: int,
    progress: Progress | None,
    containers: bool,
) -> Scan:
    """Scan as `scan_caches` does. The paths of what lay in an archive lead into the store's temporary folder."""
    report = progress or no_progress
    real_home = os.path.realpath(home_folder(home))
    search = Search(lambda found: report(found, None), containers=containers, home=real_home)
    searched = search.add_roots(roots or search.known_places(home), store)
    places, found = dict(sorted(search.entries.items())), []
    for done, entry in enumerate(_read_entries(places, jobs), 1):
        found += [entry] if entry else []
        report(done, len(places))
    judge = Judge(found, places, real_home, containers)
    entries = tuple(filter(select.takes, judge.judged(replace(select, waste=()).takes)))
    chosen = {entry.path for entry in entries}
    not_unpacked = (warning.rpartition(" was not unpacked")[0] for warning in store.not_unpacked())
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
        links=tuple(sorted([*search.links, *not_unpacked])),
        problems=tuple(problem for _, problem in sorted(search.problems.items())),
        daemon_caches=tuple(map(measure_daemon_cache, sorted(search.daemon_caches))),
        in_use=len(judge.in_use & chosen),
    )


def _read_entries(places: Mapping[str, Place], jobs: int) -> Iterator[Entry | None]:
    arguments = places.keys(), places.values(), repeat(time.time())
    if (jobs := min(jobs, len(places) // ENTRIES_PER_JOB)) < 2:
        yield from map(read_entry, *arguments)
        return
    from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
    from multiprocessing import get_context

    pool = ProcessPoolExecutor(jobs, get_context("spawn"), _start_worker)
    try:
        # The workers inherit a blocked SIGINT, so that Ctrl-C is handled here alone.
        blocked = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            entries = pool.map(read_entry, *arguments, chunksize=100)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
        yield from entries
    except BrokenExecutor:
        raise E5Error("a worker process of the scan ended early; try again with --jobs 1") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _start_worker() -> None:
    """Make a worker end with its parent. If the parent were killed, it would otherwise wait for ever."""
    from multiprocessing import parent_process

    def end_with_parent() -> None:
        if parent := parent_process():
            parent.join()
            os._exit(1)

    Thread(target=end_with_parent, daemon=True).start()


def _totals(entries: Iterable[Entry], name_of: Callable[[Entry], str | None]) -> tuple[Total, ...]:
    sizes = defaultdict(list)
    for entry in entries:
        sizes[name_of(entry)].append(entry.bytes)
    totals = (Total(name, len(group), sum(group)) for name, group in sizes.items())
    return tuple(sorted(totals, key=lambda total: -total.bytes))


def _wasted(entries: Iterable[Entry], kind: str) -> Total:
    found = [(entry.path, waste.bytes) for entry in entries for waste in entry.waste if waste.kind == kind]
    return Total(kind, len({path for path, _ in found}), sum(size for _, size in found))
