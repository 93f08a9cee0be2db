"""What a scan finds and a pull does. Sizes are in bytes, and times in seconds."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from e5tools.core.frozen import EMPTY, NOT_IN_JSON

COMPARED = (
    "every byte of each E5 but its build info and chip, and the names and sizes of its companions; "
    "companions are not read, so weights may differ"
)


@dataclass(frozen=True)
class Bundle:
    """A finished compile: one E5 and the files beside it."""

    path: str
    """Of the E5."""
    error: str | None = None
    """Why it cannot be read. Nothing below is known then, except the companions."""
    chip: str | None = None
    """Its name, or its number in hex where it has none."""
    source: str | None = None
    backends: tuple[str, ...] = ()
    """Of `ane`, `cpu`, `gpu` and `unknown`. Casts and the like do not count."""
    synthetic: bool = False
    sha256: str | None = None
    missing: tuple[str, ...] = ()
    """Companions that an operation names and the bundle lacks."""
    program: str | None = field(default=None, repr=False, metadata=NOT_IN_JSON)
    """Equal for bundles that agree in what `COMPARED` says."""
    build_info: Mapping[str, str] = field(default=EMPTY, repr=False, metadata=NOT_IN_JSON)
    companions: tuple[tuple[str, int], ...] = field(default=(), repr=False, metadata=NOT_IN_JSON)
    """The path from the E5's folder and the size of each other file there, less macOS's litter."""
    doubtful: tuple[str, ...] = ()
    """Those of `missing` that may be no loss: the name is a guess, leads out of the bundle, or is nearly a file's."""
    functions: tuple[str, ...] = ()
    will_recompile: tuple[str, ...] = ()
    """The functions that lack a companion, doubtful ones aside."""


@dataclass(frozen=True)
class Temporary:
    """The bundle of a compile that is running, or was killed."""

    path: str
    pid: int
    running: bool | None
    """Whether this machine has such a process, which may be another of the same number. None in a copied tree."""
    bytes: int


@dataclass(frozen=True)
class Waste:
    kind: str
    """`abandoned`, `older-build`, `source-gone`, `duplicate` or `leftover`."""
    path: str
    """An entry, or a bundle in one."""
    bytes: int
    """Less what another `Waste` of the entry has counted."""
    reason: str


@dataclass(frozen=True)
class Entry:
    path: str
    owner: str | None
    os_build: str | None
    state: str
    """`complete`, `pointer`, `temporary`, `purged` or `damaged`."""
    bytes: int
    """The sum of the sizes of its regular files, macOS's litter included."""
    modified: float
    """When its newest file was written, since 1970."""
    age: int
    source: str | None = None
    """That of its first bundle to record one; likewise `chip`."""
    chip: str | None = None
    backends: tuple[str, ...] = ()
    on_ane: str | None = None
    """`yes`, `partly`, `no` or `unknown`; None without a bundle that can be read."""
    synthetic: bool = False
    reason: str | None = None
    """What is wrong with a damaged entry."""
    target: str | None = None
    """The hash that a pointer holds. In the one public listing, that is the name of its own entry."""
    analytics: tuple[str, ...] = ()
    """Its `analytics.mil` files, which are said to give each operation's backend and the reason for it."""
    bundles: tuple[Bundle, ...] = ()
    temporaries: tuple[Temporary, ...] = ()
    waste: tuple[Waste, ...] = ()
    usable: bool = False
    """Whether it has an E5 that loads, with all its companions."""


@dataclass(frozen=True)
class DaemonCache:
    """A folder `com.apple.aned`, in which the Neural Engine's daemon keeps programs. It is only measured."""

    path: str
    bytes: int | None
    """None if it could not be read; too low if a part of it could not."""
    error: str | None = None


@dataclass(frozen=True)
class Total:
    name: str | None
    entries: int
    bytes: int


@dataclass(frozen=True)
class Recompile:
    """Entries that are one program but for provenance."""

    entries: tuple[str, ...]
    """Their paths, oldest first."""
    bytes: int
    differs: Mapping[str, tuple[str | None, ...]]
    """The values of what differs: `path`, `os_build`, `chip`, `owner`, `compiler`, or a build-info key."""
    source: str | None
    """That of the newest."""
    synthetic: bool


@dataclass(frozen=True)
class Problem:
    """A folder that could not be searched. What it holds is in no total."""

    path: str
    message: str
    is_root: bool


@dataclass(frozen=True)
class Scan:
    """Totals are of the chosen entries, largest first. Waste and recompiles are judged among all that were found."""

    roots: tuple[str, ...]
    found: int
    """The number of entries before any was chosen."""
    bytes: int
    entries: tuple[Entry, ...]
    """By path."""
    owners: tuple[Total, ...]
    sources: tuple[Total, ...]
    states: tuple[Total, ...]
    on_ane: tuple[Total, ...]
    waste: tuple[Total, ...]
    """One for each kind, in the order in which they claim a byte. No byte is in two."""
    sources_not_checked: int
    """Entries with a source of which it cannot be told whether it is gone, as in a copied tree."""
    recompiles: tuple[Recompile, ...]
    """Those with a chosen entry."""
    outside: tuple[str, ...]
    """E5 files that lie in no entry, such as those shipped with the system. Only a pull reads them."""
    links: tuple[str, ...]
    """Links in the place of a cache, an OS build or an entry. They are not followed."""
    problems: tuple[Problem, ...]
    compared: str = COMPARED
    daemon_caches: tuple[DaemonCache, ...] = ()
    """They are in no total."""


@dataclass(frozen=True)
class Omitted:
    path: str
    """From the case's folder."""
    size: int


@dataclass(frozen=True)
class PulledCase:
    """What a pull did with one bundle."""

    name: str | None
    """Of its case in the corpus; None if it failed."""
    origin: str
    """The path of its E5 in the cache."""
    status: str
    """`added`, `updated` (it gained files), `unchanged` or `failed`."""
    synthetic: bool
    bytes: int = 0
    """Copied this time."""
    omitted: tuple[Omitted, ...] = ()
    """Large companions, and the weight files of the source."""
    source_status: str | None = None
    """`copied`, or why the case has no `model.mil`."""
    message: str = ""


@dataclass(frozen=True)
class Pull:
    folder: str
    cases: tuple[PulledCase, ...]
    found: int
    entries: tuple[Entry, ...]
    """As in `Scan`: all that were chosen, with those that hold no bundle to copy. A shipped bundle counts as one."""
    problems: tuple[Problem, ...]
    outside: tuple[str, ...] = ()
    """E5 files that lie neither in an entry nor in a shipped bundle. They are not copied."""
