"""The pages of a report. Each holds the results of the commands that it stands for."""

from __future__ import annotations

import math
import os
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from e5tools.commands.cache.result import Scan
from e5tools.commands.check import Finding, check_file
from e5tools.commands.correlate import Correlation, correlate_with
from e5tools.commands.diff import Diff
from e5tools.commands.disasm import TaskListing, listing_of
from e5tools.commands.explain import Explanation
from e5tools.commands.hex import ByteMap, byte_map_of
from e5tools.commands.placement import placement_in
from e5tools.commands.placement.result import Placement
from e5tools.commands.report.privacy import FROM_THE_FILE
from e5tools.commands.weights import Weights, weights_of
from e5tools.core.errors import E5Error, FormatError
from e5tools.core.files import is_folder
from e5tools.core.terminal import SYNTHETIC
from e5tools.kinds.companions import Companion
from e5tools.kinds.file import File
from e5tools.kinds.hwx import HwxFile
from e5tools.kinds.mil import MilFile
from e5tools.mil.program import MilProgram
from e5tools.models.sources import find_source
from e5tools.models.store import Store

if TYPE_CHECKING:
    from e5tools.commands.simulate.result import Simulation

MAX_TASKS = 4000
QUICK_WORK = 1 << 31
"""A plain report runs an HWX against its source only if that takes at most this many multiplications."""
_TASK_WORK = 1 << 22
"""Starting a task takes about as long as this many multiplications."""


@dataclass(frozen=True)
class ProgramPage:
    view: ClassVar[Literal["program"]] = "program"

    file: File[Any]
    label: str
    """The end of the path that the user gave."""
    readable: bool
    """It is false for a damaged file and for a FlatBuffer that is no E5. Only their `bytes` are known."""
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
    placement: Placement | None = field(default=None, metadata=FROM_THE_FILE)
    """What `placement` says of this file's functions."""
    simulation: Simulation | None = None
    tasks: TaskListing | None = field(default=None, metadata=FROM_THE_FILE)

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
        """Whether a change in `field` lies in the main programs, and not in another file of the two folders."""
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
    """The `analytics.mil` beside a program. If it cannot be read it is left out, and the program's page warns."""
    with suppress(E5Error):
        if file.analytics and file.analytics.program:
            return [file.analytics]
    return []


def program_page(file: File[Any], given: str, label: str, may_take_long: bool) -> ProgramPage:
    """The page of one file. `given` is the path that the user named, where the source is looked for too."""
    try:
        _ = file.program
    except FormatError as error:
        return _damaged(file, label, error)
    if not isinstance(file, MilFile) and not file.source_names:
        raise file.not_one_of("an E5, an HWX or MIL", "; `e5dump inspect` reads it")
    findings, weights, damage = _checked(file)
    page = ProgramPage(file, label, True, None, findings, file.companions, weights=weights, damage=damage)
    if isinstance(file, MilFile):
        return replace(page, mil=file.program)
    page = replace(page, bytes=byte_map_of(file))
    if isinstance(file, HwxFile):
        page = replace(page, tasks=listing_of(file, range(min(len(file.program.tasks), MAX_TASKS))))
    if (found := find_source(file, given)) is None:
        return replace(page, no_source="No source was found beside the program or at its recorded path.")
    is_too_long = isinstance(file, HwxFile) and not may_take_long and _work(file) > QUICK_WORK
    if is_too_long:
        message = "the tasks are not compared with the source, since that would take long: add --simulate"
        page = replace(page, findings=(*page.findings, Finding(page.path, "warning", message)))
    try:
        page = replace(page, correlation=correlate_with(file, found, tasks=not is_too_long))
    except E5Error as error:
        return replace(page, no_source=f"The source cannot be read: {error}")
    if not isinstance(source := file.store.file(found.path), MilFile):
        return page
    _, weights, damage = _checked(source)
    return replace(page, mil=source.program, weights=page.weights or weights, damage=(*page.damage, *damage))


def _work(file: HwxFile) -> int:
    """About how many multiplications one run of the program takes."""
    work = 0
    for flow in file.flows:
        operation = flow.operation
        results = sum(math.prod(operand.shape or ()) for operand in flow.writes)
        channels = (operation.input_shape[1] or 1) // (operation.groups or 1) if operation.kind == "conv" else 1
        work += _TASK_WORK + results * channels * math.prod(operation.kernel or ())
    return work


def with_placement(page: ProgramPage, store: Store, given: str, chip: str | None) -> ProgramPage:
    """Add what `placement` says of the page's file.

    It is asked about the path that the user gave if that holds one model, since a compute plan may lie there.
    """
    if not page.readable or page.file.kind == "hwx":
        return page
    for path in dict.fromkeys((given if len(store.models(given)) == 1 else page.path, page.path)):
        result = placement_in(store, path, chip)
        paths = {item.model_path or item.path or "" for item in result.functions}
        own = {path for path in paths if store.file(path) is page.file}
        if functions := tuple(item for item in result.functions if (item.model_path or item.path) in own):
            return replace(page, placement=replace(result, functions=functions))
    # An E5 has no functions of its own in the result if its `analytics.mil` speaks for it.
    return page if result.functions else replace(page, placement=result)


def _checked(file: File[Any]) -> tuple[tuple[Finding, ...], Weights | None, tuple[str, ...]]:
    """A file's findings, its weights, and the messages about damage to it or to the files that it names."""
    (findings, damage), weights = check_file(file), _weights(file)
    return findings, weights, (*damage, *(weights.errors[:1] if weights else ()))


def _weights(file: File[Any]) -> Weights | None:
    found = weights_of(file)
    return found if found and found.tensors else None


def _damaged(file: File[Any], label: str, error: FormatError) -> ProgramPage:
    """A page with the file's bytes, as far as they can be mapped. If none can be, this raises the reader's error."""
    try:
        found = byte_map_of(file)
    except E5Error:
        raise error from None
    finding = Finding(file.path or "", "error", error.detail)
    if found.kind == "flatbuffer" and not found.damage:
        finding = Finding(finding.path, "warning", "this is not an E5, so it is read as a plain FlatBuffer")
    return ProgramPage(file, label, False, found, (finding,))


WRITTEN_BY_US = SYNTHETIC.partition(": ")[2]
"""The notice on a file of ours without its first word, "synthetic", which is the heading of the banner."""
