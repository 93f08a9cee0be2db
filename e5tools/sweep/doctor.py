"""`doctor`: what this machine offers, and whether our reading holds for what its compiler writes."""

from __future__ import annotations

import os
import platform
import tempfile
from collections.abc import Callable, Generator, Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from e5tools import __version__
from e5tools.cache.places import search_places
from e5tools.errors import E5Error
from e5tools.files import StrPath, is_folder, os_error
from e5tools.frozen import FrozenMap
from e5tools.sweep import ane, espresso, host
from e5tools.sweep.e5rt import E5rt
from e5tools.sweep.inmemory import InMemory
from e5tools.sweep.options import DOCTOR_TIMEOUT, PAUSE, check_seconds
from e5tools.sweep.pack import write_pack
from e5tools.sweep.trials import Trials
from e5tools.sweep.verdicts import Check
from e5tools.text import count

# An E5 records the path of its MIL, and TMPDIR can name the user.
_NEUTRAL = "/tmp"
_CACHES = "caches"


@dataclass(frozen=True)
class Diagnosis:
    version: str
    """Of e5tools."""
    host: Mapping[str, str]
    apple_compiler: bool
    """Whether the bundles came from the system's Espresso, and not from a library named in its place."""
    checks: tuple[Check, ...]
    pack: str | None = None

    @property
    def failed(self) -> tuple[Check, ...]:
        return tuple(check for check in self.checks if check.status == "failed")


def run_doctor(
    *,
    pack: StrPath | None = None,
    pause: float = PAUSE,
    timeout: float = DOCTOR_TIMEOUT,
    progress: Callable[[Check], None] | None = None,
) -> Diagnosis:
    """Run the checks that apply to this machine, and write the bundles and results to the zip `pack` if given."""
    check_seconds(pause, timeout)
    if pack is not None and (is_folder(Path(pack)) or not is_folder(Path(pack).parent)):
        raise E5Error("expected the name of a zip file in a folder that exists", path=os.fspath(pack))
    machine, checks = FrozenMap(host.describe_host()), []
    try:
        with tempfile.TemporaryDirectory(prefix="e5doctor-", dir=_NEUTRAL) as folder:
            trials = Trials(Path(folder), pause)
            for check in _checks(machine, trials, timeout):
                checks.append(check)
                if progress:
                    progress(check)
            is_apples = bool(trials.cases) and not host.stand_in(host.ESPRESSO_VARIABLE)
            diagnosis = Diagnosis(__version__, machine, is_apples, tuple(checks))
            if pack is None:
                return diagnosis
            # The paths of the caches would tell which apps the user has.
            shared = tuple(replace(check, items=()) if check.name == _CACHES else check for check in checks)
            results = {**vars(diagnosis), "checks": [asdict(check) for check in shared]}
            del results["pack"]
            write_pack(pack, Path(folder), trials.cases, {"format_version": 1, **results})
    except OSError as error:
        raise os_error(error, error.filename or _NEUTRAL) from None
    return replace(diagnosis, pack=os.fspath(pack))


def _checks(machine: Mapping[str, str], trials: Trials, timeout: float) -> Iterator[Check]:
    yield _system(machine)
    yield trials.synthetic()
    yield _caches()
    e5rt, inmemory = E5rt(["ane"], None, timeout), InMemory(timeout)
    missing = yield from _espresso(e5rt)
    has_classes = yield from _classes(inmemory)
    if missing is None or missing & espresso.REQUIRED.keys():
        yield Check("compile", "skipped", "compiling, and comparing with the MIL and the runtime, need Espresso")
    else:
        yield from trials.e5rt(e5rt, has_descriptors=not missing & espresso.DESCRIPTORS.keys())
    yield trials.inmemory(inmemory) if has_classes else Check("inmemory", "skipped", "needs AppleNeuralEngine")


def _system(machine: Mapping[str, str]) -> Check:
    detail = f"{machine['os']} ({machine['os_build']}), {machine['chip']}, Python {platform.python_version()}"
    if host.is_mac() and machine["architecture"] != "arm64":
        return Check("system", "warning", f"{detail}; the Neural Engine needs Apple silicon and an arm64 Python")
    return Check("system", "ok", detail)


def _caches() -> Check:
    caches, problems = search_places()
    readable = []
    for cache in caches:
        try:
            readable.append(f"{cache}: {count(len(list(cache.iterdir())), 'item')}")
        except OSError as error:
            problems.append(os_error(error, cache))
    if not caches and not problems:
        return Check(_CACHES, "ok" if host.is_mac() else "skipped", "there is none at the known places")
    detail = f"{count(len(readable), 'cache')} can be read"
    detail += f", and {count(len(problems), 'folder')} cannot" if problems else ""
    return Check(_CACHES, "warning" if problems else "ok", detail, (*readable, *map(str, problems)))


def _espresso(backend: E5rt) -> Generator[Check, None, set[str] | None]:
    """Returns the missing symbols, or None if there is no library."""
    try:
        missing = set(backend.missing_symbols())
    except E5Error as error:
        yield Check("Espresso", "failed" if host.espresso_library() else "skipped", str(error))
        return None
    yield Check("Espresso", "ok", _loaded(host.espresso_library(), backend.stand_in))
    for name, symbols, status in (
        ("compiler symbols", espresso.REQUIRED, "failed"),
        ("optional symbols", espresso.OPTIONAL, "warning"),
        ("descriptor symbols", espresso.DESCRIPTORS, "warning"),
    ):
        yield _presence(name, {espresso.PREFIX + symbol: symbol not in missing for symbol in symbols}, status)
    return missing


def _classes(backend: InMemory) -> Generator[Check, None, bool]:
    """Returns whether the inmemory backend has all that it needs."""
    libraries = host.ane_libraries()
    try:
        classes, missing = backend.survey()
    except E5Error as error:
        detail = str(error) if libraries else "listing its classes and selectors needs macOS"
        yield Check("AppleNeuralEngine", "failed" if libraries else "skipped", detail)
        return False
    loaded = _loaded(libraries[-1], backend.stand_in)
    yield Check(
        "AppleNeuralEngine", "ok", f"{loaded}; it has {count(len(classes), 'class', 'classes')}", tuple(classes)
    )
    yield _presence("classes", {name: name in classes for name in (*ane.METHODS, *ane.NOTABLE)}, "warning")
    yield _presence("selectors", {name: name not in missing for name in ane.METHOD_NAMES}, "warning")
    return not missing


def _loaded(library: str | None, stand_in: str | None) -> str:
    return f"loaded {library}" + (", a stand-in for Apple's library" if stand_in else "")


def _presence(name: str, exists: Mapping[str, bool], status: str) -> Check:
    found = tuple(item for item in exists if exists[item])
    if lacking := [item for item in exists if not exists[item]]:
        return Check(name, status, f"{len(found)} of {len(exists)} exist; missing: {', '.join(lacking)}", found)
    return Check(name, "ok", f"all {len(found)} exist", found)
