"""The `e5rt` backend: MIL text in and an E5 bundle out, through Espresso's C API."""

from __future__ import annotations

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from e5tools.e5.program import parse_e5
from e5tools.errors import E5Error
from e5tools.files import read_or_map
from e5tools.store.sources import CACHE_FOLDER
from e5tools.sweep import child, espresso, host
from e5tools.sweep.backend import Attempt
from e5tools.sweep.folder import bundle_file
from e5tools.sweep.source import MIL_NAME, Source

DEVICES = {"cpu": 1, "gpu": 2, "ane": 4}
_RECORDED = ("options", "status_code", "compile_seconds")


class E5rt:
    is_apples = True

    def __init__(self, devices: Sequence[str], ane_options: str | None, timeout: float) -> None:
        if not devices or not set(devices) <= DEVICES.keys():
            raise E5Error(f"expected devices among {', '.join(DEVICES)}, found {','.join(devices)[:40]!r}")
        if ane_options is not None and "\0" in ane_options:
            raise E5Error("compiler options cannot hold a NUL")
        self._devices = sorted(set(devices))
        self._ane_options = ane_options
        self._timeout = timeout
        self._library = host.espresso_library()
        self.stand_in = host.stand_in(host.ESPRESSO_VARIABLE)

    @property
    def settings(self) -> Mapping[str, Any]:
        return {"backend": "e5rt", "devices": self._devices, "ane_options": self._ane_options}

    def missing_symbols(self) -> list[str]:
        """Of all that espresso.py knows. Raises `E5Error` if the library does not load."""
        if self._library is None:
            raise E5Error(f"the e5rt backend needs macOS, or a library named in {host.ESPRESSO_VARIABLE}")
        reply = child.call("espresso_symbols", child.PROBE_TIMEOUT, library=self._library)
        if "missing" not in reply.values:
            raise E5Error(f"cannot load Espresso: {reply.problem}")
        return list(reply.values["missing"])

    def open(self) -> Mapping[str, Any]:
        needed = [*espresso.REQUIRED, *([espresso.ANE_OPTIONS] if self._ane_options is not None else [])]
        try:
            if lacking := [espresso.PREFIX + name for name in self.missing_symbols() if name in needed]:
                raise E5Error(f"{self._library} lacks {', '.join(lacking)}")
        except E5Error as error:
            other = "`--backend inmemory` measures strides and times without it; " if host.is_mac() else ""
            raise E5Error(f"{error}; {other}{host.ALTERNATIVE}") from None
        return {**host.describe_host(), "library": self._library}

    def compile(self, folder: Path, source: Source) -> Attempt:
        cache = folder / ".cache"
        try:
            reply = self._call(folder, cache, ())
            details = {key: reply.values.get(key) for key in _RECORDED} | {"stderr": reply.output}
            if reply.problem or not (file := bundle_file(cache)) or not file.stat().st_size:
                return Attempt(False, reply.problem or "the compiler reported success but wrote no E5", details=details)
            message, read = self._judge(file)
            (cache / CACHE_FOLDER if file.is_relative_to(cache / CACHE_FOLDER) else cache).rename(folder / CACHE_FOLDER)
            return Attempt(True, message, details=details | read)
        finally:
            shutil.rmtree(cache, ignore_errors=True)

    def describe(self, folder: Path, ports: Sequence[Sequence[str]]) -> child.Reply:
        """Ask the runtime for `descriptors`. That takes a compile of its own, so that a crash here costs no bundle."""
        try:
            return self._call(folder, folder / ".cache", ports)
        finally:
            shutil.rmtree(folder / ".cache", ignore_errors=True)

    def _call(self, folder: Path, cache: Path, ports: Sequence[Sequence[str]]) -> child.Reply:
        cache.mkdir()
        return child.call(
            "espresso_compile",
            self._timeout,
            library=self._library,
            model=str(folder / MIL_NAME),
            cache=str(cache),
            mask=sum(DEVICES[device] for device in self._devices),
            ane_options=self._ane_options,
            ports=ports,
        )

    def _judge(self, file: Path) -> tuple[str, dict[str, Any]]:
        """A status of 0 does not say where the work runs. The bundle's operations do."""
        try:
            program = parse_e5(read_or_map(file), None, None)
        except E5Error as error:
            # The fault may well be the reader's, and then this is the very file that a researcher wants.
            return f"compiled, but e5tools cannot read the E5: {error.detail}", {}
        off = sorted({item.kind for item in program.operations if item.backend not in ("ane", "glue")})
        message = f"runs off the Neural Engine: {', '.join(off)}" if off and "ane" in self._devices else ""
        return message, {
            "runs_on": sorted({item.backend for item in program.operations}),
            "synthetic": program.synthetic,
        }
