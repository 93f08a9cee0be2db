"""Shares the entries of a large scan among processes. Run as a module, it is one of them.

They are plain child processes: `multiprocessing` would import the caller's script again, and leaves its
workers waiting when the parent is killed.
"""

from __future__ import annotations

import gc
import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from threading import Thread

from e5tools.commands.cache.entry import read_entry
from e5tools.commands.cache.layout import Place
from e5tools.commands.cache.result import Entry
from e5tools.commands.cache.summary import Summaries

Share = Sequence[tuple[str, Place]]

SMALLEST_SHARE = 2000
"""A process takes as long to start as some 1,000 entries take to read."""


def read_entries(found: Share, now: float, jobs: int, on_read: Callable[[int], None]) -> list[Entry]:
    """The entries that are still there, by path, read by up to `jobs` processes. This one is among them."""
    jobs = max(min(jobs, len(found) // SMALLEST_SHARE), 1)
    with ExitStack() as stack:
        children = [_Child(found[index::jobs], now, stack) for index in range(1, jobs)]
        entries = _read(found[::jobs], now, lambda done: on_read(min(done * jobs, len(found))))
        for child in children:
            entries += child.entries()
    return sorted(entries, key=lambda entry: entry.path)


def _read(share: Share, now: float, on_read: Callable[[int], None] = lambda done: None) -> list[Entry]:
    summaries, entries = Summaries(), []
    for done, (path, place) in enumerate(share, 1):
        if entry := read_entry(path, place, now, summaries):
            entries.append(entry)
        on_read(done)
    return entries


class _Child:
    """If it cannot start or does not finish, its share is read here."""

    def __init__(self, share: Share, now: float, stack: ExitStack) -> None:
        self._share, self._now = share, now
        self._answer = b""
        self._thread = Thread(target=self._talk)
        try:
            self._process = subprocess.Popen(
                # -P keeps the current folder, which may be in the tree, off the module path.
                [sys.executable or "", "-P", "-m", __name__],
                env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), "PYTHONUTF8": str(sys.flags.utf8_mode)},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
            )
        except OSError:
            return
        self._thread.start()
        stack.callback(self._thread.join)
        stack.callback(self._process.kill)

    def _talk(self) -> None:
        with suppress(OSError):
            answer, _ = self._process.communicate(pickle.dumps((self._share, self._now)))
            if self._process.returncode == 0:
                self._answer = answer

    def entries(self) -> list[Entry]:
        if self._thread.is_alive():
            self._thread.join()
        try:
            entries: list[Entry] = pickle.loads(self._answer)
        except (EOFError, pickle.UnpicklingError):
            return _read(self._share, self._now)
        return entries


if __name__ == "__main__":
    gc.disable()
    pickle.dump(_read(*pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
