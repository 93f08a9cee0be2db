"""The results of a scan and of a pull. Sizes are in bytes, and times are in seconds."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from e5tools.core.display import Result
from e5tools.core.frozen import EMPTY, NOT_IN_JSON

Sizes = tuple[tuple[str, int], ...]

COMPARED = (
    "every byte of each E5 but its build info and chip, the names and sizes of its companions, and samples of their "
    "weights; a bundle does not hold the Neural Engine's weights, so those weights may differ"
)


@dataclass(frozen=True)
class Bundle(Result):
    """A finished compile: one E5 and the files beside it."""

    path: str
    """The path of the E5 file."""
    error: str | None = None
    """Why the E5 cannot be read. In that case only its path and its companions are known."""
    chip: str | None = None
    """The chip's name, or its number in hex if we know no name for it."""
    source: str | None = None
    backends: tuple[str, ...] = ()
    """Where its operations run: `ane`, `cpu`, `gpu` or `unknown`. Casts and the like do not count."""
    synthetic: bool = False
    sha256: str | None = None
    missing: tuple[str, ...] = ()
    """The companions that an operation names and that the bundle lacks."""
    program: str | None = field(default=None, repr=False, metadata=NOT_IN_JSON)
    """A hash of the E5 without its build info and chip, and of the names and sizes of its companions."""
    build_info: Mapping[str, str] = field(default=EMPTY, repr=False, metadata=NOT_IN_JSON)
    companions: Sizes = field(default=(), repr=False, metadata=NOT_IN_JSON)
    """The path and the size of each other file below the E5's folder, without macOS's litter."""
    doubtful: tuple[str, ...] = ()
    """The missing companions whose name is a guess, leads out of the bundle, or nearly matches a file."""
    functions: tuple[str, ...] = ()
    will_recompile: tuple[str, ...] = ()
    """The functions that certainly lack a companion."""


@dataclass(frozen=True)
class Temporary:
    """The bundle of a compile that is running, or was killed."""

    path: str
    pid: int
    running: bool | None
    """Whether this machine has a process with that id. It is None for a cache that is not this user's."""
    bytes: int


@dataclass(frozen=True)
class Waste:
    kind: str
    """`abandoned`, `older-build`, `source-gone`, `duplicate` or `leftover`."""
    path: str
    """The folder of an entry, or of a bundle in an entry."""
    bytes: int
    """Its size, without the bytes that another `Waste` of the same entry has counted."""
    reason: str


@dataclass(frozen=True)
class Entry(Result):
    path: str
    owner: str | None
    os_build: str | None
    state: str
    """`complete`, `pointer`, `temporary`, `purged` or `damaged`."""
    bytes: int
    """The sum of the sizes of its regular files, macOS's litter included."""
    modified: float
    """When its newest file was written, in seconds since 1970."""
    age: int
    source: str | None = None
    """The source of the first bundle that records one. The chip is chosen in the same way."""
    chip: str | None = None
    backends: tuple[str, ...] = ()
    on_ane: str | None = None
    """`yes`, `partly`, `no` or `unknown`. It is None if no bundle can be read."""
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
    not_followed: tuple[str, ...] = field(default=(), repr=False, metadata=NOT_IN_JSON)
    """The paths of the links, pipes and devices in it."""
    last_read: float = field(default=0, repr=False, metadata=NOT_IN_JSON)
    """When one of its files was last read, in seconds since 1970, or 0 if that is not known."""


@dataclass(frozen=True)
class DaemonCache(Result):
    """A folder `com.apple.aned`, in which the Neural Engine's daemon keeps programs. It is only measured."""

    path: str
    bytes: int | None
    """Its size, or None if it could not be read. The size is too low if only a part could be read."""
    error: str | None = None


@dataclass(frozen=True)
class Total:
    name: str | None
    entries: int
    bytes: int


@dataclass(frozen=True)
class Recompile(Result):
    """Entries that hold the same program, and differ at most in where, when and for which chip it was compiled."""

    entries: tuple[str, ...]
    """The paths of the entries, from the oldest to the newest."""
    bytes: int
    differs: Mapping[str, tuple[str | None, ...]]
    """The values of what differs: `path`, `os_build`, `chip`, `owner`, `compiler`, or a build-info key."""
    source: str | None
    """The source of the newest entry."""
    synthetic: bool


@dataclass(frozen=True)
class Problem:
    """A folder that could not be searched. What it holds is in no total."""

    path: str
    message: str
    is_root: bool


@dataclass(frozen=True)
class Scan(Result):
    """The totals count the chosen entries, largest first. Waste and recompiles are judged among all that were found."""

    roots: tuple[str, ...]
    found: int
    """How many entries were found, before the filters were applied."""
    bytes: int
    entries: tuple[Entry, ...]
    """The entries that the filters chose, in the order of their paths."""
    owners: tuple[Total, ...]
    sources: tuple[Total, ...]
    states: tuple[Total, ...]
    on_ane: tuple[Total, ...]
    waste: tuple[Total, ...]
    """One total for each kind of waste. A byte counts under the first kind that fits."""
    sources_not_checked: int
    """For how many entries we cannot tell whether the source still exists, as in a copied tree."""
    recompiles: tuple[Recompile, ...]
    """The groups that hold at least one chosen entry."""
    outside: tuple[str, ...]
    """E5 files that lie in no entry, such as those shipped with the system. Only a pull reads them."""
    links: tuple[str, ...]
    """Links in the place of a cache, an OS build or an entry, and links out of an archive. None is followed."""
    problems: tuple[Problem, ...]
    compared: str = COMPARED
    daemon_caches: tuple[DaemonCache, ...] = ()
    """The caches of the Neural Engine's daemon, which count in no total."""
    in_use: int = 0
    """How many entries would be waste if they had not been in use within the last week."""


@dataclass(frozen=True)
class Omitted:
    path: str
    """The path from the case's folder."""
    size: int


@dataclass(frozen=True)
class PulledCase(Result):
    """What a pull did with one bundle."""

    name: str | None
    """The name of its case in the corpus, or None if the bundle could not be copied."""
    origin: str
    """The path of its E5 in the cache."""
    status: str
    """`added`, `updated` (it gained files), `unchanged` or `failed`."""
    synthetic: bool
    bytes: int = 0
    """How many bytes this pull copied."""
    omitted: tuple[Omitted, ...] = ()
    """The files that were not copied: large companions, and the weight files of the source."""
    source_status: str | None = None
    """`copied`, or why the case has no `model.mil`."""
    message: str = ""


@dataclass(frozen=True)
class Pull(Result):
    folder: str
    cases: tuple[PulledCase, ...]
    found: int
    entries: tuple[Entry, ...]
    """All the chosen entries, including those with no bundle to copy. A shipped bundle counts as an entry."""
    problems: tuple[Problem, ...]
    outside: tuple[str, ...] = ()
    """E5 files that lie neither in an entry nor in a shipped bundle. They are not copied."""
    redacted: bool = False
