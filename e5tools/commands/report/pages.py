"""What a report holds: pages, each with the typed results of the commands that it stands for."""

from __future__ import annotations

import os
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Literal

from e5tools.commands.cache.result import Scan
from e5tools.commands.check import CheckResult, Finding, check_file
from e5tools.commands.correlate import Correlation, correlate_with
from e5tools.commands.diff import Diff
from e5tools.commands.explain import Explanation
from e5tools.commands.hex import ByteMap, byte_map_of
from e5tools.commands.weights import Weights, weights_of
from e5tools.core.errors import E5Error, FormatError
from e5tools.core.files import is_folder
from e5tools.core.terminal import SYNTHETIC
from e5tools.kinds.companions import Companion
from e5tools.kinds.file import File
from e5tools.kinds.mil import MilFile
from e5tools.mil.program import MilProgram
from e5tools.models.sources import find_source
from e5tools.models.store import Store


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
    """Its own weights, or else those of its source."""
    damage: tuple[str, ...] = ()
    """A message for each of its other files that is damaged, such as a weight file."""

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


def label_of(path: str) -> str:
    return Path(os.path.realpath(path) if Path(path).name in ("", "..") else path).name or path


def program_files(store: Store, path: str, *, companions: bool) -> list[File[Any]]:
    """The programs that stand for each model under `path`. With `companions`, also their HWX and `analytics.mil`."""
    files = store.programs(path)
    if not is_folder(path):
        return [*files, *(_analytics(files[0]) if companions else ())]
    models = store.models(path)
    if not companions:
        return [file for model in models for file in model.mains]
    return [shown for model in models for file in (*model.mains, *model.parts) for shown in (file, *_analytics(file))]


def _analytics(file: File[Any]) -> list[File[Any]]:
    """One that cannot be read is no reason to refuse its bundle, whose page warns of it."""
    with suppress(E5Error):
        if file.analytics and file.analytics.program:
            return [file.analytics]
    return []


def program_page(file: File[Any], given: str, label: str) -> ProgramPage:
    """`given` is the path that the user named, where the source is looked for too."""
    try:
        _ = file.program
    except FormatError as error:
        return _damaged(file, label, error)
    if not isinstance(file, MilFile) and not file.source_names:
        raise file.not_one_of("an E5, an HWX or MIL", "; `e5dump inspect` reads it")
    checked = check_file(file)
    page = ProgramPage(file, label, True, None, checked.findings, file.companions, weights=_weights(file))
    if isinstance(file, MilFile):
        return replace(page, mil=file.program, damage=_damage(checked, page.weights))
    page = replace(page, bytes=byte_map_of(file), damage=_damage(checked, page.weights))
    if (found := find_source(file, given)) is None:
        return replace(page, no_source="No source was found beside the program or at its recorded path.")
    try:
        page = replace(page, correlation=correlate_with(file, found))
    except E5Error as error:
        return replace(page, no_source=f"The source cannot be read: {error}")
    if not isinstance(source := file.store.file(found.path), MilFile):
        return page
    damage = (*page.damage, *_damage(check_file(source), own := _weights(source)))
    return replace(page, mil=source.program, weights=page.weights or own, damage=damage)


def _damage(checked: CheckResult, weights: Weights | None) -> tuple[str, ...]:
    unreadable = [f"{item.path}: {item.message}" for item in checked.findings if item.path in checked.unreadable]
    return (*unreadable, *(weights.errors[:1] if weights else ()))


def _weights(file: File[Any]) -> Weights | None:
    found = weights_of(file)
    return found if found and found.tensors else None


def _damaged(file: File[Any], label: str, error: FormatError) -> ProgramPage:
    """Its bytes as far as they can be read. If they cannot be, the reader's error says the most."""
    try:
        found = byte_map_of(file)
    except E5Error:
        raise error from None
    finding = Finding(file.path or "", "error", error.detail)
    if found.kind == "flatbuffer" and not found.damage:
        finding = Finding(finding.path, "warning", "this is not an E5, so it is read as a plain FlatBuffer")
    return ProgramPage(file, label, False, found, (finding,))


WRITTEN_BY_US = SYNTHETIC.partition(": ")[2]
"""The banner has the word "synthetic" as its heading."""
