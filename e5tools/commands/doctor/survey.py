"""The checks of `doctor` that compile nothing: the system, its caches, its libraries and its Neural Engine."""

from __future__ import annotations

import platform
from collections.abc import Iterator, Mapping
from typing import Any

from e5tools.apple import host
from e5tools.apple.e5rt import E5rt
from e5tools.apple.inmemory import InMemory
from e5tools.apple.worker import ane, espresso
from e5tools.commands.cache.places import search_places
from e5tools.commands.doctor.verdicts import Check
from e5tools.core.errors import E5Error
from e5tools.core.files import os_error
from e5tools.core.text import count

CACHES = "caches"

_DEVICE_KEYS = {
    "hasANE": "has_ane", "isVirtualMachine": "virtual_machine", "numANEs": "engines", "numANECores": "cores",
    "aneBoardType": "board_type", "aneArchitectureType": "architecture", "aneSubType": "subtype",
    "aneSubTypeVariant": "variant",
}  # fmt: skip


class Survey:
    """Its attributes hold what `checks` has found."""

    def __init__(self, machine: Mapping[str, str], timeout: float) -> None:
        self._machine, self._timeout = machine, timeout
        self._device: Mapping[str, Any] = {}
        self.too_old = host.too_old_for_ios18(machine)
        self.missing_symbols: set[str] | None = None
        """Of Espresso. None if there is no such library, and so for `missing_methods` and AppleNeuralEngine."""
        self.missing_methods: set[str] | None = None
        self.profile: dict[str, str | int] = {}

    @property
    def may_have_ane(self) -> bool:
        return bool(self.profile.get("has_ane", True))

    def checks(self, containers: bool) -> Iterator[Check]:
        yield self._system()
        yield _caches(containers)
        yield from self._espresso(E5rt(["ane"], None, self._timeout))
        yield from self._classes(InMemory(self._timeout))
        yield self._profile()

    def _system(self) -> Check:
        machine = self._machine
        detail = f"{machine['os']} ({machine['os_build']}), {machine['chip']}, Python {platform.python_version()}"
        problems = [self.too_old] if self.too_old else []
        if host.is_mac() and machine["architecture"] != "arm64":
            problems.append("the Neural Engine needs Apple silicon and an arm64 Python")
        return Check("system", "warning" if problems else "ok", "; ".join([detail, *problems]))

    def _espresso(self, backend: E5rt) -> Iterator[Check]:
        try:
            self.missing_symbols = missing = set(backend.missing_symbols())
        except E5Error as error:
            yield Check("Espresso", "failed" if host.espresso_library() else "skipped", str(error))
            return
        yield Check("Espresso", "ok", _loaded(host.espresso_library(), backend.stand_in))
        for name, symbols, status in (
            ("compiler symbols", espresso.REQUIRED, "failed"),
            ("optional symbols", espresso.OPTIONAL, "warning"),
            ("descriptor symbols", espresso.DESCRIPTORS, "warning"),
            ("stream symbols", espresso.STREAMS, "warning"),
        ):
            yield _presence(name, {espresso.PREFIX + symbol: symbol not in missing for symbol in symbols}, status)

    def _classes(self, backend: InMemory) -> Iterator[Check]:
        try:
            found = backend.survey(device=True)
        except E5Error as error:
            detail = str(error) if backend.libraries else "listing its classes and selectors needs macOS"
            yield Check("AppleNeuralEngine", "failed" if backend.libraries else "skipped", detail)
            return
        classes, self.missing_methods, self._device = found["classes"], set(found["missing"]), found.get("device", {})
        detail = f"{_loaded(backend.libraries[-1], backend.stand_in)}; it has {count(len(classes), 'class', 'classes')}"
        yield Check("AppleNeuralEngine", "ok", detail, tuple(classes))
        wanted = (ane.DESCRIPTOR, ane.MODEL, *ane.NOTABLE)
        yield _presence("classes", {name: name in classes for name in wanted}, "warning")
        yield _presence("selectors", {name: name not in found["missing"] for name in ane.KNOWN}, "warning")

    def _profile(self) -> Check:
        registry = host.registry_profile()
        if registry is None and not self._device:
            return Check("profile", "skipped", "the Neural Engine's profile needs the IORegistry or _ANEDeviceInfo")
        answers = {_DEVICE_KEYS[key]: value for key, value in self._device.items() if value != ""}
        profile = self.profile = {**answers, **(registry or {})}
        is_virtual = profile["virtual_machine"] = bool(profile.get("virtual_machine")) or host.is_virtual()
        # A guest may say that it has one, through its host; without cores, it has none.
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


def _loaded(library: str | None, stand_in: str | None) -> str:
    return f"loaded {library}" + (", a stand-in for Apple's library" if stand_in else "")


def _presence(name: str, exists: Mapping[str, bool], status: str) -> Check:
    found = tuple(item for item in exists if exists[item])
    if lacking := [item for item in exists if not exists[item]]:
        return Check(name, status, f"{len(found)} of {len(exists)} exist; missing: {', '.join(lacking)}", found)
    return Check(name, "ok", f"all {len(found)} exist", found)
