"""The `coreml` backend: an `.mlmodelc` in, and an E5 with its `analytics.mil` out, through a compute plan."""

from __future__ import annotations

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from e5tools.apple import child, host
from e5tools.apple.backend import Attempt, Backend, check_devices
from e5tools.apple.e5rt import keep_bundle
from e5tools.apple.source import Source
from e5tools.apple.worker import coreml
from e5tools.core.errors import E5Error
from e5tools.core.files import CACHE_FOLDER
from e5tools.kinds.companions import ANALYTICS

# MLComputeUnits, by the devices other than the CPU, which Core ML always allows itself.
_UNITS = {(): 0, ("gpu",): 1, ("ane", "gpu"): 2, ("ane",): 3}


def compute_units(devices: Sequence[str]) -> int:
    return _UNITS[tuple(device for device in check_devices(devices) if device != "cpu")]


def require(libraries: Sequence[str], user: str, method: str) -> None:
    """Raises `E5Error` unless Core ML loads and has `method`. `user` is what needs it."""
    if not libraries:
        raise E5Error(f"{user} needs Core ML, on macOS")
    if method in child.missing("coreml.symbols", "Core ML", libraries=libraries):
        raise E5Error(f"Core ML lacks {method}" + (", which came with macOS 14.4" if method == coreml.PLAN else ""))


class CoreMl(Backend):
    name = "coreml"

    def __init__(self, devices: Sequence[str], timeout: float) -> None:
        self._devices = check_devices(devices)
        self._timeout = timeout
        self._libraries = host.frameworks("CoreML")
        self.stand_in = host.stand_in(host.ANE_VARIABLE)

    @property
    def settings(self) -> Mapping[str, Any]:
        return {"backend": self.name, "devices": self._devices}

    def open(self, to_run: bool = False) -> Mapping[str, Any]:
        require(self._libraries, "the coreml backend", coreml.PLAN)
        return {**host.describe_host(), "library": self._libraries[-1]}

    def compile(self, folder: Path, source: Source) -> Attempt:
        home = folder / ".home"  # with an empty cache, which forces a compile
        try:
            (home / "Library/Caches").mkdir(parents=True)
            arguments = {"model": str(source.compiled_model), "units": compute_units(self._devices)}
            reply = child.call("coreml.load_plan", self._timeout, home, libraries=self._libraries, **arguments)
            attempt = keep_bundle(reply, home, folder, self._devices, ["compile_seconds"])
        finally:
            shutil.rmtree(home, ignore_errors=True)
        if attempt.ok and not any((folder / CACHE_FOLDER).rglob(ANALYTICS)):
            return replace(attempt, message="; ".join(filter(None, [attempt.message, "it has no analytics.mil"])))
        return attempt
