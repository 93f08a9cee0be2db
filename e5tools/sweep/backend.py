"""What a compiler is to a sweep."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from e5tools.frozen import EMPTY
from e5tools.sweep.source import Source


@dataclass(frozen=True)
class Attempt:
    ok: bool
    message: str = ""
    measurements: Mapping[str, int | float] = EMPTY
    details: Mapping[str, Any] = EMPTY
    """Further keys for the case in `corpus.json`."""


class Backend(Protocol):
    @property
    def settings(self) -> Mapping[str, Any]:
        """Its `backend` name and all else that shapes its results. A corpus holds cases of one setting."""

    @property
    def is_apples(self) -> bool:
        """Whether it calls Apple's compiler, which is slow and whose failures may pass."""

    @property
    def stand_in(self) -> str | None:
        """The library that the user has named in place of Apple's."""

    def open(self) -> Mapping[str, Any]:
        """What to record of the machine. Raises `E5Error` where the backend cannot run."""

    def compile(self, folder: Path, source: Source) -> Attempt:
        """Compile the source that was written to `folder`, adding any bundle to it. A failure adds nothing."""
