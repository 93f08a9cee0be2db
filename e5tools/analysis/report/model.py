"""What a report holds: pages, each with the typed results of the commands that it stands for."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from e5tools.analysis.check import Finding
from e5tools.analysis.correlate import Correlation
from e5tools.analysis.diff import Diff
from e5tools.analysis.laws import Explanation
from e5tools.analysis.raw import ByteMap
from e5tools.analysis.weights import Weights
from e5tools.cache.model import Scan
from e5tools.mil.model import MilProgram
from e5tools.store.companions import Companion
from e5tools.store.file import File


@dataclass(frozen=True)
class ProgramPage:
    view: ClassVar[Literal["program"]] = "program"

    file: File[Any]
    label: str
    """The end of the path that the user gave."""
    readable: bool
    """False for a damaged file or another FlatBuffer, of which only `bytes` is known."""
    bytes: ByteMap | None
    findings: tuple[Finding, ...] = ()
    companions: tuple[Companion, ...] = ()
    correlation: Correlation | None = None
    mil: MilProgram | None = None
    """The source, or the program itself if that is MIL."""
    no_source: str | None = None
    """Why there is no `correlation`."""
    weights: Weights | None = None
    """Its own, or else its source's."""

    @property
    def path(self) -> str:
        return self.file.path or ""

    @property
    def synthetic(self) -> bool:
        return self.file.synthetic


@dataclass(frozen=True)
class DiffPage:
    view: ClassVar[Literal["diff"]] = "diff"

    labels: tuple[str, str]
    diff: Diff
    sides: tuple[ProgramPage, ProgramPage] | None
    """The main program of each side, where both have just one. They are pages of the report too."""
    other_files: frozenset[str]
    """The names under which `diff` lists the rest of two folders."""

    @property
    def synthetic(self) -> bool:
        return self.diff.synthetic or any(side.synthetic for side in self.sides or ())

    def in_main(self, field: str) -> bool:
        """Whether the offsets of a change in `field` are those of `sides`."""
        heads = (field[:index] for index, char in enumerate(f"{field}:") if char == ":")
        return self.sides is not None and self.other_files.isdisjoint(heads)


@dataclass(frozen=True)
class CorpusPage:
    view: ClassVar[Literal["corpus"]] = "corpus"

    label: str
    explanation: Explanation

    @property
    def synthetic(self) -> bool:
        return self.explanation.synthetic


@dataclass(frozen=True)
class CachePage:
    view: ClassVar[Literal["cache"]] = "cache"

    label: str
    scan: Scan

    @property
    def synthetic(self) -> bool:
        return any(entry.synthetic for entry in self.scan.entries)


Page = ProgramPage | DiffPage | CorpusPage | CachePage


@dataclass(frozen=True)
class Report:
    paths: tuple[str, ...]
    pages: tuple[Page, ...]
    problems: tuple[str, ...]
    """Input that is damaged or could not be read. The pages show what is left."""
