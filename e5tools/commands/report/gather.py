"""Decides whether each path is a program, a corpus or a cache, and runs the commands for its pages."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from e5tools.commands.cache.scan import scan_caches
from e5tools.commands.cache.search import Search, entry_at
from e5tools.commands.check import Finding
from e5tools.commands.diff import diff_in
from e5tools.commands.diff.folders import MAIN, files_by_role
from e5tools.commands.explain import explain_in
from e5tools.commands.placement.rules import chip_named
from e5tools.commands.report.pages import (
    CachePage,
    CorpusPage,
    DiffPage,
    Page,
    ProgramPage,
    Report,
    label_of,
    program_files,
    program_page,
    with_placement,
)
from e5tools.core.errors import E5Error, LimitError
from e5tools.core.files import CACHE_FOLDER, Progress, first_text, is_file, is_folder
from e5tools.kinds.file import File
from e5tools.kinds.mil import MilFile
from e5tools.models.corpus import FILE_NAME
from e5tools.models.store import Store

VIEWS = ("program", "simulation", "diff", "corpus", "cache")
MAX_PROGRAMS = 64
_CORE_ML = re.compile(r"\.mlmodel(?:$|c[/\\])", re.IGNORECASE)


def view_of(store: Store, path: str) -> str:
    if not is_folder(path):
        return "corpus" if first_text(store.file(path).data).startswith("{") else "program"
    if os.path.lexists(Path(path, FILE_NAME)):
        return "corpus"
    folder = Path(os.path.realpath(path))
    if folder.suffix == ".bundle":
        return "program"
    if entry_at(folder):
        return "program" if store.folder(path).programs else "cache"
    if _holds_cache(store, folder):
        return "cache"
    # A corpus shows only compiled programs, so a Core ML model that lies among them would be passed over.
    others = (model for model in store.folder(path).models if not model.compiled)
    if any(model.problem or _CORE_ML.search(model.path) for model in others):
        return "program"
    compiled = [Path(file.path or "") for file in store.folder(path).compiled]
    # One compile for several chips is one bundle with an E5 for each.
    return "corpus" if len({_outer_bundle(file, Path(path)) for file in compiled}) > 1 else "program"


def _holds_cache(store: Store, folder: Path) -> bool:
    """Whether there is a cache below the folder. The cache of a case, which has a source beside it, does not count."""
    if folder.name == CACHE_FOLDER:
        return True
    search = Search(lambda found: None, store.listing)
    search.add_root(str(folder))
    for entry in map(Path, search.entries):
        cache = entry.parent.parent
        if not (folder in cache.parents and is_file(cache.parent / "model.mil")):
            return True
    return False


def _outer_bundle(file: Path, folder: Path) -> Path:
    below = Path(os.path.relpath(file, folder))
    return next((parent for parent in reversed(below.parents) if parent.suffix == ".bundle"), below)


def gather(
    store: Store,
    paths: Sequence[str],
    *,
    view: str | None = None,
    chip: str | None = None,
    simulation: Mapping[str, Any] | None = None,
    progress: Progress | None = None,
) -> Report:
    """Two programs of one kind give a diff. Any other paths give a page each, and all caches share one.

    `simulation` has the arguments with which each model is simulated. If it is None, no model is.
    """
    if view not in (None, *VIEWS):
        raise E5Error(f"expected a view among {', '.join(VIEWS)}, found {view!r}")
    if not paths or "" in paths:
        raise E5Error("expected a path to report on, found " + ("an empty name" if paths else "none"))
    run = _Run(store, _labeller(paths), chip and chip_named(chip), simulation, progress)
    views = ["program" if view == "simulation" else view or view_of(store, path) for path in paths]
    if simulation is not None and not {"program", "diff"} & {*views}:
        raise E5Error(f"expected a model to simulate, found a {views[0]}; name one of its programs", path=paths[0])
    if view == "diff":
        if len(paths) < 2:
            raise E5Error("expected two or more paths for a diff, found one")
        pages: list[Page] = [run.diff(paths[0], other) for other in paths[1:]]
        pages += run.programs.values()
    elif view is None and views == ["program", "program"]:
        pages = run.pair(*paths)
    else:
        pages = run.each(dict(zip(paths, views, strict=True)))
    if simulation is not None:
        sources: list[Page] = [*run.simulated_sources(paths, views)]
        pages = pages + sources if pages and pages[0].view == "diff" else sources + pages
    return Report(tuple(paths), tuple(pages), tuple(dict.fromkeys(run.problems)))


def _labeller(paths: Sequence[str]) -> Callable[[str], str]:
    """Give each path a short label. Paths that end alike keep the first folder in which they differ."""
    if len({label_of(path) for path in paths}) == len(set(paths)):
        return label_of
    shared = len(Path(os.path.commonpath([Path(path).absolute() for path in paths])).parts)

    def label(path: str) -> str:
        parts = Path(path).absolute().parts[shared:]
        return "/".join(parts if len(parts) < 4 else (parts[0], "…", parts[-1])) or label_of(path)

    return label


class _Run:
    def __init__(
        self,
        store: Store,
        label: Callable[[str], str],
        chip: str | None,
        simulation: Mapping[str, Any] | None,
        progress: Progress | None,
    ) -> None:
        self._store, self._label, self._chip, self._progress = store, label, chip, progress
        self._simulation = simulation
        self.programs: dict[File[Any], ProgramPage] = {}
        self.problems: list[str] = []

    def each(self, views: dict[str, str]) -> list[Page]:
        pages: list[Page] = []
        roots = [path for path, view in views.items() if view == "cache"]
        for path, view in views.items():
            if view == "program":
                pages += self._programs_of(path)
            elif view == "corpus":
                pages.append(CorpusPage(self._label(path), explain_in(self._store, path, self._progress)))
            elif path == roots[0]:
                scan = scan_caches(*roots, progress=self._progress)
                self.problems += [f"{problem.path}: {problem.message}" for problem in scan.problems if problem.is_root]
                pages.append(CachePage(", ".join(map(self._label, roots)), scan))
        return pages

    def pair(self, old: str, new: str) -> list[Page]:
        """A diff and a page for each side. If the files are of two kinds, or one is damaged, there is no diff."""
        if sides := self._sides(old, new):
            kinds = {side.file.kind if side.readable else None for side in sides}
            if len(kinds) > 1 or None in kinds:
                return list(self.programs.values())
        return [self.diff(old, new), *self.programs.values()]

    def diff(self, old: str, new: str) -> DiffPage:
        result = diff_in(self._store, old, new)
        sides = files_by_role(*map(self._store.folder, (old, new))) if is_folder(old) and is_folder(new) else ()
        roles = {role for side in sides for role in side}
        return DiffPage((self._label(old), self._label(new)), result, self._sides(old, new), frozenset(roles - {MAIN}))

    def _sides(self, old: str, new: str) -> tuple[ProgramPage, ProgramPage] | None:
        ours, theirs = (program_files(self._store, path, companions=False) for path in (old, new))
        if len(ours) != 1 or len(theirs) != 1:
            return None
        return self._program(ours[0], old, self._label(old)), self._program(theirs[0], new, self._label(new))

    def _programs_of(self, path: str) -> list[ProgramPage]:
        self.problems += [str(model.problem) for model in self._store.models(path) if model.problem]
        files = [file for file in program_files(self._store, path, companions=True) if file not in self.programs]
        if (total := len(self.programs) + len(files)) > MAX_PROGRAMS:
            message = f"{total:,} programs is over the limit of {MAX_PROGRAMS} for one report; name fewer"
            raise LimitError(f"{message}, or view them as a corpus or a cache", path=path)
        if len(files) == 1:
            return [self._program(files[0], path, self._label(path))]
        label, pages = _labeller([file.path or "" for file in files]), []
        for file in files:
            try:
                pages.append(self._program(file, path, label(file.path or "")))
            except E5Error as error:
                self.problems.append(str(error))
        if files and not pages:
            raise E5Error(f"none of its programs can be read; {self.problems[-1]}", path=path)
        return pages

    def _program(self, file: File[Any], given: str, label: str) -> ProgramPage:
        if file not in self.programs:
            page = program_page(file, given, label, may_take_long=self._simulation is not None)
            page = with_placement(page, self._store, given, self._chip)
            page = self.programs[file] = self._simulated(page)
            if passed_over := tuple(Finding(given, "warning", text) for text in self._store.passed_over(given)):
                self.programs[file] = replace(page, findings=page.findings + passed_over)
            if not page.readable and page.findings[0].severity == "error":
                self.problems.append(f"{file.path}: {page.findings[0].message}")
            self.problems += page.damage
        return self.programs[file]

    def _simulated(self, page: ProgramPage) -> ProgramPage:
        """Add the simulation, if one was asked for and the file says what it computes."""
        file = page.file
        is_source = isinstance(file, MilFile) and not file.is_analytics
        if self._simulation is None or not page.readable or not (is_source or file.kind == "hwx"):
            return page
        from e5tools.commands.simulate import simulate

        try:
            return replace(page, simulation=simulate(page.path, **self._simulation, progress=self._progress))
        except E5Error as error:
            self.problems.append(f"not simulated: {error}")
            return page

    def simulated_sources(self, paths: Sequence[str], views: Sequence[str]) -> list[ProgramPage]:
        """An E5 does not say what it computes, so its source gets a page of its own for the simulation."""
        pages = []
        for path in (path for path, view in zip(paths, views, strict=True) if view in ("program", "diff")):
            for model in self._store.models(path):
                if any(file.kind == "hwx" for file in model.compiled):
                    continue
                sources = model.source_forms[0] if model.sources else []
                labels = (f"{self._label(path)}/{label_of(file.path or '')}" for file in sources)
                new = [pair for pair in zip(sources, labels, strict=True) if pair[0] not in self.programs]
                pages += [self._program(file, path, label) for file, label in new]
                if not sources and not model.problem:
                    self.problems.append(f"not simulated: {model.path}: name its source, which says what is computed")
        return pages
