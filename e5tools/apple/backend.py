"""What a compiler is to a sweep."""

from __future__ import annotations

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from e5tools.apple.source import Source
from e5tools.apple.worker.native import Evaluation
from e5tools.core.errors import E5Error
from e5tools.core.files import CACHE_FOLDER, is_file, is_folder
from e5tools.core.frozen import EMPTY
from e5tools.models.store import Store

HWX_NAME = "model.hwx"
DEVICES = {"cpu": 1, "gpu": 2, "ane": 4}
"""With the bit of each in e5rt's mask."""


@dataclass(frozen=True)
class Attempt:
    ok: bool
    message: str = ""
    measurements: Mapping[str, int | float] = EMPTY
    details: Mapping[str, Any] = EMPTY
    """Further keys for the case in `corpus.json`."""


class Backend:
    name: str
    is_apples = True
    """Whether it calls Apple's compiler, which is slow."""
    uses_daemon = True
    """Whether it goes through the system's compiler service, whose failures may pass."""
    writes_program = True
    """Whether a case gets an E5 or an HWX."""
    stand_in: str | None = None
    """The library that the user has named in place of Apple's."""

    @property
    def settings(self) -> Mapping[str, Any]:
        """Its name and all else that shapes its results. A corpus holds cases of one setting."""
        return {"backend": self.name}

    def open(self, to_run: bool = False) -> Mapping[str, Any]:
        """What to record of the machine. Raises `E5Error` where the backend cannot compile, or cannot run."""
        return {}

    def compile(self, folder: Path, source: Source) -> Attempt:
        """Compile the source that was written to `folder`, adding any program to it. A failure adds nothing."""
        raise NotImplementedError

    def run(self, folder: Path, source: Source, evaluation: Evaluation) -> Attempt:
        """Compile, load and evaluate in one process. The result measures `load_ms` and `run_ms` too."""
        raise NotImplementedError


def bundle_file(folder: Path) -> Path | None:
    """The E5 of a finished compile below `folder`."""
    with Store() as store:
        programs = store.folder(folder).programs if is_folder(folder) else ()
        found = [Path(file.path or "") for file in programs if file.kind == "e5"]
    return next((file for file in found if ".tmp." not in str(file.relative_to(folder))), None)


def compiled_file(folder: Path) -> Path | None:
    """The E5 or the HWX of the case in `folder`."""
    return folder / HWX_NAME if is_file(folder / HWX_NAME) else bundle_file(folder / CACHE_FOLDER)


def run_times(reported: Mapping[str, Any]) -> dict[str, float]:
    """The measurements in what a job reported, if it evaluated."""
    if "times_ms" not in reported:
        return {}
    return {"load_ms": float(reported["load_ms"]), "run_ms": round(statistics.median(reported["times_ms"]), 6)}


def check_devices(devices: Sequence[str]) -> list[str]:
    if not devices or not set(devices) <= DEVICES.keys():
        raise E5Error(f"expected devices among {', '.join(DEVICES)}, found {','.join(devices)[:40]!r}")
    return sorted(set(devices))
