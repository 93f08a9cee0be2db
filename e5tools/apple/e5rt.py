"""The `e5rt` backend: MIL text in and an E5 bundle out, through Espresso's C API."""

from __future__ import annotations

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from e5tools.apple import child, host
from e5tools.apple.backend import DEVICES, Attempt, Backend, bundle_file, check_devices, run_times
from e5tools.apple.source import MIL_NAME, Source
from e5tools.apple.worker import espresso
from e5tools.apple.worker.native import Evaluation
from e5tools.core.errors import E5Error
from e5tools.core.files import CACHE_FOLDER, read_or_map
from e5tools.e5.program import parse_e5

_CACHE = ".cache"
_RECORDED = ("options", "status_code", "compile_seconds")


class E5rt(Backend):
    name = "e5rt"

    def __init__(self, devices: Sequence[str], ane_options: str | None, timeout: float) -> None:
        if ane_options is not None and "\0" in ane_options:
            raise E5Error("compiler options cannot hold a NUL")
        self._devices = check_devices(devices)
        self._ane_options = ane_options
        self._timeout = timeout
        self._library = host.espresso_library()
        self.stand_in = host.stand_in(host.ESPRESSO_VARIABLE)

    @property
    def settings(self) -> Mapping[str, Any]:
        return {"backend": self.name, "devices": self._devices, "ane_options": self._ane_options}

    def missing_symbols(self) -> list[str]:
        """Of all that espresso.py knows. Raises `E5Error` if the library does not load."""
        if self._library is None:
            raise E5Error(f"the e5rt backend needs macOS, or a library named in {host.ESPRESSO_VARIABLE}")
        return child.missing("espresso.symbols", "Espresso", library=self._library)

    def open(self, to_run: bool = False) -> Mapping[str, Any]:
        needed = [*espresso.REQUIRED, *(espresso.STREAMS if to_run else ())]
        needed += [espresso.ANE_OPTIONS] * (self._ane_options is not None)
        if lacking := [espresso.PREFIX + name for name in self.missing_symbols() if name in needed]:
            raise E5Error(f"{self._library} lacks {', '.join(lacking)}; `e5dump doctor` shows which backends work")
        return {**host.describe_host(), "library": self._library}

    def compile(self, folder: Path, source: Source) -> Attempt:
        return self._attempt(folder, "espresso.compile_model")

    def run(self, folder: Path, source: Source, evaluation: Evaluation) -> Attempt:
        return self._attempt(folder, "streams.run_model", run=evaluation)

    def describe(self, folder: Path, ports: Sequence[Sequence[str]]) -> child.Reply:
        """Ask the runtime for `descriptors`. That takes a compile of its own, so that a crash here costs no bundle."""
        try:
            return self._call(folder, "espresso.compile_model", ports=ports)
        finally:
            shutil.rmtree(folder / _CACHE, ignore_errors=True)

    def _attempt(self, folder: Path, job: str, **arguments: object) -> Attempt:
        try:
            reply = self._call(folder, job, **arguments)
            attempt = keep_bundle(reply, folder / _CACHE, folder, self._devices, _RECORDED)
            return replace(attempt, measurements=run_times(reply.values)) if attempt.ok else attempt
        finally:
            shutil.rmtree(folder / _CACHE, ignore_errors=True)

    def _call(self, folder: Path, job: str, **arguments: object) -> child.Reply:
        (folder / _CACHE).mkdir()
        return child.call(
            job,
            self._timeout,
            None,
            library=self._library,
            model=str(folder / MIL_NAME),
            cache=str(folder / _CACHE),
            mask=sum(DEVICES[device] for device in self._devices),
            ane_options=self._ane_options,
            **arguments,
        )


def keep_bundle(reply: child.Reply, cache: Path, folder: Path, devices: Sequence[str], keys: Sequence[str]) -> Attempt:
    """Move what a compile left somewhere under `cache` into `folder`. `keys` are the reply's values to record."""
    details = {key: reply.values.get(key) for key in keys} | {"stderr": reply.output}
    if reply.problem or not (file := bundle_file(cache)) or not file.stat().st_size:
        return Attempt(False, reply.problem or "the compiler reported success but wrote no E5", details=details)
    message, read = _judge(file, devices)
    named = (above for above in file.parents if above.name == CACHE_FOLDER and above.is_relative_to(cache))
    next(named, cache).rename(folder / CACHE_FOLDER)
    return Attempt(True, message, details=details | read)


def _judge(file: Path, devices: Sequence[str]) -> tuple[str, dict[str, Any]]:
    """A status of 0 does not say where the work runs. The bundle's operations do."""
    try:
        program = parse_e5(read_or_map(file), None, None)
    except E5Error as error:
        # The fault may well be the reader's, and then this is the very file that a researcher wants.
        return f"compiled, but e5tools cannot read the E5: {error.detail}", {}
    off = sorted({item.kind for item in program.operations if item.backend not in ("ane", "glue")})
    message = f"runs off the Neural Engine: {', '.join(off)}" if off and "ane" in devices else ""
    return message, {"runs_on": sorted({item.backend for item in program.operations}), "synthetic": program.synthetic}
