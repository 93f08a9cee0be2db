"""The checks of `doctor` that compile nothing: the system, its caches, its libraries and its Neural Engine."""

from __future__ import annotations

import platform
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from e5tools.apple import child, host
from e5tools.apple.backends import AppleBackend, E5rt, InMemory
from e5tools.apple.worker import ane, espresso
from e5tools.commands.cache.places import search_places
from e5tools.core.display import Result
from e5tools.core.errors import E5Error
from e5tools.core.files import os_error
from e5tools.core.text import count

CACHES = "caches"

_SYMBOL_CHECKS = (
    ("compiler symbols", espresso.REQUIRED, "failed"),
    ("optional symbols", espresso.OPTIONAL, "warning"),
    ("descriptor symbols", espresso.DESCRIPTORS, "warning"),
    ("stream symbols", espresso.STREAMS, "warning"),
)


@dataclass(frozen=True)
class Check(Result):
    name: str
    status: str
    """`ok`, `warning`, `failed` or `skipped`."""
    detail: str
    items: tuple[str, ...] = ()
    """The things that it found, such as symbols, classes or paths."""


class Survey:
    """Runs the checks. Afterwards its attributes hold what they found."""

    def __init__(self, machine: Mapping[str, str]) -> None:
        self._machine = machine
        self._e5rt, self._inmemory = E5rt(child.PROBE_TIMEOUT), InMemory(child.PROBE_TIMEOUT)
        self.has_stand_in = bool(self._e5rt.stand_in or self._inmemory.stand_in)
        self.too_old = host.too_old_for_ios18(machine)
        self.profile: dict[str, str | int] = {}
        self._present: set[str] = set()

    @property
    def may_have_ane(self) -> bool:
        return bool(self.profile.get("has_ane", True))

    def has(self, names: Sequence[str]) -> bool:
        """Whether all these functions of Espresso or methods of AppleNeuralEngine were found."""
        return self._present.issuperset(names)

    def checks(self, containers: bool) -> Iterator[Check]:
        yield self._system()
        yield _caches(containers)
        yield from self._espresso(self._e5rt)
        yield from self._classes(self._inmemory)
        yield self._profile()

    def _system(self) -> Check:
        machine = self._machine
        detail = f"{machine['os']} ({machine['os_build']}), {machine['chip']}, Python {platform.python_version()}"
        problems = [self.too_old] if self.too_old else []
        if host.is_mac() and machine["architecture"] != "arm64":
            problems.append("the Neural Engine needs Apple silicon and an arm64 Python")
        return Check("system", "warning" if problems else "ok", "; ".join([detail, *problems]))

    def _espresso(self, backend: E5rt) -> Iterator[Check]:
        known = espresso.symbols(*(table for _, table, _ in _SYMBOL_CHECKS))
        try:
            self._present |= set(known) - set(backend.missing(known, "the e5rt backend"))
        except E5Error as error:
            yield Check("Espresso", "failed" if backend.libraries else "skipped", str(error))
            return
        yield Check("Espresso", "ok", _loaded(backend))
        for name, table, status in _SYMBOL_CHECKS:
            yield self._presence(name, espresso.symbols(table), status)

    def _classes(self, backend: InMemory) -> Iterator[Check]:
        if not backend.libraries:
            yield Check("AppleNeuralEngine", "skipped", "listing its classes and selectors needs macOS")
            return
        reply = backend.call("ane.survey")
        if (classes := reply.values.get("classes")) is None:
            yield Check("AppleNeuralEngine", "failed", f"cannot load AppleNeuralEngine: {reply.problem}")
            return
        self._present |= {*classes, *ane.KNOWN} - set(reply.values["missing"])
        self.profile = {key: value for key, value in reply.values.get("device", {}).items() if value != ""}
        detail = f"{_loaded(backend)}; it has {count(len(classes), 'class', 'classes')}"
        yield Check("AppleNeuralEngine", "ok", detail, tuple(classes))
        yield self._presence("classes", (ane.DESCRIPTOR, ane.MODEL, *ane.NOTABLE), "warning")
        yield self._presence("selectors", ane.KNOWN, "warning")

    def _presence(self, name: str, wanted: Sequence[str], status: str) -> Check:
        found = tuple(item for item in wanted if item in self._present)
        if lacking := [item for item in wanted if item not in found]:
            return Check(name, status, f"{len(found)} of {len(wanted)} exist; missing: {', '.join(lacking)}", found)
        return Check(name, "ok", f"all {len(found)} exist", found)

    def _profile(self) -> Check:
        registry, profile = host.registry_profile(), self.profile
        if registry is None and not profile:
            return Check("profile", "skipped", "the Neural Engine's profile needs the IORegistry or _ANEDeviceInfo")
        profile.update(registry or {})
        is_virtual = profile["virtual_machine"] = bool(profile.get("virtual_machine")) or host.is_virtual()
        # A virtual machine may claim its host's Neural Engine. If it counts no cores, it has none.
        has_none = not registry and (not profile.get("has_ane", registry is None) or profile.get("cores") == 0)
        profile["has_ane"] = not has_none
        items = tuple(f"{key}={value}" for key, value in profile.items())
        if has_none:
            where = "this is a virtual machine with" if is_virtual else "this machine has"
            return Check("profile", "warning", f"{where} no Neural Engine; trying the CPU and the hwx route", items)
        loaded = profile.get("firmware_loaded")
        firmware = None if loaded is None else "firmware loaded" if loaded else "firmware not loaded"
        cores = f"{profile['cores']} cores" if "cores" in profile else None
        parts = [profile.get("architecture"), cores, firmware, is_virtual and "in a virtual machine"]
        return Check("profile", "ok", ", ".join(map(str, filter(None, parts))) or "a Neural Engine", items)


def _caches(containers: bool) -> Check:
    caches, problems = search_places(containers=containers)
    readable = []
    for cache in caches:
        try:
            readable.append(f"{cache}: {count(len(list(cache.iterdir())), 'item')}")
        except OSError as error:
            problems.append(os_error(error, cache))
    left_out = "" if containers else "; apps' containers need --containers"
    if not caches and not problems:
        return Check(CACHES, "ok" if host.is_mac() else "skipped", f"there is none at the known places{left_out}")
    detail = f"{count(len(readable), 'cache')} can be read"
    detail += f", and {count(len(problems), 'folder')} cannot" if problems else ""
    return Check(CACHES, "warning" if problems else "ok", detail + left_out, (*readable, *map(str, problems)))


def _loaded(backend: AppleBackend) -> str:
    return f"loaded {backend.libraries[-1]}" + (", a stand-in for Apple's library" if backend.stand_in else "")
