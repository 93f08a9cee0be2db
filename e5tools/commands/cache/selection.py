"""The filters that choose which entries a scan shows or a pull copies."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from fnmatch import fnmatchcase

from e5tools.commands.cache.result import Entry
from e5tools.core.errors import E5Error

STATES = ("complete", "pointer", "temporary", "purged", "damaged")
BACKENDS = ("ane", "cpu", "gpu", "unknown")
WASTE_KINDS = ("abandoned", "older-build", "source-gone", "duplicate", "leftover")

_DURATION = re.compile(r"([0-9]{1,12}(?:\.[0-9]+)?) *([a-z]+)")
_UNITS = {
    spelling: seconds
    for seconds, spellings in {
        1: "s sec second seconds",
        60: "m min minute minutes",
        3600: "h hour hours",
        86400: "d day days",
        604800: "w week weeks",
    }.items()
    for spelling in spellings.split()
}


@dataclass(frozen=True, kw_only=True)
class Selection:
    """An entry is chosen if it meets one value of each field that is given."""

    owners: Sequence[str] = ()
    """Names or globs that match the whole name of the owner. Letter case is ignored."""
    sources: Sequence[str] = ()
    """Parts of the source's path, or globs that match its end. Letter case is ignored."""
    states: Sequence[str] = ()
    backends: Sequence[str] = ()
    waste: Sequence[str] = ()
    since: float | None = None
    """The earliest time at which a chosen entry was written, in seconds since 1970."""

    def __post_init__(self) -> None:
        known = {"states": STATES, "backends": BACKENDS, "waste": WASTE_KINDS}
        for name in ("owners", "sources", *known):
            given = getattr(self, name)
            # A string is a sequence too, and its letters would match nearly anything.
            values = (given,) if isinstance(given, str) else tuple(given)
            object.__setattr__(self, name, values)
            for value in values:
                if name in known and value not in known[name]:
                    raise E5Error(f"expected one of {', '.join(known[name])}, found {value!r}", field=name)

    def takes(self, entry: Entry) -> bool:
        return (
            (self.since is None or entry.modified >= self.since)
            and (not self.states or entry.state in self.states)
            and (not self.backends or any(backend in self.backends for backend in entry.backends))
            and (not self.waste or any(waste.kind in self.waste for waste in entry.waste))
            and (not self.owners or self._takes_owner(entry.owner))
            and (not self.sources or any(self._takes_source(bundle.source) for bundle in entry.bundles))
        )

    def _takes_owner(self, owner: str | None) -> bool:
        name = (owner or "").casefold()
        return any(name == wanted or fnmatchcase(name, wanted) for wanted in map(str.casefold, self.owners))

    def _takes_source(self, source: str | None) -> bool:
        if source is None:
            return False
        path = source.casefold()
        return any(part in path or fnmatchcase(path, f"*{part}") for part in map(str.casefold, self.sources))


EVERYTHING = Selection()


def parse_time(text: str, now: float) -> float:
    """Read a time ago, such as `10m`, or an ISO date or time. A time without a zone is local time."""
    parts = _DURATION.fullmatch(text.strip().lower())
    if parts and parts[2] in _UNITS:
        return now - float(parts[1]) * _UNITS[parts[2]]
    try:
        return datetime.fromisoformat(text.strip()).timestamp()
    except (ValueError, OverflowError, OSError):
        expected = "a time ago (90s, 10m, 2h, 7d) or a date (2026-03-01, 2026-03-01T14:30)"
        raise E5Error(f"expected {expected}, found {text!r}") from None
