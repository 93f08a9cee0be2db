"""The interface of a backend, which is one way to compile a program and perhaps to run it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from e5tools.apple.source import Source
from e5tools.apple.worker import Evaluation
from e5tools.core.files import CACHE_FOLDER, is_file, is_folder
from e5tools.core.frozen import EMPTY
from e5tools.models.store import Store

CHECKED_KEY = "checked"
"""The key in an attempt's details that says whether its outputs were compared with numpy's."""
HWX_NAME = "model.hwx"


@dataclass(frozen=True)
class Attempt:
    """The outcome of one compile or run."""

    ok: bool
    message: str = ""
    measurements: Mapping[str, int | float] = EMPTY
    details: Mapping[str, Any] = EMPTY
    """Further keys to record for the case in `corpus.json`."""


class Backend:
    name: str
    is_apples = True
    """Whether it calls Apple's compiler, which is slow."""
    uses_daemon = True
    """Whether it goes through the system's compiler service, where a failed compile may succeed at the next try."""
    writes_program = True
    """Whether a compile leaves an E5 or an HWX."""
    binds_states = False
    """Whether it can run a function that has states."""
    stand_in: str | None = None
    """The library that the user has named in place of Apple's."""

    @property
    def settings(self) -> Mapping[str, Any]:
        """Its name and the options that affect its results. All the cases of a corpus have the same settings."""
        return {"backend": self.name}

    def open(self, to_run: bool = False) -> Mapping[str, Any]:
        """Check that it can compile here, and run if that is asked. Return what to record about the machine."""
        return {}

    def compile(self, folder: Path, source: Source) -> Attempt:
        """Compile the source that was written to `folder`, and put the program there. A failure adds no file."""
        raise NotImplementedError

    def run(self, folder: Path, source: Source, evaluation: Evaluation) -> Attempt:
        """Compile, load and evaluate in one process. The measurements include `load_ms` and `run_ms`."""
        raise NotImplementedError


def bundle_file(folder: Path) -> Path | None:
    """The E5 of a finished compile below `folder`."""
    with Store() as store:
        programs = store.folder(folder).programs if is_folder(folder) else ()
        found = [Path(file.path or "") for file in programs if file.kind == "e5"]
    return next((file for file in found if ".tmp." not in str(file.relative_to(folder))), None)


def compiled_file(folder: Path) -> Path | None:
    """The E5 or the HWX that a backend has put in `folder`."""
    return folder / HWX_NAME if is_file(folder / HWX_NAME) else bundle_file(folder / CACHE_FOLDER)
